"""The tables of a server's sources, by name."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from streamagg.engine.answer import Answer, as_columns
from streamagg.engine.combining import combining, pin_latest, shards_to_read
from streamagg.engine.reading import Reading, Snapshots, Wanted
from streamagg.engine.summary import Summary, summarise
from streamagg.errors import UnavailableError, unknown
from streamagg.formats.rejected import RejectedPage
from streamagg.job.job import Job, UnknownTableError
from streamagg.job.position import BehindError, Position
from streamagg.runtime.retry import retry_for
from streamagg.runtime.steps import Steps, Work
from streamagg.runtime.watchdog import check_not_hung
from streamagg.tables.query.query import Query
from streamagg.tables.table import Table
from streamagg.web.seen import Seen
from streamagg.web.server.source import end_of
from streamagg.worker.gathering import Gatherer
from streamagg.worker.interfaces import Peers, ShardRequest
from streamagg.worker.query_budget import QueryBudget
from streamagg.worker.source import Source

_Answer = TypeVar("_Answer", bound=Answer)
_Body = TypeVar("_Body")
_TIME_TO_READ = 30  # seconds, for a query that is not to wait at all
_PAST_THE_DEADLINE = 1  # in which a wait for a position ends by itself, and says how far it got
_UNHELD = Reading(Position(), 0, 0, 0, [], 0, Position(), Position())  # of a paused table


class Catalogue:
    """What waits does so until a `deadline` on the monotonic clock."""

    def __init__(self, sources: Sequence[Source], peers: Peers) -> None:
        self.sources = sources
        self._gatherers = {source.name: Gatherer(source, peers) for source in sources}
        self._homes = {table: source for source in sources for table in source.topic.tables}
        self._is_ready = False

    def _home(self, name: str) -> Source:
        if name not in self._homes:
            raise UnknownTableError(unknown("table", name, self._homes))
        return self._homes[name]

    def table(self, name: str) -> Table:
        return self._home(name).topic.tables[name]

    def queries(self, name: str) -> QueryBudget:
        return self._home(name).queries

    @contextlib.asynccontextmanager
    async def limited(self, name: str, seconds: float, deadline: float) -> AsyncIterator[None]:
        """Stop whatever a query is doing when its timeout is over."""
        left = max(0, deadline - time.monotonic()) if seconds else _TIME_TO_READ
        try:
            async with asyncio.timeout(left + _PAST_THE_DEADLINE) as limit:
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            check_not_hung()
            if self.queries(name).is_crowded:
                raise self.queries(name).no_room() from None
            raise BehindError(
                f"timed out after {seconds or _TIME_TO_READ:g} s of reading table {name!r}; pick "
                "fewer rows or windows, or give a longer timeout",
                None,
            ) from None

    async def combine(
        self, name: str, query: Query, readings: Mapping[int, Reading], kind: type[_Answer]
    ) -> _Answer:
        queries, size = self.queries(name), sum(each.nbytes for each in readings.values())
        steps = partial(combining, self.table(name), query, readings, kind)
        with queries.holding(size):
            return await queries.finish(steps, size if query.rollup is None else None)

    async def pinned(self, name: str, query: Query, at_least: Position, deadline: float) -> Query:
        """With its `last` and its `latest` settled, for every shard and for their merging."""
        if not query.latest:
            return query.at_this_time()
        counts = await self.read(name, "counts", at_least, deadline)
        return pin_latest(self.table(name), query, counts)

    async def answer(self, name: str, query: Query, at_least: Position, deadline: float) -> Answer:
        query = await self.pinned(name, query, at_least, deadline)
        readings = await self.read(name, query, at_least, deadline)
        return await self.combine(name, query, readings, Answer)

    async def write(self, answer: Answer, writing: Callable[[Answer, Work], Steps[_Body]]) -> _Body:
        queries, size = self.queries(answer.table), as_columns(answer).nbytes
        with queries.holding(size):
            return await queries.finish(partial(writing, answer), size)

    async def _job(self, name: str, deadline: float) -> Job:
        return await self._job_of(self._home(name), deadline)

    @staticmethod
    async def _job_of(source: Source, deadline: float) -> Job:
        return await retry_for(deadline - time.monotonic(), source.job)

    async def seen(self, name: str) -> Seen:
        source = self._home(name)
        return {(await source.job()).id.hex(): self._gatherers[source.name].seen}

    async def catch_up(self, name: str, query: Query, seen: Seen, deadline: float) -> None:
        if seen and (places := seen.get((job := await self._job(name, deadline)).id.hex())):
            shards = places.keys() & shards_to_read(job, job.table(name), query)
            gatherer = self._gatherers[self._home(name).name]
            await gatherer.catch_up(name, {shard: places[shard] for shard in shards}, deadline)

    async def end(self, name: str, deadline: float) -> Position:
        await self._job(name, deadline)
        return await retry_for(deadline - time.monotonic(), self._home(name).end)

    async def awaited(self, name: str, given: Position, deadline: float) -> Position:
        """What to wait for, when a user has given `at_least`."""
        if not given:
            return given
        job = await self._job(name, deadline)
        end = await end_of(self._home(name)) if job.inputs.several else None  # which finds topics
        if end is None and job.inputs.has_successors:
            end = await self.end(name, deadline)
        return job.inputs.awaited(given, end or Position())

    async def read(
        self, name: str, wanted: Wanted, at_least: Position, deadline: float
    ) -> dict[int, Reading]:
        """A reading of each shard that has any of what is wanted."""
        job, table = await self._job(name, deadline), self.table(name)
        shards = shards_to_read(job, table, wanted if isinstance(wanted, Query) else Query())
        gatherer = self._gatherers[self._home(name).name]
        return await gatherer.read(shards, name, wanted, at_least, deadline)

    async def summaries(self, deadline: float) -> list[Summary]:
        summaries = []
        for source in self.sources:
            names = [table.name for table in (await self._job_of(source, deadline)).tables.values()]
            counts = {name: await self._counts(name, deadline) for name in names}
            job, end = await source.job(), await end_of(source)
            for table in job.tables.values():
                if readings := counts.get(table.name):
                    known = None if readings.get(0) is _UNHELD else end
                    summaries.append(summarise(job, table, readings, known))
        return summaries

    async def _counts(self, name: str, deadline: float) -> dict[int, Reading]:
        """No worker need have a paused table's shards, and none has a dropped one's."""
        while True:
            try:
                return await self.read(name, "counts", Position(), time.monotonic())
            except UnknownTableError:
                return {}
            except UnavailableError:
                job = await self._home(name).job()
                if any(job.tables[id].name == name for id in job.paused & job.tables.keys()):
                    return {0: _UNHELD}
                if time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(0.05)

    async def rejected(
        self, name: str, before: int | None, limit: int, deadline: float
    ) -> RejectedPage:
        read = partial(self._home(name).rejected, name, before, limit)
        try:
            async with asyncio.timeout(deadline - time.monotonic() + _PAST_THE_DEADLINE):
                return await retry_for(deadline - time.monotonic(), read)
        except TimeoutError:
            raise UnavailableError("the rejected records were not read in time") from None

    async def snapshots(self, name: str, deadline: float) -> Snapshots:
        readings = await self.read(name, "snapshot", Position(), deadline)
        job = await self._job(name, deadline)
        return Snapshots(job.topic.name, job.definition, readings)

    async def check_ready(self) -> None:
        """It passes for good once every shard has answered, as queries wait for one that moves."""
        if not self._is_ready:
            try:
                async with asyncio.timeout(2):
                    for name in self._homes:
                        await self._counts(name, time.monotonic())
            except TimeoutError:
                raise UnavailableError("a shard does not answer") from None
            self._is_ready = True

    async def answer_worker(self, asked: ShardRequest) -> Reading:
        if asked.job not in self._gatherers:
            raise UnavailableError(f"the owner of shard {asked.shard} now runs another job")
        return await self._gatherers[asked.job].answer(asked)
