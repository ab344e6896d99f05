"""Subscriptions.

Nothing is queued for a subscriber. In each *round* it asks for the rows that have changed since its
last, a page at a time, and it asks for a page only once it has taken the one before. So a slow one
skips rounds, gets each row once as it then stands, and holds up nobody.

A row that is gone is told by its key, to those who ask for `removals`. Any other subscriber gets a
reset instead, and so does everyone when a shard cannot say which rows are gone.

Those who ask the same share their rounds and pages, so many cost little more than one.
"""

import asyncio
import itertools
import time
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import cachetools
import msgspec

from streamagg.columns.keys import _keys
from streamagg.columns.keys._index import KeyIndex
from streamagg.engine.answer import Changes, as_columns
from streamagg.engine.combining import combining
from streamagg.engine.reading import Reading, RowsSince, Versions, Wanted
from streamagg.errors import UnavailableError
from streamagg.job.position import Position
from streamagg.runtime.steps import finish
from streamagg.tables.assembly.choosing import assembly_of
from streamagg.tables.query.plan import Plan
from streamagg.tables.query.query import MOST_ROWS, Query
from streamagg.tables.result_set import ResultSet, Row
from streamagg.tables.windows.window import START
from streamagg.web import bodies, events
from streamagg.web.server.catalogue import Catalogue
from streamagg.web.server.pacing import Pacer

_Result = TypeVar("_Result")

PAGE_ROWS = 5000
_BETWEEN_ROUNDS = 0.1  # seconds, at least
_BETWEEN_LISTINGS = 0.25
_WAIT_FOR_STRAGGLERS = 10
_WAIT_FOR_SHARDS = 2  # before subscribers are told that one is away
_LONGEST_READ = 60
_MOST_SENT_KEYS = 1_000_000
_KEPT_BYTES = 32 << 20  # of pages, for those who are a little behind the first to ask


class _Round(NamedTuple):
    number: int
    versions: Versions
    blank: Changes  # an event with no rows
    second: int  # of the clock, which moves a query for the `last` span on

    def is_as(self, other: "_Round", query: Query) -> bool:
        same_time = query.last is None or self.second == other.second
        return same_time and (self.versions, self.blank) == (other.versions, other.blank)


class _Page(NamedTuple):
    event: bytes
    next: str | None = None
    digest: int = 0  # of a view's rows
    if_known: bytes = b""  # the event for one who has those rows
    start_again: bool = False  # it has no event, since only a reset can tell what has been removed


class Feeds:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.pacer = catalogue, Pacer()
        self.numbers = itertools.count()
        self.pages: cachetools.LRUCache[Hashable, _Page] = cachetools.LRUCache(
            _KEPT_BYTES, lambda page: min(len(page.event) + 500, _KEPT_BYTES)
        )
        self.shared = _Shared()
        self._feeds: weakref.WeakValueDictionary[Hashable, _Feed] = weakref.WeakValueDictionary()

    def changes(self, name: str, query: Query, *, limited: bool) -> AsyncIterator[bytes]:
        """Events. A query for a few rows, or a roll-up, is a *view*: it is sent whole."""
        is_view = bool(limited or query.key or query.top or query.latest or query.last)
        is_view |= query.whole or query.rollup is not None
        if not limited:
            query = msgspec.structs.replace(query, limit=MOST_ROWS if is_view else PAGE_ROWS)
        key = name, bodies.encode(query), is_view
        return self._feeds.setdefault(key, _Feed(self, name, query, is_view=is_view)).follow()

    async def listings(self) -> AsyncIterator[bytes]:
        """The list of tables, whenever it differs."""
        last = b""
        while True:
            if (event := await self.shared("listing", self._listing)) != last:
                last = event
                yield event

    async def _listing(self) -> bytes:
        await asyncio.sleep(_BETWEEN_LISTINGS)
        try:
            summaries = await self.catalogue.summaries(time.monotonic() + _WAIT_FOR_SHARDS)
        except UnavailableError as error:
            return events.failure(error)
        return events.encode({"tables": summaries})

    async def next_round(self, name: str) -> _Round:
        await asyncio.sleep(_BETWEEN_ROUNDS)
        table, deadline = self.catalogue.table(name), time.monotonic() + _WAIT_FOR_SHARDS
        counts = await self.catalogue.read(name, "counts", Position(), deadline)
        blank = finish(partial(combining, table, Query(), counts, Changes))
        self.pacer.saw(name, blank.position)
        first_kept = min(each.first_kept for each in counts.values())
        blank.kept_since = assembly_of(table).kept_since(table, first_kept)
        versions = {id: v for each in counts.values() for id, v in each.versions.items()}
        return _Round(next(self.numbers), versions, blank, int(time.time()))


