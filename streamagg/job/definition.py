"""A job as all its workers agree on it. It is logged before anything is folded."""

from collections.abc import Mapping

import msgspec

from streamagg.job.inputs import Inputs, Life
from streamagg.job.topic import Topic
from streamagg.tables.table import PARAMETERS, Table

MOST_SHARDS = 1024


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
