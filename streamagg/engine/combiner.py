"""The combiner: it merges one shard's partials with `comb`.

The guarantee rests on one rule. **A partial is merged if it starts at the frontier** of its table
and partition, which then moves to its end. **Any other is dropped.** So the merged ranges tile
the log, whoever sent them and however often, and even if some were never read.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from streamagg.columns.arrays import Ints, grown
from streamagg.engine import chunks
from streamagg.engine.answer import Reading, Wanted
from streamagg.engine.job import Job
from streamagg.engine.messages import Frontier, Partial, Report, pack, unpack
from streamagg.engine.position import Position
from streamagg.errors import StreamaggError
from streamagg.tables.query import Query
from streamagg.tables.reading import Reader
from streamagg.tables.state import StoredState, TableState
from streamagg.tables.table import Table

LEAST_BETWEEN_CHECKPOINTS = 1 << 20  # bytes of partials


class _StoredTable(NamedTuple):
    frontiers: dict[int, Frontier]
    pieces: list[bytes]


class _Checkpoint(msgspec.Struct):
    place: int
    tables: dict[str, _StoredTable]
    chunks: chunks.Assembler


class _Merged:
    """One table's part of a shard."""

    def __init__(self, table: Table, starts: dict[int, int]) -> None:
        self.state = TableState(table)
        self.reader = Reader(self.state)
        self.frontiers = {partition: Frontier(offset) for partition, offset in starts.items()}
        self.changed = np.ones(len(self.state), bool)
        self.stored_bytes = 0  # at the last checkpoint, which is the only measure of an object

    def comb(self, stored: StoredState) -> None:
        groups = self.state.comb(stored)
        self.changed = grown(self.changed, len(self.state))
        self.changed[groups] = True

    def store(self) -> _StoredTable:
        pieces = list(self.state.pieces())
        self.stored_bytes = sum(map(len, pieces))
        return _StoredTable(self.frontiers, pieces)

    def restore(self, stored: _StoredTable) -> None:
        self.frontiers, self.stored_bytes = stored.frontiers, sum(map(len, stored.pieces))
        for piece in stored.pieces:
            self.comb(StoredState.load(self.state.table, piece))


class Combiner:
    def __init__(self, job: Job, shard: int, checkpoint: bytes | None = None) -> None:
        self._job, self.shard = job, shard
        self.place = 0  # the next offset of the shard's partials
        self._chunks = chunks.Assembler()
        self._tables = {
            id: _Merged(table, job.definition.starts)
            for id, table in job.tables.items()
            if shard in job.shards_of(table)
        }
        self._checkpoint_bytes = self._bytes_since_checkpoint = 0
        if checkpoint is not None:
            self._restore(checkpoint)

    def receive(self, offset: int, message: bytes | None) -> list[str]:
        """Take the next message of the shard's partials. Returns what was unreadable in it."""
        self.place = offset + 1
        self._bytes_since_checkpoint += len(message or b"")
        try:
            payload = self._chunks.add(offset, chunks.parse(message))
            partials = [] if payload is None else unpack(payload, list[Partial])
        except ValueError as error:
            return [str(error)]
        return [problem for partial in partials if (problem := self._merge(partial))]

    def _merge(self, partial: Partial) -> str | None:
        merged = self._tables.get(partial.table)
        if merged is None or not self._continues(merged, partial):
            return None
        try:
            stored = StoredState.load(merged.state.table, partial.state)
        except Exception as error:  # a user's `load` may raise anything
            return f"a state of table {merged.state.table.name!r} does not load: {error!r}"
        merged.comb(stored)
        merged.frontiers[partial.partition] = partial.end
        return None

    @staticmethod
    def _continues(merged: _Merged, partial: Partial) -> bool:
        frontier = merged.frontiers.get(partial.partition, Frontier(0))
        return frontier.offset == partial.start < partial.end.offset

    def report(self) -> Report:
        frontiers = {id: dict(merged.frontiers) for id, merged in self._tables.items()}
        return Report(self.shard, self.place, frontiers)

    # Checkpoints

    @property
    def checkpoint_due(self) -> bool:
        """Whether the partials since the last checkpoint have grown to its size."""
        return self._bytes_since_checkpoint >= max(
            self._checkpoint_bytes, LEAST_BETWEEN_CHECKPOINTS
        )

    def checkpoint(self) -> bytes:
        """Everything that this shard is at its place."""
        tables = {id: merged.store() for id, merged in self._tables.items()}
        data = pack(_Checkpoint(self.place, tables, self._chunks))
        self._checkpoint_bytes, self._bytes_since_checkpoint = len(data), 0
        return data

    def _restore(self, data: bytes) -> None:
        try:
            checkpoint = unpack(data, _Checkpoint)
            for id in self._tables.keys() & checkpoint.tables.keys():
                self._tables[id].restore(checkpoint.tables.pop(id))
        except Exception as error:
            raise StreamaggError(
                f"the checkpoint of shard {self.shard} does not load: {error!r}. If an "
                "aggregator's state has changed, raise its version and use --drop-table"
            ) from error
        self.place, self._chunks = checkpoint.place, checkpoint.chunks
        self._checkpoint_bytes = len(data)

    # Reading

    def positions(self) -> dict[str, Position]:
        """The position of each table that this shard has a part of, by name."""
        names = (merged.state.table.name for merged in self._tables.values())
        return {name: self.position(name) for name in names}

    def _named(self, name: str) -> _Merged:
        return self._tables[self._job.id_of(name)]

    def position(self, name: str) -> Position:
        return Position({p: frontier.offset for p, frontier in self._named(name).frontiers.items()})

    def read(self, name: str, wanted: Wanted, at_least: Position | None = None) -> Reading:
        """Short of `at_least`, only the counts. That is settled here, with the position given."""
        merged, position = self._named(name), self.position(name)
        state = merged.state
        if at_least and not position.covers(at_least):
            wanted = "counts"
        return Reading(
            position=position,
            rows=merged.reader.read(wanted) if isinstance(wanted, Query) else [],
            row_count=len(state),
            state_bytes=max(state.nbytes, merged.stored_bytes),
            rejected=state.rejected,
            rejects=state.rejects,
            missing=state.missing,
            state=state.dump(np.arange(len(state))) if wanted == "snapshot" else b"",
        )

    def take_changes(self, name: str, *, everything: bool = False) -> Ints:
        """The groups whose rows have changed since the last call."""
        merged = self._named(name)
        groups = np.arange(len(merged.state)) if everything else np.flatnonzero(merged.changed)
        merged.changed[groups] = False
        return groups

    def state(self, name: str) -> TableState:
        """To read from."""
        return self._named(name).state
