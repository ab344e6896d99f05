"""`first(f)` and `last(f)`."""

from typing import Any, Self

import numpy as np

from streamagg.aggregators import _ends, checked
from streamagg.aggregators.builtin import Columnar
from streamagg.aggregators.input_order import InputOrder
from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints, expect, grown
from streamagg.columns.batch import Batch, Expression, type_of
from streamagg.columns.column import NULL, Column
from streamagg.columns.growing import GrowingColumn
from streamagg.columns.needs import Need
from streamagg.columns.types import Type

_NO_TIME = np.iinfo(np.int64).min


class _Ends(States):
    def __init__(self, field: Expression, *, last: bool) -> None:
        self._field, self._last = field, last
        self._values = GrowingColumn()
        self._places: Ints = np.zeros((0, 4), np.int64)  # time, partition, offset, scratch space
        self._order = InputOrder()

    def grow(self, size: int) -> None:
        self._values.grow(size)
        self._places = grown(self._places, size)

    def _offer(self, groups: Ints, values: Column, places: list[Ints]) -> None:
        held = self._values.column
        changed, rows = _ends.pick(self._places, held, groups, values, places, self._last)
        self._values.put(changed, values.take(rows))

    def seq(self, groups: Ints, batch: Batch) -> None:
        values, times = batch.read(self._field, Need.VALUE), batch.times
        moments = np.where(times.kinds == NULL, _NO_TIME, times.cells)
        partitions = self._order.of(batch, self._places[:, 1])
        self._offer(groups, values, [moments, partitions, batch.offsets])

    def comb(self, groups: Ints, other: Self) -> None:
        moments, partitions, offsets = other._places.T[:3]
        partitions = self._order.adopt(other._order, partitions, self._places[:, 1])
        self._offer(groups, other._values.column, [moments, partitions, offsets])

    def results(self, groups: Ints) -> Column:
        return self._values.column.take(groups)

    def dump(self, groups: Ints) -> Any:
        values = self._values.column.take(groups)
        return [values.dump(), self._places[groups, :3], *self._order.dump()]

    def load(self, stored: Any, size: int) -> None:
        (values, places), topics = InputOrder.split(stored, 2)
        self._values.extend(checked.values(values, size))
        self._places = grown(self._places, size)
        self._places[:, :3] = expect(places, np.int64, size, 3)
        self._order.load(topics, self._places[:, 1])

    @property
    def nbytes(self) -> int:
        return self._values.nbytes + self._places.nbytes


class _End(Columnar[_Ends]):
    needs = (Need.VALUE,)
    orders_rows = True

    @property
    def type(self) -> Type:
        return type_of(self.fields[0])


class First(_End):
    """The earliest value that is not null: by event time, then topic, partition and offset.

    A record with no time is earlier than any with one. The state is that value and 41 bytes.
    """

    name = "first"

    def states(self) -> _Ends:
        return _Ends(self.fields[0], last=False)


class Last(_End):
    """The latest value that is not null, in the order that `First` uses."""

    name = "last"

    def states(self) -> _Ends:
        return _Ends(self.fields[0], last=True)
