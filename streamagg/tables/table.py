"""The definition of a table."""

import copy
import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

from streamagg.aggregators.builtin import Builtin
from streamagg.aggregators.count import Count
from streamagg.algebra.aggregator import Aggregator, named_fields
from streamagg.algebra.homes import users_states
from streamagg.algebra.parameters import parameters
from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Batch, Computed, Expression, Operand, fields_of, type_of
from streamagg.columns.column import DECIMAL, FLOAT
from streamagg.columns.fields import TIMESTAMP, Field
from streamagg.columns.needs import Need
from streamagg.columns.types import Type
from streamagg.errors import UsageError
from streamagg.expressions.building import parse_condition, parse_value
from streamagg.expressions.lookup import Lookup
from streamagg.expressions.moments import TIME_FORMAT, Time, zone_setting
from streamagg.expressions.operation import checked
from streamagg.expressions.scope import Scope
from streamagg.expressions.times import EventTime
from streamagg.expressions.zones import Zone
from streamagg.tables.clauses import AGGREGATORS, parse_key, split_name
from streamagg.tables.keeping import Keeping
from streamagg.tables.outputs import Outputs
from streamagg.tables.result_set import ResultSet
from streamagg.tables.unnesting import Unnest, with_reads
from streamagg.tables.upserting import ROWS, Upsert, check_windowing, parse_upsert_key
from streamagg.tables.windows.choosing import windowing_of
from streamagg.tables.windows.window import (
    END,
    FINAL,
    START,
    Session,
    Span,
    Trailing,
    Window,
    Windowing,
)

By: TypeAlias = str | Sequence[str] | Mapping[str, str]
Select: TypeAlias = str | Sequence[str] | Mapping[str, Aggregator[Any] | str]
Map: TypeAlias = Callable[[Batch], Any]

PARAMETERS = "parameters"  # a part of a description, which the first release did not store
_COUNT = Count()


