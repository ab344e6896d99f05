"""A job as all its workers agree on it.

Its definition is logged before anything is folded. Each change is the next revision, and of two
workers that propose the same revision, the first one logged wins.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple, TypeAlias

import msgspec

from streamagg.errors import UsageError, unknown
from streamagg.job.inputs import Inputs, Life, Listed, listed_anew
from streamagg.job.position import Position
from streamagg.job.topic import Topic
from streamagg.tables.table import PARAMETERS, Table

MOST_SHARDS = 1024
_BRISK_FRONTIERS = 2000  # tables times partitions
_LOCAL_ID = bytes(16)  # of a job that shares no topics with any other

Status: TypeAlias = Literal["building", "paused", "live", "stopped"]
Prints: TypeAlias = Mapping[str, dict[str, str]]  # fingerprints, by table


class LoggedTable(msgspec.Struct, frozen=True):
    since: int  # the revision that added it
    fingerprint: dict[str, str]
    build: str = ""  # random, so that a name used again never meets old states; empty in format 1
    starts: dict[int, int] = {}  # where they are not the job's
    backfill: dict[int, int] = {}  # where the input ended, when the table was added or resumed
    shard: int | msgspec.UnsetType = msgspec.UNSET  # the only one, of a table of upserts
    paused: bool | msgspec.UnsetType = msgspec.UNSET  # unset if it never was

    def table(self, declared: Table) -> Table:
        return declared if self.build else declared.in_format_1()


class Definition(msgspec.Struct, frozen=True, tag="definition"):
    revision: int
    shards: int
    starts: dict[int, int]  # a partition added later starts at 0
    tables: dict[str, LoggedTable]
    id: bytes = b""  # random; empty in format 1
    inputs: list[tuple[str, int]] = []  # each topic and partition; its index is its number
    upgraded: bool = False  # it began in format 1
    dropping: list[str] = []  # tables whose results topics must go before anything is emitted
    topics: dict[str, Life] | msgspec.UnsetType = msgspec.UNSET  # only in a job of several
    successor: bytes | msgspec.UnsetType = msgspec.UNSET  # the id that a reshard is about to log

    @property
    def lives(self) -> Mapping[str, Life]:
        return self.topics or {}

    def inputs_of(self, topic: Topic) -> Inputs:
        return Inputs(topic.subscription, self.revision, self.inputs, self.lives)


class Extent(NamedTuple):
    """The offsets that each input has now."""

    earliest: Mapping[int, int] = {}
    latest: Mapping[int, int] = {}
    chosen: Mapping[int, int] | None = None  # where an added table is to start, if it was said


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
        if (home := self._logged[self._ids[table.name]].shard) is not msgspec.UNSET:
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


def define(topic: Topic, shards: int, starts: dict[int, int], id: bytes = _LOCAL_ID) -> Definition:
    """The first definition of a job. One of several topics has no inputs yet."""
    if not 1 <= shards <= MOST_SHARDS:
        raise UsageError(f"a job has from 1 to {MOST_SHARDS} shards, not {shards}")
    if not topic.tables:
        raise UsageError(f"topic {topic.name!r} has no tables: add one with its `table` method")
    tables = {name: LoggedTable(1, fingerprint(topic, name), build_of(id)) for name in topic.tables}
    tables = _placed(tables, topic, shards)
    if topic.subscription.several:
        return Definition(1, shards, {}, tables, id, topics={})
    return Definition(1, shards, starts, tables, id, _inputs(topic.name, len(starts)))


def revise(
    logged: Definition,
    topic: Topic,
    shards: int | None,
    drop: Collection[str],
    id: bytes = _LOCAL_ID,
    extent: Extent = Extent(),  # noqa: B008
) -> Definition:
    """The definition that a worker needs: the logged one, or its next revision.

    Tables may be added, and dropped by name. The worker may lack some, if it has one of the job's.
    Any other difference is refused. `id` is random, and names whatever is new: the added tables, or
    a job of format 1. A reshard that has not been committed is called off.
    """
    if shards not in (None, logged.shards):
        raise UsageError(
            f"the job has {logged.shards} shards, not {shards}. Leave out --shards, which is only "
            "for a new job. `streamagg reshard` splits a job's shards, and nothing joins them"
        )
    wanted = {name: fingerprint(topic, name) for name in topic.tables}
    kept = {}
    for name, table in logged.tables.items():
        strictly = bool(logged.id) and name in drop
        if name in wanted and is_same(table, wanted[name], strictly=strictly):
            upgraded = msgspec.structs.replace(table, fingerprint=wanted[name])
            kept[name] = table if logged.id else upgraded
        elif name in drop:
            continue
        elif name not in wanted and logged.id and wanted.keys() & logged.tables.keys():
            kept[name] = table
        else:
            raise UsageError(_refusal(name, table.fingerprint, wanted.get(name)))
    revision = logged.revision + 1
    tables = {name: kept.get(name) or _added(logged, wanted[name], id, extent) for name in wanted}
    tables = _placed(tables | kept, topic, logged.shards)
    if tables == logged.tables and logged.id and not logged.successor:
        return logged
    partitions = max(len(extent.earliest), len(logged.starts))
    return msgspec.structs.replace(
        logged if topic.subscription.several else with_inputs(logged, topic.name, partitions),
        revision=revision,
        tables=tables,
        id=logged.id or id,
        upgraded=logged.upgraded or not logged.id,
        dropping=sorted({*logged.dropping, *logged.tables.keys() - kept}),
        successor=msgspec.UNSET,
    )


def _added(logged: Definition, wanted: dict[str, str], id: bytes, extent: Extent) -> LoggedTable:
    starts = {p: at for p, at in extent.earliest.items() if at > logged.starts.get(p, -1)}
    starts |= extent.chosen or {}
    return LoggedTable(logged.revision + 1, wanted, build_of(id), starts, dict(extent.latest))


def _placed(tables: dict[str, LoggedTable], topic: Topic, shards: int) -> dict[str, LoggedTable]:
    """Each new table of upserts goes to the shard that has the fewest."""
    if not topic.upsert:
        return tables
    loads = Counter(each.shard for each in tables.values())
    for name in sorted(tables):
        if tables[name].shard is msgspec.UNSET:
            home = min(range(shards), key=loads.__getitem__)
            loads[home] += 1
            tables = tables | {name: msgspec.structs.replace(tables[name], shard=home)}
    return tables


def rebuilt(logged: Definition, names: Collection[str], id: bytes, extent: Extent) -> Definition:
    """The next revision, in which these tables begin again. Their results topics stay."""
    tables = {
        name: msgspec.structs.replace(_added(logged, old.fingerprint, id, extent), shard=old.shard)
        for name, old in logged.tables.items()
        if name in names
    }
    return msgspec.structs.replace(
        logged, revision=logged.revision + 1, tables=logged.tables | tables
    )


def with_inputs(logged: Definition, topic: str, partitions: int) -> Definition:
    """The next revision, once the topic has so many partitions."""
    inputs = _inputs(topic, max(partitions, len(logged.inputs)))
    return msgspec.structs.replace(logged, revision=logged.revision + 1, inputs=inputs)


def with_topics(
    logged: Definition, listed: Mapping[str, Listed], deleted: Collection[str] = ()
) -> Definition:
    """The logged definition of a job of several topics or, if those have changed, the next."""
    inputs, lives = listed_anew(logged.inputs, logged.lives, listed, deleted)
    if (inputs, lives) == (logged.inputs, logged.lives):
        return logged
    return msgspec.structs.replace(
        logged, revision=logged.revision + 1, inputs=inputs, topics=lives
    )


def after_dropping(logged: Definition) -> Definition:
    """The next revision, once the results topics of its dropped tables are gone."""
    return msgspec.structs.replace(logged, revision=logged.revision + 1, dropping=[])


def _inputs(topic: str, partitions: int) -> list[tuple[str, int]]:
    return [(topic, partition) for partition in range(partitions)]


def build_of(id: bytes) -> str:
    return id[:6].hex()


def fingerprint(topic: Topic, name: str) -> dict[str, str]:
    return {"format": topic.message_format.describe(), **topic.tables[name].describe()}


def is_same(logged: LoggedTable, wanted: dict[str, str], *, strictly: bool) -> bool:
    """Format 1 let parameters differ between starts, and a table built then may rely on that."""
    ignored = {} if logged.build or strictly else {PARAMETERS: ""}
    return logged.fingerprint | ignored == wanted | ignored


def differences(logged: dict[str, str], wanted: dict[str, str]) -> str:
    """A line for each part in which two fingerprints differ."""
    return "".join(
        f"\n  {part}: was {logged.get(part, 'absent')}, is now {wanted.get(part, 'absent')}"
        for part in {**logged, **wanted}
        if logged.get(part) != wanted.get(part)
    )


def _refusal(name: str, logged: dict[str, str], wanted: dict[str, str] | None) -> str:
    if wanted is None:
        return (
            f"the job has a table {name!r} that this worker lacks. Give it that table too, run "
            f"beside the job under another --app, or delete the table with --drop-table {name}"
        )
    return (
        f"table {name!r} differs from the job's:{differences(logged, wanted)}\nRebuild it "
        f"from the log with --drop-table {name}, or run beside the job under another --app"
    )
