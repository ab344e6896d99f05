"""The HTTP routes. A program that runs a worker calls the public methods, with no HTTP."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import NamedTuple

import msgspec
from aiohttp import web
from multidict import MultiMapping

from streamagg.engine.reading import Reading
from streamagg.engine.summary import Summary
from streamagg.errors import UnavailableError, UsageError
from streamagg.job.position import Position
from streamagg.runtime.steps import Steps, Work
from streamagg.tables.query.plan import Plan
from streamagg.tables.query.query import Query
from streamagg.web import bodies, events, exports, seen, wire
from streamagg.web.server.catalogue import Catalogue
from streamagg.web.server.feeds import Feeds
from streamagg.web.server.parameters import Wait, parameters, rejected_query
from streamagg.web.server.sending import note_failure, send, stream
from streamagg.worker.interfaces import ShardRequest
from streamagg.worker.query_budget import QueryBudget

MOST_SUBSCRIBERS, MOST_QUERIES = 500, 1000  # at once


class _Asked(NamedTuple):
    name: str
    query: Query
    at_least: Position
    wait: Wait
    deadline: float


class _Limit:
    def __init__(self, size: int, what: str) -> None:
        self._size, self._what, self.taken = size, what, 0

    @contextlib.contextmanager
    def slot(self) -> Iterator[None]:
        if self.taken >= self._size:
            raise UnavailableError(
                f"this worker has its limit of {self._size:,} {self._what}; ask another, or later"
            )
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1


class Routes:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._feeds = catalogue, Feeds(catalogue)
        self._queries = _Limit(MOST_QUERIES, "queries at once")
        self._subscribers = _Limit(MOST_SUBSCRIBERS, "subscribers")

    def guarded(self) -> list[web.RouteDef]:
        return [
            web.get("/tables", self._tables),
            web.get("/tables/{name}", self._table),
            web.get("/tables/{name}/rows.{type:csv|jsonl}", self._download, allow_head=False),
            web.get("/tables/{name}/rows.{type:arrow}", self._arrow, allow_head=False),
            web.get("/tables/{name}/changes", self._changes, allow_head=False),
            web.get("/tables/{name}/metrics", self._table_metrics),
            web.get("/tables/{name}/rejected", self._rejected),
            web.get("/changes", self._listings, allow_head=False),
            web.get("/metrics", self._metrics),
            web.get("/snapshots/{name}", self._snapshots),
            web.post("/shards", self._shard),
        ]

    @contextlib.asynccontextmanager
    async def page(
        self, name: str, given: MultiMapping[str], writing: exports.Writing, shown: str = ""
    ) -> AsyncIterator[bytes]:
        with self._queries.slot():
            body, _ = await self._page(await self._asked(name, given, shown), writing)
            yield body

    async def summaries(self, given: MultiMapping[str]) -> list[Summary]:
        with self._queries.slot():
            return await self._catalogue.summaries(parameters(given)[1].deadline())

    @contextlib.asynccontextmanager
    async def subscription(
        self, name: str, given: MultiMapping[str]
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        with self._subscribers.slot():
            name, query, at_least, _, deadline = await self._asked(name, given)
            if query.after:
                raise UsageError("changes start from all the rows, so they take no cursor")
            await self._catalogue.read(name, "counts", at_least, deadline)
            yield self._feeds.changes(name, query, limited="limit" in given)

    async def _asked(self, name: str, given: MultiMapping[str], shown: str = "") -> _Asked:
        query, wait = parameters(given)
        at_least, deadline = Position(wait.at_least), wait.deadline()
        Plan(self._catalogue.table(name), query)
        at_least = await self._catalogue.awaited(name, at_least, deadline)
        if wait.fresh:
            at_least |= await self._catalogue.end(name, deadline)
        await self._catalogue.catch_up(name, query, seen.decode(shown), deadline)
        return _Asked(name, query, at_least, wait, deadline)

    async def _page(self, asked: _Asked, writing: exports.Writing) -> tuple[bytes, _Asked | None]:
        """A page as it is sent, and what to ask for the next."""
        name, query, at_least, wait, deadline = asked
        async with self._catalogue.limited(name, wait.timeout, deadline):
            page = await self._catalogue.answer(name, query, at_least, deadline)
            body = await self._catalogue.write(page, writing)
        if page.next is None:
            return body, None
        query = msgspec.structs.replace(query, after=page.next)
        return body, _Asked(name, query, page.position, wait, wait.deadline())

    async def _table(self, request: web.Request) -> web.StreamResponse:
        name, packed = request.match_info["name"], request.headers.get("Accept") == bodies.COLUMNS
        writing = bodies.packing if packed else bodies.encoding
        shown = request.headers.get(seen.HEADER, "")
        async with self.page(name, request.query, writing, shown) as body:
            headers = {"Content-Type": bodies.COLUMNS if packed else bodies.JSON}
            headers[seen.HEADER] = seen.encode(await self._catalogue.seen(name))
            return await send(request, headers, body, self._catalogue.queries(name))

    async def _tables(self, request: web.Request) -> web.Response:
        return wire.response({"tables": await self.summaries(request.query)})

    async def _download(self, request: web.Request) -> web.StreamResponse:
        file = exports.FILES[request.match_info["type"]]

        async def pieces(piece: bytes, asked: _Asked | None) -> AsyncIterator[bytes]:
            yield piece
            while asked:
                del piece
                piece, asked = await self._page(asked, file.rest)
                yield piece

        with self._queries.slot():
            asked = await self._asked(request.match_info["name"], request.query)
            asked = asked._replace(query=asked.query.in_pages().at_this_time())
            written = pieces(*await self._page(asked, file.first))
            headers = _as_file(request, file.content_type)
            return await stream(request, headers, written, self._catalogue.queries(asked.name))

    async def _arrow(self, request: web.Request) -> web.StreamResponse:
        """Of one whole answer, since a column's type needs all its values."""
        with self._queries.slot():
            asked = await self._asked(request.match_info["name"], request.query)
            name, query, at_least, wait, deadline = asked
            query = msgspec.structs.replace(query, whole=True)
            async with self._catalogue.limited(name, wait.timeout, deadline):
                answer = await self._catalogue.answer(name, query, at_least, deadline)
                table = await self._catalogue.write(answer, exports.arrow_table)
            del answer
            with self._catalogue.queries(name).holding(table.nbytes):
                headers = _as_file(request, exports.ARROW)
                return await stream(request, headers, exports.arrow_stream(table), None)

    async def _table_metrics(self, request: web.Request) -> web.StreamResponse:
        from streamagg.web.server import metrics, table_metrics

        with self._queries.slot():
            asked = await self._asked(request.match_info["name"], request.query)
            if not (limited := "limit" in request.query):
                asked = asked._replace(query=table_metrics.in_one_page(asked.query))
            table = self._catalogue.table(asked.name)
            writing = partial(table_metrics.exposition, table, limited=limited)
            body, _ = await self._page(asked, writing)
            headers = {"Content-Type": metrics.CONTENT_TYPE}
            return await send(request, headers, body, self._catalogue.queries(asked.name))

    async def _rejected(self, request: web.Request) -> web.StreamResponse:
        with self._queries.slot():
            name, asked = request.match_info["name"], rejected_query(request)
            deadline = Wait(timeout=asked.timeout).deadline()
            page = await self._catalogue.rejected(name, asked.after, asked.limit, deadline)
            body, headers = msgspec.json.encode(page), {"Content-Type": bodies.JSON}
            return await send(request, headers, body, self._catalogue.queries(name))

    async def _changes(self, request: web.Request) -> web.StreamResponse:
        name = request.match_info["name"]
        async with self.subscription(name, request.query) as changes:
            return await self._events(request, changes, self._catalogue.queries(name))

    async def _listings(self, request: web.Request) -> web.StreamResponse:
        with self._subscribers.slot():
            return await self._events(request, self._feeds.listings(), None)

    async def _events(
        self, request: web.Request, feed: AsyncIterator[bytes], queries: QueryBudget | None
    ) -> web.StreamResponse:
        async def ending_with_failure() -> AsyncIterator[bytes]:
            try:
                async for event in feed:
                    self._feeds.pacer.wrote(len(event))
                    yield event
            except Exception as error:
                note_failure(request, error)
                yield events.failure(error)

        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        return await stream(
            request, headers, events.with_heartbeats(ending_with_failure()), queries
        )

    async def _metrics(self, request: web.Request) -> web.Response:
        from streamagg.web.server import metrics  # whose library few processes need

        body = await metrics.exposition(self._catalogue.sources, self._subscribers.taken)
        return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _snapshots(self, request: web.Request) -> web.Response:
        with self._queries.slot():
            name, deadline = request.match_info["name"], Wait().deadline()
            body = await asyncio.to_thread(
                bodies.pack, await self._catalogue.snapshots(name, deadline)
            )
            return web.Response(body=body, content_type=bodies.COLUMNS)

    async def _shard(self, request: web.Request) -> web.StreamResponse:
        try:
            asked = bodies.decode(await request.read(), ShardRequest)
        except ValueError as error:
            raise UsageError(str(error)) from None
        reading = await self._catalogue.answer_worker(asked)
        queries = self._catalogue.queries(asked.table)
        body = await queries.finish(partial(_packing, reading), reading.nbytes)
        del reading
        headers = {"Content-Type": bodies.COLUMNS}
        return await send(request, headers, body, None if asked.wanted == "snapshot" else queries)


def _as_file(request: web.Request, content_type: str) -> dict[str, str]:
    name = "{name}.{type}".format_map(request.match_info)
    return {"Content-Type": content_type, "Content-Disposition": f'attachment; filename="{name}"'}


def _packing(reading: Reading, work: Work) -> Steps[bytes]:
    yield
    return bodies.pack(reading)
