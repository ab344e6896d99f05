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
from streamagg.web.access import token_of
from streamagg.web.calling import Caller
from streamagg.web.client.connection import BRIEF, Connection, Feed, Options, parameters_of, wait_of
from streamagg.web.client.failover import Failover, urls_of
from streamagg.web.tls import File, client_context

_Body = TypeVar("_Body")
_TIME_TO_READ = 60  # seconds beyond the wait
_TIME_TO_START = 5


class _Listing(msgspec.Struct):
    tables: list[Summary]


class RemoteConnection(Connection):
    def __init__(
        self, url: str | Sequence[str] | None, token: str | None, tls_ca: File | None = None
    ) -> None:
        self._caller = Caller(token_of(token), client_context(tls_ca), peer=False)
        self._workers = Failover(urls_of(url), self._caller.probe)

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
        async with self._caller.request(url, path, timeout, parameters) as response:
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
        return (await self._get("/tables", _Listing, [("timeout", str(BRIEF))], BRIEF)).tables

    async def check_ready(self) -> None:
        await self._get("/readyz", dict, [], BRIEF)

    async def snapshots(self, table: str) -> Snapshots:
        return await self._get(f"/snapshots/{quote(table, safe='')}", Snapshots, [], 30)

    async def _get(self, path: str, type: type[_Body], parameters: Any, wait: float) -> _Body:
        timeout = aiohttp.ClientTimeout(total=wait + _TIME_TO_READ, connect=10)
        return await self._workers.ask(
            lambda url: self._caller.call(url, path, type, timeout, parameters)
        )

    async def close(self) -> None:
        await self._caller.close()
