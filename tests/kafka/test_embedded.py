"""A worker inside a program, on real Kafka, and the manual's examples of one."""

import asyncio
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import uvloop
from broker import free_port, is_listening
from harness import Process, eventually, http_get
from manual import ROOT, blocks

from streamagg import AsyncClient, StreamaggError, Topic, UnavailableError, UsageError, Worker
from streamagg.kafka.client.connection import FAILURES, Connection
from streamagg.kafka.client.requests import MetadataRequest
from streamagg.kafka.security.security import Security

PAGE = ROOT / "docs/guides/embedding.md"
SALES = [{"user": f"u{n % 40}", "amount": n} for n in range(200)]
TOTALS = sum((Counter({sale["user"]: sale["amount"]}) for sale in SALES), Counter())


@pytest.fixture
def job(kafka, topic):
    kafka.create(topic, 4)
    kafka.send(topic, SALES)
    job = Topic(topic)
    job.table("spend", by="user", select=["total=sum(amount)", "exact=sum(decimal(amount, 2))"])
    return job


def totals(rows):
    return {row["user"]: row["total"] for row in rows}


async def members(kafka, topic, count):
    await asyncio.to_thread(eventually, lambda: holders(kafka, topic) == count)


def holders(kafka, topic):
    return sum(bool(m.assignment.topic_partitions) for m in kafka.members(f"streamagg.{topic}"))


async def test_it_answers_as_a_client_does(kafka, topic, job):
    async with (
        Worker(job, broker=kafka.address, shards=2, port=0) as worker,
        AsyncClient(worker.url) as client,
    ):
        assert totals(await worker.table("spend", fresh=True)) == TOTALS
        for key, options in [
            ((), {}),
            (("u3",), {}),
            ((), {"limit": 7}),
            ((), {"top": 3, "sort": "exact", "filter": ["total < 500", "total > 0"]}),
            ((), {"rollup": ""}),
        ]:
            ours, theirs = [await each.table("spend", *key, **options) for each in (worker, client)]
            assert ours.rows and (ours, repr(ours.rows)) == (theirs, repr(theirs.rows))
        assert await worker.tables() == await client.tables()
        assert [*await worker.sql("select count(*) n from spend")] == [{"n": 40}]
        for name, options in [
            ("spent", {}),
            ("spend", {"tpo": 1}),
            ("spend", {"timeout": "1"}),
            ("spend", {"at_least": "0:999", "timeout": 0.1}),
        ]:
            calls = (each.table(name, **options) for each in (worker, client))
            ours, theirs = await asyncio.gather(*calls, return_exceptions=True)
            assert isinstance(ours, StreamaggError) and repr(ours) == repr(theirs)

        feeds = [each.changes("spend") for each in (worker, client)]
        ours, theirs = [await anext(feed) for feed in feeds]
        assert ours == theirs and totals(ours) == TOTALS
        await feeds[1].aclose()
        kafka.send(topic, [{"user": "new", "amount": 5}])
        while not (changed := totals(await anext(feeds[0]))):
            pass
        assert changed == {"new": 5}
        following = asyncio.ensure_future(anext(feeds[0]))
    with pytest.raises(StreamaggError, match="the worker has stopped"):
        await following
    assert kafka.members(f"streamagg.{topic}") == []


@pytest.mark.parametrize("arguments", [["--loop", "uvloop", "--datadir", "x"], ["-L"]])
def test_it_touches_nothing_global(kafka, topic, job, tmp_path, arguments):
    program = [sys.executable, Path(__file__).with_name("global_settings.py")]
    done = subprocess.run(
        [*program, kafka.address, topic, *arguments],
        cwd=tmp_path,
        env=os.environ | {"F_LOOP": "uvloop"},
        capture_output=True,
        text=True,
    )
    assert not done.stderr, done.stderr
    assert done.stdout == "200\n"


async def test_a_fatal_error_comes_out_of_the_block(kafka, topic, job):
    async with Worker(job, broker=kafka.address) as worker:
        await worker.table("spend", fresh=True)
    changed = Topic(topic)
    changed.table("spend", select="count()")
    with pytest.raises(UsageError, match="--drop-table spend"):
        async with Worker(changed, broker=kafka.address):
            await asyncio.sleep(60)
    async with Worker(changed, broker=kafka.address, drop_table="spend") as worker:
        assert (await worker.table("spend", fresh=True)).rows == [{"count()": 200}]


