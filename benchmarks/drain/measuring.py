"""One workload, through every engine.

The topic grows in steps. Each engine drains it when it is as long as that engine needs, so all
read the same messages from the start, and each answer is checked for exactly what was there.
"""

import statistics
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from benchmarks.drain.engines import Engine
from benchmarks.drain.events import Answer
from benchmarks.drain.filling import fill
from benchmarks.drain.trial import Trial
from benchmarks.drain.workloads import Workload
from benchmarks.meter import ENGINE_CORE, Run, on
from benchmarks.workload import PARTITIONS


class Result(NamedTuple):
    events: int
    run: Run

    @property
    def rate(self) -> float:
        """Events for each CPU-second."""
        return self.events / self.run.cpu


Outcomes = dict[Engine, Result | str]  # a text says why there is no result


def measure(
    kafka: Any, topic: str, workload: Workload, sizes: dict[Engine, int], repeats: int
) -> Iterator[tuple[Engine, Result | str]]:
    events = workload.make(workload.events, workload.keys)
    kafka.create(topic, PARTITIONS)
    trial = Trial(kafka, topic, workload.kind, events, 0)
    try:
        for engine, size in sorted(sizes.items(), key=lambda pair: pair[1]):
            if size > (filled := trial.size):
                trial = Trial(kafka, topic, workload.kind, events, size)
                with on([ENGINE_CORE]):  # it is free, and the broker has much to do
                    fill(trial, workload, filled)
            try:
                yield engine, Result(size, _median([_run(engine, trial) for _ in range(repeats)]))
            except Exception as error:  # whatever befalls one engine, the others still run
                print(f"{topic}: {engine.title}: {error}", file=sys.stderr)
                yield engine, str(error).partition("\n")[0] or type(error).__name__
    finally:
        kafka.delete(topic)


def _run(engine: Engine, trial: Trial) -> Run:
    began = time.monotonic()
    try:
        run, answer = engine.run(trial, app=f"run-{uuid.uuid4().hex[:8]}")
    finally:
        for topic in trial.kafka.topics().keys() - {trial.topic, "__consumer_offsets"}:
            trial.kafka.admin.delete_topics([topic])[topic].result()
    _check(answer, engine.expected(trial))
    took = f"{run.cpu:.2f} CPU-seconds, and {time.monotonic() - began:.0f} s with start and check"
    print(f"{trial.topic}: {engine.title}: {trial.size:,} events, {took}", file=sys.stderr)
    return run


def _check(answer: Answer, expected: Answer) -> None:
    if answer != expected:
        key = next(key for key in (*expected, *answer) if answer.get(key) != expected.get(key))
        got, wanted = (repr(each.get(key))[:80] for each in (answer, expected))
        raise ValueError(f"wrong answer: {key!r} is {got}, not {wanted}")


def _median(runs: Sequence[Run]) -> Run:
    return Run(*map(statistics.median, zip(*runs, strict=True)))
