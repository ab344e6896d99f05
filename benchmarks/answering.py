"""How soon a worker answers, and what it costs at rest. Linux only.

The worker has one core to itself. The broker, the producers and the clients share the rest.
"""

import asyncio
import os
import random
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import click
import numpy as np
import psutil

from benchmarks import markdown
from benchmarks.drain.filling import filled
from benchmarks.drain.workloads import WORKLOADS
from benchmarks.meter import OTHER_CORES, PATIENCE, Meter
from benchmarks.steady import steady_load
from benchmarks.workload import JOB, PARTITIONS, cluster
from streamagg import AsyncClient, AsyncProducer, Client, Position
from tests.harness import STREAMAGG

Figure = tuple[str, str]
_RATE = 100_000  # events a second
_PROBES = 50  # a second, at random moments, whether or not the last has been answered
_WARM_UP = 15  # seconds, for the broker's JIT


@contextmanager
def _worker(kafka: Any, topic: str, app: str = "bench") -> Iterator[tuple[Meter, str]]:
    flags = "--broker", kafka.address, "--port", 0, "--topic", topic, "--app", app, *JOB
    with closing(Meter([*STREAMAGG, "worker", *flags])) as meter:
        meter.start_at("is live")
        yield meter, meter.process.says(r"serving at (\S+)")[1]


def _end(kafka: Any, topic: str) -> Position:
    return Position({partition: end for partition, (_, end) in kafka.spans(topic).items()})


def _percentiles(seconds: list[float]) -> str:
    p50, p99 = np.percentile(seconds, [50, 99]) * 1000
    return f"p50 {p50:.1f} ms, p99 {p99:.1f} ms, of {len(seconds):,}"


async def _probe(address: str, topic: str, url: str, seconds: int) -> list[float]:
    async def one(number: int) -> float:
        started, user = time.monotonic(), f"probe{number}"
        position = await producer.send(topic, [{"user": user, "amount": number}], key="user")
        if (await client.table("result", user, at_least=position)).row["total"] != number:
            sys.exit("a probe's row is wrong")
        return time.monotonic() - started

    async with AsyncProducer(address) as producer, AsyncClient(url) as client:
        probes, deadline = list[asyncio.Task[float]](), time.monotonic() + seconds
        while time.monotonic() < deadline:
            probes.append(asyncio.create_task(one(len(probes))))
            await asyncio.sleep(random.expovariate(_PROBES))
        return await asyncio.gather(*probes)


def freshness(kafka: Any, seconds: int) -> Iterator[Figure]:
    kafka.create("steady", PARTITIONS)
    with _worker(kafka, "steady") as (meter, url), Client(url) as client:
        with steady_load(kafka.address, "steady", whole := _WARM_UP + seconds, _RATE):
            delays = asyncio.run(_probe(kafka.address, "steady", url, whole))
        counted = sum(row["n"] for row in client.table("result", fresh=True))
        if counted != whole * _RATE + len(delays):
            sys.exit("the count is wrong")
        kept = delays[len(delays) * _WARM_UP // (_WARM_UP + seconds) :]
        yield f"From `send` to the row in a query, at {_RATE:,} events/s", _percentiles(kept)

        time.sleep(5)
        before = meter.read()
        time.sleep(20)
        after = meter.read()
        yield "An idle worker", f"{(after.cpu - before.cpu) / (after.wall - before.wall):.1%} CPU"


def lookups(kafka: Any, repeats: int) -> Iterator[Figure]:
    delays = []
    with filled(kafka, "backlog", WORKLOADS["keyed"]) as trial:
        end = _end(kafka, trial.topic)
        for run in range(repeats):
            with _worker(kafka, trial.topic, f"run{run}") as (_, url), Client(url) as client:
                while True:
                    time.sleep(random.expovariate(200))
                    started, user = time.monotonic(), f"u{random.randrange(1000):07d}"
                    answer = client.table("result", user)
                    if answer.position.covers(end):
                        break
                    delays.append(time.monotonic() - started)
                if [answer.row["n"], answer.row["total"]] != trial.answer[user]:
                    sys.exit("a row is wrong")
    yield "A key over HTTP, while a backlog drains", _percentiles(delays)


def large_table(kafka: Any) -> Iterator[Figure]:
    workload = WORKLOADS["many-keys"]._replace(events=10_000_000)
    kafka.create("empty", PARTITIONS)
    with _worker(kafka, "empty") as (meter, _):
        empty = psutil.Process(meter.process.process.pid).memory_info().rss
    with (
        filled(kafka, "large", workload) as trial,
        _worker(kafka, trial.topic) as (meter, url),
        Client(url) as client,
    ):
        client.table("result", "-", at_least=_end(kafka, trial.topic), timeout=PATIENCE)
        best = sorted(trial.answer.items(), key=lambda row: (-row[1][1], row[0]))[:10]
        until_quiet(meter)
        held = psutil.Process(meter.process.process.pid).memory_info().rss - empty
        delays = []
        for _ in range(20):
            started, answer = time.monotonic(), client.table("result", top=10, sort="total")
            delays.append(time.monotonic() - started)
            if [(row["user"], [row["n"], row["total"]]) for row in answer] != best:
                sys.exit("the top rows are wrong")
    yield f"Top 10 of {workload.keys:,} keys", _percentiles(delays)
    yield "Memory for each of those keys, at rest", f"{held / workload.keys:.0f} bytes"


def until_quiet(meter: Meter) -> None:
    """Until the checkpoints and the results topic are written."""
    while True:
        before = meter.read().cpu
        time.sleep(8)
        if meter.read().cpu - before < 0.3:
            return


@click.command(help=__doc__)
@click.option("--seconds", default=60, show_default=True, help="Of steady load.")
@click.option("--repeats", default=5, show_default=True, help="Of the backlog.")
def main(seconds: int, repeats: int) -> None:
    os.sched_setaffinity(0, OTHER_CORES)
    with cluster() as (_, kafka):
        figures = [*freshness(kafka, seconds), *lookups(kafka, repeats), *large_table(kafka)]
    print(markdown.table(["What", "Figure"], figures))


if __name__ == "__main__":
    main()
