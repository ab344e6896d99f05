"""Work that goes on behind an `async with` block."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeAlias

Block: TypeAlias = Callable[[], Awaitable[None]]
"""The work calls it once it has started. It returns when the block has been left."""


class Background:
    """As in a task group, a failure cancels the task that entered the block, which raises it.

    Unlike there, the work is not cancelled when the block is left, but ends as it sees fit. No
    error is wrapped in a group, and another task may leave the block, as in frameworks' hooks.
    """

    def __init__(self, work: Callable[[Block], Coroutine[Any, Any, None]]) -> None:
        self._host, self._interrupted = asyncio.current_task(), False
        self._started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._left = asyncio.Event()
        # The host's context variables, such as a Faust agent's, are not the work's.
        self.task = asyncio.create_task(work(self._block), context=contextvars.Context())

    @property
    def failure(self) -> BaseException | None:
        error = self.task.exception() if self.task.done() and not self.task.cancelled() else None
        while isinstance(error, BaseExceptionGroup):  # the first took the others with it
            error = error.exceptions[0]
        return error

    async def _block(self) -> None:
        self._started.set_result(None)
        await self._left.wait()

    async def enter(self) -> None:
        try:
            await asyncio.wait([self._started, self.task], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self.task.cancel()
            await self.leave()
            raise
        if self.task.done():
            await self.leave()
        self.task.add_done_callback(self._interrupt)

    def _interrupt(self, _: object) -> None:
        if self._host and self.failure and not self._left.is_set():
            self._interrupted = self._host.cancel()

    async def leave(self) -> None:
        """If this is cancelled, so is the work."""
        self._left.set()
        if self._host and self._interrupted:
            self._host.uncancel()
        try:
            await asyncio.wait([self.task])
        except asyncio.CancelledError:
            self.task.cancel()
            await asyncio.wait([self.task])
            raise
        if failure := self.failure:
            raise failure from failure.__cause__
