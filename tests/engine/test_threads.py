"""Threads that may never come back."""

import asyncio
import gc
import threading
import time
from functools import partial

import pytest

from streamagg import UnavailableError
from streamagg.runtime import threads, watchdog
from streamagg.runtime.threads import Threads


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(threads, "LOOK_EVERY", 0.01)
    monkeypatch.setattr(watchdog, "HUNG_SECONDS", 0.3)


def is_hung():
    try:
        watchdog.check_not_hung()
    except UnavailableError:
        return True
    return False


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


async def test_a_call_hangs_until_it_returns_even_if_its_caller_has_gone(caplog):
    def look_up():
        release.wait()

    release, pool = threading.Event(), Threads(1, "test")
    caller = asyncio.create_task(pool.run(look_up))
    await asyncio.sleep(0.05)
    caller.cancel()
    await until(is_hung)
    assert "a call of `look_up` has not returned" in caplog.text
    assert "in look_up\n    release.wait()" in caplog.text
    release.set()
    await until(lambda: not is_hung())


async def test_long_work_of_many_calls_does_not_hang():
    def comb(_):
        time.sleep(0.01)

    calls = map(comb, range(80))
    work = asyncio.create_task(Threads(1, "test").run(partial(list, calls)))
    while not work.done():
        assert not is_hung()
        await asyncio.sleep(0.01)


async def test_threads_end_with_their_pool():
    def count():
        gc.collect()
        return sum(thread.name == "few" for thread in threading.enumerate())

    pool, together = Threads(3, "few"), threading.Barrier(3)
    await asyncio.gather(*(pool.run(together.wait) for _ in range(6)))
    assert count() == 3
    del pool
    await until(lambda: not count())
