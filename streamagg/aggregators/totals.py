"""`sum(f)` and `mean(f)`: exact for integers, compensated for floats."""

import math
import operator
import sys
from fractions import Fraction
from typing import Any, Self

import numpy as np

from streamagg.aggregators import _totals
from streamagg.aggregators.builtin import Columnar
from streamagg.aggregators.outliers import Outliers, nearest
from streamagg.algebra.states import States
from streamagg.columns.arrays import Floats, Ints, expect, grown
from streamagg.columns.batch import Batch, Expression
from streamagg.columns.column import BIG, FLOAT, Column
from streamagg.columns.needs import Need


class _Totals(States):
    """Each group's total, in three parts.

    - Integers: a row of their count, and the low and high words of their 128-bit sum.
    - Floats: a row of their count, their sum and its rounding error. None until the first float.
    - Outliers: the exact sum of integers past 64 bits, and of floats so large they might overflow.
    """

    def __init__(self, field: Expression, *, mean: bool) -> None:
        self._field, self._mean = field, mean
        self._integers: Ints = np.zeros((0, 3), np.int64)
        self._floats: Floats = np.zeros((0, 3))
        self._outliers = Outliers(operator.add)

    def grow(self, size: int) -> None:
        self._integers = grown(self._integers, size)
        if len(self._floats):
            self._allow_floats()

    def _allow_floats(self) -> None:
        self._floats = grown(self._floats, len(self._integers))

    def seq(self, groups: Ints, batch: Batch) -> None:
        numbers = batch.read(self._field, Need.NUMBER)
        if FLOAT in numbers.kinds:
            self._allow_floats()
        if _totals.fold(self._integers, self._floats, groups, numbers):
            huge = (numbers.kinds == BIG) | (np.abs(numbers.to_floats()) >= _totals.HUGE_FLOAT)
            self._outliers.add(groups[huge], numbers.take(huge).to_list())

    def comb(self, groups: Ints, other: Self) -> None:
        _totals.merge_integers(self._integers, groups, other._integers)
        if len(other._floats):
            self._allow_floats()
            _totals.merge_floats(self._floats, groups, other._floats)
        self._outliers.comb(groups, other._outliers)

    def results(self, groups: Ints) -> Column:
        results = Column.blank(len(groups))
        wide = _totals.results(self._integers, self._floats, groups, self._mean, results)
        wide[self._outliers.among(groups)] = True
        if not wide.any():
            return results
        return results.replace(np.flatnonzero(wide), Column.of([*map(self._exact, groups[wide])]))

    def _exact(self, group: int) -> int | float:
        count, low, high = self._integers[group].tolist()
        floats, total, error = self._floats[group].tolist() if len(self._floats) else (0, 0, 0)
        whole: int = (high << 64) + low % 2**64 + self._outliers.get(group, 0)
        if not (floats or self._mean):
            return whole
        exact = whole + Fraction(total) + Fraction(error)
        if self._mean:
            exact /= count + int(floats)
        return nearest(exact)

    def dump(self, groups: Ints) -> Any:
        floats = self._floats.take(groups, axis=0) if len(self._floats) else self._floats
        return [self._integers.take(groups, axis=0), floats, self._outliers.dump(groups)]

    def load(self, stored: Any, size: int) -> None:
        integers, floats, outliers = stored
        self._integers = expect(integers, np.int64, size, 3)
        self._floats = expect(floats, np.float64, size if len(floats) else 0, 3)
        self._outliers.load(outliers, size)

    @property
    def nbytes(self) -> int:
        return self._integers.nbytes + self._floats.nbytes


class _Total(Columnar[_Totals]):
    needs = (Need.NUMBER,)

    def agrees(self, a: Any, b: Any) -> bool:
        if isinstance(a, float) and isinstance(b, float):
            return math.isclose(a, b, rel_tol=1e-12, abs_tol=1e-12)
        if a and b and max(abs(a), abs(b)) > sys.float_info.max:  # floats, shown as integers
            return bool(abs(Fraction(a) / Fraction(b) - 1) < 1e-12)
        return super().agrees(a, b)


class Sum(_Total):
    """The sum of a field's numbers, or null if there are none. Integers stay exact at any size."""

    name = "sum"

    def states(self) -> _Totals:
        return _Totals(self.fields[0], mean=False)


class Mean(_Total):
    """The mean of a field's numbers, or null if there are none."""

    name = "mean"

    def states(self) -> _Totals:
        return _Totals(self.fields[0], mean=True)
