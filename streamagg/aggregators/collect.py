"""`collect(f)`."""

from itertools import pairwise
from typing import Any, Self

import numpy as np

from streamagg.aggregators import _collect
from streamagg.aggregators.builtin import Columnar
from streamagg.aggregators.input_order import InputOrder
from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints, expect, grown
from streamagg.columns.batch import Batch, Expression
from streamagg.columns.column import BAD, BYTES, NULL, TEXT, Column
from streamagg.columns.decimals import as_floats
from streamagg.columns.growing import GrowingColumn
from streamagg.columns.needs import Need


class _Collected(States):
    """Values are only ever appended, and put in order when they are read."""

    def __init__(self, field: Expression) -> None:
        self._field = field
        self._values = GrowingColumn()
        self._places: Ints = np.zeros((0, 2), np.int64)  # each value's partition and offset
        self._order = InputOrder()
        self._before: Ints = np.zeros(0, np.int64)
        self._lists: Ints = np.zeros((0, 2), np.int64)
        self._lengths: Ints = np.zeros(0, np.int64)  # of each group's texts, in all

    def grow(self, size: int) -> None:
        self._lists, self._lengths = grown(self._lists, size), grown(self._lengths, size)

    def _append(self, groups: Ints, values: Column, places: Ints) -> None:
        start, end = len(self._values), len(self._values) + len(values)
        self._values.extend(values)
        self._places, self._before = grown(self._places, end), grown(self._before, end)
        self._places[start:end] = places
        _collect.link(self._lists, self._before, groups, start)
        if TEXT in values.kinds:
            np.add.at(self._lengths, groups, values.lengths * (values.kinds == TEXT))

    def _gather(self, groups: Ints) -> tuple[Ints, Column, Ints]:
        """How many values each group has; then the values and their places, group by group."""
        rows = _collect.gather(self._lists, self._before, groups)
        return self._lists[groups, 1], self._values.column.take(rows), self._places[rows]

    def seq(self, groups: Ints, batch: Batch) -> None:
        values = as_floats(batch.read(self._field, Need.VALUE))
        present = values.kinds != NULL
        places = np.stack([self._order.of(batch, self._places[:, 0]), batch.offsets], axis=1)
        self._append(groups[present], values.take(present), places[present])

    def comb(self, groups: Ints, other: Self) -> None:
        sizes, values, places = other._gather(np.arange(len(groups)))
        places[:, 0] = self._order.adopt(other._order, places[:, 0], self._places[:, 0])
        self._append(np.repeat(groups, sizes), values, places)

    def results(self, groups: Ints) -> Column:
        sizes, values, places = self._gather(groups)
        owners = np.repeat(np.arange(len(groups)), sizes)
        ordered = values.take(np.lexsort((places[:, 1], places[:, 0], owners))).to_list()
        return Column.of([ordered[a:b] for a, b in pairwise([0, *np.cumsum(sizes).tolist()])])

    def least_bytes(self, groups: Ints) -> Ints:
        return len("0,") * self._lists[:, 1][groups] + self._lengths[groups]

    def dump(self, groups: Ints) -> Any:
        sizes, values, places = self._gather(groups)
        return [sizes, values.dump(), places, *self._order.dump()]

    def load(self, stored: Any, size: int) -> None:
        sizes, values = expect(stored[0], np.int64, size), Column.load(stored[1])
        if sum(sizes.tolist()) != len(values) or np.isin(values.kinds, [BAD, BYTES]).any():
            raise ValueError("a stored collection is damaged")
        self.grow(size)
        places = expect(stored[2], np.int64, len(values), 2)
        self._order.load(stored[3:], places[:, 0])
        self._append(np.repeat(np.arange(size), sizes), values, places)

    @property
    def nbytes(self) -> int:
        arrays = self._places, self._before, self._lists, self._lengths
        return self._values.nbytes + sum(array.nbytes for array in arrays)


class Collect(Columnar[_Collected]):
    """A field's values, by topic, partition and offset. Its state is as large as its input."""

    name = "collect"
    needs = (Need.VALUE,)
    orders_rows = True

    def states(self) -> _Collected:
        return _Collected(self.fields[0])
