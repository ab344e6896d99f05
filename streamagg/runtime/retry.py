"""Riding out a cluster that is unavailable."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

from streamagg.errors import StreamaggError, UnavailableError

logger = logging.getLogger("streamagg")
_Result = TypeVar("_Result")

_QUIET_SECONDS = 30
_quiet_until: dict[str, float] = {}

# The simulator sets this to take its workers' subjects and warnings, and so to silence their log.
listener: ContextVar[Callable[[str, str], None] | None] = ContextVar("listener", default=None)
logger.addFilter(lambda _: listener.get() is None)


def monotonic() -> float:
    """The running loop's clock, which is virtual in the simulator."""
    return asyncio.get_running_loop().time()


def warn_seldom(subject: str, message: str) -> None:
    """Log a warning, unless one on the same subject was logged lately."""
    if tell := listener.get():
        tell(subject, message)
    elif time.monotonic() >= _quiet_until.get(subject, 0):
        _quiet_until[subject] = time.monotonic() + _QUIET_SECONDS
        logger.warning("%s", message)


def warn_of(error: StreamaggError) -> None:
    warn_seldom(str(error), f"{error}; trying again")


async def back_off(error: UnavailableError) -> None:
    warn_of(error)
    await asyncio.sleep(0.25)


async def retry_forever(attempt: Callable[[], Awaitable[_Result]]) -> _Result:
    """Try again for as long as the cluster is unavailable."""
    while True:
        try:
            return await attempt()
        except UnavailableError as error:
            await back_off(error)


async def retry_for(
    seconds: float,
    attempt: Callable[[], Awaitable[_Result]],
    passing: type[UnavailableError] = UnavailableError,
) -> _Result:
    """Try again, quietly, until so many seconds have passed."""
    deadline = monotonic() + seconds
    while True:
        try:
            return await attempt()
        except passing:
            if monotonic() >= deadline:
                raise
        await asyncio.sleep(0.05)
