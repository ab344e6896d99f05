"""The text of `--by` and `--agg`."""

import ast
import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamagg.aggregators.approx_distinct import ApproxDistinct
from streamagg.aggregators.arg_extremes import ArgMax, ArgMin
from streamagg.aggregators.builtin import Builtin
from streamagg.aggregators.collect import Collect
from streamagg.aggregators.count import Count
from streamagg.aggregators.diameter import Diameter
from streamagg.aggregators.distinct import Distinct
from streamagg.aggregators.ends import First, Last
from streamagg.aggregators.extremes import Max, Min
from streamagg.aggregators.forest import Forest
from streamagg.aggregators.frequent import Frequent
from streamagg.aggregators.hull import Hull
from streamagg.aggregators.majority import Majority
from streamagg.aggregators.quantile import Quantile
from streamagg.aggregators.stddev import Stddev
from streamagg.aggregators.totals import Mean, Sum
from streamagg.algebra.aggregator import Aggregator, Filtered
from streamagg.columns import decimals
from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Computed, Expression
from streamagg.columns.column import NULL, Column
from streamagg.columns.fields import QUOTED
from streamagg.columns.needs import Need
from streamagg.errors import UsageError, unknown
from streamagg.expressions.building import Builder, parse_value, refuse_clock
from streamagg.expressions.functions import FUNCTIONS
from streamagg.expressions.operation import Constant, checked, field_hint
from streamagg.expressions.scope import NO_TABLE, Scope
from streamagg.tables import _tokens

_BUILTINS: list[type[Builtin[Any]]] = [
    Count,
    Sum,
    Min,
    Max,
    Mean,
    Stddev,
    Quantile,
    Distinct,
    ApproxDistinct,
    Frequent,
    First,
    Last,
    ArgMin,
    ArgMax,
    Collect,
    Majority,
    Hull,
    Diameter,
    Forest,
]
AGGREGATORS = {builtin.name: builtin for builtin in _BUILTINS}
_SPELT_HERE = {  # where the nearest name would mislead, or there is none
    "avg": "mean(f)",
    "median": "quantile(f, 0.5)",
    "percentile": "quantile(f, q), with a q from 0 to 1",
    **{f"p{n}": f"quantile(f, {n / 100})" for n in (50, 90, 95, 99)},
    "count_distinct": "distinct(f)",
}
SPLITTERS: dict[str, Callable[[Column], tuple[Column, Ints]]] = {
    "tokens": _tokens.tokens,
    "words": _tokens.words,
}

_NAMED = re.compile(r"""\s*([^=()"'<>!]+?)\s*=(?!=)(.*)""", re.DOTALL)
_COUNT_ALL = re.compile(rf"(?i)({QUOTED})|\bcount\(\s*\*\s*(?:,|(?=\)))")
_CALL = re.compile(r"\s*(?!(?:field|own|header|key|topic)\()\w+\(.*\)\s*", re.DOTALL)


class Key(NamedTuple):
    """A key column: an expression, or the pieces that a splitter cuts it into."""

    expression: Expression
    splitter: str | None = None

    @property
    def need(self) -> Need:
        return Need.TEXT if self.splitter else Need.SCALAR

    def as_written(self, values: Column) -> Column:
        """An encoded key does not know its scale, so 10.50 comes back from one as 10.5."""
        if not isinstance(self.expression, Computed) or self.expression.scale is None:
            return values
        rows = np.flatnonzero(values.kinds != NULL)
        return values.replace(rows, decimals.rounded(values.take(rows), self.expression.scale))

    def __str__(self) -> str:
        return f"{self.splitter}({self.expression})" if self.splitter else str(self.expression)


def split_name(text: str) -> tuple[str, str]:
    """The name and the expression in `[NAME=]EXPR`. With no name, it is named as typed."""
    named = _NAMED.fullmatch(text)
    return (named[1], named[2]) if named else (text.strip(), text)


def parse_key(text: str, scope: Scope = NO_TABLE) -> Key:
    if not isinstance(text, str):
        raise UsageError(f"a key is a field's name, not {text!r}; a `map` can compute a field")
    if re.fullmatch(r"[\w. ]+(,[\w. ]+)+", text):
        raise UsageError(
            f'{text!r} is several keys: repeat --by, or give a list. One field is field("{text}")'
        )
    if _CALL.fullmatch(text):
        with Builder.of(text, scope) as builder:
            name, arguments, named = builder.call(builder.root)
            if name in SPLITTERS and not named:
                _check_count(name, arguments, 1, 1)
                return Key(builder.argument(arguments[0]), name)
            refuse_clock(name)
            if name and name not in (*FUNCTIONS, *AGGREGATORS):
                raise UsageError(
                    f"{unknown('key function', name, [*SPLITTERS, *FUNCTIONS])}. "
                    f'A field with that name is written field("{text}")'
                )
    return Key(checked(parse_value(text, scope), Need.SCALAR)[0])


def without_star(text: str) -> str:
    """SQL's `count(*)` is `count()`."""
    return _COUNT_ALL.sub(lambda found: found[1] or "count(", text)


def aggregator_of(builder: Builder, call: ast.expr) -> Aggregator[Any]:
    name, arguments, named = builder.call(call)
    refuse_clock(name)
    if name in _SPELT_HERE:
        raise UsageError(f"there is no aggregate {name!r}; write {_SPELT_HERE[name]}")
    if name not in AGGREGATORS:
        raise UsageError(unknown("aggregate", name, [*AGGREGATORS, *FUNCTIONS]))
    builtin = AGGREGATORS[name]
    parameters = inspect.signature(builtin).parameters.values()
    least = sum(each.default is each.empty for each in parameters)
    _check_count(name, arguments, least, len(parameters))
    columns = max(len(builtin.needs), 1)  # any others are settings, as a quantile's rank is
    read = builder.argument if builtin.quotes_name_fields else partial(_varying, builder)
    values: list[Any] = [*map(read, arguments[:columns])]
    aggregator = builtin(*values, *map(builder.number, arguments[columns:]))
    if others := [each for each in named if each != "where"]:
        raise UsageError(f"the only named argument of an aggregate is where=, not {others[0]}=")
    return Filtered(aggregator, builder.condition(named["where"])) if named else aggregator


def _varying(builder: Builder, node: ast.expr) -> Expression:
    if isinstance(found := builder.build(node), Constant):
        raise UsageError(f"{found} is a constant{field_hint(found)}")
    return found


def _check_count(name: str, arguments: list[ast.expr], least: int, most: int) -> None:
    if not least <= len(arguments) <= most:
        wanted = f"{most} arguments" if most > 1 else f"{most} argument"
        if least < most:
            wanted = f"at most {wanted}"
        raise UsageError(f"{name} takes {wanted}, not {len(arguments)}")
