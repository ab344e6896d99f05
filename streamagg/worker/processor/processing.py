"""Running the processor: fetch, fold, and send partials at the right pace."""

import asyncio
import itertools
import logging
import math
import threading
from functools import partial

from streamagg.engine.cursors import Send
from streamagg.engine.heartbeats import Asked, Heartbeats
from streamagg.engine.messages import Heartbeat, Slice
from streamagg.engine.processor import Processor
from streamagg.engine.step import Outcome
from streamagg.errors import UnavailableError
from streamagg.formats.format import MissingSchemaError
from streamagg.formats.records import Records
from streamagg.runtime.retry import back_off, monotonic, retry_forever, warn_of, warn_seldom
from streamagg.runtime.tasks import Tasks
from streamagg.worker.context import Context
from streamagg.worker.discovery import Discovery
from streamagg.worker.fetching import LONG_POLL, Fetcher
from streamagg.worker.input_log import InputLog
from streamagg.worker.interfaces import Executor, Fetched, OutOfRangeError, Response
from streamagg.worker.messages import Messages
from streamagg.worker.placement import Placement
from streamagg.worker.processor.dead_letters import DeadLetters
from streamagg.worker.processor.delete_guard import DeleteGuard
from streamagg.worker.processor.input_guard import InputGuard
from streamagg.worker.processor.input_warnings import InputWarnings
from streamagg.worker.processor.turns import Turns

logger = logging.getLogger("streamagg")

# When caught up, each fetch is sent on at once, for fresh answers, and the next waits a little.
# When behind, partials go seldom, for throughput. Both pauses grow with what the last took to cut.
_REST, _REST_FOR_COST = 0.005, 3
_PAUSE, _PAUSE_FOR_COST = 1.0, 30
_LONGEST_PAUSE = 5.0
_BETWEEN_HEARTBEATS = 0.4
_POLL_WITH_STANDBYS = 0.2  # since another's partitions are taken over only between two polls
_BRISK_PARTITIONS = 250  # each poll lists them all, so with more the polls are longer
_LONG_BEHIND = 10  # seconds
_FIRST_RETRY, _LAST_RETRY = 0.25, 4.0  # seconds before code that says "try again" is tried


