"""The first definition of a job, and each one after it.

Each change is the next revision. Of two workers that propose the same revision, the first one
logged wins.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec

from streamagg.errors import UsageError
from streamagg.job.definition import (
    MOST_SHARDS,
    Definition,
    LoggedTable,
    differences,
    fingerprint,
    is_same,
)
from streamagg.job.inputs import Listed, listed_anew
from streamagg.job.topic import Topic

_LOCAL_ID = bytes(16)  # of a job that shares no topics with any other


class Extent(NamedTuple):
    """The offsets that each input has now."""

    earliest: Mapping[int, int] = {}
    latest: Mapping[int, int] = {}
    chosen: Mapping[int, int] | None = None  # where a table of a new name starts, if it was said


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
    tables = {}
    for name in wanted:
        start = extent._replace(chosen=None) if name in logged.tables else extent
        tables[name] = kept.get(name) or _added(logged, wanted[name], id, start)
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