class Table:
    """Map, unnest, filter, collect by key, then reduce each group, in each window."""

    def __init__(
        self,
        name: str,
        select: Select,
        by: By = (),
        map: Map | None = None,
        *,
        where: str | None = None,
        time: str | None = None,
        time_format: str | None = None,
        window: Window | Span | None = None,
        session: Session | Span | None = None,
        trailing: Trailing | Span | None = None,
        having: str | None = None,
        zone: str | None = None,
        unnest: By = (),
        lookups: Mapping[str, Lookup] = {},
        upsert: bool | str = False,
    ) -> None:
        """`upsert` is true to replace records by their message's key, or is another key."""
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name) or name == "rejected":
            raise UsageError(
                f"a table cannot be named {name!r}: its name ends a topic's, so use letters, "
                "digits, _ and -, start with a letter or a digit, and avoid 'rejected'"
            )
        keys, aggregates = _named({"key": by} if callable(by) else by), _named(select)
        self.name = name
        self.map = map
        self.windowing = windowing_of(window, session, trailing, zone)
        own_zone = self.windowing.zone if self.windowing else Zone(zone or "UTC")
        scope = Scope(own_zone, time_format, lookups, AGGREGATORS)
        self.by = {column: parse_key(key, scope) for column, key in keys}
        outputs = Outputs(scope, self.by, self.windowing is not None and self.windowing.in_key)
        named = [column for column, _ in keys + aggregates]
        if outputs.windowed:
            named += [START, END, FINAL]
        if twice := [column for column in named if named.count(column) > 1]:
            raise UsageError(f"table {name!r} has two columns named {twice[0]!r}; rename one")
        for column, value in aggregates:
            outputs.add(column, value)
        self.having = None if having is None else outputs.condition(having, may_add=True)
        self._set_outputs(outputs)
        self.where = None if where is None else parse_condition(where, scope)
        unnests = [_unnest(*pair, scope) for pair in _named(unnest)]
        self.time = _event_time(time, scope, self.windowing)
        if not (self.select and aggregates):
            raise UsageError(f"table {name!r} selects nothing: give it an aggregate, like count()")
        if sum(key.splitter is not None for key in self.by.values()) > 1:
            raise UsageError(f"table {name!r} may split only one key into tokens or words")

        self.needs: dict[Expression | None, list[Operand]] = {  # of the rows that pass each test
            None: [
                *([(self.time, Need.VALUE)] if self.time else []),
                *((key.expression, key.need) for key in self.by.values()),
                *((test, Need.TRUTH) for test in self.tests.values()),
            ]
        }
        arguments: list[Expression] = []
        for column, aggregator in self.select.items():
            if isinstance(aggregator, Builtin):
                self.needs.setdefault(self.tests.get(column), []).extend(_needs(aggregator))
                arguments += aggregator.fields
        used = [self.where, *(expression for expression, _ in self.needs[None]), *arguments]
        self._used = [each for each in (*used, *(u.array for u in unnests)) if each is not None]
        fields = [field for each in used if each is not None for field in fields_of(each)]
        self.unnests, self.reads = with_reads(unnests, fields)
        self._scope, self._timed = scope, time is not None
        self._set_upsert(upsert)
        self.exact_decimals = True
        self.failed_results: Counter[str] | None = None  # by column, if they give null

    def tolerate_results(self) -> None:
        """From now on, a `result` that raises gives null, and is counted for this process."""
        if self.failed_results is None:
            self.failed_results = Counter()

    def _set_upsert(self, upsert: bool | str) -> None:
        key = parse_upsert_key(upsert, self._scope) if isinstance(upsert, str) else None
        self.upsert: Upsert | None = None
        if upsert is not False:
            check_windowing(self.windowing)
            self.upsert = Upsert(key, Keeping(self.select, self.tests, mapped=bool(self.map)))
        self.expressions = self._used
        self.input_fields = [] if self.map else self.reads  # what a map reads is not known
        if key is not None:
            self.expressions = [*self._used, key]
            self.input_fields = list(dict.fromkeys([*self.input_fields, *fields_of(key)]))
        self._settings = self._settings_used(self._scope, timed=self._timed)

    def with_upsert(self, upsert: bool | str) -> Self:
        """A copy for a topic whose records replace each other in another way."""
        table = copy.copy(self)
        table._set_upsert(upsert)
        return table

    def _set_outputs(self, outputs: Outputs) -> None:
        self.outputs, self.columns, self.computed = outputs, outputs.columns, outputs.computed
        self.select, self.tests = outputs.aggregators, outputs.tests
        self.users_columns = [c for c, each in self.select.items() if not isinstance(each, Builtin)]

    def rolled_up(self, columns: Sequence[str]) -> Self:
        """With only these of its key columns, and no `having`. It is for reading, not folding."""
        table, by = self.without_upsert(), [column for column in columns if column in self.by]
        table._set_outputs(self.outputs.rolled_up(by, windowed=len(by) < len(columns)))
        table.by, table.having = dict(table.outputs.by), None
        table.windowing = self.windowing if table.outputs.windowed else None
        return table

    def without_upsert(self) -> Self:
        """A copy that has the states of its groups, and no rows to fold again."""
        table = copy.copy(self)
        table.upsert = None
        return table

    def _settings_used(self, scope: Scope, *, timed: bool) -> dict[str, str]:
        """What the rows depend on besides the texts of their expressions and their windows."""
        settings = zone_setting(scope.zone) if timed else {}
        for name, lookup in (scope.lookups or {}).items():
            settings[f"lookup {name}"] = lookup.digest
        for each in *self.expressions, *self.computed.values(), self.having:
            if isinstance(each, Computed):
                settings |= each.settings
        if scope.time_format is not None and not (timed or TIME_FORMAT in settings):
            raise UsageError("a time format is for the field that holds the time, so name that too")
        if self.windowing:
            settings.pop("zone", None)
        return settings

    def in_format_1(self) -> Self:
        """Its states have typed decimals as floats, so it must go on reading them so."""
        table = copy.copy(self)
        table.exact_decimals = False
        return table

    def types(self, rows: ResultSet | None = None) -> dict[str, Type]:
        """Of each column. Only the rows can tell decimals from floats."""
        types = {column: self.outputs.type(column) for column in self.columns}
        for column, known in types.items():
            if rows and known in (Type.ANY, Type.NUMBER, Type.DECIMAL):
                if DECIMAL in rows[column].kinds:
                    types[column] = Type.DECIMAL
                elif known is Type.DECIMAL and FLOAT in rows[column].kinds:
                    types[column] = Type.NUMBER
        return types

    def warnings(self) -> Iterator[str]:
        for column, each in self.select.items():
            if isinstance(each, Count) and Type.BOOLEAN in map(type_of, each.fields):
                yield (
                    f"column {column!r} counts the rows where its test is true or false; to count "
                    f"only those where it is true, write count(where={each.fields[0]})"
                )

    @property
    def key_columns(self) -> list[str]:
        """Those that tell one row from another."""
        return [START, *self.by] if self.outputs.windowed else list(self.by)

    @property
    def shares_windows(self) -> bool:
        """Whether its rows have windows that are the same for all keys."""
        return self.outputs.windowed and self.windowing is not None and self.windowing.is_shared

    def states(self) -> dict[str, States]:
        """An empty home for each aggregate's states."""
        return {
            column: a.states() if isinstance(a, Builtin) else users_states(a)
            for column, a in (self.select | ({ROWS: _COUNT} if self.upsert else {})).items()
        } | (self.windowing.states() if self.windowing else {})

    def copies(self, states: Mapping[str, States], groups: Ints) -> dict[str, States]:
        """The states of some groups, in homes of their own."""
        copies = self.states()
        for column, home in copies.items():
            home.load(states[column].copy(groups), len(groups))
        return copies

    def comb_copies(
        self, into: Mapping[str, States], groups: Ints, source: Mapping[str, States], theirs: Ints
    ) -> None:
        """Merge some of the source's states into those of `groups`. The source is unchanged."""
        if not len(groups):
            return
        for column, states in into.items():
            home, located = source[column].locate(theirs)
            if not states.comb_shared(groups, home, located):
                copies = self.states()[column]
                copies.load(home.copy(located), len(groups))
                states.comb(groups, copies)

    def describe(self) -> dict[str, str]:
        """Everything that a stored state depends on. A difference in it is a different table."""
        parts = {"by": ", ".join(f"{column}={key}" for column, key in self.by.items()) or "nothing"}
        parts["columns"] = ", ".join(self.columns)
        for column, aggregator in self.select.items():
            parts[f"column {column}"] = f"{aggregator.describe()} version {aggregator.version}"
            if column in self.tests:
                parts[f"column {column}"] += f" where {self.tests[column]}"
        parts |= {f"column {column}": str(each) for column, each in self.computed.items()}
        if self.having is not None:
            parts["having"] = str(self.having)
        if self.unnests:
            parts["unnest"] = ", ".join(f"{each.name}={each.array}" for each in self.unnests)
        if self.map:
            name = getattr(self.map, "__name__", type(self.map).__name__)
            parts["map"] = f"{name} version {getattr(self.map, 'version', 1)}"
        if self.where is not None:
            parts["where"] = str(self.where)
        if self.time:
            source, format = self.time.source, self.time.format
            parts["time"] = f"{source} as {format}" if format else str(source)
        if self.windowing:
            parts["window"] = self.windowing.describe()
        if self.upsert:
            parts["upsert"] = self.upsert.describe()
            for column in self.users_columns:  # what is kept for it depends on these
                if (names := named_fields(self.select[column])) is not None:
                    parts[f"fields of {column}"] = ", ".join(names)
        if self._parameters:
            parts[PARAMETERS] = self._parameters
        return parts | self._settings

    @functools.cached_property
    def _parameters(self) -> str:
        """Those of the user's code, as they were before it ran and perhaps filled a cache."""
        spelt = [
            f"{column}={parameters(aggregator)}"
            for column, aggregator in self.select.items()
            if not type(aggregator).__module__.startswith("streamagg.aggregators.")
        ]
        if self.map:
            spelt.append(f"map {parameters(self.map)}")
        return "; ".join(spelt)


