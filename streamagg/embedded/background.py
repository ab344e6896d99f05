"""Work that goes on behind an `async with` block."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeAlias, TypeVar

from streamagg.errors import StreamaggError, UsageError
from streamagg.runtime.tasks import failure_of

_Result = TypeVar("_Result")

Body: TypeAlias = Callable[[], Awaitable[None]]
"""The work calls it once it has started. It returns when the block has been left."""


class Background:
    """As in a task group, a failure cancels the task that entered the block, which raises it.

    Unlike there, the work is not cancelled when the block is left, but ends as it sees fit. No
    error is wrapped in a group, and another task may leave the block, as in frameworks' hooks.
    """

    def __init__(self, work: Callable[[Body], Coroutine[Any, Any, None]]) -> None:
        self._work = work
        self._task: asyncio.Task[None] | None = None

    @property
    def is_running(self) -> bool:
        return self._task is not None and not self._task.done()

    async def enter(self) -> None:
        self._host, self._interrupted = asyncio.current_task(), False
        self._started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._left = asyncio.Event()
        # The host's context variables, such as a Faust agent's, are not the work's.
        task = asyncio.create_task(self._work(self._block), context=contextvars.Context())
        self._task = task
        try:
            await asyncio.wait([self._started, task], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            task.cancel()
            await self.leave()
            raise
        if task.done():
            await self.leave()
        task.add_done_callback(self._interrupt)

    async def _block(self) -> None:
        self._started.set_result(None)
        await self._left.wait()

    def _interrupt(self, task: asyncio.Task[None]) -> None:
        if self._host and failure_of(task) and not self._left.is_set():
            self._interrupted = self._host.cancel()

    async def leave(self) -> None:
        """If this is cancelled, so is the work."""
        if (task := self._task) is None:
            return
        self._left.set()
        if self._host and self._interrupted:
            self._host.uncancel()
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            task.cancel()
            await asyncio.wait([task])
            raise
        if failure := failure_of(task):
            raise failure from failure.__cause__

    async def meanwhile(self, start: Callable[[], Awaitable[_Result]]) -> _Result:
        """Await something that needs the work, and raise if the work ends first."""
        if not (self._task and self._started.done()):
            raise UsageError("the worker is not running; read it inside its `async with` block")
        if self._task.get_loop() is not asyncio.get_running_loop():
            raise UsageError("a worker is read on the event loop that runs it, and no other")
        if not self._task.done():
            call = asyncio.ensure_future(start())
            try:
                await asyncio.wait([call, self._task], return_when=asyncio.FIRST_COMPLETED)
                if call.done():
                    return call.result()
            finally:
                if call.cancel():
                    await asyncio.wait([call])
        failure = failure_of(self._task)
        cause = f": {failure}" if failure else ""
        raise StreamaggError(f"the worker has stopped{cause}") from failure
