"""Running until told to stop."""

import asyncio
import contextlib
import signal
from collections.abc import Coroutine, Iterator
from typing import Any


def run_until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """SIGINT and SIGTERM cancel the work, and that is a success."""

    async def main() -> None:
        task = asyncio.create_task(work)
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await task

    try:
        # Not uvloop: writing to a socket that has just closed raises there, where aiokafka's
        # background tasks do not expect it.
        asyncio.run(main())
    except ExceptionGroup as group:
        raise _first(group) from None


@contextlib.contextmanager
def until_stopped() -> Iterator[None]:
    """The same for plain code."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        yield


def _first(error: BaseException) -> BaseException:
    """A task that fails takes the others with it, so the first failure is the cause."""
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
