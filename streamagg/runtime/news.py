"""Waiting for something that another task of the same loop changes."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any

from streamagg.runtime.tasks import Tasks


class News:
    def __init__(self) -> None:
        self._told = asyncio.Event()

    def tell(self) -> None:
        self._told.set()
        self._told.clear()

    async def next(self) -> None:
        await self._told.wait()

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> None:
        """It returns after the timeout too."""
        if not condition():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    while not condition():
                        await self.next()

    async def during(
        self, condition: Callable[[], object], work: Callable[[], Coroutine[Any, Any, None]]
    ) -> None:
        """Start the work whenever the condition comes to hold, and cancel it when that ends."""
        while True:
            await self.until(condition)
            async with Tasks() as tasks:
                task = tasks.start(work())
                await self.until(lambda: not condition())
                task.cancel()
