"""A connection to a worker's HTTP API."""

import os
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import Any, TypedDict, TypeVar
from urllib.parse import quote, urlsplit

import aiohttp
import msgspec

from streamagg.engine.answer import Answer, Snapshots, Summary
from streamagg.engine.position import Position
from streamagg.errors import UsageError
from streamagg.tables.query import PAGE_ROWS
from streamagg.web import wire

_Body = TypeVar("_Body")
_BRIEF = 10  # seconds that a listing waits, which outlasts a failover
_TIME_TO_READ = 60  # seconds beyond the wait


class Options(TypedDict, total=False):
    top: int | None
    sort: str | None
    limit: int | None
    after: str | None
    since: str | datetime | None
    until: str | datetime | None
    latest: bool
    at_least: Position | str | None
    fresh: bool
    timeout: float


class _Listing(msgspec.Struct):
    tables: list[Summary]


def check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query:
        raise UsageError(f"a worker's URL looks like http://127.0.0.1:6066, not {url!r}")
    return url.rstrip("/")


class Connection:
    def __init__(self, url: str | None) -> None:
        self._url = check_url(url or os.environ.get("STREAMAGG_URL") or "http://127.0.0.1:6066")
        self._session: aiohttp.ClientSession | None = None

    async def page(self, table: str, key: Sequence[str], options: Options) -> Answer:
        given = {name: value for name, value in options.items() if value is not None}
        parameters = [("key", part) for part in key] + [(n, str(v)) for n, v in given.items()]
        path = f"/tables/{quote(table, safe='')}"
        if not isinstance(wait := given.get("timeout", 30), int | float):
            raise UsageError(f"a timeout is a number of seconds, not {wait!r}")
        return await self._get(path, Answer, parameters, wait)

    async def pages(
        self, table: str, key: Sequence[str], options: Options
    ) -> AsyncIterator[Answer]:
        """Every page. None is behind the first."""
        options = {**options, "limit": PAGE_ROWS}
        while True:
            yield (page := await self.page(table, key, options))
            if page.next is None:
                return
            options = {**options, "after": page.next, "at_least": page.position, "fresh": False}

    async def tables(self) -> list[Summary]:
        return (await self._get("/tables", _Listing, {"timeout": _BRIEF}, _BRIEF)).tables

    async def snapshots(self, table: str) -> Snapshots:
        return await self._get(f"/snapshots/{quote(table, safe='')}", Snapshots, [], 30)

    async def _get(self, path: str, type: type[_Body], parameters: Any, wait: float) -> _Body:
        self._session = self._session or aiohttp.ClientSession()
        timeout = aiohttp.ClientTimeout(total=wait + _TIME_TO_READ, connect=10)
        return await wire.call(
            self._session, "GET", self._url, path, type, params=parameters, timeout=timeout
        )

    async def close(self) -> None:
        if self._session:
            await self._session.close()
        self._session = None
