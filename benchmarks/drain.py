"""Drain a full topic with streamagg and with Faust, each on one core, and check both answers.

Faust would need most of an hour for a topic long enough to time streamagg well. So both drain a
short topic, and streamagg also drains a long one of the same events. Linux only.
"""

import json
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click
import psutil

from benchmarks.workload import JOB, PARTITIONS, Orders, Totals, cluster, totals_of
from streamagg import Position
from tests.harness import Process, eventually

COLUMNS = "Events", "Per CPU-second", "Against Faust", "Per second", "Peak memory", "Start-up CPU"


class Run(NamedTuple):
    startup_cpu: float
    cpu: float
    wall: float
    peak_bytes: int


class Meter:
    """Pins a process to one core, and measures it from when it is ready for its first event."""

    def __init__(self, process: Any, ready: str) -> None:
        self._process = psutil.Process(process.process.pid)
        os.sched_setaffinity(self._process.pid, [max(os.sched_getaffinity(0))])
        process.says(ready)
        self._startup_cpu, self._started = self._cpu(), time.monotonic()

    def _cpu(self) -> float:
        return float(sum(self._process.cpu_times()[:2]))

    def seconds(self) -> float:
        return time.monotonic() - self._started

    def run(self, wall: float) -> Run:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024
        return Run(self._startup_cpu, self._cpu() - self._startup_cpu, wall, peak)


def streamagg(kafka: Any, topic: str, events: int) -> tuple[Run, Totals]:
    """As shipped. Its CPU time runs on until the results topic has the final rows."""
    end = Position({partition: span[1] for partition, span in kafka.spans(topic).items()})
    app = f"run{len(kafka.workers)}"
    worker = kafka.worker("--topic", topic, "--app", app, *JOB)
    meter = Meter(worker, "assigned partitions")
    while worker.get(f"/tables/result?key=none&at_least={end}&timeout=50")[0] != 200:
        pass
    wall = meter.seconds()
    eventually(
        lambda: kafka.last_headers(f"{app}.{topic}.result") == [("position", str(end).encode())]
    )
    run, totals = meter.run(wall), totals_of(worker)
    worker.stop()
    return run, totals


def faust(kafka: Any, topic: str, events: int) -> tuple[Run, Totals]:
    with tempfile.NamedTemporaryFile("r") as answer:
        command = [sys.executable, Path(__file__).with_name("faust_table.py").resolve()]
        app = Process(kafka.address, topic, PARTITIONS, events, answer.name, command=command)
        try:
            meter = Meter(app, "started")
            eventually(lambda: "finished" in app.log, seconds=3600)
            run = meter.run(meter.seconds())
            app.says("saved")
        finally:
            app.discard()
        return run, {user: tuple(pair) for user, pair in json.load(answer).items()}


@click.command(help=__doc__)
@click.option("--short", default=300_000, show_default=True, help="Events that both drain.")
@click.option("--long", default=20_000_000, show_default=True, help="Events in the long topic.")
@click.option("--repeats", default=3, show_default=True, help="Of streamagg; the median counts.")
def main(short: int, long: int, repeats: int) -> None:
    Engine = Callable[[Any, str, int], tuple[Run, Totals]]
    plan: list[tuple[Engine, int, int]] = [
        (faust, short, 1),
        (streamagg, short, repeats),
        (streamagg, long, repeats),
    ]
    with cluster() as (_, kafka):
        orders = {events: Orders.skewed(events) for events in (short, long)}
        for events, each in orders.items():
            kafka.create(f"orders{events}", PARTITIONS)
            each.send(kafka.producer(), f"orders{events}")
        print(f"| Engine | {' | '.join(COLUMNS)} |\n|---{'|--:' * len(COLUMNS)}|")
        baseline = 0.0
        for engine, events, times in plan:
            runs, answers = zip(
                *(engine(kafka, f"orders{events}", events) for _ in range(times)), strict=True
            )
            if any(answer != orders[events].totals() for answer in answers):
                sys.exit(f"{engine.__name__} gave a wrong answer")
            startup, cpu, wall, _ = map(statistics.median, zip(*runs, strict=True))
            baseline = baseline or events / cpu
            peak = max(run.peak_bytes for run in runs)
            print(
                f"| {engine.__name__} | {events:,} | {events / cpu:,.0f} "
                f"| {events / cpu / baseline:,.0f}x | {events / wall:,.0f} "
                f"| {peak / 1e6:.0f} MB | {startup:.1f} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
