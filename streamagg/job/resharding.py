"""The two revisions that reshard a job: its *fence*, and then its *commit*."""

from collections.abc import Collection

from msgspec import UNSET
from msgspec.structs import replace

from streamagg.errors import UsageError
from streamagg.job.definition import (
    MOST_SHARDS,
    Definition,
    LoggedTable,
    differences,
    fingerprint,
    is_same,
)
from streamagg.job.revisions import build_of
from streamagg.job.topic import Topic


def check(logged: Definition, topic: Topic, shards: int) -> None:
    """Raise unless a command with these tables can give the job so many shards."""
    if not logged.id:
        raise UsageError(
            "the job is of stored format 1. Start a worker of this release once, to upgrade it"
        )
    if not logged.shards <= shards <= MOST_SHARDS or shards % logged.shards:
        raise UsageError(
            f"the job has {logged.shards} shards, which can only be split into a multiple of "
            f"that number, up to {MOST_SHARDS}, and {shards} is not one"
        )
    advice = "Give `reshard` the same tables as the job's workers"
    for name, table in logged.tables.items():
        if name not in topic.tables:
            raise UsageError(f"the job has a table {name!r} that this command lacks. {advice}")
        wanted = fingerprint(topic, name)
        if not is_same(table, wanted, strictly=False):
            changes = differences(table.fingerprint, wanted)
            raise UsageError(f"table {name!r} differs from the job's:{changes}\n{advice}")
    if extra := topic.tables.keys() - logged.tables.keys():
        raise UsageError(f"the job has no table {min(extra)!r}. {advice}")


def fenced(logged: Definition, id: bytes) -> Definition:
    """The next revision, which stops the job's workers, and names the only id that may follow."""
    return replace(logged, revision=logged.revision + 1, successor=id)


def committed(fence: Definition, shards: int, remade: Collection[str]) -> Definition:
    """The next revision: the new job. `remade` are the tables that need new results topics."""
    assert fence.successor
    id, revision = fence.successor, fence.revision + 1

    def renamed(table: LoggedTable) -> LoggedTable:
        """Or a worker of one job could take a shard of the other for its own, in an answer."""
        return replace(table, build=build_of(id)) if table.build else replace(table, since=revision)

    return replace(
        fence,
        revision=revision,
        shards=shards,
        tables={name: renamed(table) for name, table in fence.tables.items()},
        id=id,
        upgraded=False,
        dropping=sorted({*fence.dropping, *remade}),
        successor=UNSET,
    )
