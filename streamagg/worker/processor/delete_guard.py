"""Noticing that a table of upserts may have missed deletes, and building it again.

Compaction keeps a tombstone for `delete.retention.ms` after it has removed the records that the
tombstone deletes. Say a table read one of those records, and comes to the tombstone's offset only
after that time. It then finds a gap, and would keep the row for ever. So a gap is safe only if,
within that time, the table has had all of the partition or has begun to read it.
"""

import asyncio
import logging
import math
from collections.abc import Iterator, Mapping

from streamagg.engine.processor import Processor
from streamagg.job.job import Job
from streamagg.job.position import EARLIEST, LATEST
from streamagg.job.revisions import Extent, rebuilt
from streamagg.runtime.retry import monotonic, warn_seldom
from streamagg.worker.context import Context
from streamagg.worker.fetching import Arrived
from streamagg.worker.input_log import InputLog
from streamagg.worker.interfaces import Fetched

logger = logging.getLogger("streamagg")

_MARGIN = 0.9  # of the retention, as the cleaner starts its clock before it removes anything
_ASK_AGAIN = 60  # seconds after which a topic's setting may have changed
_LONGEST_TURN = 10  # seconds between two fetches of a worker that is reading steadily


class DeleteGuard:
    def __init__(self, context: Context, job: Job, processor: Processor) -> None:
        self._context, self._job, self._processor = context, job, processor
        self._retentions: dict[str, tuple[float, float]] = {}  # by topic, with when each was asked
        self._read_at: dict[int, int] = {}
        self._read_for: dict[int, float] = {}

    async def check(self, arrived: Arrived) -> None:
        """Call it before folding what has arrived. It never returns if tables must be rebuilt."""
        for fetched, asked in _each(arrived):
            unsure = self._processor.unsure_since(
                fetched.partition, range(fetched.offset, fetched.end)
            )
            if unsure and fetched.cleaned:
                await self._check_gap(fetched, unsure)
            self._processor.note_reading(fetched.partition, asked)

    def note_folded(self, arrived: Arrived) -> None:
        for fetched, asked in _each(arrived):
            if reading := self._time_reading(fetched.partition, asked):
                self._read_for[fetched.partition] = reading
            self._read_at[fetched.partition] = asked
            if not fetched.behind:
                self._processor.note_end(fetched.partition, fetched.end, asked)

    def _time_reading(self, partition: int, now: int) -> float | None:
        """In all, less any long pauses. None if this is the first fetch, or the first after one."""
        turn = now - self._read_at.get(partition, -math.inf)
        return self._read_for.get(partition, 0) + turn if turn < _LONGEST_TURN * 1e6 else None

    async def _check_gap(self, fetched: Fetched, unsure: Mapping[str, int]) -> None:
        retention, now = await self._retention(fetched.topic), self._context.environment.now()
        overdue = [id for id, since in unsure.items() if now - since > _MARGIN * retention * 1e6]
        reading = self._time_reading(fetched.partition, now)
        for id in overdue:
            building = fetched.offset < self._job.backfill(id).get(fetched.partition, 0)
            # Unless reading took most of that time, a new build will be quicker.
            is_slow = reading is not None and 2 * reading >= now - unsure[id]
            if not (is_slow and building) or self._job.was_paused(id):
                await self._rebuild(overdue, fetched.topic, retention)
            self._warn_of_short_retention(id, fetched.topic, retention)

    async def _retention(self, topic: str) -> float:
        if monotonic() > self._retentions.get(topic, (0, -math.inf))[1] + _ASK_AGAIN:
            retention = await self._context.topics.delete_retention(topic)
            self._retentions[topic] = retention, monotonic()
        return self._retentions[topic][0]

    def _warn_of_short_retention(self, id: str, topic: str, retention: float) -> None:
        """Building it yet again would take as long."""
        warn_seldom(
            f"tombstones of {topic}",
            f"table {self._job.tables[id].name!r} takes longer to build than the {retention:g} s "
            f"for which {topic!r} keeps tombstones, so it may keep a row that is deleted "
            "meanwhile. Raise the topic's delete.retention.ms",
        )

    async def _rebuild(self, ids: list[str], topic: str, retention: float) -> None:
        """The processor is cancelled, once this revision or another has changed the tables."""
        context, job = self._context, self._job
        names = [job.tables[id].name for id in ids]
        logger.warning(
            "building %s again: %r has been compacted, and more than its delete.retention.ms of "
            "%g s has passed since it was last read to its end, so deletes may have been missed",
            *(", ".join(f"table {name!r}" for name in names), topic, retention),
        )
        log = InputLog(context.log, lambda: job.inputs)
        while context.control.job is job:
            logged = job.definition
            extent = Extent(*[await log.offsets(job.topic.name, at) for at in (EARLIEST, LATEST)])
            await context.propose(rebuilt(logged, names, context.environment.new_id(), extent))
        await asyncio.Event().wait()


def _each(arrived: Arrived) -> Iterator[tuple[Fetched, int]]:
    return ((each, asked.time) for response, asked in arrived for each in response.fetched)
