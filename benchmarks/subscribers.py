"""What subscribers cost a worker that is draining a backlog. Linux only.

The worker has one core. The broker and the subscribers share the rest. All subscribers connect as
the worker starts, and one of them never reads. Each of the others must get rows, and one more keeps
a copy of the whole table, which is checked.
"""

import asyncio
import os
import socket
import statistics
import sys
from collections.abc import Callable
from contextlib import closing
from urllib.parse import urlsplit

import click

from benchmarks import markdown
from benchmarks.drain.filling import filled
from benchmarks.drain.trial import Trial
from benchmarks.drain.workloads import WORKLOADS
from benchmarks.meter import OTHER_CORES, PATIENCE, Meter
from benchmarks.workload import JOB, cluster
from streamagg import AsyncClient, Position
from tests.harness import STREAMAGG

_SUBSCRIBERS = 200
_AUDIENCES: dict[str, Callable[[int], str] | None] = {
    "None": None,
    "The whole table": lambda _: "",
    "The top 10": lambda _: "top=10",
    "A key each": lambda number: f"key=u{number:07d}",
}


class _Sink(asyncio.Protocol):
    """Counts what it is sent, so that the subscribers' own work stays small."""

    def __init__(self) -> None:
        self.size, self.served = 0, asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self.size += len(data)
        if not self.served.is_set() and b'"rows":[{' in data:
            self.served.set()


def _subscribe(url: str, query: str) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port or 80))
    request = f"GET /tables/result/changes?{query} HTTP/1.1\r\nHost: localhost\r\n\r\n"
    connection.sendall(request.encode())
    return connection


async def _copy(client: AsyncClient, end: Position) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    async for event in client.changes("result"):
        rows.update((row["user"], [row["n"], row["total"]]) for row in event)
        if event.position.covers(end) and not event.more:
            break
    return rows


async def _drain(meter: Meter, trial: Trial, query: Callable[[int], str] | None) -> list[float]:
    """Events a second, and the megabytes that subscribers got meanwhile."""
    end = Position({p: span[1] for p, span in trial.kafka.spans(trial.topic).items()})
    url, loop = meter.process.says(r"serving at (\S+)")[1], asyncio.get_running_loop()
    sockets = [_subscribe(url, query(n)) for n in range(1, _SUBSCRIBERS - 1)] if query else []
    readers = [await loop.create_connection(_Sink, sock=each) for each in sockets]
    sockets += [_subscribe(url, "")] if query else []
    async with AsyncClient(url) as client:
        copying = asyncio.create_task(_copy(client, end)) if query else None
        await asyncio.to_thread(meter.start_at, "assigned partitions")
        await client.table("result", "-", at_least=end, timeout=PATIENCE)
        rate, size = trial.size / meter.read().wall, sum(sink.size for _, sink in readers)
        async with asyncio.timeout(PATIENCE):
            if await (copying or _copy(client, end)) != trial.answer:
                sys.exit("a subscriber's copy is wrong")
            for transport, sink in readers:
                await sink.served.wait()
                transport.close()
    for each in sockets[-1:]:
        each.close()
    return [rate, size / 1e6]


@click.command(help=__doc__)
@click.option("--events", default=60_000_000, show_default=True)
@click.option("--repeats", default=5, show_default=True)
def main(events: int, repeats: int) -> None:
    os.sched_setaffinity(0, OTHER_CORES)
    runs: dict[str, list[list[float]]] = {name: [] for name in _AUDIENCES}
    workload = WORKLOADS["keyed"]._replace(events=events)
    with cluster() as (_, kafka), filled(kafka, "orders", workload) as trial:
        for repeat in range(repeats):
            for number, (name, query) in enumerate(_AUDIENCES.items()):
                flags = "--broker", kafka.address, "--port", 0, "--app", f"run{repeat}-{number}"
                command = [*STREAMAGG, "worker", "--topic", trial.topic, *flags, *JOB]
                with closing(Meter(command)) as meter:
                    runs[name].append(asyncio.run(_drain(meter, trial, query)))
    medians = {name: [*map(statistics.median, zip(*r, strict=True))] for name, r in runs.items()}
    rows = [
        (name, f"{rate:,.0f}", f"{rate / medians['None'][0]:.0%}", f"{size:,.1f}")
        for name, (rate, size) in medians.items()
    ]
    print(
        markdown.table([f"{_SUBSCRIBERS} subscribers to", "Events/s", "Of none", "MB sent"], rows)
    )


if __name__ == "__main__":
    main()
