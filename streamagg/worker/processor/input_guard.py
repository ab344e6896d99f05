"""Noticing that the input is no longer the log that was read: re-created, or cut back."""

from collections.abc import Mapping

from streamagg.engine.messages import Frontier
from streamagg.errors import StreamaggError
from streamagg.job.position import EARLIEST, LATEST
from streamagg.runtime.retry import monotonic
from streamagg.worker.fetching import fetch, offset_of
from streamagg.worker.input_log import InputLog
from streamagg.worker.interfaces import OutOfRangeError

# Seconds between responses, beyond a poll. An open poll sees a deletion, and these go unwatched.
_LONGEST_GAP = 0.25
# A stall may pass for a poll, so after this gap the topic's id is asked for, if the broker has ids.
_SHORTEST_STALL = 0.05


class InputGuard:
    """Checks a frontier's CRC against the log, whenever fetching has not run unbroken from it."""

    def __init__(
        self, log: InputLog, topic: str, poll: float, *, compacted: bool, upserts: bool
    ) -> None:
        self._log, self._topic, self._poll = log, topic, poll
        self._compacted = compacted  # compaction rewrites batches, so their CRCs mean nothing
        self._upserts = upserts  # then only the batches that show no sign of that are checked
        self._trusted: Mapping[int, set[Frontier]] = {}
        self._trusted_at, self._id, self._may_have_stalled = 0.0, b"", True

    def trust(self, ends: Mapping[int, set[Frontier]]) -> None:
        self._trusted = ends

    def doubt(self) -> None:
        self._trusted = {}

    async def check(self, ends: Mapping[int, set[Frontier]], *, has_records: bool) -> None:
        """Call it after fetching, and before folding on from these ends."""
        if monotonic() > self._trusted_at + self._poll + _LONGEST_GAP:
            self.doubt()
        self._may_have_stalled |= monotonic() > self._trusted_at + _SHORTEST_STALL
        if has_records and self._may_have_stalled:
            if (id := await self._log.topic_id(self._topic)) != self._id:
                self.doubt()
            self._id, self._may_have_stalled = id, False
        for partition, frontiers in ends.items():
            for frontier in frontiers - self._trusted.get(partition, set()):
                await self._check(partition, frontier)
        self._trusted_at = monotonic()

    async def _check(self, partition: int, frontier: Frontier) -> None:
        if frontier.crc is None or self._compacted:
            return
        try:
            last = await fetch(self._log, self._topic, partition, frontier.offset - 1, size=1)
        except OutOfRangeError as error:
            await self.earliest(error)
        else:
            if last.first_batch_end() not in (frontier, None) and not (
                self._upserts and last.cleaned
            ):
                raise self._replaced(partition, f"other records before offset {frontier.offset}")

    async def earliest(self, error: OutOfRangeError) -> int:
        """Where a partition now begins. Raises if the offset is past its end instead."""
        earliest = await offset_of(self._log, self._topic, error.partition, EARLIEST)
        if error.offset >= earliest:
            end = await offset_of(self._log, self._topic, error.partition, LATEST)
            if error.offset > end:
                raise self._replaced(error.partition, f"only {end} offsets, not {error.offset}")
        return earliest

    def _replaced(self, number: int, evidence: str) -> StreamaggError:
        topic, partition, *_ = self._log.inputs().origin(number)
        return StreamaggError(
            f"topic {topic!r} was re-created or truncated: partition {partition} now has "
            f"{evidence}. To count the new topic, run `streamagg reset`, or use another --app"
        )
