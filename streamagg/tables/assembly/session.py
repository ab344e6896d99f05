"""Sessions are assembled as their panes are merged, and each is closed and evicted whole."""

from collections.abc import Callable, Iterator

import numpy as np

from streamagg.columns.arrays import Ints, Mask, grown
from streamagg.columns.column import Column
from streamagg.columns.keys import _keys
from streamagg.runtime.steps import Work
from streamagg.tables.assembly.assembly import Assembly
from streamagg.tables.assembly.having import Emission
from streamagg.tables.query.key_filter import KeyFilter
from streamagg.tables.query.plan import Plan
from streamagg.tables.query.scan import Scan
from streamagg.tables.query.session_scan import SessionScan, StartOrder
from streamagg.tables.result_rows import ROWS_AT_ONCE, SessionRows, after_times
from streamagg.tables.sessions import SessionState
from streamagg.tables.stamps import Version
from streamagg.tables.state import StoredState, TableState
from streamagg.tables.windows.session import LEAST, RECORDS, SessionWindowing, extents_of
from streamagg.tables.windows.watermark import Watermark
from streamagg.tables.windows.window import FIRST

_LOOKS_IN_A_GAP = 8  # at how many sessions have been dropped, as event time moves on


class SessionAssembly(Assembly):
    removes_rows = True
    state: SessionState

    def __init__(self, state: TableState, watermark: Watermark) -> None:
        windowing = state.table.windowing
        assert isinstance(windowing, SessionWindowing)
        self._windowing, sessions = windowing, SessionState(state.table, windowing)
        for piece in state.pieces():
            sessions.comb(StoredState.load(state.table, piece))
        super().__init__(sessions, watermark)
        # This copy has emitted these rows, and no tombstone for them since.
        self._in_topic: Mask = np.zeros(len(sessions), bool)

    def _hold(self, state: TableState) -> None:
        assert isinstance(state, SessionState)
        self.state, self._keys, self._order = state, KeyFilter(state.index), StartOrder()

    def _keep(self, groups: Ints) -> None:
        self._in_topic = self._in_topic[groups]
        super()._keep(groups)

    def comb(self, stored: StoredState) -> None:
        super().comb(stored)
        self._in_topic = grown(self._in_topic, len(self.state))

    def overdue(self, stored: StoredState) -> tuple[Mask, int]:
        """A record that could belong to a dropped session is late, and its pane goes with it."""
        panes = extents_of(stored.states)
        overdue = panes[:, LEAST] < self._windowing.end_before(self.first_kept())
        return overdue, int(panes[overdue, RECORDS].sum())

    def forget(self, floor: int) -> None:
        before, stride = self.watermark.floor, self._windowing.gap // _LOOKS_IN_A_GAP
        self.watermark.floor = floor = max(floor, before)
        if floor // stride > before // stride or 2 * self.state.removals >= len(self.state):
            self.trim(floor)

    def trim(self, floor: int) -> None:
        gone = self.state.removals + len(self.state.numbered(FIRST, floor))
        if gone and 2 * gone >= len(self.state):
            groups = np.arange(len(self.state))
            # A row that was removed during the last round has yet to get its tombstone.
            self._keep(groups[self.state.are_from(floor, groups) | self._in_topic[groups]])
            self.stamps.disown_versions()

    def scan(self, since: Version | None, work: Work) -> Scan:
        now, news = self.version(), None
        if since:
            closed = self.state.numbered(since.first_open, now.first_open)
            dropped = self.state.numbered(since.first_kept, now.first_kept)
            news = _union(self.stamps.since(since.merges), closed, dropped)
        return SessionScan(self._keys, self.state.frozen(work), self._order, now, news)

    def row_count(self) -> int:
        dropped = self.state.numbered(FIRST, self.first_kept())
        return len(self.state) - self.state.removals - len(dropped)

    @staticmethod
    def covered(plan: Plan, first_kept: int, newest: int | None) -> list[str]:
        """A session that ends after the first is whole, however long before that it began."""
        windowing = plan.table.windowing
        assert isinstance(windowing, SessionWindowing)
        return windowing.spelt(np.array([plan.ending_after, plan.query.now])).to_list()

    def _changes(self, *, everything: bool, final_only: bool) -> Iterator[Emission]:
        """Each session is sent as final before it is dropped, however short its stay."""
        floor, first_open, first_kept = self.watermark.floor, self.first_open(), self.first_kept()

        def belong(groups: Ints) -> Mask:
            kept = self.state.are_from(floor, groups)
            if final_only and self._windowing.grace is not None:
                kept &= self.state.numbers(groups) < self.first_open()
            return kept

        closed = self.state.numbered(max(floor, self._announced), first_open)
        yield from self._emit(_union(self._take_changed(everything=everything), closed), belong)
        self._announced = first_open
        dropped = self.state.numbered(floor, first_kept)
        yield from self._emit(dropped, lambda groups: np.zeros(len(groups), bool))
        self.forget(first_kept)

    def _emit(self, groups: Ints, belong: Callable[[Ints], Mask]) -> Iterator[Emission]:
        """The rows that `belong` in the topic, and tombstones for the others that are in it."""
        for start in range(0, len(groups), ROWS_AT_ONCE):
            some = groups[start : start + ROWS_AT_ONCE]
            if len(gone := some[self._in_topic[some] & ~belong(some)]):
                self._in_topic[gone] = False
                yield Emission(self.result_rows(gone), dropped=True)
            if len(some := some[belong(some)]):
                self._in_topic[some] = True
                yield Emission(self.result_rows(some))

    def result_rows(self, groups: Ints) -> SessionRows:
        return self.state.session_rows(groups, self.first_open())

    def comparable(self, first_kept: int, *, overdue: bool) -> Ints:
        """An overdue pane ends within a gap of the dropped sessions, and reaches one gap more."""
        groups = np.arange(len(self.state))
        groups = groups[self.state.are_from(first_kept, groups)]
        if overdue:
            clear = self._windowing.end_before(first_kept) + 2 * self._windowing.gap
            groups = groups[self.state.least[groups] >= clear]
        return groups

    def first_needed(self) -> int:
        starts = self.state.least[self.comparable(self.first_kept(), overdue=False)]
        if not len(starts):
            return self.first_kept()
        return min(self.first_kept(), self._windowing.first_ending_after(int(starts.min())))

    def identities(self, groups: Ints) -> Column:
        rows = self.result_rows(groups)
        return after_times(rows.least, after_times(rows.greatest, rows.keys))

    def pane_keys(self, groups: Ints, keys: Column) -> tuple[Ints, Column]:
        rows = self.result_rows(groups)
        first, last = map(self._windowing.panes_at, (rows.least, rows.greatest))
        places = np.repeat(np.arange(len(groups)), last - first + 1)
        steps = np.arange(len(places)) - places.searchsorted(places)
        return places, _keys.prefixed(first[places] + steps, keys.take(places))


def _union(*sorted_groups: Ints) -> Ints:
    """A stable sort merges sorted runs in linear time."""
    groups = np.sort(np.concatenate(sorted_groups), kind="stable")
    return groups[np.diff(groups, prepend=-1) > 0]