def _needs(aggregator: Builtin[Any]) -> list[Operand]:
    """A field that it needs nothing of may hold any value, but must have been sent."""
    operands = [checked(*operand) for operand in aggregator.operands]
    rest = aggregator.fields[len(operands) :]
    operands += [(each, None) for each in rest if isinstance(each, Field) and each.in_value]
    return operands + [(each, Need.VALUE) for each in rest if isinstance(each, Computed)]


def _event_time(time: str | None, scope: Scope, windowing: Windowing | None) -> EventTime | None:
    if time is None and windowing is None:
        return None
    source = TIMESTAMP if time is None else parse_value(time, scope)
    format = None
    if isinstance(source, Time):
        format, source = source.reading.format, source.reading.source
    elif time is not None and type_of(source) is not Type.TIME:
        format = scope.time_format
    return EventTime(source, format, scope.zone, windowing.max_ahead if windowing else None)


def _unnest(name: str, array: str, scope: Scope) -> Unnest:
    if not (isinstance(name, str) and name.isidentifier() and Field((name,)).in_value):
        raise UsageError(f"give each member a name of one word, as in --unnest item={array}")
    expression = parse_value(array, scope)
    if type_of(expression) not in (Type.ANY, Type.ARRAY):
        raise UsageError(f"--unnest takes an array, and {expression} is none; try split or json")
    return Unnest(name, expression)


def _named(columns: By | Select) -> list[tuple[str, Any]]:
    if isinstance(columns, Mapping):
        return list(columns.items())
    texts = list(columns) if isinstance(columns, list | tuple) else [columns]
    if not all(isinstance(text, str) for text in texts):
        raise UsageError(f"give each column a name, as in {{'total': Sum('amount')}}: {columns!r}")
    return [split_name(str(text)) for text in texts]