class _Feed:
    """The subscribers of one query."""

    def __init__(self, feeds: Feeds, name: str, query: Query, *, is_view: bool) -> None:
        self._feeds, self._name, self._query, self._is_view = feeds, name, query, is_view
        self._number = next(feeds.numbers)
        self._rounds, self._coming = _Shared(), _Shared()
        self._sent = _SentKeys(wanted=Plan(feeds.catalogue.table(name), query).tests_rows)

    async def follow(self) -> AsyncIterator[bytes]:
        last: _Round | None = None
        digest, failed = None, False
        while True:
            try:
                now = await self._rounds(None, self._next_round)
                if last and now.is_as(last, self._query) and not failed:
                    continue
                if self._is_view:
                    page = await self._page(now.number, partial(self._view, now))
                    yield page.event if page.digest != digest else page.if_known
                    digest = page.digest
                else:
                    async for event in self._changes(last, now):
                        yield event
                last, failed = now, False
            except UnavailableError as error:
                failed = True
                yield events.failure(error)

    async def _next_round(self) -> _Round:
        """Those who are part of the way through another round are waited for, to get in step."""
        deadline = time.monotonic() + _WAIT_FOR_STRAGGLERS
        while self._coming and time.monotonic() < deadline:
            await asyncio.sleep(_BETWEEN_ROUNDS)
        return await self._feeds.shared(
            ("round", self._name), partial(self._feeds.next_round, self._name)
        )

    async def _changes(self, last: _Round | None, now: _Round) -> AsyncIterator[bytes]:
        after = None
        while True:
            key = last and tuple(last.versions.items()), now.number, after
            page = await self._page(key, partial(self._changed, last, now, after))
            if page.start_again:
                last = after = None
                continue
            yield page.event
            if (after := page.next) is None:
                return

    async def _page(self, key: Hashable, make: Callable[[], Awaitable[_Page]]) -> _Page:
        async def made() -> _Page:
            async with self._feeds.pacer.turn():
                page = self._feeds.pages[self._number, key] = await make()
            return page

        return self._feeds.pages.get((self._number, key)) or await self._coming(key, made)

    async def _changed(self, last: _Round | None, now: _Round, after: str | None) -> _Page:
        query = msgspec.structs.replace(self._query, after=after)
        readings = await self._read(RowsSince(query, last.versions if last else {}), now)
        event = await self._event(query, readings, now)
        cursor, event.next = event.next, None
        event.removed = self._sent.among(event)
        if (event.removed and not query.removals) or any(r.reset for r in readings.values()):
            return _Page(b"", start_again=True)
        event.reset, event.more = not (last or after), cursor is not None
        if after or cursor:  # the pages are read at several positions, none before the round's
            event.position, event.shards = now.blank.position, now.blank.shards
        return _Page(await self._encoded(event), cursor)

    async def _view(self, now: _Round) -> _Page:
        query = await self._feeds.catalogue.pinned(self._name, self._query, now.blank.position, 0)
        event = await self._event(query, await self._read(query, now), now)
        digest = hash((as_columns(event).dump(), event.next))
        blank = events.encode(replace(event, rows=[]))
        event.reset = True
        return _Page(await self._encoded(event), None, digest, blank)

    async def _encoded(self, event: Changes) -> bytes:
        return events.of_json(await self._feeds.catalogue.write(event, bodies.encoding))

    async def _read(self, wanted: Wanted, now: _Round) -> dict[int, Reading]:
        """It has the turn, so it does not wait for a shard that is away."""
        deadline = time.monotonic() + _LONGEST_READ
        async with self._feeds.catalogue.limited(self._name, _LONGEST_READ, deadline):
            readings = await self._feeds.catalogue.read(self._name, wanted, now.blank.position, 0)
        self._feeds.pacer.saw(self._name, next(iter(readings.values())).position)
        return readings

    async def _event(self, query: Query, readings: dict[int, Reading], now: _Round) -> Changes:
        event = await self._feeds.catalogue.combine(self._name, query, readings, Changes)
        event.kept_since = now.blank.kept_since if START in event.by else None
        return event


class _SentKeys:
    """A shard tells of every changed row that fails a test. Most were never sent."""

    def __init__(self, *, wanted: bool) -> None:
        self._keys = KeyIndex() if wanted else None

    def among(self, event: Changes) -> list[Row]:
        """The removed rows that a subscriber may have. It notes the event's other rows."""
        if self._keys is None or len(self._keys) > _MOST_SENT_KEYS:
            return event.removed
        rows, gone = as_columns(event), ResultSet.of_rows(event.by, event.removed)
        self._keys.add(_keys.encode([rows[column] for column in event.by], len(event)))
        removed = _keys.encode([gone[column] for column in event.by], len(event.removed))
        return list(itertools.compress(event.removed, self._keys.find(removed) >= 0))


class _Shared:
    """Callers who want a thing that is being made wait for it, and do not make another."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Future[Any]] = {}

    def __bool__(self) -> bool:
        return bool(self._tasks)

    async def __call__(self, key: Hashable, make: Callable[[], Awaitable[_Result]]) -> _Result:
        if key not in self._tasks:
            self._tasks[key] = asyncio.ensure_future(make())
            self._tasks[key].add_done_callback(partial(self._forget, key))
        result: _Result = await asyncio.shield(self._tasks[key])
        return result

    def _forget(self, key: Hashable, task: asyncio.Future[Any]) -> None:
        del self._tasks[key]
        if not task.cancelled():
            task.exception()  # everyone who wanted it may have left
