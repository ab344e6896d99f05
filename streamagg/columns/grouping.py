"""A batch for each key, at the least cost for each."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np

from streamagg.columns.arrays import Floats, Ints
from streamagg.columns.batch import Batch, Picked
from streamagg.columns.column import BAD, JSON
from streamagg.columns.fields import parse_field
from streamagg.columns.needs import Need


def grouped(groups: Ints, batch: Batch) -> tuple[Ints, Iterator[Batch]]:
    """The distinct groups, and the rows of each, in their first order."""
    if not len(groups):
        return groups, iter([])
    if groups.min() == groups.max():
        return groups[:1], iter([batch])
    order = np.argsort(groups.astype(np.min_scalar_type(groups.max())), kind="stable")
    in_order = groups.take(order)
    starts = np.flatnonzero(np.diff(in_order, prepend=-1))
    bounds = [*starts.tolist(), len(groups)]
    return in_order.take(starts), map(_Group, repeat(_Sorted(batch, order)), bounds, bounds[1:])


class _Sorted:
    """Each field is made ready once for all the groups. It is None if they must each read it."""

    def __init__(self, whole: Batch, order: Ints) -> None:
        self.whole, self.order = whole, order
        self.numbers: dict[str, Floats | None] = {}
        self.values: dict[str, list[Any] | None] = {}

    def read_numbers(self, field: str) -> None:
        fit = BAD not in self.whole.column(parse_field(field), Need.NUMBER).kinds
        self.numbers[field] = self.whole.numbers(field).take(self.order) if fit else None

    def read_values(self, field: str) -> None:
        """Arrays and objects can be changed, so they are made anew for each call."""
        kinds = self.whole.column(parse_field(field), Need.VALUE).kinds
        fit = BAD not in kinds and JSON not in kinds
        self.values[field] = self.whole.take(self.order).values(field) if fit else None


class _Group(Picked):
    def __init__(self, sorted: _Sorted, start: int, end: int) -> None:
        self._sorted, self._start, self._end, self._size = sorted, start, end, end - start

    def __getattr__(self, name: str) -> Any:
        """Most groups are asked only for `numbers` or `values`, and never need the rest."""
        if name not in ("_whole", "_rows", "_columns", "keyed", "views"):
            raise AttributeError(f"a batch has no attribute {name!r}")
        super().__init__(self._sorted.whole, self._sorted.order[self._start : self._end])
        return getattr(self, name)

    def numbers(self, field: str) -> Floats:
        if type(field) is str and field not in self._sorted.numbers:
            self._sorted.read_numbers(field)
        if type(field) is not str or (numbers := self._sorted.numbers[field]) is None:
            return super().numbers(field)
        own = numbers[self._start : self._end].copy()  # a state may keep it
        own.setflags(write=False)
        return own

    def values(self, field: str) -> list[Any]:
        if type(field) is str and field not in self._sorted.values:
            self._sorted.read_values(field)
        if type(field) is not str or (values := self._sorted.values[field]) is None:
            return super().values(field)
        return values[self._start : self._end]
