"""The workers that a client may ask, and which of them it asks now."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from streamagg.errors import StreamaggError, UnavailableError
from streamagg.job.position import BehindError
from streamagg.web.access import check_url
from streamagg.web.wire import AbsentError

_Result = TypeVar("_Result")
_PROBE_EVERY = 1  # seconds
_TIME_FOR_A_PROBE = 3


def urls_of(given: str | Sequence[str] | None) -> list[str]:
    if given is None or given == "":
        given = os.environ.get("STREAMAGG_URL") or "http://127.0.0.1:6066"
    text = given if isinstance(given, str) else ",".join(given)
    return list(dict.fromkeys(check_url(url.strip()) for url in text.split(",")))


class Failover:
    """`probe` returns once the worker at a URL has shown that it is not hung."""

    def __init__(self, urls: list[str], probe: Callable[[str], Awaitable[None]]) -> None:
        self._urls, self._probe = urls, probe
        self._first = 0

    @property
    def has_others(self) -> bool:
        return len(self._urls) > 1

    def leave(self, url: str) -> None:
        """Ask this worker last."""
        self._first = (self._urls.index(url) + 1) % len(self._urls)

    async def ask(self, attempt: Callable[[str], Awaitable[_Result]]) -> _Result:
        """Try each URL once, from the one that answered last."""
        if not self.has_others:
            return await attempt(self._urls[0])
        errors: dict[str, UnavailableError] = {}
        order = self._urls[self._first :] + self._urls[: self._first]
        for url in order:
            try:
                result = await (attempt(url) if url == order[-1] else self._watched(attempt, url))
            except StreamaggError as error:
                # A table that is behind is so at every worker, and the caller's time is spent.
                if isinstance(error, UnavailableError) and not isinstance(error, BehindError):
                    errors[url] = error
                    continue
                self._first = self._urls.index(url)
                raise
            self._first = self._urls.index(url)
            return result
        causes = "".join(f"\n  {url}: {errors[url]}" for url in self._urls)
        may_be_starting = any(isinstance(error, AbsentError) for error in errors.values())
        raise (AbsentError if may_be_starting else UnavailableError)(f"no worker answered:{causes}")

    async def _watched(self, attempt: Callable[[str], Awaitable[_Result]], url: str) -> _Result:
        """A query may wait long for a position, so only a second request can show a hang."""
        try:
            async with asyncio.timeout(None) as limit:
                watching = asyncio.create_task(self._expire_when_hung(url, limit))
                try:
                    return await attempt(url)
                finally:
                    watching.cancel()
        except TimeoutError:
            if not limit.expired():
                raise
            raise UnavailableError(f"it gave no sign of life in {_TIME_FOR_A_PROBE} s") from None

    async def _expire_when_hung(self, url: str, limit: asyncio.Timeout) -> None:
        try:
            while True:
                await asyncio.sleep(_PROBE_EVERY)
                async with asyncio.timeout(_TIME_FOR_A_PROBE):
                    await self._probe(url)
        except TimeoutError:
            limit.reschedule(0)
