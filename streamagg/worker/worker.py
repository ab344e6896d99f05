"""A worker: a processor and some shards of one job."""

import asyncio
import logging
from functools import partial

from streamagg.engine.reading import Reading, Wanted
from streamagg.errors import UnavailableError
from streamagg.formats.rejected import RejectedPage
from streamagg.job.definition import Job
from streamagg.job.position import LATEST, Position
from streamagg.job.settings import Settings
from streamagg.job.topic import Topic
from streamagg.runtime.retry import retry_forever
from streamagg.runtime.tasks import Tasks
from streamagg.worker.context import Context
from streamagg.worker.control import LEASE, RebuiltError
from streamagg.worker.discovery import Discovery
from streamagg.worker.input_log import InputLog
from streamagg.worker.interfaces import Agent, Assignment, Environment, Log, Membership
from streamagg.worker.joining import Joining
from streamagg.worker.processing import Processing
from streamagg.worker.rejected_topic import RejectedTopic
from streamagg.worker.shard import Shard
from streamagg.worker.stats import Stats

logger = logging.getLogger("streamagg")


class Worker:
    """It is also the `Source` that the HTTP API answers from."""

    def __init__(
        self, topic: Topic, settings: Settings, environment: Environment, log: Log
    ) -> None:
        self._context = Context(topic, settings, environment, log)
        self.topic, self.name = topic, self._context.names.group
        self.queries = self._context.queries
        self._discovery = Discovery(self._context, topic.subscription)
        self._rejected = RejectedTopic(self._context, topic.name)
        self.joined: Job | None = None
        self.shards: dict[int, Shard] = {}
        self._trouble = "the worker is starting"
        self._processing: Processing | None = None
        self._group: Membership | None = None
        self._assignments: asyncio.Queue[Assignment] = asyncio.Queue()

    async def run(self, url: str) -> None:
        """Work until cancelled, or until something fails that waiting will not mend."""
        while True:
            try:
                await self._work(url)
            except* RebuiltError:
                logger.info("joining the job anew, as some of its tables are being built again")
            self._context.control.follow(None)
            self._processing = self._group = None
            self.shards, self._assignments = {}, asyncio.Queue()

    async def _work(self, url: str) -> None:
        context = self._context
        job = self.joined = await retry_forever(self._join)
        processing = self._processing = Processing(context, job, self._discovery)
        async with (
            context.environment.enter_group(context.names, url) as (group, agent),
            Tasks() as tasks,
        ):
            self._group = group
            tasks.start(agent.watch())
            tasks.start(processing.run())
            tasks.start(self._follow_control())
            if job.inputs.several:
                tasks.start(self._discovery.run())
            tasks.start(self._keep_confirming())
            tasks.start(self._take_assignments(job, processing, agent))
            tasks.start(group.run(self._assignments.put_nowait, processing.merged))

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

    async def _take_assignments(self, job: Job, processing: Processing, agent: Agent) -> None:
        executors = self._context.executors("combiner", job)
        running: dict[int, asyncio.Task[None]] = {}
        async with Tasks() as tasks:
            while True:
                assignment = await self._assignments.get()
                shards = [shard for shard in assignment.shards if shard < job.shards]
                partitions = [*map(job.inputs.roster.label, assignment.inputs(job.inputs))]
                logger.info("assigned partitions %s and shards %s", partitions, shards)
                processing.assign(assignment)
                for number in running.keys() - shards:
                    running.pop(number).cancel()
                    del self.shards[number]
                for number in shards - running.keys():
                    taken = [shard.executor for shard in self.shards.values()]
                    executor = min(executors, key=taken.count)
                    self.shards[number] = Shard(self._context, job, number, agent, executor)
                    running[number] = tasks.start(self.shards[number].run())

    async def job(self) -> Job:
        if self.joined is None:
            raise UnavailableError(self._trouble)
        return self.joined

    def owner(self, shard: int) -> str | None:
        return None if shard in self.shards or not self._group else self._group.owner(shard)

    async def read(
        self, shard: int, name: str, wanted: Wanted, at_least: Position, wait: float
    ) -> Reading:
        if shard not in self.shards:
            raise UnavailableError(
                f"shard {shard} has no owner yet. If that lasts, two workers may have the same "
                "URL; give each a --host or an --advertise of its own"
            )
        return await self.shards[shard].read(name, wanted, at_least, wait)

    async def end(self) -> Position:
        if not self.topic.subscription.several:
            return await self._context.log.offsets(self.topic.name, LATEST)
        job = await self.job()
        await self._discovery.log_changes()
        inputs = job.inputs
        ends = await InputLog(self._context.log, lambda: inputs).offsets(self.topic.name, LATEST)
        return inputs.roster.position(ends)

    async def rejected(self, name: str, before: int | None, limit: int) -> RejectedPage:
        return await self._rejected.page(name, before, limit)

    def stats(self) -> Stats:
        if self._processing is None:
            return Stats(0, 0, {})
        live = {n: stored for n, shard in self.shards.items() if (stored := shard.checkpointed)}
        return Stats(self._processing.records, self._processing.repairs, {**live})
