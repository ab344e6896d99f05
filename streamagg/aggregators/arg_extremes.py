"""`argmin(f, by)` and `argmax(f, by)`."""

from typing import Any, ClassVar, Self

import numpy as np

from streamagg.aggregators import _arg_extremes, checked
from streamagg.aggregators.builtin import Builtin, Columnar
from streamagg.aggregators.extremes import ordered
from streamagg.aggregators.input_order import InputOrder
from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints, expect, grown
from streamagg.columns.batch import Batch, Expression, Operand, type_of
from streamagg.columns.column import BYTES, NULL, Column
from streamagg.columns.growing import GrowingColumn
from streamagg.columns.keys import _keys
from streamagg.columns.needs import Need
from streamagg.columns.types import Type


class _Winners(States):
    def __init__(self, value: Expression, by: Expression, sign: int) -> None:
        self._value, self._by, self._sign = value, ordered(by), sign
        self._values = GrowingColumn()
        self._ranks = GrowingColumn()  # encoded as keys, which sort exactly; null before any row
        self._places: Ints = np.zeros((0, 3), np.int64)  # partition, offset, scratch space
        self._order = InputOrder()

    def grow(self, size: int) -> None:
        self._values.grow(size)
        self._ranks.grow(size)
        self._places = grown(self._places, size)

    def _offer(self, groups: Ints, values: Column, ranks: Column, places: list[Ints]) -> None:
        held = self._ranks.column
        changed, rows = _arg_extremes.pick(self._places, held, groups, ranks, places, self._sign)
        self._values.put(changed, values.take(rows))
        self._ranks.put(changed, ranks.take(rows))

    def seq(self, groups: Ints, batch: Batch) -> None:
        values, numbers = batch.read(self._value, Need.VALUE), batch.read(*self._by)
        ranks = _keys.encode([numbers], len(numbers))
        ranks.kinds[numbers.kinds == NULL] = NULL
        partitions = self._order.of(batch, self._places[:, 0])
        self._offer(groups, values, ranks, [partitions, batch.offsets])

    def comb(self, groups: Ints, other: Self) -> None:
        partitions, offsets, _ = other._places.T
        partitions = self._order.adopt(other._order, partitions, self._places[:, 0])
        self._offer(groups, other._values.column, other._ranks.column, [partitions, offsets])

    def results(self, groups: Ints) -> Column:
        return self._values.column.take(groups)

    def dump(self, groups: Ints) -> Any:
        columns = (each.column.take(groups).dump() for each in (self._values, self._ranks))
        return [*columns, self._places[groups, :2], *self._order.dump()]

    def load(self, stored: Any, size: int) -> None:
        (values, ranks, places), topics = InputOrder.split(stored, 3)
        ranks = checked.column(ranks, size)
        if not np.isin(ranks.kinds, [NULL, BYTES]).all():
            raise ValueError("a stored rank is damaged")
        self._values.extend(checked.values(values, size))
        self._ranks.extend(ranks)
        self._places = np.pad(expect(places, np.int64, size, 2), [(0, 0), (0, 1)])
        self._order.load(topics, self._places[:, 0])

    @property
    def nbytes(self) -> int:
        return self._values.nbytes + self._ranks.nbytes + self._places.nbytes


class _ArgExtreme(Columnar[_Winners]):
    needs = (Need.VALUE, Need.NUMBER)
    quotes_name_fields = False
    orders_rows = True
    _sign: ClassVar[int]

    def __init__(self, field: str, by: str) -> None:
        Builtin.__init__(self, field, by)

    @property
    def operands(self) -> list[Operand]:
        return [(self.fields[0], Need.VALUE), ordered(self.fields[1])]

    @property
    def type(self) -> Type:
        return type_of(self.fields[0])

    def states(self) -> _Winners:
        return _Winners(self.fields[0], self.fields[1], self._sign)


class ArgMin(_ArgExtreme):
    """The `field` of the row with the least `by`, which is a number or a time.

    A row with a null `by` is passed over. Of rows that tie, the earliest by topic, partition and
    offset wins.
    """

    name = "argmin"
    _sign = -1


class ArgMax(_ArgExtreme):
    """As `ArgMin`, of the row with the greatest `by`."""

    name = "argmax"
    _sign = 1
