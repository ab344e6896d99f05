"""A table without its rows."""

from collections.abc import Mapping

import msgspec

from streamagg.engine.combining import combine
from streamagg.engine.reading import Reading
from streamagg.job.job import Job, Status
from streamagg.job.position import Position
from streamagg.tables.query.query import Query
from streamagg.tables.rejects import Reject
from streamagg.tables.table import Table
from streamagg.tables.windows.window import WindowSummary


class PartitionSummary(msgspec.Struct):
    partition: int | str  # as a position has it
    offset: int
    lag: int | None
    partial_bytes: int | None  # of the latest, in all shards; None if their owners have seen none
    start: int = 0  # the offset at which the table began


class Summary(msgspec.Struct):
    name: str
    topic: str
    by: list[str]
    columns: list[str]
    expressions: dict[str, str]  # of each column but a window's
    window: WindowSummary | None
    rows: int
    state_bytes: int
    position: Position
    lag: int | None  # committed offsets past the position; None if the broker is away
    partitions: list[PartitionSummary]
    rejected: int
    rejects: list[Reject]  # the first few
    late: int
    missing: int
    status: Status = "live"
    trailing: WindowSummary | None = None
    having: str | None = None  # `rows` counts those that fail it too
    stopped: str | None = None  # why, if that is its status
    where: str | None = None  # the test that a record must pass
    failed_results: list[str] = []  # the columns in which a `result` has raised, and given null


def summarise(
    job: Job, table: Table, readings: Mapping[int, Reading], end: Position | None
) -> Summary:
    whole, parts = combine(table, Query(), readings), readings.values()
    partitions = []
    for partition in whole.position | (end or Position()):
        offset = whole.position.get(partition, 0)
        lag = None if end is None else max(0, end.get(partition, 0) - offset)
        size = sum(part.partial_bytes.get(partition, 0) for part in parts)
        start = whole.start.get(partition, 0)
        partitions.append(PartitionSummary(partition, offset, lag, size or None, start))
    window = table.windowing.summary() if table.windowing else None
    stopped = next((part.stopped for part in parts if part.stopped), None)
    return Summary(
        name=table.name,
        topic=job.topic.name,
        by=whole.by,
        columns=whole.columns,
        expressions={c: table.outputs.spell(c) for c in (*table.by, *table.outputs.shown)},
        window=window if table.outputs.windowed else None,
        rows=sum(part.row_count for part in parts),
        state_bytes=sum(part.state_bytes for part in parts),
        position=whole.position,
        lag=None if end is None else whole.position.distance_to(end),
        partitions=partitions,
        rejected=whole.rejected,
        rejects=whole.rejects,
        late=whole.late,
        missing=whole.missing,
        status="stopped" if stopped else job.status(table.name, whole.position),
        stopped=stopped,
        trailing=None if table.outputs.windowed else window,
        where=None if table.where is None else str(table.where),
        having=None if table.having is None else str(table.having),
        failed_results=sorted({column for part in parts for column in part.failed_results}),
    )
