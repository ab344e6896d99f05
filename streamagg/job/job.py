"""A topic's tables, as one worker has them under the job's definition."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

import msgspec

from streamagg.errors import UsageError, unknown
from streamagg.job.definition import Definition
from streamagg.job.inputs import Inputs
from streamagg.job.position import Position
from streamagg.job.topic import Topic
from streamagg.tables.table import Table

_BRISK_FRONTIERS = 2000  # tables times partitions

Status: TypeAlias = Literal["building", "paused", "live", "stopped"]
Prints: TypeAlias = Mapping[str, dict[str, str]]  # fingerprints, by table


class Job:
    """A topic's tables under a definition. In Kafka, a table goes by its id.

    The definition may have tables that the topic lacks, and may have dropped some that it has.
    """

    def __init__(self, topic: Topic, definition: Definition, prints: Prints | None = None) -> None:
        """`prints` are those of the topic's tables, as they were logged when a worker joined."""
        self.topic, self.format = topic, topic.message_format
        self.id, self.shards = definition.id, definition.shards
        self.definition, self._inputs = definition, [definition.inputs_of(topic)]
        every, unready = definition.tables, () if prints is None else definition.dropping
        self._prints = {n: every[n].fingerprint for n in topic.tables} if prints is None else prints
        ids = {name: f"{name}@{each.build or each.since}" for name, each in every.items()}
        self._ids = {
            name: ids[name]
            for name, own in self._prints.items()
            if name in every and every[name].fingerprint == own and name not in unready
        }
        self._logged = {id: every[name] for name, id in self._ids.items()}
        self.tables = {id: every[name].table(topic.tables[name]) for name, id in self._ids.items()}
        self.lacked = {id: name for name, id in ids.items() if id not in self.tables}
        self.paused = {ids[name] for name, each in every.items() if each.paused}
        self.folded = {id: table for id, table in self.tables.items() if id not in self.paused}
        reads = (field for table in topic.tables.values() for field in table.input_fields)
        self.fields = list(dict.fromkeys(reads))
        self.has_users_code = any(t.map or t.users_columns for t in topic.tables.values())

    @property
    def inputs(self) -> Inputs:
        """As of the latest revision, even for a job whose tables have been revised since."""
        return self._inputs[0]

    def revised(self, definition: Definition) -> "Job":
        """This same job, unless the tables have changed."""
        self._inputs[0], old = definition.inputs_of(self.topic), self.definition
        if (definition.tables, definition.dropping) == (old.tables, old.dropping):
            self.definition = definition
            return self
        job = Job(self.topic, definition, self._prints)
        job._inputs = self._inputs
        return job

    def with_no_tables(self) -> "Job":
        return Job(self.topic, self.definition, {})

    @property
    def slowness(self) -> float:
        """By how much to space out whatever lists each frontier, so that it costs a fixed share."""
        return max(len(self.tables) * len(self.inputs.numbers) / _BRISK_FRONTIERS, 1)

    def id_of(self, name: str) -> str:
        if name in self._prints and name not in self._ids:
            raise UnknownTableError(f"table {name!r} was dropped or changed by another worker")
        if name not in self._ids:
            raise UnknownTableError(unknown("table", name, self._ids))
        return self._ids[name]

    def table(self, name: str) -> Table:
        return self.tables[self.id_of(name)]

    def shards_of(self, table: Table) -> range:
        """A table of upserts is whole in one shard, and so is a table with no key."""
        if (home := self._logged[self.id_of(table.name)].shard) is not msgspec.UNSET:
            return range(home, home + 1)
        return range(self.shards if table.by else 1)

    def starts(self, id: str) -> dict[int, int]:
        """Of the partitions that there were when a table was added."""
        return self.definition.starts | self._logged[id].starts

    def start(self, id: str, partition: int) -> int:
        return self._logged[id].starts.get(partition, self.definition.starts.get(partition, 0))

    def backfill(self, id: str) -> Mapping[int, int]:
        return self._logged[id].backfill

    def was_paused(self, id: str) -> bool:
        return self._logged[id].paused is not msgspec.UNSET

    def built_at(self, name: str) -> Position:
        """Short of it, a table is building."""
        backfill, roster = self.backfill(self.id_of(name)), self.inputs.roster
        return roster.position({number: backfill[number] for number in roster.live(backfill)})

    def status(self, name: str, position: Position) -> Status:
        if self.id_of(name) in self.paused:
            return "paused"
        return "live" if position.covers(self.built_at(name)) else "building"


class UnknownTableError(UsageError):
    """A table was asked for that the job does not have."""
