"""A connection to the HTTP API of a job's workers."""

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec

from streamagg.engine.answer import Answer, Changes
from streamagg.engine.reading import Snapshots
from streamagg.engine.summary import Summary
from streamagg.errors import UnavailableError
from streamagg.runtime.retry import retry_for
from streamagg.web import bodies, events, wire
from streamagg.web.access import credentials, token_of
from streamagg.web.client.connection import BRIEF, Connection, Feed, Options, parameters_of, wait_of
from streamagg.web.client.failover import Failover, urls_of

_Body = TypeVar("_Body")
_TIME_TO_READ = 60  # seconds beyond the wait
_TIME_TO_START = 5


class _Listing(msgspec.Struct):
    tables: list[Summary]


class RemoteConnection(Connection):
    def __init__(self, url: str | Sequence[str] | None, token: str | None) -> None:
        self._workers = Failover(urls_of(url), self._probe)
        self._token = token_of(token)
        self._session: aiohttp.ClientSession | None = None

    async def _page(self, table: str, key: Sequence[str], options: Options) -> Answer:
        """One that is to wait for a position also waits a little for a worker that is starting."""
        path, wait = f"/tables/{quote(table, safe='')}", wait_of(options)
        waits = options.get("fresh") or options.get("at_least")
        get = partial(self._get, path, Answer, parameters_of(key, options), wait)
        return await retry_for(min(wait, _TIME_TO_START) if waits else 0, get, wire.AbsentError)

    async def _feed(self, table: str, key: Sequence[str], options: Options) -> Feed:
        path = f"/tables/{quote(table, safe='')}/changes"
        subscribe = partial(self._subscribe, path, parameters_of(key, options), wait_of(options))
        url, first, rest = await self._workers.ask(subscribe)
        try:
            async with contextlib.aclosing(rest):
                yield first
                async for event in rest:
                    yield event
        except UnavailableError:
            self._workers.leave(url)
            raise

    async def _subscribe(
        self, path: str, parameters: Any, wait: float, url: str
    ) -> tuple[str, Changes | UnavailableError, Feed]:
        feed = self._events(url, path, parameters, wait)
        return url, await anext(feed), feed

    async def _events(self, url: str, path: str, parameters: Any, wait: float) -> Feed:
        """It ends only by raising. A worker that is held up is waited for if it is the only one."""
        timeout = aiohttp.ClientTimeout(connect=10, sock_read=wait + 3 * events.HEARTBEAT)
        async with wire.request(
            self._open(), "GET", url, path, params=parameters, timeout=timeout
        ) as response:
            async for event in events.decode(response.content.iter_any()):
                if isinstance(event, bytes):
                    yield bodies.decode(event, Changes)
                    continue
                error = event.as_error(event.status)
                if self._workers.has_others or not isinstance(error, UnavailableError):
                    raise error
                yield error
        raise UnavailableError(f"the worker at {url} has stopped")

    async def tables(self) -> list[Summary]:
        return (await self._get("/tables", _Listing, {"timeout": BRIEF}, BRIEF)).tables

    async def check_ready(self) -> None:
        await self._get("/readyz", dict, [], BRIEF)

    async def snapshots(self, table: str) -> Snapshots:
        return await self._get(f"/snapshots/{quote(table, safe='')}", Snapshots, [], 30)

    async def _get(self, path: str, type: type[_Body], parameters: Any, wait: float) -> _Body:
        timeout = aiohttp.ClientTimeout(total=wait + _TIME_TO_READ, connect=10)
        call = partial(wire.call, path=path, type=type, params=parameters, timeout=timeout)
        return await self._workers.ask(lambda url: call(self._open(), "GET", url))

    async def _probe(self, url: str) -> None:
        """A refusal is no hang: a worker that is stopping still finishes its answers."""
        with contextlib.suppress(aiohttp.ClientError):
            async with self._open().get(f"{url}/healthz", allow_redirects=False) as response:
                await response.read()

    def _open(self) -> aiohttp.ClientSession:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), headers=credentials(self._token)
        )
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._session.close()
        self._session = None
