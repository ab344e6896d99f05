"""A column of JSON-like values, in three arrays.

A topic has no schema: one field may hold a number, then text, then nothing. So each row has a
*kind* and an eight-byte *cell*. The cell of an INT or a FLOAT is the number. From BIG on, it is a
span of the *heap*, so picking rows never copies text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamagg.columns import _decimals, _values
from streamagg.columns.arrays import Bytes, Ints, Mask, Rows, expect

NULL, FALSE, TRUE, INT, FLOAT = range(5)
BAD = 5  # a value that does not suit what it is needed for
BIG = 6  # the digits of an integer beyond 64 bits
TEXT = 7  # valid UTF-8
JSON = 8  # an array or an object, as JSON text
BYTES = 9
DECIMAL = 10  # the digits of an exact decimal, as in -10.50

LENGTH_BITS = 28
LONGEST_VALUE = (1 << LENGTH_BITS) - 1

TENS = 10 ** np.arange(19)  # all that fit 64 bits
_NO_HEAP = np.empty(0, np.uint8)


@dataclass(frozen=True, slots=True, eq=False)
class Column:
    kinds: Bytes
    cells: Ints
    heap: Bytes

    @classmethod
    def blank(cls, size: int, heap_size: int = 0) -> Self:
        """Nulls, and room for a kernel to write in. Heap that is never written costs nothing."""
        return cls.over(np.empty(heap_size, np.uint8), size)

    @classmethod
    def over(cls, heap: Bytes, size: int) -> Self:
        """Nulls, for a kernel to point into a heap that exists."""
        return cls(np.zeros(size, np.uint8), np.zeros(size, np.int64), heap)

    @classmethod
    def of(cls, values: Sequence[Any], *, decimals: bool = False) -> Self:
        """A Decimal becomes text, as in JSON, unless they are to stay `decimals`."""
        return cls(*_values.from_list(values, decimals))

    @classmethod
    def of_numbers(cls, numbers: NDArray[Any], present: NDArray[np.bool_] | None = None) -> Self:
        """From an array of int64 or float64, null where `present` is false."""
        kinds = np.full(len(numbers), FLOAT if numbers.dtype.kind == "f" else INT, np.uint8)
        if present is not None:
            kinds *= present
        return cls(kinds, np.ascontiguousarray(numbers).view(np.int64), _NO_HEAP)

    @classmethod
    def of_truths(cls, truths: NDArray[np.bool_]) -> Self:
        return cls(truths + np.uint8(FALSE), np.zeros(len(truths), np.int64), _NO_HEAP)

    @classmethod
    def of_parts(cls, size: int, parts: Sequence[tuple[Rows, "Column"]]) -> Self:
        """Each part's values in its rows, and null in the rest."""
        whole, heaps, used = cls.blank(size), [_NO_HEAP], 0
        for rows, part in parts:
            part = part.compact()
            whole.kinds[rows], whole.cells[rows] = part.kinds, part.cells_after(used)
            heaps.append(part.heap)
            used += len(part.heap)
        return cls(whole.kinds, whole.cells, np.concatenate(heaps))

    @classmethod
    def with_heaps_joined(cls, parts: Sequence["Column"]) -> Self:
        """As `joined`, and faster, for one or more parts whose heaps hold little else."""
        starts = accumulate((len(part.heap) for part in parts[:-1]), initial=0)
        pairs = zip(parts, starts, strict=True)
        cells = [part.cells_after(start) if len(part.heap) else part.cells for part, start in pairs]
        kinds, heaps = [part.kinds for part in parts], [part.heap for part in parts]
        return cls(np.concatenate(kinds), np.concatenate(cells), np.concatenate(heaps))

    @classmethod
    def joined(cls, parts: Sequence["Column"]) -> Self:
        """One after another."""
        ends = list(accumulate(map(len, parts), initial=0))
        spans = (slice(start, end) for start, end in pairwise(ends))
        return cls.of_parts(ends[-1], list(zip(spans, parts, strict=True)))

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def nbytes(self) -> int:
        return 9 * len(self) + len(self.heap)

    @property
    def lengths(self) -> Ints:
        """The bytes that each row has on the heap."""
        return (self.cells & LONGEST_VALUE) * (self.kinds >= BIG)

    def take(self, rows: Rows) -> "Column":
        if isinstance(rows, np.ndarray) and rows.dtype == np.int64:  # `take` is the faster
            return Column(self.kinds.take(rows), self.cells.take(rows), self.heap)
        kinds, cells = self.kinds[rows], self.cells[rows]
        return Column(np.ascontiguousarray(kinds), np.ascontiguousarray(cells), self.heap)

    def compact(self) -> "Column":
        """The same values on a heap that holds nothing else."""
        return Column(self.kinds, *_values.compact(self))

    def replace(self, rows: Ints, values: "Column") -> "Column":
        """A copy with other values in some rows."""
        kinds, cells = self.kinds.copy(), self.cells.copy()
        kinds[rows], cells[rows] = values.kinds, values.cells_after(len(self.heap))
        return Column(kinds, cells, np.concatenate([self.heap, values.heap]))

    def with_kind(self, kind: int, where: Mask | None = None) -> "Column":
        """The same cells and heap, with another kind in some rows, or in all."""
        if where is None:
            return Column(np.full(len(self), kind, np.uint8), self.cells, self.heap)
        return Column(np.where(where, np.uint8(kind), self.kinds), self.cells, self.heap)

    def cells_after(self, heap_size: int) -> Ints:
        """The cells as they would be if the heap came after so many other bytes."""
        return self.cells + np.where(self.kinds >= BIG, heap_size << LENGTH_BITS, 0)

    def to_list(self) -> list[Any]:
        return _values.to_list(self)

    def to_floats(self) -> NDArray[np.float64]:
        """The nearest float to each number, and NaN for anything else."""
        floats = self.cells.view(np.float64)
        if (self.kinds == FLOAT).all():
            return floats
        if (self.kinds == INT).all():
            return self.cells.astype(np.float64)
        floats = np.where(self.kinds == FLOAT, floats, np.nan)
        np.copyto(floats, self.cells, where=self.kinds == INT)
        wide = self.kinds == BIG
        if (exact := self.kinds == DECIMAL).any():
            units, scales, fit = _decimals.read(self)
            fit &= exact & (np.abs(units) < 2**53)  # so that the division is the only rounding
            np.divide(units, TENS.take(scales, mode="clip"), out=floats, where=fit)
            wide |= exact & ~fit
        floats[wide] = [float(str(n)) for n in self.take(wide).to_list()]  # too big gives infinity
        return floats

    def dump(self) -> list[NDArray[Any]]:
        """The kinds, the cells and a compact heap. Spans follow each other, so only lengths go."""
        cells, heap = _values.compact(self)
        np.bitwise_and(cells, LONGEST_VALUE, out=cells, where=self.kinds >= BIG)
        return [self.kinds, cells, heap]

    @classmethod
    def load(cls, stored: Any, size: int | None = None) -> Self:
        """The reverse of `dump`. Kernels trust a column, so nothing stored is taken on trust."""
        kinds, cells, heap = stored
        kinds = expect(kinds, np.uint8, size)
        cells = expect(cells, np.int64, len(kinds)).copy()
        column = cls(kinds, cells, expect(heap, np.uint8, None))
        if not _values.restore_spans(column):
            raise ValueError("a stored column is damaged")
        return column


@dataclass(frozen=True, slots=True, eq=False)
class Spelt(Column):
    """Decimals that were spelt from integers, which are kept so as not to be read back."""

    units: Ints
    scales: Ints
