"""Running one copy of a shard: restore it, follow its partials, and do what its role asks."""

import asyncio
import logging
from functools import partial

from streamagg.engine.combiner import Combiner
from streamagg.engine.reading import Reading, Wanted, is_urgent
from streamagg.errors import UnavailableError
from streamagg.job.job import Job
from streamagg.job.position import LATEST, Position
from streamagg.runtime.news import News
from streamagg.runtime.retry import back_off, monotonic, retry_forever, warn_of, warn_seldom
from streamagg.runtime.steps import Steps, Work
from streamagg.runtime.tasks import Tasks
from streamagg.worker.combiner.checkpointing import Checkpoints
from streamagg.worker.combiner.emitting import Emitter
from streamagg.worker.context import Context
from streamagg.worker.fetching import LONG_POLL, fetch, offset_of
from streamagg.worker.interfaces import Agent, Executor, Fetched, OutOfRangeError
from streamagg.worker.placement import Role
from streamagg.worker.stats import Checkpointed

logger = logging.getLogger("streamagg")

_BETWEEN_REPORTS = 0.1  # seconds, at least
_REPORT_AGAIN = 5.0  # in case a stalled worker's old report has replaced ours
_BETWEEN_COMPARISONS = 1.0
_AFTER_FAILED_CHECKPOINT = 30


