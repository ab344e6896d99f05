"""`approx_distinct(f)`: HyperLogLog.

A group keeps the 64-bit hashes of its values while they are few, and from then on a *sketch*, a
row of registers. Either is a function of the set of values, so no cut or order shows in a result.
"""

from typing import Any, Self

import numpy as np

from streamagg.aggregators import _approx_distinct, checked
from streamagg.aggregators._approx_distinct import HIGHEST_RANK, REGISTERS
from streamagg.aggregators._bags import Bags
from streamagg.aggregators.builtin import Columnar
from streamagg.aggregators.scalars import read_scalars
from streamagg.algebra.states import States
from streamagg.columns.arrays import Bytes, Ints, expect, grown
from streamagg.columns.batch import Batch, Expression
from streamagg.columns.column import Column
from streamagg.columns.needs import Need
from streamagg.columns.types import Type

_FEW = 1536  # hashes, whose bag is then as large as a sketch


class _Sketches(States):
    def __init__(self, field: Expression) -> None:
        self._field = field
        self._bags = Bags(counted=False)
        self._homes: Ints = np.zeros(0, np.int64)  # the row of each group's sketch plus one, or 0
        self._sketches: Bytes = np.zeros((0, REGISTERS), np.uint8)
        self._used = 0

    def grow(self, size: int) -> None:
        self._bags.grow(size)
        self._homes = grown(self._homes, size)

    def _add(self, groups: Ints, hashes: Ints) -> None:
        unsketched = _approx_distinct.insert(self._sketches, self._homes, groups, hashes)
        self._start_sketches(self._bags.add(*unsketched, limit=_FEW))

    def _start_sketches(self, groups: Ints) -> None:
        if not len(groups := np.unique(groups[self._homes[groups] == 0])):
            return
        self._sketches = grown(self._sketches, self._used + len(groups))
        self._homes[groups] = self._used + 1 + np.arange(len(groups))
        self._used += len(groups)
        sizes, hashes = self._bags.gather(groups)
        self._bags.clear(groups)
        _approx_distinct.insert(self._sketches, self._homes, np.repeat(groups, sizes), hashes)

    def _sketched(self, groups: Ints) -> tuple[Ints, Ints]:
        """The indexes in `groups` of those that have a sketch, and its row."""
        homes = self._homes[groups]
        indexes = np.flatnonzero(homes)
        return indexes, homes[indexes] - 1

    def _merge_sketches(self, groups: Ints, sketches: Bytes, rows: Ints) -> None:
        self._start_sketches(groups)
        _approx_distinct.merge(self._sketches, self._homes[groups] - 1, sketches, rows)

    def seq(self, groups: Ints, batch: Batch) -> None:
        groups, values = read_scalars(groups, batch, self._field)
        self._add(groups, _approx_distinct.hashes(values))

    def comb(self, groups: Ints, other: Self) -> None:
        theirs = np.arange(len(groups))
        indexes, rows = other._sketched(theirs)
        self._merge_sketches(groups[indexes], other._sketches, rows)
        sizes, hashes = other._bags.gather(theirs)
        self._add(np.repeat(groups, sizes), hashes)

    def results(self, groups: Ints) -> Column:
        counts, (indexes, rows) = self._bags.sizes(groups), self._sketched(groups)
        counts[indexes] = _approx_distinct.estimates(self._sketches, rows).clip(_FEW + 1)
        return Column.of_numbers(counts)

    def dump(self, groups: Ints) -> Any:
        indexes, rows = self._sketched(groups)
        return [*self._bags.gather(groups), indexes, self._sketches[rows]]

    def load(self, stored: Any, size: int) -> None:
        sizes, hashes, indexes, sketches = checked.parts(stored, 4)
        hashes = expect(hashes, np.int64, None)
        indexes = checked.integers(indexes, None, 0, size - 1)
        sizes = checked.sizes(sizes, size, len(hashes))
        sketches = expect(sketches, np.uint8, len(indexes), REGISTERS)
        if sketches.max(initial=0) > HIGHEST_RANK or sizes[indexes].any() or (sizes > _FEW).any():
            raise ValueError("a stored sketch is damaged")
        self.grow(size)
        self._merge_sketches(indexes, sketches, np.arange(len(indexes)))
        self._bags.merge(np.arange(size), sizes, hashes)

    @property
    def nbytes(self) -> int:
        return self._bags.nbytes + self._homes.nbytes + self._sketches.nbytes


class ApproxDistinct(Columnar[_Sketches]):
    """The number of different values, which are equal as keys are, in 16 KiB at most.

    It is exact up to 1,536, unless two 64-bit hashes collide. Above, its standard error is 0.8%.
    """

    name = "approx_distinct"
    gives = Type.INTEGER
    needs = (Need.SCALAR,)

    def states(self) -> _Sketches:
        return _Sketches(self.fields[0])
