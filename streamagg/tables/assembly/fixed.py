"""Fixed windows keep their panes apart, and are assembled whenever they are read or emitted."""

from collections.abc import Iterator

import msgspec
import numpy as np

from streamagg.columns.arrays import Ints, Mask
from streamagg.columns.column import Column
from streamagg.columns.keys import _keys
from streamagg.runtime.steps import Work
from streamagg.tables.assembly.assembly import Assembly
from streamagg.tables.assembly.having import Emission
from streamagg.tables.query.fixed_scan import FixedScan, window_in
from streamagg.tables.query.key_filter import KeyFilter
from streamagg.tables.query.panes import PaneRows, Panes
from streamagg.tables.query.plan import Plan
from streamagg.tables.query.query import Query
from streamagg.tables.query.scan import Scan
from streamagg.tables.query.window_changes import WindowChanges, window_rows
from streamagg.tables.result_rows import WindowRows
from streamagg.tables.stamps import Version
from streamagg.tables.state import StoredState, TableState
from streamagg.tables.table import Table
from streamagg.tables.windows.fixed import FixedWindowing
from streamagg.tables.windows.window import FIRST, LAST


def _windowing(table: Table) -> FixedWindowing:
    assert isinstance(table.windowing, FixedWindowing)
    return table.windowing


class FixedAssembly(Assembly):
    def _hold(self, state: TableState) -> None:
        self._windowing = _windowing(state.table)
        self.state, self._panes = state, Panes(state, self._windowing)
        self._keys = KeyFilter(self._panes.keys)

    def _panes_from(self, window: int) -> PaneRows:
        rows = self._panes.rows()
        return rows.take(slice(rows.count_before(self._windowing.first_pane(window)), None))

    def overdue(self, stored: StoredState) -> tuple[Mask, int]:
        """A record is, if its earliest window has been dropped."""
        window_of, first_kept = self._windowing.first_window, self.first_kept()
        count = sum(n for pane, n in stored.arrivals.items() if window_of(pane) < first_kept)
        return window_of(_keys.unprefixed(stored.keys)[0]) < first_kept, count

    def forget(self, floor: int) -> None:
        if floor > self.watermark.floor:
            self.watermark.floor = floor
            self.trim(floor)

    def trim(self, floor: int) -> None:
        kept = self._panes_from(floor).groups
        if len(self.state) and 2 * len(kept) <= len(self.state):
            self._keep(kept)

    def scan(self, since: Version | None, work: Work) -> Scan:
        news = None
        if since is not None:
            changed, closed = self.stamps.mask_since(since.merges), since.first_open
            news = WindowChanges(self._panes, changed, range(closed, self.first_open()))
        return FixedScan(self._keys, self.state.snapshot(work), self._panes, self.version(), news)

    def row_count(self) -> int:
        return len(self._panes_from(self.first_kept()).groups)

    def newest_pane(self) -> int | None:
        panes = self._panes_from(self.first_kept()).panes
        return int(panes[-1]) if len(panes) else None

    @staticmethod
    def pin_latest(plan: Plan, newest: int | None) -> Query:
        """It is the window that ends with that pane or, for a later page, the first page's."""
        query, windowing = plan.query, _windowing(plan.table)
        if newest is None:
            return query
        window = windowing.first_window(newest)
        if query.after and plan.answering.table.windowing:
            window = window_in(query.after)[0]
        since, until = windowing.starts(np.array([window, window + 1])).to_list()
        return msgspec.structs.replace(query, latest=False, since=since, until=until)

    @staticmethod
    def covered(plan: Plan, first_kept: int, newest: int | None) -> list[str]:
        whole = _windowing(plan.table)
        parts = whole if plan.answering.table.windowing else whole.of_panes()
        back, now = whole.panes_at(np.array([plan.ending_after, plan.query.now])).tolist()
        first = max(parts.first_pane(parts.first_window(back)), whole.first_pane(first_kept))
        end = parts.end_pane(parts.last_window(now if newest is None else max(now, newest)))
        return whole.of_panes().starts(np.array([min(first, end), end])).to_list()

    @staticmethod
    def kept_since(table: Table, first_kept: int) -> str | None:
        if first_kept == FIRST:
            return None
        return str(_windowing(table).starts(np.array([first_kept])).to_list()[0])

    def _changes(self, *, everything: bool, final_only: bool) -> Iterator[Emission]:
        """Each window is sent as final before it is dropped, however short its stay."""
        floor, first_open, first_kept = self.watermark.floor, self.first_open(), self.first_kept()
        announced = floor if everything else max(floor, self._announced)
        panes, since, changed = self._panes, self._emitted, None
        self._emitted = self.stamps.merges
        if not everything and since < self._emitted:
            flags = self.stamps.mask_since(since)
            changed = panes.rows().take(flags[panes.rows().groups]) if flags.any() else None
        if changed:
            yield from map(Emission, window_rows(panes, floor, announced, self.first_open, changed))
        yield from map(Emission, window_rows(panes, announced, first_open, self.first_open))
        self._announced = first_open
        for results in window_rows(panes, floor, first_kept, self.first_open):
            yield Emission(results, dropped=True)
        if (changed or everything) and not (final_only and self._windowing.grace is not None):
            start = max(floor, first_open)
            for results in window_rows(panes, start, LAST, self.first_open, changed):
                yield Emission(results, may_wait=self._windowing.overlap > 1)
        self.forget(first_kept)

    def result_rows(self, groups: Ints) -> WindowRows:
        """Each pane stands as a window."""
        panes, keys = _keys.unprefixed(self.state.keys_of(groups))
        windowing = self._windowing.of_panes()
        return WindowRows(self.table, keys, self.state.states, groups, windowing, panes)

    def comparable(self, first_kept: int, *, overdue: bool) -> Ints:
        return np.sort(self._panes_from(first_kept).groups)

    def pane_keys(self, groups: Ints, keys: Column) -> tuple[Ints, Column]:
        panes = _keys.unprefixed(self.state.keys_of(groups))[0]
        return np.arange(len(groups)), _keys.prefixed(panes, keys)
