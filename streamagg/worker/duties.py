"""Doing what a worker's placement says: starting and stopping its processor and its shards."""

import asyncio
import contextlib
import logging
from functools import partial

from streamagg.errors import UnavailableError
from streamagg.runtime.retry import retry_forever
from streamagg.runtime.tasks import Tasks
from streamagg.worker.combiner.shard import Shard
from streamagg.worker.context import Context
from streamagg.worker.discovery import Discovery
from streamagg.worker.interfaces import Agent, Assignment, Log, Membership
from streamagg.worker.pausing import Pausing
from streamagg.worker.placement import Placement
from streamagg.worker.presence import Presence
from streamagg.worker.processor.processing import Processing

logger = logging.getLogger("streamagg")

_TO_END = 2  # seconds in which a cancelled shard's tasks and reads end
_MOST_LOGGED = 64
_LONGEST_HANDOVER = 60  # seconds
_LONGEST_FAREWELL = 3  # for each write, since the brokers may be away


class Duties:
    def __init__(
        self, context: Context, discovery: Discovery, group: Membership, agent: Agent
    ) -> None:
        self._context, self._group, self._agent = context, group, agent
        self._control, self._news = context.control, context.control.news
        self._control.presences.url = group.url
        self._control.presences.process = context.environment.new_id()
        job = self._control.job
        self._combiners = context.executors("combiner", job)
        self.processing = Processing(context, discovery, context.executors("processor", job))
        self.shards: dict[int, Shard] = {}
        self._assignment: Assignment = {}
        self._leaving = False
        self._running: dict[int, asyncio.Task[None]] = {}  # by shard
        self._speaking: list[asyncio.Task[None]] = []  # to the group, and then to the log
        self.placement = self._placed()

    async def run(self) -> None:
        async with Tasks() as tasks:
            self._speaking = [
                tasks.start(self._group.run(self._assign, lambda: self.processing.merged())),
                tasks.start(self._keep_announcing()),
            ]
            tasks.start(self._keep_processing())
            tasks.start(Pausing(self._context, self._placed).run())
            while True:
                self._arrange(tasks)
                await self._news.next()

    def _assign(self, assignment: Assignment) -> None:
        self._assignment, job = assignment, self._control.job
        inputs = self._placed().own_inputs(job.inputs)
        shards = [shard for shard in assignment[self._group.url].shards if shard < job.shards]
        labels = [*map(job.inputs.roster.label, inputs)]
        spelt = labels if len(labels) <= _MOST_LOGGED else f"({len(labels):,} of them)"
        logger.info("assigned partitions %s and shards %s", spelt, shards)
        self._news.tell()

    def _presence(self) -> Presence:
        return Presence(
            self._group.url,
            self._context.settings.standbys,
            working=bool(self._assignment),
            leaving=self._leaving,
            live=frozenset(number for number, shard in self.shards.items() if shard.live),
            lacks=frozenset(self._control.job.lacked),
            process=self._control.presences.process,
            wants=frozenset(n for n, shard in self.shards.items() if shard.wants_checkpoint),
        )

    def _placed(self) -> Placement:
        return Placement(self._presence(), self._control.presences.present, self._assignment)

    def _arrange(self, tasks: Tasks) -> None:
        job, before, self.placement = self._control.job, self.placement, self._placed()
        self.processing.assign(self.placement)
        for url in self.placement.silent_since(before):
            logger.warning("the worker at %s is silent, so the others take over", url)
        for number in range(job.shards):
            if (role := self.placement.role(number)) is None:
                if self.shards.pop(number, None):
                    self._running.pop(number).cancel()
                    loop = asyncio.get_running_loop()
                    loop.call_soon(self._news.tell)  # ourselves too
                    loop.call_later(_TO_END, self._context.environment.collect_garbage)
                continue
            if number not in self.shards:
                taken = [shard.executor for shard in self.shards.values()]
                executor = min(self._combiners, key=taken.count)
                self.shards[number] = Shard(self._context, number, self._agent, executor)
                self._running[number] = tasks.start(self.shards[number].run())
            self.shards[number].assign(job, role)
            if role.owns and self.placement.is_checkpoint_wanted(number):
                self.shards[number].request_checkpoint()

    async def _keep_processing(self) -> None:
        """Whenever the tables change, a new processor starts from the reports."""
        while True:
            job = self.processing.job
            async with Tasks() as tasks:
                task = tasks.start(self.processing.run())
                await self._news.until(lambda: self._control.job is not job)  # noqa: B023
                task.cancel()
            self.processing = self.processing.successor()

    async def _keep_announcing(self) -> None:
        """It has a connection of its own, so that no long request delays a beat."""
        async with self._context.environment.connect() as log:
            while True:
                said = await retry_forever(partial(self._announce, log))
                await self._news.until(lambda: self._presence() != said, said.beat)  # noqa: B023

    async def _announce(self, log: Log) -> Presence:
        presence = self._presence()
        await self._context.announce(presence, self._control.job.id, log)
        return presence

    async def hand_over(self) -> None:
        """Leave the group, and go on answering until others have every shard that this one has."""
        member, announcing = self._speaking
        self._leaving = True
        self._news.tell()
        member.cancel()
        await self._news.until(self._is_heard_leaving, _LONGEST_FAREWELL)
        if self._is_heard_leaving():
            if not self._placed().is_relieved:
                logger.info("handing over to the other workers")
            await self._news.until(lambda: self._placed().is_relieved, _LONGEST_HANDOVER)
            announcing.cancel()
            with contextlib.suppress(UnavailableError, TimeoutError):
                async with asyncio.timeout(_LONGEST_FAREWELL):
                    gone = Presence(self._group.url, leaving=True)
                    await self._context.announce(gone, self._control.job.id)
                    await self._control.erase_presence()
        await asyncio.wait([member])

    def _is_heard_leaving(self) -> bool:
        logged = self._control.presences.own
        return bool(logged and logged.leaving)
