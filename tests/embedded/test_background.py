"""The block that a worker runs behind."""

import asyncio

import pytest

from streamagg import StreamaggError, UsageError
from streamagg.embedded.background import Background
from streamagg.runtime.tasks import Tasks


class Work:
    """It fails when told to, and takes as long to stop as it is made to."""

    def __init__(self):
        self.steps, self.background = [], Background(self._run)
        self.fail, self.may_stop = asyncio.Event(), asyncio.Event()
        self.may_stop.set()

    async def _run(self, block):
        async with Tasks() as tasks:
            failing = tasks.start(self._fail())
            await block()
            self.steps.append("stopping")
            await self.may_stop.wait()
            self.steps.append("stopped")
            failing.cancel()

    async def _fail(self):
        await self.fail.wait()
        raise StreamaggError("broken")

    async def __aenter__(self):
        await self.background.enter()

    async def __aexit__(self, *_):
        await self.background.leave()

    async def stay(self):
        async with self:
            await asyncio.Event().wait()


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


async def test_a_failure_interrupts_the_block_and_leaves_its_task_usable():
    work = Work()
    with pytest.raises(StreamaggError, match="broken"):
        work.fail.set()
        await work.stay()
    assert not asyncio.current_task().cancelling()
    assert work.steps == []


async def test_the_blocks_own_error_is_a_planned_stop_and_comes_out_as_it_is():
    work = Work()
    with pytest.raises(KeyError):
        async with work:
            raise KeyError
    assert work.steps == ["stopping", "stopped"]


@pytest.mark.parametrize(("cancels", "steps"), [(1, ["stopping", "stopped"]), (2, ["stopping"])])
async def test_one_cancellation_is_a_planned_stop_and_another_cuts_it_short(cancels, steps):
    work = Work()
    work.may_stop.clear()
    host = asyncio.create_task(work.stay())
    for _ in range(cancels):
        await settle()
        assert host.cancel()
    await settle()
    work.may_stop.set()
    await asyncio.wait([host])
    assert (host.cancelled(), work.steps, work.background.is_running) == (True, steps, False)


async def test_a_failure_reaches_readers_and_whichever_task_leaves():
    work = Work()
    with pytest.raises(UsageError, match="inside its `async with` block"):
        await work.background.meanwhile(settle)
    await asyncio.create_task(work.__aenter__())
    waiting = asyncio.create_task(work.background.meanwhile(asyncio.Event().wait))
    await settle()
    work.fail.set()
    for read in waiting, work.background.meanwhile(settle):
        with pytest.raises(StreamaggError, match="the worker has stopped: broken"):
            await read
    with pytest.raises(StreamaggError, match=r"^broken"):
        await work.__aexit__()


async def test_a_read_from_another_loop_is_refused():
    async with (work := Work()):
        with pytest.raises(UsageError, match="on the event loop that runs it"):
            await asyncio.to_thread(asyncio.run, work.background.meanwhile(settle))
