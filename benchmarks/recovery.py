"""How answers fare while a large shard's owner is killed or stopped, and how long a restore takes.

Two workers share a steady load. A probe sends a record, and asks the other worker for its row. The
*gap* is the longest that any probe waited, from the signal until the group has long settled.
"""

import asyncio
import re
import signal
import sys
import time
from typing import Any

import click
import numpy as np
import pyarrow.compute as pc

from benchmarks import markdown
from benchmarks.drain.filling import filled
from benchmarks.drain.workloads import WORKLOADS
from benchmarks.steady import CYCLE, steady_load
from benchmarks.workload import JOB, Orders, cluster
from streamagg import AsyncClient, AsyncProducer, StreamaggError

_RATE = 20_000  # events a second
_BETWEEN_PROBES = 0.05
_BEFORE, _SECONDS = 4, 3 * CYCLE  # of the load: before the signal, and in all
_TOPIC = "large"


class Job:
    def __init__(self, kafka: Any, keys: int) -> None:
        self._kafka, self._keys = kafka, keys
        self._counts = np.ones(keys, np.int64)  # what the table must have, probes apart
        self._probes = 0
        self._workers: list[Any] = []

    def restore(self) -> float:
        """Seconds from a new worker's being given the shard until it answers."""
        worker = self._start(0)
        worker.table("result", "none", timeout=600)
        worker.stop()
        worker = self._start(0)
        assigned = time.monotonic()
        worker.table("result", "none")
        seconds = time.monotonic() - assigned
        self._check(worker)
        worker.stop()
        return seconds

    def _start(self, standbys: int) -> Any:
        worker = self._kafka.worker("--topic", _TOPIC, "--standbys", standbys, *JOB)
        worker.says("assigned")
        return worker

    def failover(self, how: signal.Signals, standbys: int) -> tuple[float, int]:
        """The gap, and how many queries failed."""
        while len(self._workers) < 2:
            self._workers.append(self._start(standbys))
        victim, survivor = self._once_settled(standbys)
        with steady_load(self._kafka.address, _TOPIC, _SECONDS, _RATE):
            waits = asyncio.run(self._probe(survivor.url, lambda: victim.send(how)))
        victim.ends()
        users = Orders.skewed(CYCLE * _RATE, WORKLOADS["keyed"].keys).users
        self._counts += np.bincount(users, minlength=self._keys) * (_SECONDS // CYCLE)
        self._check(survivor)
        self._workers = [survivor]
        return max(wait or 0 for wait in waits), waits.count(None)

    def stop(self) -> None:
        while self._workers:
            self._workers.pop().stop()

    def _once_settled(self, standbys: int) -> list[Any]:
        """The shard's owner, and the other. The owner has sent its results topic all the rows."""
        for worker in self._workers if standbys else ():
            worker.says("is live")
        ends = None
        while ends != (ends := self._kafka.spans(f"streamagg.{_TOPIC}.result")):
            time.sleep(3)
        return sorted(self._workers, key=lambda w: re.findall(r"shards \[(.*)]", w.log)[-1] != "0")

    async def _probe(self, url: str, strike: Any) -> list[float | None]:
        """How long each probe since the strike waited, or None if it failed."""

        async def one(user: str) -> float | None:
            started = time.monotonic()
            position = await producer.send(_TOPIC, [{"user": user, "amount": 1}], key="user")
            try:
                answer = await client.table("result", user, at_least=position)
            except StreamaggError:
                return None
            if answer.row["n"] != 1:
                sys.exit("a probe's row is wrong")
            return time.monotonic() - started

        async def probing(seconds: float) -> list[asyncio.Task[float | None]]:
            probes, deadline = [], time.monotonic() + seconds
            while time.monotonic() < deadline:
                self._probes += 1
                probes.append(asyncio.create_task(one(f"probe{self._probes}")))
                await asyncio.sleep(_BETWEEN_PROBES)
            return probes

        async with AsyncProducer(self._kafka.address) as producer, AsyncClient(url) as client:
            before = await probing(_BEFORE)
            strike()
            waits = await asyncio.gather(*before, *await probing(_SECONDS - _BEFORE))
        return waits[len(before) - 1 :]

    def _check(self, worker: Any) -> None:
        table = worker.table().to_arrow()
        counts = table.filter(pc.starts_with(table["user"], "u"))["n"].to_numpy()
        if len(table) != self._keys + self._probes or not np.array_equal(counts, self._counts):
            sys.exit("the table is wrong")


@click.command(help=__doc__)
@click.option("--keys", default=5_000_000, show_default=True, type=click.IntRange(100_000, 10**7))
@click.option("--repeats", default=3, show_default=True, help="Of each failover.")
@click.option("--standbys", multiple=True, default=[1, 0], show_default=True)
def main(keys: int, repeats: int, standbys: list[int]) -> None:
    workload, rows = WORKLOADS["many-keys"]._replace(events=keys, keys=keys), []
    with cluster() as (_, kafka), filled(kafka, _TOPIC, workload):
        job = Job(kafka, keys)
        print(f"A shard of {keys:,} keys is restored in {job.restore():.1f} s.\n", flush=True)
        for count in standbys:
            for how in signal.SIGKILL, signal.SIGTERM:
                gaps, failed = zip(*(job.failover(how, count) for _ in range(repeats)), strict=True)
                spelt = ", ".join(f"{gap:.2f}" for gap in sorted(gaps))
                rows.append([str(count), how.name, f"{spelt} s", str(sum(failed))])
            job.stop()
    print(markdown.table(["Standbys", "Signal", "Gap, in each run", "Failed queries"], rows))


if __name__ == "__main__":
    main()
