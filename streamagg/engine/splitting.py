"""Splitting a shard into children, which start from its frontiers and keep their own keys.

A key's shard is its hash modulo the number of shards. So when that number is multiplied, shard 1
of 2 becomes shards 1 and 3 of 4, and no child needs two parents. A table that lives in one shard
stays whole, in the child with its parent's number.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from streamagg.columns.arrays import Ints
from streamagg.columns.keys import _keys
from streamagg.columns.keys._index import shards_of
from streamagg.engine import checkpoints
from streamagg.engine.checkpoints import Checkpoint, TableHead
from streamagg.engine.combiner import Combiner
from streamagg.engine.messages import Report
from streamagg.engine.shard_table import ShardTable
from streamagg.errors import StreamaggError
from streamagg.job.job import Job
from streamagg.tables.state import PIECE_ROWS, TableState


class Split:
    """`job` is the new one. Nothing may be merged into the parent any more."""

    def __init__(self, parent: Combiner, job: Job) -> None:
        self._parent, self._job = parent, job
        self._tables = {job.id_of(each.table.name): each for each in parent.tables.values()}
        self._rows = {
            id: _rows_and_owners(merged.state, job.shards)
            for id, merged in self._tables.items()
            if len(job.shards_of(merged.table)) > 1 and merged.has_rows
        }

    def report(self, child: int, consumed: int) -> Report:
        frontiers = {id: dict(self._tables[id].frontiers) for id in self._ids_in(child)}
        return Report(child, consumed, frontiers, self._parent.report().revision)

    def checkpoint(self, child: int, consumed: int) -> Iterator[bytes]:
        """It is cut from the parent a piece at a time. `consumed` is in the child's own partials.

        The parent's unfinished chunks are left out: nothing of the old job can complete them.
        """
        yield from checkpoints.frames([Checkpoint(consumed, roster=self._parent.stored_roster)])
        for id in self._ids_in(child):
            merged, whole = self._tables[id], id not in self._rows
            yield from checkpoints.frames(merged.store(id) if whole else self._share(id, child))
            _check_kept(merged, id)

    def _ids_in(self, child: int) -> list[str]:
        return [id for id, each in self._tables.items() if child in self._job.shards_of(each.table)]

    def _share(self, id: str, child: int) -> Iterator[TableHead | bytes]:
        merged, (groups, owners) = self._tables[id], self._rows[id]
        yield self._head(id, child)
        groups = groups[owners == child]
        for start in range(0, max(len(groups), 1), PIECE_ROWS):
            yield merged.state.dump(groups[start : start + PIECE_ROWS], counts=not start)

    def _head(self, id: str, child: int) -> TableHead:
        """Every shard has the counts of all keys, except for one that answers add up."""
        head, windowing = _head_of(self._tables[id], id), self._tables[id].table.windowing
        if head.watermark and windowing and not windowing.counts_arrivals:
            overdue = head.watermark.overdue if child == self._parent.shard else 0
            head.watermark = msgspec.structs.replace(head.watermark, overdue=overdue)
        return head


def _head_of(merged: ShardTable, id: str) -> TableHead:
    head = next(merged.store(id))
    assert isinstance(head, TableHead)
    return head


def _check_kept(merged: ShardTable, id: str) -> None:
    """A state that the log calls lost stays so. Any other may have failed in this process alone."""
    if not (merged.has_rows or ((stops := _head_of(merged, id).stops) and stops.logged)):
        raise StreamaggError(
            f"nothing was changed, because a state cannot be split. Here, {merged.stopped}"
        )


def _rows_and_owners(state: TableState, shards: int) -> tuple[Ints, Ints]:
    groups = state.groups()
    owners = np.zeros_like(groups)
    for start in range(0, len(groups), PIECE_ROWS):
        keys = state.keys_of(groups[start : start + PIECE_ROWS])
        keys = _keys.unprefixed(keys)[1] if state.table.windowing else keys
        owners[start : start + PIECE_ROWS] = shards_of(keys, shards)
    return groups, owners
