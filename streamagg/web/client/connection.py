"""Reading live tables, by pages or as they change, from a worker here or over HTTP."""

import abc
import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import TypeAlias

from streamagg.engine.answer import Answer, Changes
from streamagg.engine.summary import Summary
from streamagg.errors import UnavailableError, UsageError
from streamagg.job.position import BehindError, Position
from streamagg.runtime.retry import monotonic
from streamagg.tables.query.query import LISTS, MOST_ROWS, PAGE_ROWS, Picks, as_given

Feed: TypeAlias = AsyncGenerator[Changes | UnavailableError, None]
"""Events, and what holds them up."""

BRIEF = 10  # seconds that a listing waits, which outlasts a failover
_PAGE_SECONDS = 0.1  # that a page may grow to take
_RECONNECT_EVERY = 0.5


class Options(Picks, total=False):
    limit: int | None
    whole: bool
    after: str | None
    removals: bool
    at_least: Position | str | None
    fresh: bool
    timeout: float


class Connection(abc.ABC):
    @abc.abstractmethod
    async def _page(self, table: str, key: Sequence[str], options: Options) -> Answer: ...

    @abc.abstractmethod
    def _feed(self, table: str, key: Sequence[str], options: Options) -> Feed:
        """One subscription. It ends only by raising."""

    @abc.abstractmethod
    async def tables(self) -> list[Summary]: ...

    async def page(self, table: str, key: Sequence[str], options: Options) -> Answer:
        return await self._page(table, key, options)

    async def pages(
        self, table: str, key: Sequence[str], options: Options
    ) -> AsyncIterator[Answer]:
        """Every page. None is behind the first. They grow while they come quickly."""
        options, limit, most = {**options}, PAGE_ROWS, MOST_ROWS
        if options.get("rollup") is not None or options.get("per"):  # as `Query.in_pages` has it
            options["whole"] = True
        while True:
            began = monotonic()
            try:
                page = await self.page(table, key, {**options, "limit": limit})
            except UsageError:
                if limit == PAGE_ROWS:
                    raise
                limit = most = PAGE_ROWS  # it outgrew the worker's memory for queries
                continue
            fitting = int(limit / max((monotonic() - began) / _PAGE_SECONDS, 1 / 2))
            limit = max(PAGE_ROWS, min(fitting, most))
            yield page
            if page.next is None:
                return
            options = {**options, "after": page.next, "at_least": page.position, "fresh": False}

    async def table(self, table: str, key: Sequence[str], options: Options) -> Answer:
        return Answer.of_pages([page async for page in self.pages(table, key, options)])

    async def changes(self, table: str, key: Sequence[str], options: Options) -> Feed:
        """Once it has connected, it connects again if need be, and no further back than it was."""
        connected, given = False, options.get("at_least")
        reached = given
        while True:
            try:
                async with contextlib.aclosing(self._feed(table, key, options)) as feed:
                    async for event in feed:
                        connected = True
                        reached = event.position if isinstance(event, Changes) else reached
                        yield event
            except UnavailableError as error:
                if not connected:
                    raise
                reached = given if isinstance(error, BehindError) else reached  # as after a reset
                yield error
            options = {**options, "at_least": reached, "fresh": False, "timeout": 2}
            await asyncio.sleep(_RECONNECT_EVERY)


def parameters_of(key: Sequence[str], options: Options) -> list[tuple[str, str]]:
    given = as_given({"key": key, **options, "timeout": wait_of(options)}).items()
    return [(name, one) for name, each in given for one in (each if name in LISTS else [each])]


def wait_of(options: Options) -> float:
    if not isinstance(wait := options.get("timeout", 30), int | float):
        raise UsageError(f"a timeout is a number of seconds, not {wait!r}")
    return wait
