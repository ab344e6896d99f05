"""The combiner: it merges one shard's partials with `comb`.

The guarantee rests on one rule. **A partial is merged if it starts at the frontier** of its table
and partition, which then moves to its end. **Any other is dropped.** So the merged ranges tile
the log, whoever sent them and however often, and even if some were never read.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec import UNSET

from streamagg.engine import checkpoints, chunks, format1
from streamagg.engine.checkpoints import Checkpoint, TableHead
from streamagg.engine.messages import Envelope, Frontier, Partial, Report, unpack
from streamagg.engine.reading import Reading, Wanted
from streamagg.engine.shard_table import ShardTable
from streamagg.engine.upsert_table import UpsertShardTable
from streamagg.engine.windowed_table import WindowedShardTable
from streamagg.errors import StreamaggError
from streamagg.job.definition import Job
from streamagg.job.position import Position
from streamagg.job.roster import Roster
from streamagg.runtime.steps import Steps, Work, finish
from streamagg.tables.state import TableState


def shard_table(
    state: TableState, starts: Mapping[int, int], *, emitting: bool = False
) -> ShardTable:
    if state.table.upsert:
        return UpsertShardTable(state, starts, emitting=emitting)
    if windowing := state.table.windowing:
        return WindowedShardTable(state, starts, windowing, emitting=emitting)
    return ShardTable(state, starts)


class Combiner:
    def __init__(
        self,
        job: Job,
        shard: int,
        checkpoint: chunks.Payload | None = None,
        *,
        emitting: bool = False,
        yield_to_reads: Callable[[], None] = lambda: None,
    ) -> None:
        """If it is `emitting`, its owner takes each table's `changes` from time to time.

        It calls `yield_to_reads` between the steps of a long call, where its owner may `read`.
        """
        self._job, self.shard, self._yield_to_reads = job, shard, yield_to_reads
        self.consumed = 0  # the next offset of the shard's partials
        self._chunks = chunks.Assembler()
        self._tables = {
            id: shard_table(TableState(table), job.starts(id), emitting=emitting)
            for id, table in job.tables.items()
            if shard in job.shards_of(table)
        }
        # Only its own log may retire an input, or two owners would close windows differently.
        self._roster = Roster(labels=job.inputs.roster.labels)
        self.upgrading = job.definition.upgraded  # until its first checkpoint of format 2
        self.checkpoint_bytes = self.bytes_since_checkpoint = 0
        if checkpoint is not None:
            self._restore(checkpoint)
        self._share_roster()

    def receive(self, offset: int, message: bytes | None) -> list[str]:
        """Take the next message of the shard's partials. Returns what was unreadable in it."""
        self.consumed = offset + 1
        self.bytes_since_checkpoint += len(message or b"")
        try:
            envelopes = self._open(offset, chunks.parse(message))
        except ValueError as error:
            return [str(error)]
        return [problem for envelope in envelopes for problem in self._take(envelope)]

    def _open(self, offset: int, chunk: chunks.Chunk) -> list[Envelope]:
        if not self._is_ours(chunk) or (payload := self._chunks.add(offset, chunk)) is None:
            return []
        if payload.version == 1:
            return list(format1.envelopes(payload.data))
        return [unpack(payload.data, Envelope)]

    def _is_ours(self, chunk: chunks.Chunk) -> bool:
        """A stalled worker may outlive a reset or an upgrade, and wake to write here."""
        return self.upgrading if chunk.version == 1 else chunk.job == self._job.id

    def _take(self, envelope: Envelope) -> list[str]:
        self.add_inputs(envelope.inputs, envelope.roster)
        problems = [problem for partial in envelope.partials if (problem := self._merge(partial))]
        for id in envelope.lost.keys() & self._tables.keys():
            self._tables[id].lose(envelope.lost[id], logged=True)
        if heartbeat := envelope.heartbeat:
            for id in heartbeat.leads.keys() & self._tables.keys():
                self._tables[id].mark_idle(heartbeat, heartbeat.leads[id])
        return problems

    def add_inputs(self, partitions: Iterable[int], roster: Roster | None = None) -> None:
        """From now on, these partitions hold windows open too, and retired ones do not."""
        if roster:
            self._roster, partitions = self._roster.merged(roster), roster.labels or partitions
        for partition in filter(self._roster.knows, partitions):
            for merged in self._tables.values():
                merged.frontiers.setdefault(partition, Frontier(0))
        if roster:
            self._share_roster()

    def _share_roster(self) -> None:
        for merged in self._tables.values():
            merged.set_roster(self._roster)

    def _merge(self, partial: Partial) -> str | None:
        self._yield_to_reads()
        merged = self._tables.get(partial.table) if self._roster.knows(partial.partition) else None
        return merged.take(partial) if merged and self._continues(merged, partial) else None

    @staticmethod
    def _continues(merged: ShardTable, partial: Partial) -> bool:
        frontier = merged.frontiers.get(partial.partition, Frontier(0))
        has_news = partial.start < partial.end.offset or bool(partial.failure)
        return frontier.offset == partial.start and has_news

    def report(self) -> Report:
        frontiers = {id: dict(merged.frontiers) for id, merged in self._tables.items()}
        revision = self._roster.revision if self._job.inputs.several else UNSET
        stopped = {id: each for id, merged in self._tables.items() if (each := merged.report())}
        return Report(self.shard, self.consumed, frontiers, revision, stopped or UNSET)

    # Checkpoints

    def checkpoint(self) -> Iterator[bytes]:
        """Everything that this shard is, a piece at a time. Nothing may be merged meanwhile."""
        self.upgrading, size = False, 0
        for piece in checkpoints.frames(self._parts()):
            size += len(piece)
            yield piece
        self.checkpoint_bytes, self.bytes_since_checkpoint = size, 0

    def _parts(self) -> Iterator[Checkpoint | TableHead | bytes]:
        roster = self._roster if self._job.inputs.several else UNSET
        yield Checkpoint(self.consumed, {}, self._chunks, roster)
        for id, merged in self._tables.items():
            yield from merged.store(id)

    def _restore(self, payload: chunks.Payload) -> None:
        try:
            checkpoint = checkpoints.load(payload)
        except ValueError as error:
            raise StreamaggError(
                f"the checkpoint of shard {self.shard} does not load: {error}. To begin again from "
                "the log, stop the workers and run `streamagg reset`"
            ) from error
        for id in self._tables.keys() & checkpoint.tables.keys():
            self._tables[id].restore(checkpoint.tables.pop(id))
        self.consumed, self._chunks = checkpoint.consumed, checkpoint.assembler
        self._roster = self._roster.merged(checkpoint.roster or self._roster)
        self.upgrading, self.checkpoint_bytes = payload.version == 1, len(payload.data)

    # Reading

    def positions(self) -> dict[str, Position]:
        """The position of each table that this shard has a part of, by name."""
        return {merged.table.name: merged.position for merged in self._tables.values()}

    def merged(self, name: str) -> ShardTable:
        return self._tables[self._job.id_of(name)]

    def reading(
        self, name: str, wanted: Wanted, at_least: Position | None, work: Work
    ) -> Steps[Reading]:
        """Short of `at_least`, only the counts. Its first step settles that, and its position."""
        merged = self.merged(name)
        short = at_least and not merged.position.covers(at_least)
        if short and merged.stopped:
            raise StreamaggError(merged.stopped)
        return (yield from merged.reading("counts" if short else wanted, work))

    def read(self, name: str, wanted: Wanted, at_least: Position | None = None) -> Reading:
        return finish(functools.partial(self.reading, name, wanted, at_least))
