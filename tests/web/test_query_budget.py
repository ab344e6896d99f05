"""A query cannot hurt ingest: it is paced, it ends on time or with its caller, and has a budget."""

import asyncio
import contextlib
import random
import socket
import threading

import aiohttp
import pytest
from oracles import append
from query_cases import engine_of, in_small_steps, topic_of

from streamagg import AsyncClient, Fold, UnavailableError, UsageError
from streamagg.job.settings import Settings
from streamagg.runtime.steps import Stride, Work, finish
from streamagg.testing.simulation.brokers import Brokers
from streamagg.testing.simulation.scheduler import Loop
from streamagg.web.access import Access
from streamagg.web.client import connection
from streamagg.web.server import catalogue
from streamagg.web.server.app import serving
from streamagg.web.server.source import LocalSource
from streamagg.worker.backlog import Backlog
from streamagg.worker.query_budget import QueryBudget


class Machine:
    """In virtual time, with queries whose every step takes 10 ms of it."""

    def __init__(self):
        self.scheduler, self.cpu = Brokers(None, 0, random.Random(0)).scheduler, 0.0
        self.loop, self.backlog = Loop(self.scheduler), Backlog()
        self.budget = QueryBudget(Settings(), self.backlog, lambda: self.cpu)
        self.open = self.most_open = 0

    def steps(self, count):
        self.open += 1
        try:
            for _ in range(count):
                self.cpu += 0.01
                yield
            self.most_open = max(self.most_open, self.open)
        finally:
            self.open -= 1

    async def runner(self, call):
        before, result = self.cpu, call()
        await asyncio.sleep(self.cpu - before)
        return result

    async def ask(self, steps, **options):
        """Gives how long it took."""
        began = self.loop.time()
        await self.budget.run(lambda _: self.steps(steps), self.runner, **options)
        return self.loop.time() - began

    async def ask_for_ever(self):
        while True:
            await self.ask(10)

    async def stay_behind(self):
        while True:
            self.backlog.note()
            await asyncio.sleep(0.5)

    def run(self, seconds, *coroutines):
        tasks = [*map(self.loop.create_task, coroutines)]
        self.scheduler.run(seconds)
        results = [task.result() for task in tasks if task.done()]
        for task in tasks:
            task.cancel()
        self.scheduler.run(0)
        return results


@pytest.mark.parametrize("clients", [1, 30])
def test_queries_get_a_tenth_of_the_time_only_while_there_is_a_backlog(clients):
    behind, idle = Machine(), Machine()
    behind.run(60, behind.stay_behind(), *(behind.ask_for_ever() for _ in range(clients)))
    idle.run(60, idle.ask_for_ever())
    assert (5.5 < behind.cpu < 7, idle.cpu > 59) == (True, True)


def test_a_rare_query_and_an_urgent_one_are_not_slowed():
    machine = Machine()
    assert machine.run(9, machine.stay_behind(), machine.ask(15)) == [pytest.approx(0.15)]

    async def urgent():
        await asyncio.sleep(5)
        return await machine.ask(0, urgent=True)

    crowd = (machine.ask_for_ever() for _ in range(30))
    assert machine.run(9, machine.stay_behind(), urgent(), *crowd) == [0]


def test_an_urgent_query_passes_a_crowd_that_has_just_come():
    machine, thread = Machine(), asyncio.Lock()
    alone = machine.runner

    async def in_turn(call):
        async with thread:
            return await alone(call)

    machine.runner = in_turn
    crowd = (machine.ask(10**6) for _ in range(300))
    assert machine.run(9, *crowd, machine.ask(0, urgent=True)) == [pytest.approx(0.01)]


def test_few_long_reads_are_open_at_once_and_all_get_their_turn():
    machine = Machine()
    assert len(machine.run(60, *(machine.ask(50) for _ in range(100)))) == 100
    assert 8 <= machine.most_open <= 9  # one more may be in its first step


@pytest.mark.parametrize(("cost", "settled"), [(1e-9, 65_536), (1e-5, 1000), (1.0, 64)])
def test_a_stride_follows_what_a_row_costs(cost, settled):
    clock, sizes = [0.0], []

    def steps(work):
        for span in Stride(work).spans(10**6):
            sizes.append(span.stop - span.start)
            clock[0] += cost * sizes[-1]
            yield

    work = Work(lambda: clock[0])
    running = steps(work)
    while not work.advance(running):
        pass
    assert (sum(sizes), sizes[-2]) == (10**6, pytest.approx(settled, abs=1))
    assert finish(steps) is None


