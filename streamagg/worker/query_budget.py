"""Keeping queries from hurting ingest, in time and in memory.

A query runs in short steps, between which merging goes on, and is dropped when its caller goes.
While the worker has a backlog, each step is paid for with a rest. Few queries are long at once,
since each has an open snapshot, and a large one waits while others hold much memory.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any, TypeAlias, TypeVar

from streamagg.errors import UnavailableError, UsageError
from streamagg.job.settings import Settings
from streamagg.runtime.retry import monotonic
from streamagg.runtime.steps import Done, Steps, Work, finish
from streamagg.runtime.threads import Threads
from streamagg.worker.backlog import Backlog

_Result = TypeVar("_Result")
Runner: TypeAlias = Callable[[Callable[[], Any]], Awaitable[Any]]  # on a thread that suits

_TIME_FOR_COST = 10  # so queries get a tenth of a core
_BURST = 2.0  # seconds of rest that are let off after a lull, so that a rare query never waits
_MOST_LONG, _MOST_LARGE = 8, 4  # reads at once that take several steps, and that are not small
_SMALL = 256 << 10  # bytes that any query may hold
_AT_ONCE = 16 << 10  # bytes of an answer that are not worth a thread
_CROWDED = 1 / 4  # of the memory


class QueryBudget:
    def __init__(
        self, settings: Settings, backlog: Backlog, clock: Callable[[], float] = time.thread_time
    ) -> None:
        self._limit, self._new_work = settings.query_memory, partial(Work, clock, settings.stride)
        self._held, self._sharers = 0, Counter[int]()
        self._long, self._large = asyncio.Semaphore(_MOST_LONG), asyncio.Semaphore(_MOST_LARGE)
        self._beginning = asyncio.Lock()  # so that a crowd queues here, and not before urgent reads
        self._backlog, self._resting_until = backlog, float("-inf")
        self._threads = Threads(_MOST_LONG, "query")  # a roll-up runs a user's code on them

    @property
    def is_crowded(self) -> bool:
        return self._held > _CROWDED * self._limit

    async def run(
        self,
        start: Callable[[Work], Steps[_Result]],
        runner: Runner | None = None,
        *,
        urgent: bool = False,
    ) -> _Result:
        """Read a shard. An `urgent` read does not wait for its first step, or behind long ones.

        One that must wait for its turn begins again, so that its snapshot is closed meanwhile.
        """
        runner = runner or self._threads.run
        work, steps = self._begin(start)
        async with contextlib.nullcontext() if urgent else self._beginning:
            if not urgent:
                await self._rest(begun=False)
            if done := await self._step(work, steps, runner):
                return done.result
        if self._long.locked() and not urgent:
            work, steps = self._begin(start)
        async with contextlib.nullcontext() if urgent else self._long:
            while work.held <= _SMALL:
                await self._rest()
                if done := await self._step(work, steps, runner):
                    return done.result
        if self._large.locked() or self.is_crowded:
            work, steps = self._begin(start)
        async with self._large:
            while self.is_crowded:
                await asyncio.sleep(0.05)
            return await self._go_on(work, steps, runner)

    async def finish(self, start: Callable[[Work], Steps[_Result]], size: int | None) -> _Result:
        """Work on what has been read, which is of `size` bytes if its cost goes by that.

        It holds memory already, so it does not wait for room.
        """
        if size is not None and size < _AT_ONCE:
            return finish(start)
        return await self._go_on(*self._begin(start), self._threads.run)

    def _begin(self, start: Callable[[Work], Steps[_Result]]) -> tuple[Work, Steps[_Result]]:
        work = self._new_work()
        return work, start(work)

    async def _go_on(self, work: Work, steps: Steps[_Result], runner: Runner) -> _Result:
        with self.holding() as hold:
            while True:
                await self._rest()
                if done := await self._step(work, steps, runner):
                    return done.result
                hold(work.held)

    async def _rest(self, *, begun: bool = True) -> None:
        """Work that has begun runs into debt, to be done before many merges must save for it."""
        credit = _BURST if begun else 0
        while (rest := min(self._resting_until - credit, self._backlog.until) - monotonic()) > 0:
            await asyncio.sleep(max(rest, 0.001))

    async def _step(
        self, work: Work, steps: Steps[_Result], runner: Runner
    ) -> Done[_Result] | None:
        before = work.spent
        done: Done[_Result] | None = await runner(partial(work.advance, steps))
        cost, work.spent_aside = work.spent - before + work.spent_aside, 0
        if (now := monotonic()) < self._backlog.until:
            self._resting_until = max(self._resting_until, now - _BURST) + _TIME_FOR_COST * cost
        return done

    @contextlib.contextmanager
    def holding(self, size: int = 0) -> Iterator[Callable[[int], None]]:
        """Counts some bytes until it is left. It gives a way to say how many they are now."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            self._take(size, held)
            held = size

        try:
            hold(size)
            yield hold
        finally:
            self._held -= held

    @contextlib.contextmanager
    def sharing(self, data: bytes) -> Iterator[None]:
        """Counts the bytes once, however many are being sent them."""
        if not self._sharers[id(data)]:
            self._take(len(data), 0)
        self._sharers[id(data)] += 1
        try:
            yield
        finally:
            self._sharers[id(data)] -= 1
            if not self._sharers[id(data)]:
                del self._sharers[id(data)]
                self._held -= len(data)

    def _take(self, size: int, in_place_of: int) -> None:
        if size > max(_SMALL, self._limit):
            raise UsageError(
                f"this query needs more than the {self._limit >> 20:,} MiB that a worker's queries "
                "may hold. Ask for fewer rows at once, or raise the worker's --query-memory"
            )
        if size > max(_SMALL, in_place_of) and self._held + size - in_place_of > self._limit:
            raise self.no_room()
        self._held += size - in_place_of

    def no_room(self) -> UnavailableError:
        return UnavailableError(
            f"other queries hold too much of this worker's {self._limit >> 20:,} MiB for queries; "
            "ask again later, or raise its --query-memory"
        )
