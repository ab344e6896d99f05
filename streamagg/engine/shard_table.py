"""One table's part of a shard: what has been merged, and which of its rows have changed."""

from collections.abc import Iterator, Mapping
from typing import cast

import msgspec

from streamagg.algebra.failures import CodeError
from streamagg.engine import stops
from streamagg.engine.checkpoints import StoredTable, TableHead
from streamagg.engine.messages import Frontier, Heartbeat, Partial, Stopped
from streamagg.engine.reading import Reading, RowsSince, Wanted
from streamagg.engine.stops import Stops
from streamagg.errors import StreamaggError
from streamagg.job.position import Position, unlabelled
from streamagg.job.roster import Roster
from streamagg.runtime.steps import Steps, Work
from streamagg.tables.assembly.choosing import assembly_of
from streamagg.tables.assembly.having import Emission
from streamagg.tables.query.plan import Plan
from streamagg.tables.query.query import Query
from streamagg.tables.query.reading import read
from streamagg.tables.state import StoredState, TableState
from streamagg.tables.table import Table
from streamagg.tables.windows.watermark import Watermark

_NO_POSITION: tuple[dict[int, Frontier], Position] = {}, Position()


class ShardTable:
    def __init__(self, state: TableState, starts: Mapping[int, int]) -> None:
        self.frontiers = {partition: Frontier(offset) for partition, offset in starts.items()}
        self._start = Position({partition: at for partition, at in starts.items() if at})
        self._roster, self._cached_position = Roster(), _NO_POSITION
        self._stored_bytes = 0  # at the last checkpoint
        self._partial_bytes: dict[int, int] = {}  # of each partition's latest
        self._assembly = assembly_of(state.table)(state, Watermark())
        self._stops = Stops()
        self._unreadable = ""  # why this owner's code cannot read the state, if so
        self._unloaded: StoredTable | None = None  # the state, if it cannot even load it
        self._exhausted = False

    @property
    def state(self) -> TableState:
        return self._assembly.state

    @property
    def table(self) -> Table:
        return self.state.table

    @property
    def nbytes(self) -> int:
        """Objects are weighed by samples, which may miss a large one that a checkpoint has met."""
        return max(self.state.nbytes, self._stored_bytes)

    @property
    def position(self) -> Position:
        """It is far quicker to compare the frontiers than to make it again."""
        if self._cached_position[0] != self.frontiers:
            offsets = {p: each.offset for p, each in self.frontiers.items()}
            self._cached_position = dict(self.frontiers), self._roster.position(offsets)
        return self._cached_position[1]

    @property
    def live_inputs(self) -> dict[int, Frontier]:
        """Those that hold windows open: all but the partitions of deleted topics."""
        return {p: each for p, each in self.frontiers.items() if p not in self._roster.retired}

    def is_behind(self, others: Mapping[int, Frontier]) -> bool:
        """Whether any of another copy's frontiers is further."""
        ours = self.frontiers
        return any(each.offset > ours.get(p, Frontier(0)).offset for p, each in others.items())

    def set_roster(self, roster: Roster) -> None:
        self._roster, self._cached_position = roster, _NO_POSITION

    def _named(self, input: int) -> str:
        return stops.partition_named(*unlabelled(self._roster.label(input)))

    # Stopping

    @property
    def stopped(self) -> str:
        """Why the table refuses reads, if it does."""
        cause = self._stops.lost or self._unreadable or self._stops.cause
        return cause and f"table {self.table.name!r} has stopped: {cause}"

    @property
    def has_rows(self) -> bool:
        """Once it is false, it stays so for this owner."""
        return not (self._stops.lost or self._unreadable)

    @property
    def is_unloaded(self) -> bool:
        """If so, it is stored as it was, and the partials since must be kept with it."""
        return self._unloaded is not None

    def run_out_of_memory(self) -> None:
        """A merge may be half done, even in a read. So nothing more is read, stored or reported."""
        self._exhausted, self._unreadable = True, "its worker has run out of memory"

    def _check_memory(self) -> None:
        if self._exhausted:
            raise MemoryError

    def report(self) -> Stopped | None:
        self._check_memory()
        if self._stops.lost or self._unloaded:
            return Stopped(None, "" if self._stops.logged else self._stops.lost)
        return Stopped(sorted(self._stops.failures)) if self._stops else None

    def lose(self, cause: str, *, logged: bool) -> None:
        """Two owners may meet a failure at different moments. The first cause logged holds."""
        if not self._stops.lost or (logged and not self._stops.logged):
            self._stops, self._unloaded = Stops(cause, logged), None
            self._discard()

    def _discard(self) -> None:
        self._assembly = assembly_of(self.table)(TableState(self.table), Watermark())
        self._stored_bytes = 0

    def _lose_to(self, error: CodeError, where: str = "") -> None:
        self.state.blame(error)
        remedy = f"Its state is lost. Mend the code, {stops.rebuild(self.table.name)}"
        self.lose(stops.explained(error, where or self._so_far(), remedy), logged=False)

    def _so_far(self) -> str:
        return f"in the records before position {self.position}"

    def fail_reading(self, error: CodeError, *, asked_for: bool = False) -> None:
        """Some merging waits for a read. Copies that were `asked_for` by a query stop no table."""
        if self.state.blame(error) and error.method == "comb":
            self._lose_to(error)
        elif not (asked_for or self._unreadable):
            self._keep_unread(error)

    def _keep_unread(self, error: Exception) -> None:
        remedy = f"{stops.GO_ON}. If its states cannot be mended, {stops.rebuild(self.table.name)}"
        self._unreadable = stops.explained(error, self._so_far(), remedy)
        self._assembly.stamps.disown_versions()  # so subscribers ask again, and hear of it

    def _fail(self, partition: int, cause: str) -> None:
        self._stops.failures[partition] = cause
        self._assembly.stamps.disown_versions()

    # Merging

    def take(self, partial: Partial) -> str | None:
        """Take a partial that starts at its frontier. Returns why, if it does not load."""
        self._check_memory()
        if self._stops.lost or self._unloaded:
            return None
        if partial.failure:
            self._fail(partial.partition, partial.failure)
            return None
        try:
            stored = StoredState.load(self.table, partial.state)
        except MemoryError:
            raise
        except Exception as error:
            if self.table.users_columns:  # a built-in's state fails only if it is damaged
                cause = stops.explained(error, self._offsets(partial), stops.GO_ON)
                self._fail(partial.partition, cause)
            return f"a state of table {self.table.name!r} does not load: {error!r}"
        try:
            self.merge(partial, stored)
        except MemoryError:
            self.run_out_of_memory()
            raise
        except CodeError as error:
            self._lose_to(error, self._offsets(partial))
        return None

    def _offsets(self, partial: Partial) -> str:
        return stops.at_offsets(partial.start, partial.end.offset, self._named(partial.partition))

    def merge(self, partial: Partial, stored: StoredState) -> None:
        self._comb(stored)
        self.frontiers[partial.partition] = partial.end
        self._partial_bytes[partial.partition] = len(partial.state)
        self._stops.failures.pop(partial.partition, None)

    def _comb(self, stored: StoredState) -> None:
        self._assembly.comb(stored)

    def mark_idle(self, heartbeat: Heartbeat, lead: int) -> None:
        """Only windows care."""

    def finish(self) -> None:
        """The log has ended for good."""

    # Checkpoints

    def store(self, id: str) -> Iterator[TableHead | bytes]:
        """Windows may be dropped meanwhile: the head and the state are both of one moment."""
        if self._unloaded:
            yield from self._unloaded.parts(id)
            return
        state, size = self.state, 0
        yield TableHead(id, self.frontiers, self._stored_watermark(), self._stops or msgspec.UNSET)
        try:
            pieces = state.pieces()
            while not self._stops.lost and (piece := next(pieces, None)):  # a read may lose it
                size += len(piece)
                yield piece
        except CodeError as error:
            self._lose_to(error)
        self._check_memory()
        if self._stops.lost:
            yield TableHead(id, self.frontiers, None, self._stops)
        else:
            self._stored_bytes = size

    def _stored_watermark(self) -> Watermark | None:
        return None

    def restoring(self, stored: StoredTable) -> Iterator[None]:
        """A piece in each step."""
        self.frontiers, self._stored_bytes = stored.frontiers, sum(map(len, stored.pieces))
        self._assembly = assembly_of(self.table)(self.state, stored.watermark or Watermark())
        self._stops = stored.stops or Stops()
        try:
            for piece in stored.pieces:
                state = StoredState.load(self.table, piece)
                if state.stopped:
                    self.lose(state.stopped.partition(" has stopped: ")[2], logged=True)
                    return
                self._assembly.comb(state)
                yield
        except MemoryError:
            raise
        except Exception as error:
            self._discard()
            self._unloaded = stored
            self._keep_unread(error)

    # Reading

    def reading(self, wanted: Wanted, work: Work) -> Steps[Reading]:
        """All of it is as of its first step. Only the counts of a stopped table can be read."""
        if wanted == "counts":
            return self._counts()
        steps = self._reading(wanted, work)
        try:
            while not self.stopped:  # another read may spoil the states between two steps
                next(steps)
                yield
        except StopIteration as done:
            return cast(Reading, done.value)
        except MemoryError:
            self.run_out_of_memory()
            raise
        except CodeError as error:
            query = wanted.query if isinstance(wanted, RowsSince) else wanted
            self.fail_reading(error, asked_for=not isinstance(query, Query) or _merges(query))
            if not self.stopped:
                error.table = self.table.name
                raise
        raise StreamaggError(self.stopped)

    def _reading(self, wanted: Wanted, work: Work) -> Steps[Reading]:
        assembly, state, counts = self._assembly, self.state, self._counts()
        if isinstance(wanted, str):
            counts.state = state.dump(state.groups())
            return counts
        query, versions = (
            (wanted.query, wanted.versions) if isinstance(wanted, RowsSince) else (wanted, {})
        )
        plan, since = Plan(self.table, query), versions.get(assembly.stamps.id)
        counts.reset = (
            bool(versions) and since is None and (assembly.removes_rows or plan.tests_rows)
        )
        if not counts.reset:
            found = yield from read(
                assembly.scan(since, work), plan, work, of_changes=since is not None
            )
            counts.rows, counts.rolled, counts.spelling = found
        return counts

    def _counts(self) -> Reading:
        assembly, state = self._assembly, self.state
        return Reading(
            position=self.position,
            start=self._roster.position(self._start),
            row_count=assembly.row_count(),
            state_bytes=self.nbytes,
            rejected=state.rejected,
            rejects=self._roster.rejects(state.rejects),
            missing=state.missing,
            late=state.late,
            watermark=assembly.watermark.time,
            first_kept=assembly.first_kept(),
            newest_pane=assembly.newest_pane(),
            versions={assembly.stamps.id: assembly.version()},
            partial_bytes=self._roster.position(self._partial_bytes),
            stopped=self.stopped,
            failed_results=list(self.table.failed_results or ()),
        )

    @property
    def moment(self) -> tuple[int, int]:
        """While it stays the same, there are no `changes`. Any thread may ask."""
        return self._assembly.stamps.merges, self._assembly.watermark.time

    @property
    def floor(self) -> int:
        """The windows before this one are gone, even from the results topic."""
        return self._assembly.watermark.floor

    def stand_by(self, floor: int) -> None:
        """Another copy emits, and has this `floor`. Free what this one has kept only to emit it."""

    def changes(self, *, everything: bool, final_only: bool = False) -> Iterator[Emission]:
        """The rows changed since the last call. Asking for the next means that the last are sent.

        Merging may go on between two of them.
        """
        return self._assembly.changes(everything=everything, final_only=final_only)


def _merges(query: Query) -> bool:
    """Whether it merges states that the table itself keeps apart."""
    return query.rollup is not None or query.last is not None