class Endless:
    """A table whose reading takes longer than any test waits."""

    def __init__(self):
        self.results, self.begun = 0, threading.Event()
        slow = Fold(0, max, max, self._result, field="x")
        self.engine = engine_of(
            topic_of("a", {"slow": slow}, time=None), [{"a": n, "x": n} for n in range(50_000)]
        )

    def _result(self, state):
        self.results += 1
        self.begun.set()
        threading.Event().wait(0.01)
        return state

    async def stops(self):
        while True:
            before = self.results
            await asyncio.sleep(0.3)
            if self.results == before:
                return self.results < 10_000


@contextlib.asynccontextmanager
async def served(engine, memory=1 << 30):
    source = LocalSource(engine)
    source.queries = QueryBudget(Settings(query_memory=memory), Backlog(), lambda: 0.0)
    async with serving([source], Access(port=0)) as url, AsyncClient(url) as client:
        client.url, client.budget = url, source.queries
        yield client


async def test_a_long_query_lets_merging_and_others_by_and_stops_when_its_caller_hangs_up():
    table = Endless()
    with in_small_steps():
        async with served(table.engine) as client:
            asking = asyncio.create_task(client.table("t", top=1, timeout=3600))
            await asyncio.to_thread(table.begun.wait)
            await asyncio.to_thread(append, table.engine, [{"a": "new", "x": 7}])
            assert (await client.table("t", "new")).row == {"a": "new", "slow": 7}
            assert not asking.done()
            asking.cancel()
            assert await table.stops()


async def test_a_query_obeys_its_timeout(monkeypatch):
    monkeypatch.setattr(catalogue, "_PAST_THE_DEADLINE", 0)
    table = Endless()
    with in_small_steps():
        async with served(table.engine) as client:
            with pytest.raises(TimeoutError, match=r"timed out after 0\.2 s of reading table 't'"):
                await client.table("t", top=1, timeout=0.2)
            assert await table.stops()


WIDE = [{"a": f"{n:01000}"} for n in range(12_000)]


async def test_a_query_that_alone_is_over_the_budget_is_refused_and_its_pages_are_not():
    async with served(engine_of(topic_of("a", "count()", time=None), WIDE), 8 << 20) as client:
        with pytest.raises(UsageError, match=r"more than the 8 MiB .* --query-memory"):
            await client.table("t", rollup="a")
        assert len(await client.table("t", limit=1000)) == 1000
        assert client.budget._held == 0


async def test_pages_that_outgrow_the_budget_shrink_again(monkeypatch):
    monkeypatch.setattr(connection, "PAGE_ROWS", 1000)
    monkeypatch.setattr(connection, "_PAGE_SECONDS", 1e9)
    async with served(engine_of(topic_of("a", "count()", time=None), WIDE), 6 << 20) as client:
        assert [row["a"] for row in await client.table("t")] == [row["a"] for row in WIDE]


async def test_an_arrow_stream_counts_until_its_reader_has_gone():
    async with served(engine_of(topic_of("a", "count()", time=None), WIDE)) as client:
        async with aiohttp.request("GET", f"{client.url}/tables/t/rows.arrow"):
            assert client.budget._held > 1000 * len(WIDE)
        while client.budget._held:
            await asyncio.sleep(0.01)


async def test_clients_that_do_not_read_hold_no_more_than_the_budget(monkeypatch):
    monkeypatch.setattr(catalogue, "_PAST_THE_DEADLINE", 0)
    async with served(engine_of(topic_of("a", "count()", time=None), WIDE), 100 << 20) as client:
        address, most = ("127.0.0.1", int(client.url.rpartition(":")[2])), 0
        with contextlib.ExitStack() as stack:
            for _ in range(40):
                deaf = stack.enter_context(socket.create_connection(address))
                deaf.sendall(b"GET /tables/t?limit=100000 HTTP/1.1\r\nHost: localhost\r\n\r\n")
            while not (client.budget.is_crowded and client.budget._sharers):
                most = max(most, client.budget._held)
                await asyncio.sleep(0.01)
            with pytest.raises(UnavailableError, match="hold too much"):
                await client.table("t", timeout=1)
            assert len(await client.table("t", WIDE[0]["a"])) == 1
            assert len(await client.table("t", top=3)) == 3
            assert client.budget.is_crowded
            async with aiohttp.ClientSession() as http:
                assert (await http.get(f"{client.url}/healthz")).status == 200
            assert max(most, client.budget._held) <= 100 << 20
        assert len(await client.table("t")) == len(WIDE)
