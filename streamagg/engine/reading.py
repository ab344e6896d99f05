"""What is asked of one shard, and its part of the answer."""

from typing import Literal, TypeAlias

import msgspec

from streamagg.expressions.times import MIN_TIME
from streamagg.job.definition import Definition
from streamagg.job.position import Position
from streamagg.tables.query.query import Query
from streamagg.tables.query.rollup import RolledUp
from streamagg.tables.rejects import Reject
from streamagg.tables.result_set import ResultSet
from streamagg.tables.stamps import Version
from streamagg.tables.table import Table
from streamagg.tables.windows.window import FIRST

Versions: TypeAlias = dict[str, Version]  # by the id of the copy


class RowsSince(msgspec.Struct, frozen=True, tag=True):
    """The rows of a page that changed after some versions. In a copy that has none, all have."""

    query: Query
    versions: Versions


Wanted: TypeAlias = Query | RowsSince | Literal["counts", "snapshot"]
"""What to read of a shard: some rows, no rows, or its whole state."""


def is_urgent(table: Table, wanted: Wanted) -> bool:
    """The counts and one key cost little, and probes and services wait on them."""
    if isinstance(wanted, Query):
        return len(wanted.key) == len(table.by)
    return wanted == "counts"


class Reading(msgspec.Struct, omit_defaults=True):
    """All of it is of one moment."""

    position: Position
    row_count: int
    state_bytes: int
    rejected: int
    rejects: list[Reject]
    missing: int
    start: Position
    partial_bytes: Position  # of each partition's latest
    progress: int = 0  # through the shard's partials, which orders the readings of all its copies
    late: int = 0
    watermark: int = MIN_TIME
    first_kept: int = FIRST  # the oldest window that has not been dropped
    newest_pane: int | None = None
    versions: Versions = {}
    overdue: int = 0  # late records besides, which no other shard has seen
    reset: bool = False  # it cannot say which rows have been removed since the versions given
    stopped: str = ""  # why, if the table has
    failed_results: list[str] = []  # the columns whose `result` has raised in this worker
    state: bytes = b""  # all of it, if a snapshot was asked for
    # As a `Found` has them:
    rows: ResultSet = ResultSet({})
    rolled: RolledUp | None = None
    spelling: int = 0

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + (self.rolled.nbytes if self.rolled else 0) + len(self.state)


class Snapshots(msgspec.Struct):
    """Each shard of a table at one moment, and what is needed to compute it again."""

    topic: str
    definition: Definition
    shards: dict[int, Reading]
