"""Reading shards wherever they are, so that any worker answers for a whole table."""

import asyncio
from collections.abc import Coroutine, Iterable, Mapping
from functools import partial
from typing import Any

from streamagg.engine.reading import Reading, Wanted
from streamagg.errors import UnavailableError
from streamagg.job.job import Job
from streamagg.job.position import BehindError, Position, least
from streamagg.runtime.retry import monotonic
from streamagg.worker.interfaces import Peers, ShardRequest
from streamagg.worker.source import Source

_LONGEST_SPELT = 32  # partitions of a position, in a message
_LOOK_AGAIN = 0.25  # seconds for which one copy of a shard is waited for


class Gatherer:
    """Any copy of a shard may answer. None that is behind an earlier answer is believed."""

    def __init__(self, source: Source, peers: Peers) -> None:
        self._source, self._peers = source, peers
        self.seen: dict[int, int] = {}  # the greatest `progress` of each shard in any reading

    async def read(
        self,
        shards: Iterable[int],
        table: str,
        wanted: Wanted,
        at_least: Position,
        deadline: float,
    ) -> dict[int, Reading]:
        """A reading of every one of the shards, at the position or past it.

        Rows wait for a table that is paused or building, since they would pass for the whole.
        """
        has_rows = not isinstance(wanted, str)
        job = await (self._unpaused(table, deadline) if has_rows else self._source.job())
        id, built = job.id_of(table), job.built_at(table) if has_rows else Position()
        needed = at_least | built if built else at_least
        request = partial(ShardRequest, self._source.name, id, table=table, wanted=wanted, wait=0)
        reads = {shard: self._read(request(shard, at_least=needed), deadline) for shard in shards}
        try:
            readings = await _gathered(reads)
            reached = least(reading.position for reading in readings.values())
            if not reached.covers(needed):
                raise _behind(table, reached, at_least, built)
        except UnavailableError:
            if not await self._has_changed(job, table):
                raise
        else:
            if not await self._has_changed(job, table):
                return readings
        return await self.read(reads, table, wanted, at_least, deadline)

    async def _has_changed(self, before: Job, table: str) -> bool:
        """Whether the table has been paused, resumed, rebuilt or dropped."""
        now = await self._source.job()
        return now.definition.tables.get(table) != before.definition.tables.get(table)

    async def _unpaused(self, table: str, deadline: float) -> Job:
        while (job := await self._source.job()).id_of(table) in job.paused:
            if monotonic() >= deadline:
                urls = self._source.lacking(job.id_of(table))
                now = f". These lack it now: {', '.join(urls)}" if urls else ""
                raise BehindError(f"table {table!r} is paused until every worker has it{now}")
            await asyncio.sleep(_LOOK_AGAIN)
        return job

    async def catch_up(self, table: str, seen: Mapping[int, int], deadline: float) -> None:
        """No later answer will be behind those that a client has `seen` at another worker."""
        if ahead := {shard: at for shard, at in seen.items() if at > self.seen.get(shard, 0)}:
            id = (await self._unpaused(table, deadline)).id_of(table)
            for shard, floor in ahead.items():
                request = ShardRequest(self._source.name, id, shard, table, "counts", Position(), 0)
                await self._read(request, deadline, floor)

    async def _read(self, request: ShardRequest, deadline: float, floor: int = 0) -> Reading:
        """Gives each copy a short turn, to follow a shard that moves, and to pass one that lags."""
        shard, job = request.shard, await self._source.job()
        floor = max(floor, self.seen.get(shard, 0))
        while True:
            short, failures = None, []
            for url in self._source.readers(shard, request.build):
                try:
                    reading = await self._take_turn(url, request, floor, deadline)
                except UnavailableError as error:
                    failures.append(error)
                    continue
                self.seen[shard] = max(reading.progress, self.seen.get(shard, 0))
                if reading.position.covers(request.at_least):
                    return reading
                short = reading
            if monotonic() >= deadline or await self._has_changed(job, request.table):
                if short is None:
                    raise failures[0]
                return short
            if short is None:
                await asyncio.sleep(0.05)

    async def _take_turn(
        self, url: str | None, request: ShardRequest, floor: int, deadline: float
    ) -> Reading:
        """A copy below the floor is waited for, since changing copies resets every subscriber."""
        end = min(deadline, monotonic() + _LOOK_AGAIN)
        while True:
            request.wait = max(0, end - monotonic())
            if (reading := await self._ask(url, request)).progress >= floor:
                return reading
            if monotonic() >= end:
                raise UnavailableError(f"shard {request.shard} is behind an earlier answer")
            await asyncio.sleep(0.005)

    async def _ask(self, url: str | None, request: ShardRequest) -> Reading:
        if url is None:
            return await self.answer(request)
        call = asyncio.create_task(self._peers.ask(url, request))
        try:
            while not (await asyncio.wait([call], timeout=_LOOK_AGAIN))[0]:
                if url not in self._source.readers(request.shard, request.build):  # it has stalled
                    raise UnavailableError(f"shard {request.shard} is moving")
            return call.result()
        finally:
            call.cancel()

    async def answer(self, request: ShardRequest) -> Reading:
        """From this worker's copy. It is never passed on, so it cannot go round in circles."""
        source, job = self._source, await self._source.job()
        if request.build not in job.tables or request.table != job.tables[request.build].name:
            raise UnavailableError(f"the owner of shard {request.shard} has other tables")
        if request.shard not in job.shards_of(job.table(request.table)):
            raise UnavailableError(f"table {request.table!r} has no shard {request.shard}")
        wait = min(request.wait, _LOOK_AGAIN)
        return await source.read(
            request.shard, request.table, request.wanted, request.at_least, wait
        )


async def _gathered(reads: Mapping[int, Coroutine[Any, Any, Reading]]) -> dict[int, Reading]:
    tasks = [*map(asyncio.create_task, reads.values())]
    try:
        return dict(zip(reads, await asyncio.gather(*tasks), strict=True))
    finally:
        for task in tasks:
            task.cancel()


def _behind(table: str, reached: Position, at_least: Position, built: Position) -> BehindError:
    if reached.covers(built) and len(at_least) > _LONGEST_SPELT:
        message = f"timed out with table {table!r} {reached.distance_to(at_least):,} offsets behind"
    elif reached.covers(built):
        message = f"timed out waiting for {at_least}: table {table!r} is at {reached}"
    else:
        left = reached.distance_to(built)
        message = f"table {table!r} is still building, and has {left:,} offsets to go"
    return BehindError(message, reached)
