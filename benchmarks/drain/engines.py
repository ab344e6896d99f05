"""The engines, and how a peer is run."""

import functools
import importlib.metadata
import json
import signal
import sys
import tempfile
import weakref
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.drain import environments, worker
from benchmarks.drain.events import Answer, Own
from benchmarks.drain.trial import Trial
from benchmarks.drain.workloads import Workload
from benchmarks.meter import Meter, Run
from benchmarks.workload import PARTITIONS
from tests.broker import KAFKA
from tests.harness import STREAMAGG


@dataclass(frozen=True, eq=False)
class Engine:
    """streamagg itself. The others differ from it as they must."""

    title: str
    pins: tuple[str, ...]
    own: str = field(default="", kw_only=True)  # as a workload's
    command: tuple[str, ...] = field(default=tuple(STREAMAGG), kw_only=True)

    def events(self, name: str, workload: Workload) -> int:
        """How many of a topic's events it is given, at a scale of 1. Zero if it sits out."""
        return workload.events

    def expected(self, trial: Trial) -> Answer:
        return trial.answer

    def run(self, trial: Trial, app: str) -> tuple[Run, Answer]:
        if self.own:
            trial = replace(trial, events=Own(trial.events, self.own))
        return worker.run(trial, app, self.command)


def baseline(folder: Path) -> Engine:
    """streamagg as it is in another checkout."""
    return Engine("baseline", (folder.name,), command=("env", "-C", str(folder), *STREAMAGG))


@dataclass(frozen=True, eq=False)
class Peer(Engine):
    program: str  # in benchmarks/peers
    most: Mapping[str, int]  # events for a workload, or for each of a kind: some seconds' worth

    def events(self, name: str, workload: Workload) -> int:
        return min(self.most.get(name, self.most.get(workload.kind, 0)), workload.events)

    @functools.cached_property
    def _command(self) -> list[str]:
        return environments.python(self.program, self.pins)

    def run(self, trial: Trial, app: str) -> tuple[Run, Answer]:
        with tempfile.TemporaryDirectory() as folder:
            answer = Path(folder, "answer")
            with closing(Meter([*self._command, *_task(trial, app, answer)])) as meter:
                return _timed(meter), json.loads(answer.read_bytes())


def _task(trial: Trial, app: str, answer: Path) -> list[object]:
    """As peers/task.py reads it."""
    events, size = trial.events, trial.size
    source = trial.kafka.address, trial.topic, app, trial.kind
    return [*source, PARTITIONS, size, events.goal(size), answer, events.reference]


def _timed(meter: Meter, suffix: str = "") -> Run:
    meter.start_at(f"mark: started{suffix}")
    meter.wait_for(f"mark: finished{suffix}")
    run = meter.read()
    meter.wait_for(f"mark: saved{suffix}")
    return run


