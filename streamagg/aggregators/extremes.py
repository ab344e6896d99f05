"""`min(f)` and `max(f)`."""

from typing import Any, Self

import numpy as np

from streamagg.aggregators import _extremes
from streamagg.aggregators.builtin import Columnar
from streamagg.aggregators.outliers import Outliers
from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Batch, Expression
from streamagg.columns.column import BIG, FLOAT, INT, NULL, Column
from streamagg.columns.growing import GrowingColumn
from streamagg.columns.needs import Need


class _Extremes(States):
    def __init__(self, field: Expression, sign: int) -> None:
        self._field, self._sign = field, sign
        self._best = GrowingColumn()
        self._pick = max if sign > 0 else min
        self._outliers = Outliers(self._pick)

    def grow(self, size: int) -> None:
        self._best.grow(size)

    def _keep(self, groups: Ints, numbers: Column) -> None:
        best = self._best.column
        _extremes.fold(best.kinds, best.cells, groups, numbers, self._sign)

    def seq(self, groups: Ints, batch: Batch) -> None:
        numbers = batch.read(self._field, Need.NUMBER)
        self._keep(groups, numbers)
        if (big := numbers.kinds == BIG).any():
            self._outliers.add(groups[big], numbers.take(big).to_list())

    def comb(self, groups: Ints, other: Self) -> None:
        self._keep(groups, other._best.column)
        self._outliers.comb(groups, other._outliers)

    def results(self, groups: Ints) -> Column:
        results = self._best.column.take(groups)
        if not len(rows := self._outliers.among(groups)):
            return results
        outliers = [self._outliers[group] for group in groups[rows]]
        pairs = zip(outliers, results.take(rows).to_list(), strict=True)
        return results.replace(
            rows, Column.of([a if b is None else self._pick(a, b) for a, b in pairs])
        )

    def dump(self, groups: Ints) -> Any:
        return [self._best.column.take(groups).dump(), self._outliers.dump(groups)]

    def load(self, stored: Any, size: int) -> None:
        best, outliers = stored
        column = Column.load(best, size)
        if not np.isin(column.kinds, [NULL, INT, FLOAT]).all():
            raise ValueError("a stored extreme is not a number")
        self._best.extend(column)
        self._outliers.load(outliers, size)

    @property
    def nbytes(self) -> int:
        return self._best.nbytes


class Min(Columnar[_Extremes]):
    """The least of a field's numbers, or null if there are none."""

    name = "min"
    needs = (Need.NUMBER,)

    def states(self) -> _Extremes:
        return _Extremes(self.fields[0], -1)


class Max(Columnar[_Extremes]):
    """The greatest of a field's numbers, or null if there are none."""

    name = "max"
    needs = (Need.NUMBER,)

    def states(self) -> _Extremes:
        return _Extremes(self.fields[0], 1)
