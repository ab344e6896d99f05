"""Tasks that cannot end unnoticed."""

import asyncio
from collections.abc import Coroutine
from typing import Any


class Tasks(asyncio.TaskGroup):
    """A task group passes over a task that ends in CancelledError, even one that nobody cancelled.

    A worker would then run on without that part of itself. Here, it is a failure.
    """

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self.create_task(_watched(work))
        task.add_done_callback(lambda _: work.close())  # if it was cancelled before it began
        return task


def first_failure(error: BaseException) -> BaseException:
    """A task that fails takes the others with it, so the first failure is the cause."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def failure_of(task: asyncio.Task[Any]) -> BaseException | None:
    error = task.exception() if task.done() and not task.cancelled() else None
    return None if error is None else first_failure(error)


async def _watched(work: Coroutine[Any, Any, None]) -> None:
    try:
        await work
    except asyncio.CancelledError as error:
        if _is_cancelling():
            raise
        raise RuntimeError(f"{work!r} awaited something that was cancelled") from error


def _is_cancelling() -> bool:
    """A frame that named its task would form a cycle with it, and keep all that the work held."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())
