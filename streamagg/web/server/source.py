"""The local engine as a source of answers, and where any source's input ends."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from streamagg.engine.reading import Reading, Wanted, is_urgent
from streamagg.errors import UnavailableError
from streamagg.formats.rejected import RejectedPage
from streamagg.job.job import Job
from streamagg.job.position import Position
from streamagg.job.settings import Settings
from streamagg.offline.local import LocalEngine
from streamagg.worker.backlog import Backlog
from streamagg.worker.query_budget import QueryBudget
from streamagg.worker.source import Source
from streamagg.worker.stats import Stats


async def end_of(source: Source) -> Position | None:
    """None if the broker does not say so soon."""
    try:
        return await asyncio.wait_for(source.end(), 1)
    except (UnavailableError, TimeoutError):
        return None


class LocalSource:
    """The tables of a local engine."""

    def __init__(self, engine: LocalEngine) -> None:
        self._engine = engine
        self.queries = QueryBudget(Settings(), Backlog())
        self.name, self.topic = engine.job.topic.name, engine.job.topic

    async def job(self) -> Job:
        return self._engine.job

    def readers(self, shard: int, table: str) -> list[str | None]:
        return [None]

    def lacking(self, table: str) -> list[str]:
        return []

    async def read(
        self, shard: int, name: str, wanted: Wanted, at_least: Position, wait: float
    ) -> Reading:
        deadline = time.monotonic() + wait
        while not (await self.end()).covers(at_least) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        read = partial(self._engine.reading, shard, name, wanted, at_least)
        urgent = is_urgent(self.topic.tables[name], wanted)
        return await self.queries.run(read, self._take_step, urgent=urgent)

    async def _take_step(self, step: Callable[[], Any]) -> Any:
        return await asyncio.to_thread(self._engine.exclusively, step)

    async def end(self) -> Position:
        return self._engine.end

    async def rejected(self, name: str, before: int | None, limit: int) -> RejectedPage:
        page = partial(self._engine.rejected.page, name, before, limit)
        return await asyncio.to_thread(self._engine.exclusively, page)

    def stats(self) -> Stats:
        return Stats(self._engine.records, 0, dict.fromkeys(range(self._engine.job.shards)))
