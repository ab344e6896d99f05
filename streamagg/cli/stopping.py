"""Running until told to stop."""

import asyncio
import contextlib
import faulthandler
import signal
import sys
from collections.abc import Coroutine, Iterator
from typing import Any

from streamagg.errors import StreamaggError
from streamagg.runtime.tasks import first_failure

FROZEN_SECONDS = 60.0  # of CPU time, in which the event loop does not run


def run_until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """SIGINT and SIGTERM cancel the work, and that is a success."""

    async def main() -> None:
        task = asyncio.create_task(work)
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with _ending_if_frozen(), contextlib.suppress(asyncio.CancelledError):
            await task

    try:
        # Not uvloop: writing to a socket that has just closed raises there, where aiokafka's
        # background tasks do not expect it.
        asyncio.run(main())
    except Exception as failure:
        error = first_failure(failure)
        if _is_for_want_of_memory(error):
            raise StreamaggError(
                "out of memory. Nothing is lost: start again with more memory. A worker with "
                "--memory stops taking input before it comes to this"
            ) from error
        if error is failure:
            raise
        raise error from None


def _is_for_want_of_memory(error: BaseException) -> bool:
    """Shutting down may then fail too, as it cannot start a thread."""
    return any(isinstance(first_failure(e), MemoryError) for e in (error, error.__context__) if e)


@contextlib.contextmanager
def _ending_if_frozen() -> Iterator[None]:
    """Code that hangs with the GIL, as a regular expression can, lets no signal be handled.

    So the loop keeps putting off a timer, whose signal prints every stack and ends the process.
    """

    loop = asyncio.get_running_loop()
    coming: asyncio.Handle

    def put_off() -> None:
        nonlocal coming
        signal.setitimer(signal.ITIMER_VIRTUAL, FROZEN_SECONDS)
        coming = loop.call_later(FROZEN_SECONDS / 60, put_off)

    faulthandler.register(signal.SIGVTALRM, sys.__stderr__ or 2, chain=True)
    put_off()
    try:
        yield
    finally:
        coming.cancel()
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        faulthandler.unregister(signal.SIGVTALRM)


@contextlib.contextmanager
def until_stopped() -> Iterator[None]:
    """In plain code, SIGINT and SIGTERM end the block, and that is a success."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        yield
