"""What a fetch returned for one partition, as slices of committed records."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamagg.engine.messages import Frontier, Slice
from streamagg.errors import StreamaggError
from streamagg.formats.records import Records
from streamagg.kafka.wire import _decode
from streamagg.kafka.wire.unpacking import VARIABLE, Room, TooLargeError
from streamagg.worker.interfaces import LargeBatchError

_CODEC, _TRANSACTIONAL, _CONTROL, _DELETE_HORIZON = 0x07, 0x10, 0x20, 0x40
_SLICE_BYTES = 8 << 20  # of decompressed data, past which a slice ends
_USUAL_RATIO = 64  # at most


class Fetched(NamedTuple):
    """Raw batches. The first may start before `offset`, and the last may be cut off."""

    topic: str
    partition: int
    offset: int
    data: bytes
    aborted: list[tuple[int, int]]  # the producer and first offset of each aborted transaction
    stable_offset: int  # everything before it is committed or aborted

    @property
    def end(self) -> int:
        try:
            return _decode.end_offset(self.data, self.offset)
        except ValueError as error:
            raise self._unreadable(error) from None

    @property
    def behind(self) -> bool:
        return self.end < self.stable_offset

    @property
    def cleaned(self) -> bool:
        """Markers and aborted records count here, so a transaction leaves no gap."""
        try:
            headers = _decode.headers(self.data)
        except ValueError as error:
            raise self._unreadable(error) from None
        if not len(headers):
            return False
        spanned = headers["next_offset"][-1] - min(headers["offset"][0], self.offset)
        return bool(
            headers["count"].sum() < spanned or (headers["attributes"] & _DELETE_HORIZON).any()
        )

    def slices(self) -> Iterator[Slice]:
        """Every offset up to `end` is in one slice, whether or not it holds a record."""
        try:
            yield from self._slices()
        except (MemoryError, StreamaggError):
            raise
        except Exception as error:  # each codec has errors of its own
            raise self._unreadable(error) from error

    def messages(self) -> list[tuple[int, bytes | None]]:
        """The offset and value of each record."""
        return [
            pair
            for _, _, records in self.slices()
            for pair in zip(records.offsets.tolist(), records.values.to_list(), strict=True)
        ]

    def first_batch_end(self) -> Frontier | None:
        headers = _decode.headers(self.data)
        return _frontier(headers[0]) if len(headers) else None

    def _unreadable(self, cause: Exception) -> StreamaggError:
        where = f"{self.topic!r} partition {self.partition} from offset {self.offset}"
        return StreamaggError(f"cannot read {where}: {cause}")

    def _slices(self) -> Iterator[Slice]:
        headers = _decode.headers(self.data)
        headers = headers[headers["next_offset"].searchsorted(self.offset, "right") :]
        committed, start = self._committed(headers), self.offset
        while len(headers):
            data, taken = self._decompress(headers, committed)
            wanted = headers[:taken] if committed.all() else headers[:taken][committed[:taken]]
            keys, values, times, offsets, blocks = _decode.records(data, wanted)
            carried = blocks if blocks.kinds.any() else None
            records = Records(keys, values, times, offsets, headers=carried)
            end = _frontier(headers[taken - 1])
            yield Slice(start, end, records.since(start))
            headers, committed, start = headers[taken:], committed[taken:], end.offset

    def _committed(self, headers: NDArray[np.void]) -> NDArray[np.bool_]:
        """Which batches hold records that count: not markers, and not aborted."""
        committed: NDArray[np.bool_] = headers["attributes"] & _CONTROL == 0
        if not self.aborted:
            return committed
        ahead = deque(sorted(self.aborted, key=lambda transaction: transaction[1]))
        aborting = set()
        for i in np.flatnonzero(headers["attributes"] & _TRANSACTIONAL):
            while ahead and ahead[0][1] < headers[i]["next_offset"]:
                aborting.add(ahead.popleft()[0])
            if not committed[i]:  # a marker ends its producer's one open transaction
                aborting.discard(headers[i]["producer"])
            committed[i] &= headers[i]["producer"] not in aborting
        return committed

    def _decompress(
        self, headers: NDArray[np.void], wanted: NDArray[np.bool_]
    ) -> tuple[bytes | memoryview, int]:
        """The data of the first so many batches, whose headers are changed to point into it."""
        if not (headers["attributes"] & _CODEC).any():
            return self.data, len(headers)
        shared = _SLICE_BYTES * 3 // 2
        room = Room(min(_USUAL_RATIO * len(self.data), shared), shared)
        data, ends = memoryview(self.data), [0]
        places = headers[["body", "end", "attributes"]].tolist()
        try:
            for (body, end, attributes), keep in zip(places, wanted.tolist(), strict=True):
                if room.used > _SLICE_BYTES or (
                    keep and not room.add(attributes & _CODEC, data[body:end])
                ):
                    break
                ends.append(room.used)
        except TooLargeError as error:
            if len(ends) == 1:
                raise self._too_large(headers[0], *error.args) from None
        taken = len(ends) - 1
        headers["body"][:taken], headers["end"][:taken] = ends[:-1], ends[1:]
        return room.data(), taken

    def _too_large(self, header: np.void, mib: int) -> LargeBatchError:
        first, end = int(header["offset"]), int(header["next_offset"])
        return LargeBatchError(
            f"the batch at offsets {first} to {end - 1} of {self.topic!r} partition "
            f"{self.partition} unpacks to more than {mib:,} MiB. Nothing is lost. To go on, start "
            f"again with a higher limit in the environment, such as {VARIABLE}={4 * mib}",
            range(self.offset, end),
        )


def _frontier(header: np.void) -> Frontier:
    return Frontier(int(header["next_offset"]), int(header["crc"]))
