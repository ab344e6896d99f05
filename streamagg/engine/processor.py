"""The processor: it folds its partitions with `seq`, and sends the states on as partials.

Nothing here is needed for safety, which the combiner's one rule gives. This keeps things moving:

- For each table, partition and shard, a *cursor* says where the next partial will start. The
  partials sent so far form a chain that ends there.
- A shard's report says what it has read, and its frontier. If an unread partial or the next one
  starts at that frontier, the chain is alive.
- Otherwise a partial was lost, or another processor's was merged, or the table is new. The cursor
  moves to the frontier, back or forth, and folding goes on from there. That is *repair*.

Cursors at one offset share one fold, so in steady state each table folds each record once.

If a table's code fails, its next partial says so, and its cursor is set aside for as long as the
shard reports that failure. So it holds no other table back. A new processor tries once more.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping

from streamagg.algebra.failures import CodeError
from streamagg.engine import stops
from streamagg.engine.cursors import Cursor, OpenFold, Partition, Send
from streamagg.engine.messages import Envelope, Frontier, Heartbeat, Partial, Report, Slice, pack
from streamagg.engine.step import Outcome, step
from streamagg.errors import StreamaggError
from streamagg.formats.format import Decoded
from streamagg.job.job import Job

FLUSH_BYTES = 32 << 20  # of unsent states, past which the caller should flush
MOST_UNREAD = 512  # partials that a shard may be behind before a partition waits for it
_LEADER_EVERY = 4  # reads, during a repair; the rest are the laggard's, so that it catches up


class LostRangeError(StreamaggError):
    """Retention removed records before they were read."""

    def __init__(self, job: Job, table: str, partition: int, offsets: range) -> None:
        topic, number, *_ = job.inputs.origin(partition)
        super().__init__(
            f"offsets {offsets[0]} to {offsets[-1]} of {topic!r} partition {number} "
            f"were deleted before table {job.tables[table].name!r} read them. To go on without "
            "them, start the worker with --allow-missing"
        )
        self.table, self.partition, self.offsets = table, partition, offsets


class Processor:
    def __init__(self, job: Job, *, apart: bool = False) -> None:
        """Unless it keeps the tables `apart`, a failure of any one's code is raised."""
        self._job, self._apart = job, apart
        self._partitions: dict[int, Partition] = {}
        self._reports = {shard: Report(shard, 0, {}) for shard in range(job.shards)}
        self._told: dict[int, tuple[int, Send]] = {}  # each shard's last roster: revision and send
        self._lost: dict[int, dict[str, str]] = {}  # what each shard has asked to have logged
        self._merged: dict[int, int] = {}
        self.repairs = 0

    def assign(self, partitions: Iterable[int]) -> None:
        """Own these partitions. New ones start at the frontiers last heard of."""
        self._partitions = {p: self._partitions.get(p) or self._open(p) for p in partitions}

    def _open(self, number: int) -> Partition:
        partition = Partition(number)
        for id, table in self._job.folded.items():
            for shard in self._job.shards_of(table):
                partition.cursors[id, shard] = Cursor(self._frontier(id, number, shard))
        self._match_folds(partition)
        self._note_merged(partition)
        return partition

    def _frontier(self, id: str, partition: int, shard: int) -> Frontier:
        known = self._reports[shard].frontiers.get(id, {})
        return known.get(partition) or Frontier(self._job.start(id, partition))

    def _match_folds(self, partition: Partition) -> None:
        """Keep a fold for each offset where a cursor is, and no others."""
        starts = {
            (id, cursor.at.offset): cursor.at for (id, _), cursor in partition.cursors.items()
        }
        partition.folds = {
            (id, start): partition.folds.get((id, start))
            or OpenFold(self._job.tables[id], partition.number, at, at)
            for (id, start), at in starts.items()
        }

    # Reading

    def wanted(self) -> dict[int, int]:
        """The offset to read next in each partition that is not waiting for a shard."""
        offsets = {}
        for number, partition in self._partitions.items():
            ends, _, unread = partition.outlook
            if ends and unread < MOST_UNREAD:
                partition.reads += 1
                pick = min if partition.reads % _LEADER_EVERY else max
                offsets[number] = pick(each.offset for each in ends)
        return offsets

    def ends(self) -> dict[int, set[Frontier]]:
        """Where folding has got to in each partition: at one offset, except during a repair."""
        return {number: partition.outlook.ends for number, partition in self._partitions.items()}

    def note_reading(self, number: int, time: int) -> None:
        """Tables of upserts that have yet to read this partition begin no earlier than this."""
        for each in self._folds(number):
            each.state.greatest.setdefault(number, time)

    def note_end(self, number: int, end: int, time: int) -> None:
        """The partition ended there at this time, which is the news that a `Frontier` keeps."""
        for each in self._folds(number):
            if each.end.offset >= end:
                each.state.greatest[number] = max(time, each.state.greatest.get(number, time))

    def unsure_since(self, number: int, offsets: range) -> dict[str, int]:
        """The frontier's time, for each table that has read some records and needs these next."""
        return {
            id: each.state.greatest[number]
            for (id, _), each in self._partitions.get(number, Partition(number)).folds.items()
            if each.end.offset in offsets
            and each.end.offset > self._job.start(id, number)
            and number in each.state.greatest
        }

    def feed(
        self,
        number: int,
        slice: Slice,
        decoded: Decoded | None = None,
        tell: Callable[[Outcome], None] = lambda _: None,
    ) -> None:
        """Fold a slice into every state that it continues. Any slice of the log is harmless.

        The caller may have `decoded` the whole slice already. It is told of each step as that
        ends, so it knows of every reject even if a later step raises.

        Different partitions may be fed at once, on different threads.
        """
        waiting: dict[int, list[OpenFold]] = defaultdict(list)
        for each in self._folds(number):
            if slice.start <= each.end.offset < slice.end.offset:
                waiting[each.end.offset].append(each)
        for offset, folds in waiting.items():
            records, states = slice.records.since(offset), [each.state for each in folds]
            whole = decoded if len(records) == len(slice.records) else None
            outcome = step(self._job.format, states, number, records, whole, apart=self._apart)
            for each in folds:
                if (error := outcome.failures.get(each.state)) is None:
                    end = Frontier(*slice.end[:2], each.state.greatest.get(number))
                    each.advance(end, outcome.records)
                elif isinstance(error, CodeError):
                    self._fail(number, each, error, slice.end.offset)
                else:
                    self._partitions[number].waiting.add(each.table.name)
            tell(outcome)

    def _folds(self, number: int) -> list[OpenFold]:
        return self._partitions[number].changing().going() if number in self._partitions else []

    def _fail(self, number: int, fold: OpenFold, error: CodeError, end: int) -> None:
        start = fold.start.offset
        if error.offset is not None:
            start, end = error.offset, error.offset + 1
        partition = stops.partition_named(*self._job.inputs.origin(number)[:2])
        fold.fail(stops.explained(error, stops.at_offsets(start, end, partition), stops.GO_ON))

    def starts(self, number: int, offsets: range) -> dict[str, int]:
        """By name, the tables that need some of these offsets next, and from where."""
        folds = sorted(self._folds(number), key=lambda each: -each.end.offset)
        return {e.state.table.name: e.end.offset for e in folds if e.end.offset in offsets}

    def refuse(self, number: int, offsets: range, cause: str) -> None:
        """These records cannot be read, which stops each table that needs them next."""
        for each in self._folds(number):
            if each.end.offset in offsets:
                each.fail(cause)

    def try_again(self) -> None:
        """Tables whose code has said "try again" take no records until this is called."""
        for partition in self._partitions.values():
            partition.changing().waiting.clear()

    def skip(self, number: int, earliest: int, *, allowed: bool) -> list[str]:
        """The partition now begins at `earliest`: count what is gone as missing, or raise.

        It returns the names of the tables that have missed some.

        A table that is still building never stops the others, so its losses are always allowed.
        One that has stopped stays so.

        A cursor may be behind only because its report is old. So before anything is called lost,
        one more partial goes out, and the shard must have read it with the chain still alive.
        """
        partition, missed = self._partitions.get(number, Partition(number)).changing(), []
        for (id, shard), cursor in partition.cursors.items():
            behind = partition.folds[id, cursor.at.offset]
            if (start := behind.end.offset) >= earliest or behind.failure:
                continue
            if allowed or start < self._job.backfill(id).get(number, 0):
                behind.state.missing += earliest - start
                missed.append(behind.table.name)
                behind.advance(Frontier(earliest, None, behind.end.time), earliest - start)
            elif id in (self._reports[shard].stopped or ()):
                behind.fail(str(LostRangeError(self._job, id, number, range(start, earliest))))
            elif cursor.stranded_at != start:
                cursor.stranded_at, behind.due = start, True
            elif not (cursor.unread or behind.due):
                raise LostRangeError(self._job, id, number, range(start, earliest))
        return missed

    # Sending

    def _due(self) -> list[Partition]:
        return [partition for partition in self._partitions.values() if partition.outlook.due]

    @property
    def due(self) -> bool:
        return bool(self._due() or self._lost or self._untold())

    @property
    def closes_windows(self) -> bool:
        """Whether the unsent states may make a window final, or drop one."""
        return any(each.closes_windows for p in self._due() for each in p.folds.values())

    @property
    def nbytes(self) -> int:
        """About how much memory the unsent states take."""
        return sum(map(self.nbytes_of, self._partitions))

    def nbytes_of(self, number: int) -> int:
        folds = self._partitions[number].folds if number in self._partitions else {}
        return sum(each.state.nbytes for each in folds.values() if each.due)

    def flush(self, heartbeats: Mapping[int, Heartbeat] = {}) -> list[Send]:
        """Cut partials, and start again from zero. Each send must be followed by `sent`."""
        ready: dict[int, list[tuple[Cursor, Partial]]] = defaultdict(list)
        for partition in map(Partition.changing, self._due()):
            for shard, cursor, partial in list(self._cut(partition.number, partition)):
                ready[shard].append((cursor, partial))
                cursor.at = partial.end
                if partial.failure:
                    partition.put((partial.table, shard), cursor, stopped=True)
            partition.folds = {key: each for key, each in partition.folds.items() if not each.due}
            self._match_folds(partition)
        sends, roster = [], self._job.inputs.roster
        for shard in sorted({*ready, *heartbeats, *self._lost, *self._untold()}):
            partials = [partial for _, partial in ready[shard]]
            envelope = Envelope(self._unreported(shard), partials, heartbeats.get(shard))
            envelope.roster = roster if self._lacks_roster(shard) else None
            envelope.lost = self._lost.pop(shard, {})
            send = Send(shard, pack(envelope))
            sends.append(send)
            if envelope.roster:
                self._told[shard] = roster.revision, send
            for cursor, partial in ready[shard]:
                cursor.unread.append((partial.start, send))
        return sends

    def _unreported(self, shard: int) -> list[int]:
        """Inputs that were added to the job. They are told to a shard until it reports them."""
        added = self._job.inputs.numbers[len(self._job.definition.starts) :]
        reported = [self._reports[shard].frontiers.get(id) for id in self._job.tables]
        known = [frontiers for frontiers in reported if frontiers is not None] or [{}]
        return [number for number in added if any(number not in each for each in known)]

    def _lacks_roster(self, shard: int) -> bool:
        return (self._reports[shard].revision or 0) < self._job.inputs.roster.revision

    def _untold(self) -> list[int]:
        """Shards that lack the roster, and have none on its way to them.

        A deleted topic gives no more partials, so its retirement cannot wait to go with one.
        """
        untold = []
        for shard in filter(self._lacks_roster, self._reports):
            revision, send = self._told.get(shard, (0, Send(shard, b"")))
            lost = send.offset is not None and send.offset < self._reports[shard].consumed
            if lost or revision < self._job.inputs.roster.revision:
                untold.append(shard)
        return untold

    def _cut(self, number: int, partition: Partition) -> Iterator[tuple[int, Cursor, Partial]]:
        for (id, start), each in partition.folds.items():
            if not each.due:
                continue
            shards = self._job.shards_of(each.table)
            cursors = [partition.cursors.get((id, shard)) for shard in shards]
            cursors = [c if c and c.at.offset == start else None for c in cursors]
            states, active = self._dump(number, each, cursors), each.records > each.state.rejected
            for index, (shard, cursor) in enumerate(zip(shards, cursors, strict=True)):
                if cursor and each.failure:
                    failed = Partial(id, number, start, cursor.at, b"", failure=each.failure)
                    yield shard, cursor, failed
                elif cursor:
                    partial = Partial(id, number, start, each.end, states[index], active)
                    if each.table.upsert and cursor.at.time is not None:
                        partial.since = cursor.at.time
                    yield shard, cursor, partial

    def _dump(self, number: int, fold: OpenFold, cursors: list[Cursor | None]) -> list[bytes]:
        """A state for each of a table's shards that has a cursor, unless the fold has failed."""
        try:
            if not fold.failure:
                parts = zip(cursors, fold.state.split(len(cursors)), strict=True)
                return [fold.state.dump(groups) if cursor else b"" for cursor, groups in parts]
        except CodeError as error:
            if not self._apart:
                raise
            self._fail(number, fold, error, fold.end.offset)
        return []

    def sent(self, send: Send, offset: int) -> None:
        """A send's last chunk was logged at `offset`."""
        send.payload, send.offset = b"", offset
        self._repair(send.shard, ())

    # Repairing

    def hear(self, report: Report) -> None:
        known = self._reports.get(report.shard)
        if known and report is not known and report.consumed >= known.consumed:
            self._reports[report.shard] = report
            stopped = (report.stopped or {}).items()
            if lost := {id: each.unlogged for id, each in stopped if each.unlogged}:
                self._lost[report.shard] = lost
            self._repair(report.shard, self._moved(known, report))

    def _moved(self, before: Report, after: Report) -> Container[int]:
        """The partitions of which two reports may say different things."""
        if before.stopped or after.stopped or before.frontiers.keys() != after.frontiers.keys():
            return self._partitions
        tables = ((new, before.frontiers.get(id, {})) for id, new in after.frontiers.items())
        return {p for new, old in tables if new != old for p, _ in new.items() ^ old.items()}

    def _repair(self, shard: int, moved: Container[int]) -> None:
        """A worker that lacks a table reports without it, which says nothing of it."""
        report = self._reports[shard]
        consumed, stopped = report.consumed, report.stopped or {}
        for number, partition in self._partitions.items():
            if not (number in moved or partition.outlook.unread):
                continue
            partition, repaired = partition.changing(), False
            for id in filter(report.frontiers.__contains__, self._job.tables):
                key = id, shard
                aside = partition.stopped.get(key)
                if (cursor := aside or partition.cursors.get(key)) is None:
                    continue
                sent, frontier = cursor.unread, self._frontier(id, number, shard)
                cursor.unread = [e for e in sent if e[1].offset is None or e[1].offset >= consumed]
                if any(start == frontier.offset for start, _ in cursor.unread):
                    continue
                is_there = cursor.at.offset == frontier.offset
                tried = bool(aside and is_there) or any(s == frontier.offset for s, _ in sent)
                stop = id in stopped and stopped[id].holds(number, tried=tried)
                if stop != bool(aside) or not is_there:
                    partition.put(key, Cursor(frontier), stopped=stop)
                    repaired = True
                    if not stop:
                        self.repairs += 1
            if repaired:
                self._match_folds(partition)
            self._note_merged(partition)

    def _note_merged(self, partition: Partition) -> None:
        at = (self._frontier(id, partition.number, shard).offset for id, shard in partition.cursors)
        self._merged[partition.number] = min(at, default=-1)

    def merged(self) -> dict[int, int]:
        """The offset in each partition that every table has reached, but those that stopped."""
        return {number: at for number in self._partitions if (at := self._merged[number]) >= 0}
