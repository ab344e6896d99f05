"""States of numbers that keep decimals exact, by keeping the units of each scale as integers."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

import numpy as np

from streamagg.algebra.states import States
from streamagg.columns import decimals
from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Batch, Expression, type_of
from streamagg.columns.column import DECIMAL, NULL, Column
from streamagg.columns.needs import Need
from streamagg.columns.types import Type

_MOST_SCALE = 1 << 16  # far beyond what products of decimals reach


def number_type(field: Expression) -> Type:
    """Of a sum or an extreme."""
    return type_of(field) if type_of(field) in (Type.INTEGER, Type.DECIMAL) else Type.NUMBER


class OfNumbers(States):
    """States of integers and floats."""

    need = Need.NUMBER

    def __init__(self, field: Expression) -> None:
        self.field = field

    @abstractmethod
    def add(self, groups: Ints, numbers: Column) -> None:
        """Fold in each number, and pass over anything else."""

    def seq(self, groups: Ints, batch: Batch) -> None:
        self.add(groups, batch.read(self.field, self.need))


_Inner = TypeVar("_Inner", bound=OfNumbers)


class Scaled(States, Generic[_Inner]):
    """Until it meets a decimal, it is stored as its `plain` states alone are.

    `join` makes one result of two, neither null.
    """

    def __init__(self, new: Callable[[], _Inner], join: Callable[[Column, Column], Column]) -> None:
        self._new, self._join, self._size = new, join, 0
        self.plain = new()
        self.by_scale: dict[int, _Inner] = {}

    def grow(self, size: int) -> None:
        self._size = max(self._size, size)
        for states in self.plain, *self.by_scale.values():
            states.grow(size)

    def _of_scale(self, scale: int) -> _Inner:
        if scale not in self.by_scale:
            self.by_scale[scale] = self._new()
            self.by_scale[scale].grow(self._size)
        return self.by_scale[scale]

    def seq(self, groups: Ints, batch: Batch) -> None:
        numbers = batch.read(self.plain.field, Need.NUMBER)
        if DECIMAL in numbers.kinds:
            for scale, (rows, units) in decimals.by_scale(numbers).items():
                self._of_scale(scale).add(groups[rows], units)
            others = np.flatnonzero(numbers.kinds != DECIMAL)
            groups, numbers = groups[others], numbers.take(others)
        self.plain.add(groups, numbers)

    def comb(self, groups: Ints, other: Self) -> None:
        self.plain.comb(groups, other.plain)
        for scale, theirs in other.by_scale.items():
            self._of_scale(scale).comb(groups, theirs)

    def results(self, groups: Ints) -> Column:
        results = self.plain.results(groups)
        for scale, states in sorted(self.by_scale.items()):
            exact = decimals.at_scale(states.results(groups), scale)
            new = np.flatnonzero(exact.kinds != NULL)
            both = new[results.kinds[new] != NULL]
            joined = self._join(results.take(both), exact.take(both))
            parts = [(np.arange(len(groups)), results), (new, exact.take(new)), (both, joined)]
            results = Column.of_parts(len(groups), parts)
        return results

    def dump(self, groups: Ints) -> Any:
        scales = [[scale, states.dump(groups)] for scale, states in sorted(self.by_scale.items())]
        plain = self.plain.dump(groups)
        return {"plain": plain, "scales": scales} if scales else plain

    def load(self, stored: Any, size: int) -> None:
        self._size = size
        if isinstance(stored, dict):
            for scale, states in stored["scales"]:
                if type(scale) is not int or not 0 <= scale <= _MOST_SCALE:
                    raise ValueError("a stored scale is damaged")
                self.by_scale[scale] = self._new()
                self.by_scale[scale].load(states, size)
            stored = stored["plain"]
        self.plain.load(stored, size)

    @property
    def nbytes(self) -> int:
        return sum(states.nbytes for states in (self.plain, *self.by_scale.values()))
