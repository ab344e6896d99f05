"""The text of `--by` and `--agg`. It is parsed, and never evaluated as Python."""

import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from streamagg.aggregators.builtin import Builtin
from streamagg.aggregators.collect import Collect
from streamagg.aggregators.count import Count
from streamagg.aggregators.diameter import Diameter
from streamagg.aggregators.extremes import Max, Min
from streamagg.aggregators.forest import Forest
from streamagg.aggregators.hull import Hull
from streamagg.aggregators.majority import Majority
from streamagg.aggregators.totals import Mean, Sum
from streamagg.columns.arrays import Ints
from streamagg.columns.column import Column
from streamagg.columns.fields import QUOTED, Field, parse_field
from streamagg.columns.needs import Need
from streamagg.errors import UsageError, unknown
from streamagg.tables import _tokens

_BUILTINS: list[type[Builtin[Any]]] = [
    Count,
    Sum,
    Min,
    Max,
    Mean,
    Collect,
    Majority,
    Hull,
    Diameter,
    Forest,
]
_AGGREGATORS = {builtin.name: builtin for builtin in _BUILTINS}
SPLITTERS: dict[str, Callable[[Column], tuple[Column, Ints]]] = {
    "tokens": _tokens.tokens,
    "words": _tokens.words,
}

_NAMED = re.compile(r"""\s*([^=()"'<>!]+?)\s*=(?!=)(.*)""", re.DOTALL)
_CALL = re.compile(r"\s*(?!field\()(\w+)\((.*)\)\s*", re.DOTALL)
_ARGUMENT = re.compile(rf"(?:{QUOTED}|[^,])+")


class Key(NamedTuple):
    """A key column: a field, or the pieces that a splitter cuts it into."""

    field: Field
    splitter: str | None = None

    @property
    def need(self) -> Need:
        return Need.TEXT if self.splitter else Need.SCALAR

    def __str__(self) -> str:
        return f"{self.splitter}({self.field})" if self.splitter else str(self.field)


def split_name(text: str) -> tuple[str, str]:
    """The name and the expression in `[NAME=]EXPR`. With no name, it is named as typed."""
    named = _NAMED.fullmatch(text)
    return (named[1], named[2]) if named else (text.strip(), text)


def parse_key(text: str) -> Key:
    if not isinstance(text, str):
        raise UsageError(f"a key is a field's name, not {text!r}; a `map` can compute a field")
    if re.fullmatch(r"[\w. ]+(,[\w. ]+)+", text):
        raise UsageError(
            f'{text!r} is several keys: repeat --by, or give a list. One field is field("{text}")'
        )
    if not (call := _CALL.fullmatch(text)):
        return Key(parse_field(text))
    if call[1] not in SPLITTERS:
        raise UsageError(
            f"in {text!r}: {unknown('key function', call[1], SPLITTERS)}. "
            f'A field with that name is written field("{text}")'
        )
    (field,) = _fields(text, call[2], 1, 1)
    return Key(parse_field(field), call[1])


def parse_aggregator(text: str) -> Builtin[Any]:
    if not (call := _CALL.fullmatch(text)):
        raise UsageError(f"{text!r} is not an aggregate such as count() or sum(amount)")
    if call[1].lower() not in _AGGREGATORS:
        raise UsageError(f"in {text!r}: {unknown('aggregate', call[1], _AGGREGATORS)}")
    builtin = _AGGREGATORS[call[1].lower()]
    if builtin is Count and call[2].strip() == "*":
        return Count()
    most = len(inspect.signature(builtin).parameters)
    return builtin(*_fields(text, call[2], len(builtin.needs), most))


def _fields(call: str, arguments: str, least: int, most: int) -> list[str]:
    fields = [argument.strip() for argument in _ARGUMENT.findall(arguments.strip())]
    if not least <= len(fields) <= most:
        wanted = f"{'at most ' * (least < most)}{most} field{'s' * (most > 1)}"
        raise UsageError(f"{call!r} takes {wanted}, not {len(fields)}")
    for field in fields:
        # Between parentheses a-b would be arithmetic, so it never silently names a field.
        if re.search(r"\w[ -]\w", re.sub(QUOTED, "", field)):
            raise UsageError(f'in {call!r}: put the field\'s name in quotes, as "{field}"')
    return fields
