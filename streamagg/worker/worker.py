"""A worker: a processor and some shards of one job."""

import asyncio
from collections.abc import Mapping
from functools import partial

from streamagg.engine.reading import Reading, Wanted
from streamagg.errors import UnavailableError
from streamagg.formats.rejected import RejectedPage
from streamagg.job.job import Job
from streamagg.job.position import LATEST, Position
from streamagg.job.settings import Settings
from streamagg.job.topic import Topic
from streamagg.runtime.retry import retry_forever
from streamagg.runtime.tasks import Tasks
from streamagg.worker.combiner.shard import Shard
from streamagg.worker.context import Context
from streamagg.worker.control import LEASE
from streamagg.worker.discovery import Discovery
from streamagg.worker.duties import Duties
from streamagg.worker.input_log import InputLog
from streamagg.worker.interfaces import Environment, Log
from streamagg.worker.joining import Joining
from streamagg.worker.rejected_topic import RejectedTopic
from streamagg.worker.stats import Stats


class JobWorker:
    """A `streamagg.Worker` runs one for each job. It is the `Source` that the HTTP API reads."""

    def __init__(
        self, topic: Topic, settings: Settings, environment: Environment, log: Log
    ) -> None:
        self._context = Context(topic, settings, environment, log)
        self.topic, self.name = topic, self._context.names.group
        self.queries = self._context.queries
        self._discovery = Discovery(self._context, topic.subscription)
        self._rejected = RejectedTopic(self._context, topic.name)
        self._has_joined, self._trouble = False, "the worker is starting"
        self._duties: Duties | None = None

    @property
    def joined(self) -> Job | None:
        return self._context.control.job if self._has_joined else None

    @property
    def shards(self) -> Mapping[int, Shard]:
        return self._duties.shards if self._duties else {}

    async def run(self, url: str) -> None:
        """Work until cancelled, or until something fails that waiting will not mend."""
        context, job = self._context, await retry_forever(self._join)
        self._has_joined = True
        async with (
            context.environment.enter_group(context.names, url) as (group, agent),
            Tasks() as tasks,
        ):
            self._duties = Duties(context, self._discovery, group, agent)
            tasks.start(agent.watch())
            tasks.start(self._follow_control())
            if job.inputs.several:
                tasks.start(self._discovery.run())
            tasks.start(self._keep_confirming())
            try:
                await self._duties.run()
            finally:
                self._duties = None  # or a program would keep its shards and their threads

    async def hand_over(self) -> None:
        """Once it returns, `run` can be cancelled with no gap in the other workers' answers."""
        if self._duties:
            await self._duties.hand_over()

    async def _join(self) -> Job:
        try:
            return await Joining(self._context, self.topic, self._discovery).join()
        except UnavailableError as error:
            self._trouble = str(error)
            raise

    async def _follow_control(self) -> None:
        async with self._context.environment.connect() as polling:
            while True:
                await retry_forever(partial(self._context.control.read, polling))

    async def _keep_confirming(self) -> None:
        """So a worker that has outlived its job stops, even if it has nothing to write."""
        while True:
            await asyncio.sleep(LEASE / 2)
            await retry_forever(partial(self._context.control.confirm, LEASE / 4))

    async def job(self) -> Job:
        if self.joined is None:
            raise UnavailableError(self._trouble)
        return self.joined

    def readers(self, shard: int, table: str) -> list[str | None]:
        return self._duties.placement.readers(shard, table) if self._duties else [None]

    def lacking(self, table: str) -> list[str]:
        return self._duties.placement.lacking(table) if self._duties else []

    async def read(
        self, shard: int, name: str, wanted: Wanted, at_least: Position, wait: float
    ) -> Reading:
        if shard not in self.shards:
            raise UnavailableError(
                f"shard {shard} has no owner yet. That lasts a few seconds when a job starts, or "
                "when a worker has died. If it goes on, two workers may have the same URL; give "
                "each a --host or an --advertise of its own"
            )
        return await self.shards[shard].read(name, wanted, at_least, wait)

    async def end(self) -> Position:
        if not self.topic.subscription.several:
            return await self._context.log.offsets(self.topic.name, LATEST)
        job = await self.job()
        await self._discovery.log_changes()
        self._context.control.revise_job()  # a job that was resharded hears of no new topic
        inputs = job.inputs
        ends = await InputLog(self._context.log, lambda: inputs).offsets(self.topic.name, LATEST)
        return inputs.roster.position(ends)

    async def rejected(self, name: str, before: int | None, limit: int) -> RejectedPage:
        return await self._rejected.page(name, before, limit)

    def stats(self) -> Stats:
        if self._duties is None:
            return Stats(0, 0, {})
        reported = ((n, shard) for n, shard in self.shards.items() if shard.role.reports)
        live = {n: stored for n, shard in reported if (stored := shard.checkpointed)}
        processing, full = self._duties.processing, self._context.memory.is_near
        return Stats(processing.records, processing.repairs, {**live}, full)
