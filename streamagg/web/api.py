"""The HTTP routes."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import AsyncIterator, Sequence
from typing import Annotated, Any

import aiohttp
import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from streamagg.engine.answer import (
    Reading,
    Snapshots,
    Wanted,
    combine,
    pin_latest,
    shards_to_read,
    summarise,
)
from streamagg.engine.job import Job, UnknownTableError
from streamagg.engine.position import Position
from streamagg.errors import StreamaggError, UnavailableError, UsageError, unknown
from streamagg.kafka.patience import within
from streamagg.tables import reading
from streamagg.tables.query import Query
from streamagg.web import wire
from streamagg.web.gathering import Gatherer, ShardRequest
from streamagg.web.source import Source

log = logging.getLogger("streamagg")

LONGEST_WAIT = 3600
_LONGEST_URL = 4 << 20  # a cursor is as long as a key


class _Wait(msgspec.Struct):
    at_least: str = ""
    fresh: bool = False
    timeout: Annotated[float, msgspec.Meta(ge=0, le=LONGEST_WAIT)] = 30


def _parameters(request: web.Request) -> tuple[Query, _Wait]:
    given: dict[str, Any] = {**request.query, "key": request.query.getall("key", [])}
    known = (*Query.__struct_fields__, *_Wait.__struct_fields__)
    for name in given.keys() - known:
        raise UsageError(unknown("parameter", name, known))
    try:
        return msgspec.convert(given, Query, strict=False), msgspec.convert(
            given, _Wait, strict=False
        )
    except msgspec.ValidationError as error:
        raise UsageError(str(error).replace("`$.", "`")) from None


class _Routes:
    def __init__(self, sources: Sequence[Source], session: aiohttp.ClientSession) -> None:
        self._gatherers = {source.name: Gatherer(source, session) for source in sources}
        self._sources = {table: source for source in sources for table in source.topic.tables}

    async def _job_of(self, table: str, deadline: float) -> tuple[Source, Job]:
        if (source := self._sources.get(table)) is None:
            raise UnknownTableError(unknown("table", table, self._sources))
        return source, await within(deadline - time.monotonic(), source.job)

    async def _read_all(
        self, table: str, wanted: Wanted, deadline: float
    ) -> tuple[Job, dict[int, Reading]]:
        source, job = await self._job_of(table, deadline)
        shards, gatherer = job.shards_of(job.table(table)), self._gatherers[source.name]
        return job, await gatherer.read(shards, table, wanted, Position(), deadline)

    async def table(self, request: web.Request) -> web.Response:
        name, (query, wait) = request.match_info["name"], _parameters(request)
        at_least, deadline = Position(wait.at_least), time.monotonic() + wait.timeout
        source, job = await self._job_of(name, deadline)
        table = job.table(name)
        shards, gatherer = shards_to_read(job, table, query), self._gatherers[source.name]
        reading.check(table, query)
        if wait.fresh:
            at_least |= await within(deadline - time.monotonic(), source.end)
        if query.latest:
            counts = await gatherer.read(job.shards_of(table), name, "counts", at_least, deadline)
            query = pin_latest(table, query, counts)
        readings = await gatherer.read(shards, name, query, at_least, deadline)

        def body() -> bytes:
            return wire.encode(combine(table, query, readings))

        return _json(body() if query.key else await asyncio.to_thread(body))

    async def tables(self, request: web.Request) -> web.Response:
        deadline, summaries = time.monotonic() + _parameters(request)[1].timeout, []
        for name, source in self._sources.items():
            job, readings = await self._read_all(name, "counts", deadline)
            summaries.append(summary := summarise(job, job.table(name), readings))
            with contextlib.suppress(UnavailableError, TimeoutError):
                summary.lag = summary.position.distance_to(await asyncio.wait_for(source.end(), 1))
        return _json(wire.encode({"tables": summaries}))

    async def snapshots(self, request: web.Request) -> web.Response:
        deadline = time.monotonic() + _Wait().timeout
        job, readings = await self._read_all(request.match_info["name"], "snapshot", deadline)
        snapshots = Snapshots(job.topic.name, job.definition, readings)
        return _json(await asyncio.to_thread(wire.encode, snapshots))

    async def shard(self, request: web.Request) -> web.Response:
        try:
            asked = wire.decode(await request.read(), ShardRequest)
        except ValueError as error:
            raise UsageError(str(error)) from None
        if asked.job not in self._gatherers:
            raise UnavailableError(f"the owner of shard {asked.shard} now runs another job")
        return _json(wire.encode(await self._gatherers[asked.job].answer(asked)))

    async def ready(self, request: web.Request) -> web.Response:
        try:
            async with asyncio.timeout(2):
                for name in self._sources:
                    await self._read_all(name, "counts", time.monotonic())
        except TimeoutError:
            raise UnavailableError("a shard does not answer") from None
        return _json(b'{"ready":true}')

    async def alive(self, request: web.Request) -> web.Response:
        return _json(b'{"alive":true}')


def _json(body: bytes, status: int = 200) -> web.Response:
    headers = {"X-Content-Type-Options": "nosniff"}
    return web.Response(body=body, status=status, content_type="application/json", headers=headers)


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StreamaggError as error:
        failure = wire.Failure(str(error), getattr(error, "position", None))
        return _json(wire.encode(failure), wire.status_of(error))
    except web.HTTPException as error:
        return _json(wire.encode(wire.Failure(f"{error.reason}; try GET /tables")), error.status)
    except Exception as error:  # a user's `result` may raise anything
        log.exception("cannot answer %s", request.path)
        return _json(wire.encode(wire.Failure(f"{type(error).__name__}: {error}")), 500)


@contextlib.asynccontextmanager
async def serving(sources: Sequence[Source], host: str, port: int) -> AsyncIterator[int]:
    """Serve the tables of some sources. Gives the port, which is chosen freely if it is 0."""
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        routes = _Routes(sources, session)
        app = web.Application(middlewares=[_errors_as_json], client_max_size=2 * _LONGEST_URL)
        app.router.add_get("/tables", routes.tables)
        app.router.add_get("/tables/{name}", routes.table)
        app.router.add_get("/snapshots/{name}", routes.snapshots)
        app.router.add_post("/shards", routes.shard)
        app.router.add_get("/readyz", routes.ready)
        app.router.add_get("/healthz", routes.alive)
        runner = web.AppRunner(
            app,
            access_log=None,
            handler_cancellation=True,
            shutdown_timeout=0.5,
            max_line_size=_LONGEST_URL,
        )
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, host, port).start()
            except OSError as error:
                cause = (
                    os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                )
                raise StreamaggError(
                    f"cannot serve on {host}:{port}: {cause}. Try another --port or --host"
                ) from None
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()