class _Jvm:
    """A process that does one task after another, as peers/Tasks.java says.

    It is stopped in between. Its start-up is its first task's, and its peak is that of them all.
    """

    def __init__(self, command: list[str]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._meter, self._runs = Meter([*command, self._folder.name]), list[Run]()
        self.close = weakref.finalize(self, self._meter.close)

    def run(self, trial: Trial, app: str) -> tuple[Run, Answer]:
        number, process = len(self._runs), self._meter.process
        answer, draft = (Path(self._folder.name, name) for name in ("answer", "draft"))
        draft.write_text("".join(f"{each}\n" for each in _task(trial, app, answer)))
        draft.rename(draft.with_name(f"task{number}"))
        process.send(signal.SIGCONT)
        self._runs.append(run := _timed(self._meter, f" {number}."))
        process.send(signal.SIGSTOP)
        return run._replace(startup_cpu=self._runs[0].startup_cpu), json.loads(answer.read_bytes())


@dataclass(frozen=True, eq=False)
class JavaPeer(Peer):
    heap: str  # at the start
    _warm: list[_Jvm] = field(default_factory=list)  # none at first, and none after a failure

    @functools.cached_property
    def _command(self) -> list[str]:
        return environments.java(self.program, self.pins, self.heap)

    def run(self, trial: Trial, app: str) -> tuple[Run, Answer]:
        jvm = self._warm.pop() if self._warm else _Jvm(self._command)
        try:
            outcome = jvm.run(trial, app)
        except BaseException:
            jvm.close()
            raise
        self._warm.append(jvm)
        return outcome


class Ceiling(Peer):
    def events(self, name: str, workload: Workload) -> int:
        return workload.events

    def expected(self, trial: Trial) -> Answer:
        return {"events": trial.size}


def _counting(small: int, nested: int, lines: int) -> dict[str, int]:
    return {"orders": small, "words": small, "nested": nested, "lines": lines}


_AIOKAFKA = ("aiokafka==0.14.0", "uvloop==0.24.0")
_FLINK = "clients", "table-api-java-bridge", "table-runtime", "table-planner-loader"
_FLINK_IO = "connector-base", "json"
OURS = Engine("streamagg", (f"streamagg=={importlib.metadata.version('streamagg')}",))
ENGINES = {
    "streamagg": OURS,
    "ceiling": Ceiling("ceiling", _AIOKAFKA, "ceiling", {}),
    "loop": Peer(
        "plain loop",
        (
            *("confluent-kafka==2.16.2", "msgspec==0.23.0", "fastavro==1.14.0"),
            *("protobuf==7.37.1", "numpy==2.4.6", "scipy==1.17.1"),
        ),
        "plain_loop",
        _counting(3_000_000, 1_500_000, 1_500_000)
        | dict.fromkeys(["scattered", "votes", "points", "circle", "hulls", "edges"], 3_000_000)
        | {"avro": 1_500_000, "protobuf": 1_500_000, "revenue": 1_000_000}
        | {"many-keys": sys.maxsize},  # or it would meet only half of the keys
    ),
    # Neither of these two reads Protobuf in Confluent's frame. ClickHouse's hull of the circle is
    # not exact.
    "flink": JavaPeer(
        "Flink SQL",
        (
            *(f"org.apache.flink:flink-{name}==2.2.1" for name in (*_FLINK, *_FLINK_IO)),
            "org.apache.flink:flink-sql-avro-confluent-registry==2.2.0",
            "org.apache.flink:flink-connector-kafka==5.0.0-2.2",
        ),
        "FlinkTable",
        _counting(3_000_000, 1_000_000, 500_000)
        | dict.fromkeys(["scattered", "votes", "avro"], 3_000_000)
        | {"revenue": 700_000, "upserts": sys.maxsize},
        heap="4g",
    ),
    "clickhouse": Peer(
        "ClickHouse",
        ("chdb==3.7.2",),  # later builds fail to make a Kafka table
        "clickhouse_table",
        _counting(1_000_000, 500_000, 1_000_000)
        | dict.fromkeys(["scattered", "votes", "avro", "points", "hulls"], 1_000_000)
        | {"revenue": 500_000},
    ),
    "kafka-streams": JavaPeer(
        "Kafka Streams",
        (f"org.apache.kafka:kafka-streams=={KAFKA}",),
        "StreamsTable",
        _counting(1_000_000, 500_000, 100_000),
        heap="2g",
    ),
    "pathway": Peer(
        "Pathway",
        ("pathway==0.33.0", "opentelemetry-sdk==1.38.0"),  # it fails to import with 1.39
        "pathway_table",
        _counting(1_000_000, 400_000, 200_000) | {"upserts": sys.maxsize},
    ),
    "quix": Peer(
        "Quix Streams",
        ("quixstreams==3.28.1",),
        "quix_table",
        _counting(200_000, 150_000, 10_000),
    ),
    "faust": Peer(
        "Faust",
        ("faust-streaming==0.15.3", *_AIOKAFKA, "orjson==3.13.0", "cramjam==2.11.0"),
        "faust_table",
        _counting(25_000, 25_000, 1200),
    ),
}
