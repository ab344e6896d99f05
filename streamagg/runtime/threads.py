"""Threads that may run a user's code, and so may never come back.

The standard pool's threads are waited for at exit, for ever. These are daemons, and are watched.
"""

import asyncio
import atexit
import queue
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

from streamagg.runtime.watchdog import Watchdog

_Result = TypeVar("_Result")
_Calls: TypeAlias = "queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]"

LOOK_EVERY = 1.0  # seconds
_AT_EXIT = 2.0  # seconds for which busy threads are waited for, since a kernel ends soon
_busy: set[Watchdog] = set()


class Threads:
    """Calls begin in order. Threads start as they are needed, and end when this is dropped."""

    def __init__(self, most: int, name: str) -> None:
        self._most, self._name = most, name
        self._calls: _Calls = queue.SimpleQueue()
        self._watchdogs: list[Watchdog] = []
        self._started, self._open = 0, set[Future[Any]]()
        self._watching: asyncio.AbstractEventLoop | None = None
        weakref.finalize(self, self._calls.put, None)

    async def run(self, call: Callable[[], _Result]) -> _Result:
        return await asyncio.wrap_future(self.submit(call))

    def submit(self, call: Callable[[], _Result]) -> Future[_Result]:
        """On the event loop."""
        future: Future[_Result] = Future()
        self._open.add(future)
        future.add_done_callback(self._open.discard)
        self._calls.put((call, future))
        if self._started < min(len(self._open), self._most) or not self._started:
            self._started += 1
            shared = self._calls, self._watchdogs
            threading.Thread(target=_serve, args=shared, name=self._name, daemon=True).start()
        if self._watching is not (loop := asyncio.get_running_loop()):
            self._watching = loop
            self._look_later(loop)
        return future

    def _look_later(self, loop: asyncio.AbstractEventLoop) -> None:
        """The timer must not keep the threads alive."""
        held = weakref.ref(self)

        def look() -> None:
            if threads := held():
                threads._look(loop)

        loop.call_later(LOOK_EVERY, look)

    def _look(self, loop: asyncio.AbstractEventLoop) -> None:
        if self._open:
            self._look_later(loop)
        else:
            self._watching = None
        for watchdog in self._watchdogs:
            watchdog.look()


def settle(future: Future[_Result], call: Callable[[], _Result]) -> None:
    """Give a future the outcome of a call, unless it has been cancelled."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)


def _serve(calls: _Calls, watchdogs: list[Watchdog]) -> None:
    watchdog = Watchdog(threading.get_ident())
    watchdogs.append(watchdog)
    while taken := calls.get():
        _busy.add(watchdog)
        settle(taken[1], taken[0])
        del taken  # which may hold a whole shard
        _busy.discard(watchdog)
    calls.put(None)  # for the next thread


@atexit.register
def _wait_briefly() -> None:
    deadline = time.monotonic() + _AT_EXIT
    while _busy and time.monotonic() < deadline:
        time.sleep(0.01)
