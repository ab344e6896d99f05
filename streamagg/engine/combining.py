"""Making one answer of the readings of a table's shards."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

import msgspec
import numpy as np

from streamagg.columns.column import DECIMAL, Column
from streamagg.columns.keys._index import shards_of
from streamagg.engine.answer import Answer, Changes, with_columns
from streamagg.engine.reading import Reading, Wanted
from streamagg.job.job import Job
from streamagg.job.position import least
from streamagg.runtime.steps import Steps, Work, finish
from streamagg.tables.assembly.choosing import assembly_of
from streamagg.tables.query import picking, rollup
from streamagg.tables.query.plan import Plan
from streamagg.tables.query.query import Query
from streamagg.tables.query.reading import read
from streamagg.tables.query.spellings import spellings
from streamagg.tables.result_set import ResultSet
from streamagg.tables.table import Table
from streamagg.tables.windows.watermark import Watermark

_Answer = TypeVar("_Answer", bound=Answer)


def shards_to_read(job: Job, table: Table, query: Query) -> list[int]:
    if query.key and len(query.key) >= len(table.by) and not table.upsert:
        return sorted({*shards_of(spellings(table, query.key), job.shards).tolist()})
    return list(job.shards_of(table))


def combine(table: Table, query: Query, readings: Mapping[int, Reading]) -> Answer:
    """The answer to a query, from each of its `shards_to_read`."""
    return finish(partial(combining, table, query, readings, Answer))


def combining(
    table: Table,
    query: Query,
    readings: Mapping[int, Reading],
    kind: type[_Answer],
    work: Work,
) -> Steps[_Answer]:
    plan, parts = Plan(table, query), list(readings.values())
    likeliest = min(part.spelling for part in parts)
    found = [part for part in parts if part.spelling == likeliest]
    picks = [part.rows for part in found]
    if plan.rolled:
        picks = [(yield from _rolled_up(plan.rolled, parts, found, work))]
    rows, removed, cursor = picking.page(plan.answering, picks)
    shown = plan.answering.table
    positions = {shard: part.position for shard, part in readings.items()}
    furthest = max(parts, key=lambda part: part.rejected)  # every shard counts every reject
    answer = kind(
        table=table.name,
        position=least(positions.values()),
        shards=positions,
        rejected=furthest.rejected,
        late=max(part.late for part in parts) + sum(part.overdue for part in parts),
        missing=max(part.missing for part in parts),
        rows=[],
        next=cursor,
        by=shown.key_columns,
        columns=shown.columns,
        rejects=furthest.rejects,
        start=furthest.start,
        types=shown.types(rows.map(_one_of_each_kind)),
    )
    if isinstance(answer, Changes):
        answer.removed = removed
    if query.last is not None:
        first_kept = max(part.first_kept for part in parts)
        answer.since, answer.until = assembly_of(table).covered(plan, first_kept, _newest(parts))
    return with_columns(answer, rows)


def _one_of_each_kind(part: Column) -> Column:
    """They settle a column's type, which spares joining its parts."""
    firsts = np.fromiter(map(part.kinds.tobytes().find, range(DECIMAL + 1)), np.int64)
    return part.take(firsts[firsts >= 0]).compact()


def _rolled_up(
    plan: Plan, parts: Sequence[Reading], found: Sequence[Reading], work: Work
) -> Steps[ResultSet]:
    """A window is final once it is so in every shard, and is left out once any has dropped it."""
    table, watermark = plan.table, Watermark(min(part.watermark for part in parts))
    if table.windowing:
        watermark.floor = max(part.first_kept for part in parts)
    state = yield from rollup.merged(table, [part.rolled for part in found if part.rolled], work)
    assembly = assembly_of(table)(state, watermark)
    return (yield from read(assembly.scan(None, work), plan, work)).rows


def _newest(parts: Sequence[Reading]) -> int | None:
    return max((part.newest_pane for part in parts if part.newest_pane is not None), default=None)


def pin_latest(table: Table, query: Query, counts: Mapping[int, Reading]) -> Query:
    """The query with its window named, given the counts of all shards, so that they agree on it."""
    return assembly_of(table).pin_latest(Plan(table, query), _newest([*counts.values()]))


def pages(
    table: Table, read: Callable[[Wanted], Mapping[int, Reading]], query: Query | None = None
) -> Iterator[Answer]:
    """The whole table, or all that a query gives, given a way to read all its shards."""
    query = Plan(table, (query or Query()).in_pages()).query
    if query.latest:
        query = pin_latest(table, query, read("counts"))
    while True:
        page = combine(table, query, read(query))
        yield page
        if page.next is None:
            return
        query = msgspec.structs.replace(query, after=page.next)