class Shard:
    """`executor` is the only thread that touches its combiner."""

    def __init__(self, context: Context, number: int, agent: Agent, executor: Executor) -> None:
        self._context, self._number = context, number
        self._agent, self.executor = agent, executor
        self._sweeper = context.environment.executor("sweeper")
        self._job, self.role = context.control.job, Role()
        self._checkpoints = Checkpoints(context, self._job, number, executor)
        self.live: Combiner | None = None  # once it is as far as any earlier owner can have been
        self.wants_checkpoint = False  # since what is stored does not lead to the owner's state
        self._adopted = self._job  # whose tables the live combiner has
        self._positions: dict[str, Position] = {}
        self._progress, self._orders = News(), News()  # of merging; of the job and the role
        self._delivering, self._delivered = asyncio.Lock(), 0  # a checkpoint takes the lock too
        self._stored_at, self._checkpoint_wanted = 0.0, False

    def assign(self, job: Job, role: Role) -> None:
        if (job, role) != (self._job, self.role):
            self._job, self.role = job, role
            self._orders.tell()

    @property
    def checkpointed(self) -> Checkpointed | None:
        if self.live is None:
            return None
        return Checkpointed(monotonic() - self._stored_at, self.live.bytes_since_checkpoint)

    async def run(self) -> None:
        while True:
            combiner, end = await retry_forever(self._checkpoints.restore)
            self._stored_at, self._delivered = monotonic(), combiner.consumed
            self._checkpoint_wanted = combiner.upgrading
            async with Tasks() as tasks:  # either ends if this copy cannot come to equal the others
                both = tasks.start(self._serve(combiner, end)), tasks.start(self._follow(combiner))
                await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
                self._set_live(None)
                for task in both:
                    task.cancel()

    def _set_live(self, combiner: Combiner | None) -> None:
        self.live = combiner
        self._progress.tell()
        self._context.control.news.tell()

    # Merging

    async def _follow(self, combiner: Combiner) -> None:
        """Pass partials to the agent, until another owner trims some that we have not read."""
        topic, sizes = self._context.names.partials, partial(self.executor, combiner.sizes)
        async with self._context.environment.connect() as polling:
            while True:
                while self.live and await self._context.memory.holds(sizes):
                    pass
                try:
                    fetched = await fetch(polling, topic, self._number, self._delivered, LONG_POLL)
                except OutOfRangeError:
                    return
                except UnavailableError as error:
                    await back_off(error)
                    continue
                if fetched.behind:
                    self._context.backlog.note()
                if fetched.end > self._delivered:
                    async with self._delivering:
                        await self._until_merged(combiner)
                        await self._agent.deliver(partial(self._receive, combiner, fetched))
                        self._delivered = fetched.end

    async def _receive(self, combiner: Combiner, fetched: Fetched) -> None:
        """What the agent does with a delivery."""
        positions = await self.executor(self._merge, combiner, fetched)
        if combiner is self.live:
            self._positions = positions
        self._progress.tell()

    def _merge(self, combiner: Combiner, fetched: Fetched) -> dict[str, Position]:
        topic = self._context.names.partials
        for offset, message in fetched.messages():
            for problem in combiner.receive(offset, message):
                where = f"offset {offset} of {topic!r} partition {fetched.partition}"
                warn_seldom(topic, f"ignoring {where}: {problem}")
        combiner.consumed = fetched.end  # offsets may hold no message
        positions = combiner.positions()
        for name in positions:
            if cause := combiner.merged(name).stopped:
                warn_seldom(f"{name} has stopped", cause)
        return positions

    async def _until_merged(self, combiner: Combiner) -> None:
        """The agent takes several deliveries at once, so each shard gives it one at a time."""
        await self._progress.until(lambda: combiner.consumed >= self._delivered)

    async def _catch_up(self, combiner: Combiner) -> None:
        """Wait until this copy has all that any other owner can have by now."""
        end = await offset_of(self._context.log, self._context.names.partials, self._number, LATEST)
        await self._progress.until(lambda: combiner.consumed >= end)

    # Serving

    async def _serve(self, combiner: Combiner, end: int) -> None:
        await self._progress.until(lambda: combiner.consumed >= end)
        await self._adopt(combiner)
        if await self._has_missed(combiner):
            await self._ask_for_checkpoint()
            return
        self._positions = await self.executor(combiner.positions)
        self._set_live(combiner)
        logger.info("shard %d is live", self._number)
        during = self._orders.during
        async with Tasks() as tasks:
            duties = [
                tasks.start(self._keep_adopting(combiner)),
                tasks.start(during(lambda: self.role.reports, partial(self._report, combiner))),
                tasks.start(during(lambda: self.role.owns, partial(self._own, combiner))),
            ]
            await self._stand_by(combiner)
            for task in duties:
                task.cancel()

    async def _ask_for_checkpoint(self) -> None:
        """An idle owner would never write another, and does not know that the last one is lost."""
        self.wants_checkpoint = True
        self._context.control.news.tell()
        try:
            await asyncio.sleep(_BETWEEN_COMPARISONS)
        finally:
            self.wants_checkpoint = False

    async def _adopt(self, combiner: Combiner) -> None:
        """Give the combiner the job's tables, as they are now."""
        async with self._delivering:
            await self._until_merged(combiner)
            await self._checkpoints.adopt(combiner)
            self._positions, self._adopted = await self.executor(combiner.positions), combiner.job
        self._progress.tell()
        self._orders.tell()

    async def _keep_adopting(self, combiner: Combiner) -> None:
        while True:
            await self._orders.until(lambda: self._adopted is not self._context.control.job)
            await self._adopt(combiner)

    async def _stand_by(self, combiner: Combiner) -> None:
        """Whenever another copy is the owner's, keep in step with it. Returns if that fails."""
        last = None
        while True:
            await self._orders.until(lambda: not self.role.owns)
            await asyncio.sleep(_BETWEEN_COMPARISONS)
            if (report := self._context.control.reports.get(self._number)) and report is not last:
                if await self._has_missed(combiner):
                    return
                if not self.role.owns:
                    last = report
                    await self.executor(combiner.stand_by, report)

    async def _has_missed(self, combiner: Combiner) -> bool:
        """Copies differ only after a checkpoint was lost, and repair then follows the owner's."""
        if (report := self._context.control.reports.get(self._number)) is None or self.role.owns:
            return False
        await self._progress.until(lambda: combiner.consumed >= report.consumed)
        return await self.executor(combiner.has_missed, report)

    async def _own(self, combiner: Combiner) -> None:
        emitters: dict[str, asyncio.Task[None]] = {}
        async with Tasks() as tasks:
            tasks.start(self._keep_checkpointing(combiner))
            while (every := self._context.settings.emit_every) is not None:
                ids = [id for id in combiner.tables if id in self._adopted.tables]
                for id in [id for id in emitters if id not in ids]:
                    emitters.pop(id).cancel()
                for id in [id for id in ids if id not in emitters]:
                    emitters[id] = tasks.start(self._emit(combiner, id, every))
                await self._orders.next()

    async def _emit(self, combiner: Combiner, id: str, every: float) -> None:
        if (merged := combiner.tables.get(id)) and id in self._adopted.tables:
            shards = self._adopted.shards_of(merged.table)
            place = shards.index(self._number), len(shards)
            emitter = Emitter(self._context, id, merged, *place, self.executor, self._sweeper)
            await emitter.run(every, partial(self._catch_up, combiner))

    async def _report(self, combiner: Combiner) -> None:
        while True:
            report = await self.executor(combiner.report_to_standbys)
            await retry_forever(partial(self._context.announce, report, self._job.id))
            await asyncio.sleep(_BETWEEN_REPORTS * self._job.slowness)
            has_news = partial(lambda told: combiner.consumed > told, report.consumed)
            await self._progress.until(has_news, _REPORT_AGAIN * self._job.slowness)

    def request_checkpoint(self) -> None:
        self._checkpoint_wanted = True
        self._progress.tell()

    def _checkpoint_due(self, combiner: Combiner) -> bool:
        """It is, once the partials since the last have its size, or thrice that under a backlog."""
        size = combiner.checkpoint_bytes * (3 if self._context.backlog.exists else 1)
        enough = max(size, self._context.settings.least_between_checkpoints)
        wanted = self._checkpoint_wanted or combiner.has_dropped
        return wanted or combiner.bytes_since_checkpoint >= enough

    async def _keep_checkpointing(self, combiner: Combiner) -> None:
        while True:
            await self._progress.until(partial(self._checkpoint_due, combiner))
            previous = combiner.checkpointed
            try:
                async with self._delivering:
                    await self._until_merged(combiner)
                    consumed = self._delivered
                    first_offset = await self._checkpoints.write(combiner)
            except UnavailableError as error:
                warn_of(error)
                self._checkpoint_wanted = True
                await asyncio.sleep(_AFTER_FAILED_CHECKPOINT)
            else:
                self._stored_at, self._checkpoint_wanted = monotonic(), False
                read = previous if self._context.settings.standbys else None
                await self._checkpoints.trim(consumed, first_offset, read)

    async def read(self, name: str, wanted: Wanted, at_least: Position, wait: float) -> Reading:
        """Wait up to so many seconds for a position. A reading short of it has no rows."""
        job = self._context.control.job
        id, urgent = job.id_of(name), is_urgent(job.table(name), wanted)

        def reached() -> bool:
            position = self._positions.get(name) if id in self._adopted.tables else None
            return self.live is not None and position is not None and position.covers(at_least)

        def reading(combiner: Combiner, work: Work) -> Steps[Reading]:
            if id not in combiner.job.tables:
                raise UnavailableError(f"shard {self._number} is restoring")
            return (yield from combiner.reading(name, wanted, at_least, work))

        await self._progress.until(reached, wait)
        if self.live is None:
            raise UnavailableError(f"shard {self._number} is restoring")
        return await self._context.queries.run(
            partial(reading, self.live), self.executor.run_read, urgent=urgent
        )