async def until_it_fails(copy):
    """An old owner answers for a shard until the new one has restored it."""
    for _ in range(300):
        assert totals(await copy.table("spend", fresh=True, timeout=5)) == TOTALS
        await asyncio.sleep(0.1)


@pytest.mark.parametrize("port", [0, None])
async def test_two_copies_answer_in_full_or_say_what_they_need(kafka, topic, job, port, caplog):
    first, second = (Worker(job, broker=kafka.address, shards=2, port=port) for _ in range(2))
    async with first:
        async with second:
            await members(kafka, topic, 2)
            for copy in first, second:
                if port is None:
                    with pytest.raises(UnavailableError, match=r"Give each .*Worker a port"):
                        await until_it_fails(copy)
                else:
                    assert totals(await copy.table("spend", fresh=True)) == TOTALS
        assert totals(await first.table("spend", fresh=True)) == TOTALS
    assert ("serves no HTTP" in caplog.text) == (port is None)


def test_on_uvloop_a_socket_that_has_just_closed_is_a_failure_like_any_other(server):
    async def ask():
        await (connection := Connection("127.0.0.1", server.port, Security(), 5)).open()
        connection._writer.transport.abort()
        await asyncio.sleep(0)
        with pytest.raises(FAILURES):
            await connection.ask(MetadataRequest([]))

    uvloop.run(ask())


@pytest.fixture
def example(kafka, topic, tmp_path, monkeypatch):
    """Starts a command where the page's files are. Only the names of topics are changed."""
    for text in blocks(PAGE, "(?:py|python)"):
        text = text.replace('"sales"', repr(topic)).replace('"visits"', f'"{topic}-visits"')
        (tmp_path / re.match(r"# (\S+)", text)[1]).write_text(text)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    monkeypatch.setenv("STREAMAGG_BROKER", kafka.address)
    monkeypatch.setenv("BROKER_URL", f"kafka://{kafka.address}")  # Faust prefers it to the code's
    started = []

    def start(line, *more):
        started.append(Process(*more, command=line.split()))
        kafka.workers.append(started[-1])
        return started[-1]

    yield start
    for each in started:  # a kill would leave uvicorn's children behind
        each.stop()


def test_the_script(example):
    script = example("python -m script")
    assert (script.ends(), script.log.splitlines()[-1]) == (0, "42")


def test_two_copies_of_the_fastapi_app(kafka, topic, job, example):
    api = example(blocks(PAGE, "sh")[0], "--port", port := free_port())
    eventually(lambda: holders(kafka, topic) == 2 and is_listening(port))
    for user, total in TOTALS.items():
        expected = [{"user": user, "orders": 5, "total": total}]
        assert http_get(f"http://127.0.0.1:{port}/spend/{user}") == (200, expected)
    api.stop()
    assert kafka.members(f"streamagg.{topic}") == []
    assert "Traceback" not in api.log


def test_the_faust_app(kafka, topic, job, example):
    kafka.create(visits := f"{topic}-visits")
    kafka.send(visits, [{"user": "u3"}])  # so the agent has work as soon as it starts
    app = example(blocks(PAGE, "sh")[1])
    app.says(f"u3 has spent {TOTALS['u3']}")
    kafka.send(topic, [{"user": "u3", "amount": 1000}])
    kafka.send(visits, [{"user": "u3"}])
    app.says(f"u3 has spent {TOTALS['u3'] + 1000}")
    assert app.stop() == 0
    assert kafka.members(f"streamagg.{topic}") == []
    assert "Traceback" not in app.log


@pytest.mark.parametrize("framework", ["FastAPI", "Faust"])
def test_each_app_ends_when_its_worker_fails(kafka, topic, example, framework):
    kafka.create(topic, cleanup_policy="compact")
    kafka.create(f"{topic}-visits")
    lines = {"FastAPI": f"uvicorn api:app --port {free_port()}", "Faust": blocks(PAGE, "sh")[1]}
    app = example(lines[framework])
    assert app.ends() != 0
    assert "is compacted" in app.log
