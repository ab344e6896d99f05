"""Looking inside a value: by a path, an index or a slice."""

import sys
from collections.abc import Sequence
from functools import partial

import numpy as np

from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Batch, Computed, Expression, type_of
from streamagg.columns.column import BAD, INT, JSON, NULL, TEXT, Column
from streamagg.columns.fields import FieldPath
from streamagg.columns.json import _json
from streamagg.columns.json._json import members
from streamagg.columns.needs import Need
from streamagg.columns.types import Type
from streamagg.columns.unfit import brief
from streamagg.errors import UsageError
from streamagg.expressions import syntax
from streamagg.expressions.operation import Constant, Operation, spelt


def follow(values: Column, paths: Sequence[FieldPath], *, digits: bool = False) -> list[Column]:
    """The values at each of some distinct paths, none empty, in arrays and objects."""
    nested = Column(values.kinds * (values.kinds == JSON), values.cells, values.heap)
    columns, _ = _json.parse(nested, list(paths), digits, False)
    if BAD in values.kinds:
        for column in columns:
            column.kinds[values.kinds == BAD] = BAD
    return columns


class Path(Computed):
    """If it is `in_text`, any text is read as JSON first."""

    def __init__(self, whole: Expression, steps: FieldPath, *, in_text: bool = False) -> None:
        text = f"json({spelt(whole)})" if in_text else spelt(whole)
        super().__init__(text + syntax.spell_steps(steps), [(whole, Need.VALUE)])
        self.whole, self.steps, self.in_text = whole, steps, in_text

    def compute(self, batch: Batch, *, digits: bool = False) -> Column:
        values = batch.column(*self.operands[0])
        if not self.in_text:
            return follow(values, [self.steps], digits=digits)[0]
        (found,), faults = _json.parse(values, [self.steps], digits, False)
        plain = (values.kinds != TEXT) & (values.kinds != JSON) & (values.kinds != NULL)
        if plain.any() and not self.steps:
            found = found.replace(np.flatnonzero(plain), values.take(plain))
        found.kinds[(faults != 0) | (values.kinds == BAD)] = BAD
        return found

    def convert(self, batch: Batch, need: Need) -> Column:
        if need is Need.DIGITS:
            return self.compute(batch, digits=True)
        return batch.meet(need, batch.column(self), None)  # as a field: true is no number

    def explain(self, batch: Batch) -> list[str]:
        values = batch.column(self.whole).to_list()
        return [f"{self.whole} is {brief(value)}, not JSON" for value in values]


class Split(Operation):
    def __init__(self, text: str, whole: Expression, separator: str) -> None:
        from streamagg.expressions import texts

        if not separator:
            raise UsageError("split's separator cannot be empty")
        super().__init__(text, [(whole, Need.TEXT)], partial(texts.split, separator), Type.ARRAY)
        self.whole, self.separator, self.spelt_in = whole, separator, whole


def item(whole: Expression, index: int) -> Operation:
    text = f"{spelt(whole)}[{index}]"
    index = min(max(index, -(2**40)), 2**40)
    if isinstance(whole, Split):
        function = partial(_piece, whole.separator, index)
        result = Operation(text, [(whole.whole, Need.TEXT)], function, Type.TEXT)
    else:
        result = Operation(text, [(whole, Need.VALUE)], partial(_item, index), Type.ANY)
    result.spelt_in = whole
    return result


def _nth(index: int, found: Column, counts: Ints) -> Column:
    places = np.full(len(counts), index) if index >= 0 else counts + index
    inside = (places >= 0) & (places < counts)
    rows = (np.cumsum(counts) - counts + places)[inside]
    return Column.of_parts(len(counts), [(inside, found.take(rows))])


def _piece(separator: str, index: int, values: Column) -> Column:
    from streamagg.expressions import texts

    return _nth(index, *texts.pieces(values, separator))


def _item(index: int, values: Column) -> Column:
    """An array's member, or a text's character. Any other value has none."""
    from streamagg.expressions import texts

    found, _, origins = members(values)
    result = _nth(index, found, np.bincount(origins, minlength=len(values)))
    result.kinds[result.kinds == BAD] = NULL
    rows = np.flatnonzero(values.kinds == TEXT)
    letters = texts.sliced(values.take(rows), index, index + 1 or sys.maxsize)
    letters.kinds[letters.lengths == 0] = NULL
    return result.replace(rows, letters)


def part(whole: Expression, start: Expression | None, stop: Expression | None) -> Operation:
    text = ":".join("" if bound is None else spelt(bound) for bound in (start, stop))
    bounds = (
        Constant(0) if start is None else start,
        Constant(sys.maxsize) if stop is None else stop,
    )
    type = type_of(whole) if type_of(whole) in (Type.TEXT, Type.ARRAY) else Type.ANY
    operands = [(whole, Need.VALUE), *((bound, Need.NUMBER) for bound in bounds)]
    failure = "{} is no text or array, or a bound is no integer"
    result = Operation(f"{spelt(whole)}[{text}]", operands, _part, type, failure)
    result.spelt_in = whole
    return result


def _part(values: Column, starts: Column, stops: Column) -> Column:
    """Arrow slices only text, and only between constants."""
    from streamagg.expressions import texts

    integers = (starts.kinds == INT) & (stops.kinds == INT)
    start, stop = int(starts.cells[0]), int(stops.cells[0])
    usual = integers & (values.kinds == TEXT) & (starts.cells == start) & (stops.cells == stop)
    rest = np.flatnonzero(integers & ~usual & ((values.kinds == TEXT) | (values.kinds == JSON)))
    others = zip(*(each.take(rest).to_list() for each in (values, starts, stops)), strict=True)
    parts = [
        (np.flatnonzero(usual), texts.sliced(values.take(usual), start, stop)),
        (rest, Column.of([None if type(v) is dict else v[a:b] for v, a, b in others])),
    ]
    result = Column.of_parts(len(values), parts)
    result.kinds[result.kinds == NULL] = BAD
    return result
