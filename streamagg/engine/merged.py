"""One table's part of a shard: what has been merged, and which of its rows have changed."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamagg.columns.arrays import Ints, grown
from streamagg.columns.column import INT, Column
from streamagg.engine.answer import Reading, Wanted
from streamagg.engine.messages import Frontier
from streamagg.engine.position import Position
from streamagg.expressions.times import read_times
from streamagg.tables.panes import Panes
from streamagg.tables.query import Query, Row
from streamagg.tables.reading import Reader
from streamagg.tables.sheet import ROWS_AT_ONCE, Sheet
from streamagg.tables.state import StoredState, TableState
from streamagg.tables.table import Table
from streamagg.tables.watermark import Quiet, Watermark
from streamagg.tables.window import FIRST, LAST, Windowing
from streamagg.tables.window_changes import sheets
from streamagg.tables.window_reading import WindowReader


class StoredTable(NamedTuple):
    frontiers: dict[int, Frontier]
    pieces: list[bytes]
    watermark: Watermark | None = None


class Change(NamedTuple):
    """Rows for the results topic."""

    sheet: Sheet
    dropped: bool = False
    may_wait: bool = False  # they are of open hopping windows, which outnumber their records


def new_merged(state: TableState, starts: dict[int, int], *, emitting: bool = False) -> "Merged":
    frontiers = {partition: Frontier(offset) for partition, offset in starts.items()}
    if windowing := state.table.windowing:
        return MergedWindows(state, frontiers, windowing, emitting=emitting)
    return Merged(state, frontiers)


class Merged:
    def __init__(self, state: TableState, frontiers: dict[int, Frontier]) -> None:
        self.frontiers = frontiers
        self._stored_bytes = 0  # at the last checkpoint, which is the only measure of an object
        self._hold(state)

    def _hold(self, state: TableState) -> None:
        self.state, self._changed = state, np.ones(len(state), bool)
        self._reader: Reader | WindowReader = Reader(state)

    @property
    def table(self) -> Table:
        return self.state.table

    @property
    def position(self) -> Position:
        return Position({p: frontier.offset for p, frontier in self.frontiers.items()})

    def merge(self, partition: int, end: Frontier, stored: StoredState) -> None:
        self._comb(stored)
        self.frontiers[partition] = end

    def _comb(self, stored: StoredState) -> None:
        groups = self.state.comb(stored)
        self._changed = grown(self._changed, len(self.state))
        self._changed[groups] = True

    def excuse(self, partition: int, quiet: Quiet) -> None:
        """The partition had nothing to read at its frontier."""

    def store(self) -> StoredTable:
        pieces = list(self.state.pieces())
        self._stored_bytes = sum(map(len, pieces))
        return StoredTable(self.frontiers, pieces)

    def restore(self, stored: StoredTable) -> None:
        self.frontiers, self._stored_bytes = stored.frontiers, sum(map(len, stored.pieces))
        for piece in stored.pieces:
            self._comb(StoredState.load(self.table, piece))

    def read(self, wanted: Wanted) -> Reading:
        state = self.state
        rows: list[Row] = self._reader.read(wanted) if isinstance(wanted, Query) else []
        return Reading(
            position=self.position,
            rows=rows,
            row_count=len(state),
            state_bytes=max(state.nbytes, self._stored_bytes),
            rejected=state.rejected,
            rejects=state.rejects,
            missing=state.missing,
            late=state.late,
            state=state.dump(np.arange(len(state))) if wanted == "snapshot" else b"",
        )

    def _take_changed(self, *, everything: bool) -> Ints:
        groups = np.arange(len(self.state)) if everything else np.flatnonzero(self._changed)
        self._changed[groups] = False
        return groups

    def changes(self, *, everything: bool, final_only: bool = False) -> Iterator[Change]:
        """The rows changed since the last call. Asking for the next means that the last are sent.

        Merging may go on between two of them.
        """
        groups = self._take_changed(everything=everything)
        for start in range(0, len(groups), ROWS_AT_ONCE):
            yield Change(self.state.sheet(groups[start : start + ROWS_AT_ONCE]))


class MergedWindows(Merged):
    """If it is `emitting`, panes outlast their windows until `changes` has told of their end."""

    def __init__(
        self,
        state: TableState,
        frontiers: dict[int, Frontier],
        windowing: Windowing,
        *,
        emitting: bool,
    ) -> None:
        self._windowing, self._emitting, self.watermark = windowing, emitting, Watermark()
        self._announced = FIRST  # windows before this one have been emitted as final
        super().__init__(state, frontiers)
        self._advance()

    def _hold(self, state: TableState) -> None:
        super()._hold(state)
        self._panes = Panes(state, self._windowing)
        self._reader = WindowReader(self._panes, self.watermark)

    def _first_open(self) -> int:
        return self.watermark.first_open(self._windowing)

    def _first_kept(self) -> int:
        return self.watermark.first_kept(self._windowing)

    @property
    def has_dropped(self) -> bool:
        return self.watermark.floor > FIRST

    def gone(self, starts: Column) -> NDArray[np.bool_]:
        """Which of these texts are the start of a window whose rows have been dropped."""
        times = read_times(starts, self._windowing.zone)
        gone: NDArray[np.bool_] = times.kinds == INT
        windows = self._windowing.last_window(self._windowing.panes_at(times.cells[gone]))
        gone[gone.copy()] = windows < self.watermark.floor
        return gone

    def merge(self, partition: int, end: Frontier, stored: StoredState) -> None:
        if stored.arrivals:
            oldest = self._windowing.first_pane(self._first_kept())
            self.watermark.overdue += sum(n for pane, n in stored.arrivals.items() if pane < oldest)
        super().merge(partition, end, stored)
        self.watermark.quiet.pop(partition, None)
        self._advance()

    def excuse(self, partition: int, quiet: Quiet) -> None:
        self.frontiers.setdefault(partition, Frontier(0))
        self.watermark.excuse(partition, quiet, self.state.greatest, self.frontiers)
        self._advance()

    def _advance(self) -> None:
        self.watermark.advance(self.state.greatest, self.frontiers)
        if not self._emitting:
            self._forget(self._first_kept())

    def _forget(self, floor: int) -> None:
        """Copying the panes that are left is paid for by dropping as many."""
        if floor <= self.watermark.floor:
            return
        self.watermark.floor, rows = floor, self._panes.rows()
        gone = rows.place(self._windowing.first_pane(floor))
        if gone and 2 * gone >= len(self.state):
            groups = rows.groups[gone:]
            changed = self._changed[groups]
            self._hold(self.state.only(groups))
            self._changed = changed

    def store(self) -> StoredTable:
        return super().store()._replace(watermark=self.watermark)

    def restore(self, stored: StoredTable) -> None:
        self.watermark = stored.watermark or Watermark()
        self._hold(self.state)
        super().restore(stored)

    def read(self, wanted: Wanted) -> Reading:
        oldest, rows = self._windowing.first_pane(self._first_kept()), self._panes.rows()
        kept = len(rows.panes) - rows.place(oldest)
        return msgspec.structs.replace(
            super().read(wanted),
            row_count=kept,
            late=self.state.late + self.watermark.overdue,
            first_kept=self._first_kept(),
            newest_pane=int(rows.panes[-1]) if kept else None,
        )

    def changes(self, *, everything: bool, final_only: bool = False) -> Iterator[Change]:
        """Each window is sent as final before it is dropped, however short its stay."""
        floor, first_open, first_kept = self.watermark.floor, self._first_open(), self._first_kept()
        announced = floor if everything else max(floor, self._announced)
        panes, flags, changed = self._panes, self._changed, None
        if not everything:
            changed = panes.rows().take(flags[panes.rows().groups]) if flags.any() else None
        flags[:] = False
        if changed:
            yield from map(Change, sheets(panes, floor, announced, self._first_open, changed))
        yield from map(Change, sheets(panes, announced, first_open, self._first_open))
        self._announced = first_open
        for sheet in sheets(panes, floor, first_kept, self._first_open):
            yield Change(sheet, dropped=True)
        if (changed or everything) and not (final_only and self._windowing.grace is not None):
            for sheet in sheets(panes, max(floor, first_open), LAST, self._first_open, changed):
                yield Change(sheet, may_wait=self._windowing.overlap > 1)
        self._forget(first_kept)
