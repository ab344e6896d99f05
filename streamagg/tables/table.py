"""The definition of a table."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from streamagg.aggregators.builtin import Builtin
from streamagg.algebra.aggregator import Aggregator
from streamagg.algebra.states import ObjectStates, States
from streamagg.columns.batch import Batch
from streamagg.columns.fields import Field
from streamagg.columns.needs import Need
from streamagg.errors import UsageError
from streamagg.tables.expressions import parse_aggregator, parse_key, split_name

By: TypeAlias = str | Sequence[str] | Mapping[str, str]
Select: TypeAlias = str | Sequence[str] | Mapping[str, Aggregator[Any] | str]
Map: TypeAlias = Callable[[Batch], Any]


class Table:
    """Map, collect by key, then reduce each group: one row for each key."""

    def __init__(self, name: str, select: Select, by: By = (), map: Map | None = None) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name) or name == "rejected":
            raise UsageError(
                f"a table cannot be named {name!r}: its name ends a topic's, so use letters, "
                "digits, _ and -, start with a letter or a digit, and avoid 'rejected'"
            )
        keys, aggregates = _named({"key": by} if callable(by) else by), _named(select)
        self.name = name
        self.map = map
        self.by = {column: parse_key(key) for column, key in keys}
        self.select = {column: _aggregator(column, value) for column, value in aggregates}
        self.columns = [column for column, _ in keys + aggregates]
        if not self.select:
            raise UsageError(f"table {name!r} selects nothing: give it an aggregate, like count()")
        if twice := [column for column in self.columns if self.columns.count(column) > 1]:
            raise UsageError(f"table {name!r} has two columns named {twice[0]!r}; rename one")
        if sum(key.splitter is not None for key in self.by.values()) > 1:
            raise UsageError(f"table {name!r} may split only one key into tokens or words")

        builtins = [a for a in self.select.values() if isinstance(a, Builtin)]
        self.needs: list[tuple[Field, Need]] = [
            *((key.field, key.need) for key in self.by.values()),
            *(pair for a in builtins for pair in zip(a.fields, a.needs, strict=False)),
        ]
        named = [field for field, _ in self.needs] + [f for a in builtins for f in a.fields]
        self.reads = list(dict.fromkeys(named))
        self.input_fields = [] if map else self.reads  # what a map reads is not known

    def states(self) -> dict[str, States]:
        """An empty home for each aggregate's states."""
        return {
            column: a.states() if isinstance(a, Builtin) else ObjectStates(a)
            for column, a in self.select.items()
        }

    def describe(self) -> dict[str, str]:
        """Everything that a stored state depends on. A difference in it is a different table."""
        parts = {"by": ", ".join(f"{column}={key}" for column, key in self.by.items()) or "nothing"}
        parts["columns"] = ", ".join(self.columns)
        for column, aggregator in self.select.items():
            parts[f"column {column}"] = f"{aggregator.describe()} version {aggregator.version}"
        if self.map:
            name = getattr(self.map, "__name__", type(self.map).__name__)
            parts["map"] = f"{name} version {getattr(self.map, 'version', 1)}"
        return parts


def _named(columns: By | Select) -> list[tuple[str, Any]]:
    if isinstance(columns, Mapping):
        return list(columns.items())
    texts = list(columns) if isinstance(columns, list | tuple) else [columns]
    if not all(isinstance(text, str) for text in texts):
        raise UsageError(f"give each column a name, as in {{'total': Sum('amount')}}: {columns!r}")
    return [split_name(str(text)) for text in texts]


def _aggregator(column: str, value: object) -> Aggregator[Any]:
    if isinstance(value, str):
        return parse_aggregator(value)
    if not isinstance(value, Aggregator):
        hint = f": write {value.__name__}()" if isinstance(value, type) else ""
        raise UsageError(f"column {column!r} needs an aggregator, not {value!r}{hint}")
    return value
