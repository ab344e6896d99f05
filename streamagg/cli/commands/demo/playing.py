"""The demo's topics, each with an engine that is fed for as long as time goes on."""

import importlib
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from streamagg.cli.commands.demo.orders import ORDERS_A_SECOND, order
from streamagg.columns.column import Column
from streamagg.formats.records import Records
from streamagg.job.topic import Topic
from streamagg.offline.local import LocalEngine
from streamagg.offline.replay import Replay
from streamagg.tables.windows.window import Trailing

_PARTITIONS = 3
_ROUND = 60  # seconds in which a log is played once, unless that is under a record a second
# A log that is played again adds nothing to these, so they have only its last part.
_CHANGES: dict[str, dict[str, Any]] = {
    "points": {"trailing": Trailing("20s", every="1s"), "by": "partition=_partition"},
    "edges": {"trailing": Trailing("20s", every="1s")},
    "enrolments": {"trailing": Trailing("18s", every="1s")},
}


class Player(Protocol):
    engine: LocalEngine

    def play(self, start: float, end: float) -> None:
        """Append the records of a span of time, given in seconds since the epoch."""


def players() -> list[Player]:
    logs = "words", "votes", "points", "edges", "vehicles", "enrolments"
    return [_Orders(), *map(_Log, logs)]


def _example(name: str) -> tuple[Topic, Path]:
    """An example topic, and the log beside it."""
    module = importlib.import_module(f"streamagg.topics.{name}")
    beside = Path(str(module.__file__)).parent.glob(f"{name}.*")
    (log,) = (path for path in beside if path.suffix != ".py")
    return getattr(module, name), log


class _Orders:
    def __init__(self) -> None:
        self.engine = LocalEngine(_example("orders")[0], _PARTITIONS)

    def play(self, start: float, end: float) -> None:
        due = range(int(start * ORDERS_A_SECOND), int(end * ORDERS_A_SECOND))
        for partition in range(_PARTITIONS):
            if orders := [order(number) for number in due if number % _PARTITIONS == partition]:
                records = Records.of(Column.of(orders), offset=self.engine.ends[partition])
                self.engine.append(partition, records)


class _Log:
    """It is played round and round, with the times at which its records are due."""

    def __init__(self, name: str) -> None:
        topic, log = _example(name)
        (self._log,) = topic.file_reader().read(log)
        if name in _CHANGES:
            table, topic = topic.tables[name], Topic(name)
            topic.table(name, **{"by": [*table.by], "select": table.select, **_CHANGES[name]})
        self._partitions = 1 if topic.upsert else _PARTITIONS
        self._replay = Replay(topic, self._partitions)
        self.engine = self._replay.engine

    def play(self, start: float, end: float) -> None:
        size = len(self._log.records)
        rate = max(1, size / _ROUND)
        due = np.arange(int(start * rate), int(end * rate))
        for partition in range(self._partitions):
            if len(numbers := due[due % self._partitions == partition]):
                block = self._log.take(numbers % size)
                records = replace(
                    block.records,
                    timestamps=(1000 * numbers / rate).astype(np.int64),
                    offsets=self.engine.ends[partition] + np.arange(len(numbers)),
                )
                self._replay.add([block._replace(records=records, partition=partition)])