class Processing:
    """The processor is touched only by `run`, so what others tell it waits for the next turn."""

    def __init__(self, context: Context, discovery: Discovery, executors: list[Executor]) -> None:
        self._discovery, self._executors = discovery, executors
        self._context, self._environment = context, context.environment
        job = self.job = context.control.job
        self._processor, self._heartbeats = Processor(job, apart=True), Heartbeats(job)
        self._in_turn = threading.Lock()  # for what the partitions' threads share
        compacted, upserts = context.settings.allow_compacted, job.format.deletes_by_key
        self._poll = _POLL_WITH_STANDBYS if context.settings.standbys else LONG_POLL
        self._poll *= min(max(len(job.inputs.numbers) / _BRISK_PARTITIONS, 1), 4)
        self._guard = InputGuard(
            InputLog(context.log, lambda: job.inputs),
            job.topic.name,
            max(self._poll, LONG_POLL),
            compacted=compacted,
            upserts=upserts,
        )
        self._deletes = DeleteGuard(context, job, self._processor) if upserts else None
        self._letters, self._warnings = DeadLetters(context), InputWarnings(job)
        self._placement: Placement | None = None
        clock = self._environment.now if job.has_users_code else None
        self._folding = Turns(self._processor, self._letters, context.memory.flush_bytes, clock)
        self._behind: set[int] = set()  # partitions
        self._turns = itertools.count()
        self._flushed_at = self._flush_cost = self._heartbeat_at = 0.0
        self._behind_since: float | None = None
        self._merged: dict[int, int] = {}
        self._unavailable: UnavailableError | None = None  # what a table's code has just said
        self._retried_at, self._retry_at, self._retry_pause = -math.inf, math.inf, _FIRST_RETRY
        self.records = 0

    @property
    def repairs(self) -> int:
        return self._processor.repairs

    def assign(self, placement: Placement) -> None:
        self._placement = placement

    def successor(self) -> "Processing":
        """For the job as it is now. The reports tell it all that this one knew."""
        new = Processing(self._context, self._discovery, self._executors)
        new._placement, new.records = self._placement, self.records
        new._processor.repairs = self.repairs
        return new

    def merged(self) -> dict[tuple[str, int], int]:
        return {self.job.inputs.origin(number)[:2]: at for number, at in self._merged.items()}

    async def run(self) -> None:
        async with self._environment.connect() as polling:
            log = InputLog(polling, lambda: self.job.inputs)
            fetcher = Fetcher(log, self.job.topic.name, len(self._executors), self._poll)
            try:
                while True:
                    try:
                        await self._take_news()
                        self._retry_if_due()
                        await self._send_if_due()
                        if not await self._context.memory.holds():
                            await self._read(fetcher)
                    except UnavailableError as error:
                        self._guard.doubt()
                        await back_off(error)
            finally:
                fetcher.cancel()

    async def _take_news(self) -> None:
        placement = self._placement if self.job.folded else None
        owned = placement.inputs(self.job.inputs) if placement else []
        if max(owned, default=-1) >= len(self.job.inputs.numbers):
            await self._discovery.log_changes()
        for report in self._context.control.reports.values():
            self._processor.hear(report)
        inputs, absent = self.job.inputs, self._discovery.absent
        self._processor.assign(n for n in owned if inputs.origin(n).topic not in absent)
        self._merged = self._processor.merged()
        self._behind &= self._merged.keys()

    def _retry_if_due(self) -> None:
        """Each try fetches its records again, so the pauses grow, to spare the other tables."""
        if self._unavailable:
            warn_of(self._unavailable)
            if monotonic() > self._retried_at + _LAST_RETRY:  # so the last try passed
                self._retry_pause = _FIRST_RETRY
            self._retry_at = min(self._retry_at, monotonic() + self._retry_pause)
            self._unavailable, self._retry_pause = None, min(2 * self._retry_pause, _LAST_RETRY)
        elif monotonic() >= self._retry_at:
            self._processor.try_again()
            self._retried_at, self._retry_at = monotonic(), math.inf

    # Reading

    async def _read(self, fetcher: Fetcher) -> None:
        processor, now = self._processor, self._environment.now
        ends = processor.ends()
        steady = all(len({end.offset for end in each}) <= 1 for each in ends.values())
        timeout = max(self._until_flush(), 0) if processor.due else max(self._poll, LONG_POLL)
        asked = Asked(next(self._turns), now(), dict(self._context.control.reports))
        arrived = await fetcher.next(processor.wanted(), timeout, asked, steady=steady)
        fetched = [each for response, _ in arrived for each in response.fetched]
        fetched = [each for each in fetched if each.end > each.offset]
        if errors := [error for response, _ in arrived for error in response.errors]:
            self._guard.doubt()
        has_records = bool(fetched)
        await self._guard.check(ends, has_records=has_records)
        for response, asked in arrived:
            self._note_ends(response, asked, now())
        self._tell_if_caught_up()
        if self._deletes:
            await self._deletes.check(arrived)
        if has_records:
            await self._fold_all(fetched)
        if self._deletes:
            self._deletes.note_folded(arrived)
        self._guard.trust(processor.ends())
        await self._handle_errors(errors)

    def _note_ends(self, response: Response, asked: Asked, answered: int) -> None:
        for each in response.fetched:
            if each.behind:
                self._behind.add(each.partition)
            else:
                self._behind.discard(each.partition)
                self._heartbeats.note(each.partition, each.end, asked, answered)

    def _tell_if_caught_up(self) -> None:
        if self._behind:
            self._context.backlog.note()
            self._behind_since = self._behind_since or monotonic()
        elif self._behind_since:
            took, self._behind_since = monotonic() - self._behind_since, None
            if took > _LONG_BEHIND:
                logger.info("caught up with %r after %.0f s", self.job.topic.name, took)

    async def _fold_all(self, fetched: list[Fetched]) -> None:
        """Partitions share no state. Only a backlog is worth the cost of more threads."""
        executors = self._executors if self._behind else self._executors[:1]
        shares: list[list[Fetched]] = [[] for _ in executors]
        homes, loads = dict[int, int](), [0] * len(executors)
        for each in fetched:  # a partition comes twice if its leader has just changed
            home = homes.setdefault(each.partition, loads.index(min(loads)))
            shares[home].append(each)
            loads[home] += each.end - each.offset
        folds = (run(self._fold, s) for run, s in zip(executors, shares, strict=True) if s)
        outcomes = await asyncio.gather(*folds, return_exceptions=True)
        if failures := [each for each in outcomes if each]:
            # A failure that waiting will not mend goes first.
            raise min(failures, key=lambda each: isinstance(each, UnavailableError))

    def _fold(self, fetched: list[Fetched]) -> None:
        self._behind.update(self._folding.fold(fetched, self._feed))

    def _feed(self, partition: int, slice: Slice) -> None:
        tell = partial(self._count, slice.records)
        try:
            self._processor.feed(partition, slice, tell=tell)
        except MissingSchemaError:
            with self._in_turn:
                self.job.format.resolve(slice.records)
            self._processor.feed(partition, slice, tell=tell)

    def _count(self, records: Records, outcome: Outcome) -> None:
        with self._in_turn:
            for error in outcome.failures.values():
                if isinstance(error, UnavailableError):
                    self._unavailable = error
            self.records += outcome.records
            self._warnings.note(outcome, records)
            self._letters.add(records, outcome.rejects)

    async def _handle_errors(self, errors: list[UnavailableError]) -> None:
        for error in errors:
            if not isinstance(error, OutOfRangeError):
                await back_off(error)
                return
            earliest = await self._guard.earliest(error)
            allowed = self._context.settings.allow_missing
            for name in self._processor.skip(error.partition, earliest, allowed=allowed):
                warn_seldom(
                    f"{name} misses records",
                    f"records that table {name!r} may need were deleted before it read them. Its "
                    "answers count any that it lacks as `missing`",
                )
            await asyncio.sleep(0.01)  # it will recur until a shard has answered

    # Sending

    def _pause(self, least: float, for_cost: float) -> float:
        return min(max(least, for_cost * self._flush_cost), _LONGEST_PAUSE)

    def _until_flush(self) -> float:
        return self._flushed_at + self._pause(_PAUSE, _PAUSE_FOR_COST) - monotonic()

    async def _send_if_due(self) -> None:
        await self._letters.send()  # before the partials that count them, so that none can be lost
        next_beat = self._heartbeat_at + _BETWEEN_HEARTBEATS * self.job.slowness
        beating = self._heartbeats.due and monotonic() >= next_beat
        if not (beating or self._processor.due):
            return
        if not self._behind or self._context.settings.send_every_fetch:
            began = monotonic()
            await self._flush(beating=beating)
            await asyncio.sleep(max(began + self._pause(_REST, _REST_FOR_COST) - monotonic(), 0))
        elif self._until_flush() <= 0 or self._processor.nbytes > self._context.memory.flush_bytes:
            await self._flush(beating=beating)

    async def _flush(self, *, beating: bool) -> None:
        """A partition that was added before the records which close a window holds it open."""
        if beating or self._processor.closes_windows:
            await self._discovery.log_changes()
        heartbeats = self._heartbeats.take() if beating else {}
        sends = await self._executors[0](self._cut, heartbeats)
        async with Tasks() as tasks:
            for send in sends:
                tasks.start(self._send(send))
        self._flushed_at = monotonic()
        if beating:
            self._heartbeat_at = self._flushed_at

    def _cut(self, heartbeats: dict[int, Heartbeat]) -> list[Send]:
        started, sends = self._environment.cpu_seconds(), self._processor.flush(heartbeats)
        self._flush_cost = self._environment.cpu_seconds() - started
        return sends

    async def _send(self, send: Send) -> None:
        """A chunk that is logged twice does no harm, so each is sent until it is acknowledged."""
        append = partial(self._context.log.append, self._context.names.partials, send.shard)
        for chunk in self._context.split([send.payload], self.job.id):
            offset = await retry_forever(partial(append, Messages.of(chunk)))
        self._processor.sent(send, offset)
