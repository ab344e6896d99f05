"""A column that changes in place."""

import numpy as np

from streamagg.columns.arrays import Ints, grown
from streamagg.columns.column import Column


class GrowingColumn:
    """Rows can be added and overwritten, each at an amortised cost of its own size."""

    def __init__(self) -> None:
        self._room = Column.blank(0)
        self._size = 0
        self._heap_used = 0

    def __len__(self) -> int:
        return self._size

    @property
    def column(self) -> Column:
        room, size = self._room, self._size
        return Column(room.kinds[:size], room.cells[:size], room.heap[: self._heap_used])

    @property
    def nbytes(self) -> int:
        return 9 * self._size + self._heap_used

    def grow(self, size: int) -> None:
        """Add nulls until there are `size` rows."""
        room = self._room
        self._room = Column(grown(room.kinds, size), grown(room.cells, size), room.heap)
        self._size = max(self._size, size)

    def extend(self, values: Column) -> None:
        start = self._size
        self.grow(start + len(values))
        self.put(slice(start, self._size), values)

    def put(self, rows: Ints | slice, values: Column) -> None:
        values = values.compact()
        if self._heap_used + len(values.heap) > len(self._room.heap):
            self._make_room(len(values.heap))
        room, start = self._room, self._heap_used
        self._heap_used += len(values.heap)
        room.heap[start : self._heap_used] = values.heap
        room.kinds[rows], room.cells[rows] = values.kinds, values.cells_after(start)

    def _make_room(self, wanted: int) -> None:
        """Move to a new heap, leaving behind the bytes of overwritten values."""
        live = self.column.compact()
        self._heap_used = len(live.heap)
        heap = np.empty(2 * (self._heap_used + wanted) + self._size, np.uint8)
        heap[: self._heap_used] = live.heap
        self._room.cells[: self._size] = live.cells
        self._room = Column(self._room.kinds, self._room.cells, heap)
