"""`number(f)` and `decimal(f, scale)`."""

import numpy as np

from streamagg.columns import decimals
from streamagg.columns.arrays import Mask
from streamagg.columns.batch import Batch, Computed, Expression
from streamagg.columns.column import BAD, NULL, Column
from streamagg.columns.needs import Need
from streamagg.columns.types import Type
from streamagg.errors import UsageError
from streamagg.expressions.comparing import unclear
from streamagg.expressions.operation import checked


class Number(Computed):
    """Text that only a decimal mark could make a number of is not taken for none."""

    type = Type.NUMBER

    def __init__(self, text: str, source: Expression) -> None:
        super().__init__(text, [(source, None)])
        self._source = source

    def compute(self, batch: Batch) -> Column:
        values, numbers = batch.column(self._source), batch.column(self._source, Need.NUMBER)
        none = (numbers.kinds == BAD) & (values.kinds != BAD)
        none &= ~unclear(values, numbers, none)
        return numbers.with_kind(NULL, none)

    def convert(self, batch: Batch, need: Need) -> Column:
        if need is Need.DIGITS:
            return batch.column(self._source, need)
        return super().convert(batch, need)

    def explain(self, batch: Batch) -> list[str]:
        return list(batch.faults(self._source, Need.NUMBER).values())


class Exact(Computed):
    type = Type.DECIMAL

    def __init__(self, text: str, source: Expression, scale: int) -> None:
        if not 0 <= scale <= decimals.MOST_SCALE:
            raise UsageError(f"a decimal's scale is from 0 to {decimals.MOST_SCALE}, not {scale}")
        super().__init__(text, [checked(source, Need.NUMBER)])
        self._source, self.scale, self._scale = source, scale, scale

    def compute(self, batch: Batch) -> Column:
        numbers = batch.column(self._source, Need.NUMBER)
        rows = np.flatnonzero((numbers.kinds != NULL) & (numbers.kinds != BAD))

        def digits(doubtful: Mask) -> Column:
            return batch.column(self._source, Need.DIGITS).take(rows[doubtful])

        if len(rows) == len(numbers):
            return decimals.rounded(numbers, self._scale, digits)
        exact = decimals.rounded(numbers.take(rows), self._scale, digits)
        result = Column(numbers.kinds.copy(), numbers.cells.copy(), exact.heap)
        result.kinds[rows], result.cells[rows] = exact.kinds, exact.cells
        return result
