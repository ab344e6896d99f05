"""A thread for one state machine."""

import asyncio
import functools
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, ParamSpec, TypeVar

from streamagg.runtime.threads import Threads, settle

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class SerialExecutor:
    """Runs calls one at a time, in order, off the event loop, where heartbeats must go on."""

    def __init__(self, name: str) -> None:
        self._thread = Threads(1, name)
        self._reads: deque[tuple[Callable[[], Any], Future[Any]]] = deque()

    async def __call__(
        self,
        function: Callable[_Arguments, _Result],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        return await self._thread.run(functools.partial(function, *args, **kwargs))

    async def run_read(self, call: Callable[[], _Result]) -> _Result:
        """In its turn, or sooner if an earlier call yields to reads."""
        future: Future[_Result] = Future()
        self._reads.append((call, future))
        self._thread.submit(self.yield_to_reads)
        return await asyncio.wrap_future(future)

    def yield_to_reads(self) -> None:
        """On the executor's own thread, run the reads that are waiting now."""
        for _ in range(len(self._reads)):
            call, future = self._reads.popleft()
            settle(future, call)
