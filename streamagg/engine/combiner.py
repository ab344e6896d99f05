"""The combiner: it merges one shard's partials with `comb`.

The guarantee rests on one rule. **A partial is merged if it starts at the frontier** of its table
and partition, which then moves to its end. **Any other is dropped.** So the merged ranges tile
the log, whoever sent them and however often, and even if some were never read.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from streamagg.engine import checkpoints, chunks, format1
from streamagg.engine.carrying import CarriedTables
from streamagg.engine.checkpoints import Carried, Checkpoint, TableHead
from streamagg.engine.messages import Envelope, Frontier, Partial, Report, unpack
from streamagg.engine.reading import Reading, Wanted
from streamagg.engine.shard_table import ShardTable
from streamagg.engine.upsert_table import UpsertShardTable
from streamagg.engine.windowed_table import WindowedShardTable
from streamagg.errors import StreamaggError
from streamagg.job.job import Job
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
        self.job, self.shard = job.with_no_tables(), shard
        self._emitting, self._yield_to_reads = emitting, yield_to_reads
        self.tables: dict[str, ShardTable] = {}  # by id. It is replaced, and never changed
        stored = _loaded(checkpoint, shard) if checkpoint else Checkpoint(0)
        self.consumed = self.checkpointed = stored.consumed  # the next offset of the partials
        self._chunks, self._partials_in = stored.assembler, 0  # of the message at that offset
        # Only its own log may retire an input, or two owners would close windows differently.
        self._roster = Roster(labels=job.inputs.roster.labels).merged(stored.roster or Roster())
        self._carried = CarriedTables(stored, self._roster)
        # Until its first checkpoint of format 2:
        self.upgrading = checkpoint.version == 1 if checkpoint else job.definition.upgraded
        self.checkpoint_bytes = len(checkpoint.data) if checkpoint else 0
        self.bytes_since_checkpoint = 0
        self.has_dropped = False  # a table that the last checkpoint, or a partial since, still has
        self._settled = 0
        for _ in self.adopting(job):
            pass

    # The job's tables

    def adopting(self, job: Job) -> Iterator[None]:
        """Come to have a job's tables, in steps. Nothing may be merged meanwhile."""
        # A new table may start in an input that the shard's own log has yet to name.
        self._roster = Roster(labels=job.inputs.roster.labels).merged(self._roster)
        for id, table in job.tables.items():
            if id not in self.tables and self.shard in job.shards_of(table):
                merged = shard_table(TableState(table), job.starts(id), emitting=self._emitting)
                if stored := self._carried.stored.get(id):
                    yield from merged.restoring(stored)
                self._bring_up_to_date(id, merged)
                yield
        dropped = {*self.tables, *self.job.lacked} - {*job.tables, *job.lacked}
        self._carried.forget(dropped)
        self.has_dropped |= bool(dropped)
        self.job, self.tables = job, {id: t for id, t in self.tables.items() if id in job.tables}

    def settle(self, offset: int) -> None:
        """Its job was read after all before this offset was logged. So any other table is gone."""
        dropped = self._carried.since.keys() - self.job.lacked.keys() - self._unloaded()
        self._carried.forget(dropped)
        self._settled, self.has_dropped = offset, self.has_dropped or bool(dropped)

    def _bring_up_to_date(self, id: str, merged: ShardTable) -> None:
        carried = self._carried.since.get(id) or self._from_now_on()
        alone = Combiner(self.job.with_no_tables(), self.shard)
        alone.tables, alone._roster = {id: merged}, alone._roster.merged(carried.roster)
        alone._share_roster()
        for envelope in carried.envelopes:
            alone._take(envelope)
        merged.set_roster(self._roster)
        self.tables = self.tables | {id: merged}
        self._carried.forget([id])
        if merged.is_unloaded:
            self._carried.since[id] = carried

    def _unloaded(self) -> set[str]:
        """What is said of these tables is carried too, for an owner whose code can load them."""
        return {id for id, merged in self.tables.items() if merged.is_unloaded}

    def _from_now_on(self) -> Carried:
        """A new table begins with the inputs that the shard has been told of."""
        known = {p for each in self.tables.values() for p in each.frontiers}
        known.update(*(each.frontiers for each in self._carried.stored.values()))
        return Carried(self._roster, [Envelope(sorted(known))])

    # Merging

    def receive(self, offset: int, message: bytes | None) -> list[str]:
        """Take the next message of the shard's partials. Returns what was unreadable in it."""
        self.bytes_since_checkpoint += len(message or b"")
        try:
            envelopes, problems = self._open(offset, chunks.parse(message)), []
        except ValueError as error:
            envelopes, problems = [], [str(error)]
        problems += (problem for envelope in envelopes for problem in self._take(envelope))
        self.consumed, self._partials_in = offset + 1, 0
        return problems

    def _open(self, offset: int, chunk: chunks.Chunk) -> list[Envelope]:
        if not self._is_ours(chunk) or (payload := self._chunks.add(offset, chunk)) is None:
            return []
        if payload.version == 1:
            return list(format1.envelopes(payload.data))
        return [unpack(payload.data, Envelope)]

    def _is_ours(self, chunk: chunks.Chunk) -> bool:
        """A stalled worker may outlive a reset or an upgrade, and wake to write here."""
        return self.upgrading if chunk.version == 1 else chunk.job == self.job.id

    def _take(self, envelope: Envelope) -> list[str]:
        for id in self._carried.new_tables(envelope, self.tables):
            if self.consumed >= self._settled or id in self.job.lacked:
                self._carried.since[id] = self._from_now_on()
            else:
                self.has_dropped = True
        self._carried.add(envelope)
        self.add_inputs(envelope.inputs, envelope.roster)
        problems = [problem for partial in envelope.partials if (problem := self._merge(partial))]
        for id in envelope.lost.keys() & self.tables.keys():
            self.tables[id].lose(envelope.lost[id], logged=True)
        if heartbeat := envelope.heartbeat:
            for id in heartbeat.leads.keys() & self.tables.keys():
                self.tables[id].mark_idle(heartbeat, heartbeat.leads[id])
        return problems

    def add_inputs(self, partitions: Iterable[int], roster: Roster | None = None) -> None:
        """From now on, these partitions hold windows open too, and retired ones do not."""
        if roster:
            self._roster, partitions = self._roster.merged(roster), roster.labels or partitions
        for partition in filter(self._roster.knows, partitions):
            for merged in self.tables.values():
                merged.frontiers.setdefault(partition, Frontier(0))
        if roster:
            self._share_roster()

    def _share_roster(self) -> None:
        for merged in self.tables.values():
            merged.set_roster(self._roster)

    def _merge(self, partial: Partial) -> str | None:
        self._yield_to_reads()
        self._partials_in += 1
        merged = self.tables.get(partial.table) if self._roster.knows(partial.partition) else None
        return merged.take(partial) if merged and self._continues(merged, partial) else None

    @staticmethod
    def _continues(merged: ShardTable, partial: Partial) -> bool:
        frontier = merged.frontiers.get(partial.partition, Frontier(0))
        has_news = partial.start < partial.end.offset or bool(partial.failure)
        # Its processor ruled out missed deletes for its own chain, which may not be the merged one.
        is_safe = partial.since is UNSET or partial.since <= (frontier.time or 0)
        return frontier.offset == partial.start and has_news and is_safe

    def report(self) -> Report:
        frontiers = {id: dict(merged.frontiers) for id, merged in self.tables.items()}
        revision = self._roster.revision if self.job.inputs.several else UNSET
        stopped = {id: each for id, merged in self.tables.items() if (each := merged.report())}
        return Report(self.shard, self.consumed, frontiers, revision, stopped or UNSET)

    def report_to_standbys(self) -> Report:
        floors = {id: each.floor for id, each in self.tables.items() if each.table.windowing}
        checkpoint = self.checkpointed, self.checkpoint_bytes
        return replace(self.report(), floors=floors, checkpoint=checkpoint)

    def stand_by(self, report: Report) -> None:
        """The report is of the copy that emits and checkpoints."""
        for id, merged in self.tables.items():
            merged.stand_by((report.floors or {}).get(id, merged.floor))
        if report.checkpoint and self.checkpointed < report.checkpoint[0] <= self.consumed:
            self.checkpointed, self.checkpoint_bytes = report.checkpoint
            self.bytes_since_checkpoint, self.has_dropped = 0, False

    def has_missed(self, report: Report) -> bool:
        """Whether another copy has merged partials that this one has dropped."""
        return report.consumed <= self.consumed and any(
            merged.is_behind(report.frontiers.get(id, {}))
            for id, merged in self.tables.items()
            if not merged.stopped
        )

    # Checkpoints

    def checkpoint(self) -> Iterator[bytes]:
        """Everything that this shard is, a piece at a time. Nothing may be merged meanwhile."""
        self.upgrading, size = False, 0
        self.settle(self.consumed)
        for piece in checkpoints.frames(self._parts()):
            size += len(piece)
            yield piece
        self.checkpointed, self.checkpoint_bytes = self.consumed, size
        self.bytes_since_checkpoint, self.has_dropped = 0, False

    @property
    def stored_roster(self) -> Roster | UnsetType:
        return self._roster if self.job.inputs.several else UNSET

    def _parts(self) -> Iterator[Checkpoint | TableHead | bytes]:
        carried = self._carried.since or UNSET
        yield Checkpoint(self.consumed, {}, self._chunks, self.stored_roster, carried)
        yield from self._carried.parts()
        for id, merged in self.tables.items():
            yield from merged.store(id)

    # Reading

    def positions(self) -> dict[str, Position]:
        """The position of each table that this shard has a part of, by name."""
        return {merged.table.name: merged.position for merged in self.tables.values()}

    def sizes(self) -> dict[str, int]:
        """About how much memory each of those takes."""
        return {merged.table.name: merged.nbytes for merged in self.tables.values()}

    def merged(self, name: str) -> ShardTable:
        return self.tables[self.job.id_of(name)]

    def reading(
        self, name: str, wanted: Wanted, at_least: Position | None, work: Work
    ) -> Steps[Reading]:
        """Short of `at_least`, only the counts. Its first step settles that, and its position."""
        merged = self.merged(name)
        short = at_least and not merged.position.covers(at_least)
        if short and merged.stopped:
            raise StreamaggError(merged.stopped)
        progress = self.consumed << 24 | self._partials_in
        reading = yield from merged.reading("counts" if short else wanted, work)
        reading.progress = progress
        return reading

    def read(self, name: str, wanted: Wanted, at_least: Position | None = None) -> Reading:
        return finish(functools.partial(self.reading, name, wanted, at_least))


def _loaded(checkpoint: chunks.Payload, shard: int) -> Checkpoint:
    try:
        return checkpoints.load(checkpoint)
    except ValueError as error:
        raise StreamaggError(
            f"the checkpoint of shard {shard} does not load: {error}. To begin again from the log, "
            "stop the workers and run `streamagg reset`"
        ) from error
