"""Columns of messages, on their way to a partition."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from streamagg.columns.arrays import Ints, Rows
from streamagg.columns.column import BYTES, Column

BATCH_BYTES = 1_000_000
DEFAULT_MESSAGE_BYTES = 1_048_588  # Kafka's max.message.bytes
_BATCH_OVERHEAD = 61


@dataclass(frozen=True)
class Messages:
    keys: Column
    values: Column
    headers: Mapping[str, Column] = field(default_factory=dict)
    timestamps: Ints | None = None  # None, or a negative one, is now
    packed_headers: Column | None = None  # as `Records.headers`; they go before `headers`

    @staticmethod
    def of(value: bytes, key: str | None = None) -> "Messages":
        values = Column.over(np.frombuffer(value, np.uint8), 1)  # a chunk is too large to copy
        values.kinds[0], values.cells[0] = BYTES, len(value)
        return Messages(Column.of([key]), values)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Rows) -> "Messages":
        return replace(
            self,
            keys=self.keys.take(rows),
            values=self.values.take(rows),
            headers={name: values.take(rows) for name, values in self.headers.items()},
            timestamps=None if self.timestamps is None else self.timestamps[rows],
            packed_headers=None if self.packed_headers is None else self.packed_headers.take(rows),
        )

    def sizes(self) -> Ints:
        """No less than what each message takes in a batch."""
        sizes = self.keys.lengths + self.values.lengths + 28
        for name, values in self.headers.items():
            sizes += values.lengths + len(name) + 6
        return sizes if self.packed_headers is None else sizes + self.packed_headers.lengths

    def too_large(self, limit: int) -> Ints:
        """The rows that do not fit a batch of `limit` bytes, even alone."""
        return np.flatnonzero(self.sizes() > limit - _BATCH_OVERHEAD)

    def batches(self, limit: int) -> Iterator["Messages"]:
        """Runs of messages that each fit a batch."""
        room, ends, start = min(limit, BATCH_BYTES) - _BATCH_OVERHEAD, np.cumsum(self.sizes()), 0
        while start < len(self):
            used = ends[start - 1] if start else 0
            stop = max(start + 1, int(np.searchsorted(ends, used + room, "right")))
            yield self.take(slice(start, stop))
            start = stop


def repeated(text: str, times: int) -> Column:
    return Column.of([text]).take(np.zeros(times, np.int64))
