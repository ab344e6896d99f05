"""A trailing table has a row for each key that has a pane in its span: the `comb` of those panes.

A row changes when one of its panes does, and when the span leaves one.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints, Mask
from streamagg.columns.column import Column
from streamagg.columns.keys import _keys
from streamagg.runtime.steps import Work
from streamagg.tables import result_rows
from streamagg.tables.assembly.fixed import FixedAssembly
from streamagg.tables.assembly.having import Emission
from streamagg.tables.query.fixed_scan import FixedScan
from streamagg.tables.query.key_filter import KeyFilter
from streamagg.tables.query.panes import Panes, Run
from streamagg.tables.query.plan import Plan
from streamagg.tables.query.scan import Piece, Pieces, Scan
from streamagg.tables.result_rows import ResultRows
from streamagg.tables.stamps import NEVER, Version
from streamagg.tables.state import StoredState
from streamagg.tables.table import Table
from streamagg.tables.windows.window import FIRST

_MOST_BATCHES = 16  # in a round of emitting, since each looks through all the panes


class TrailingAssembly(FixedAssembly):
    removes_rows = True
    _counted: tuple[Version, int] | None = None

    def _keep(self, groups: Ints) -> None:
        super()._keep(groups)
        self.stamps.disown_versions()

    def overdue(self, stored: StoredState) -> tuple[Mask, int]:
        """A record is late if only the clock, and no other record, has moved the span past it."""
        windowing, first = self._windowing, self._windowing.first_pane(self.first_kept())
        newest = max([*self.state.greatest.values(), *stored.greatest.values()])
        by_records = windowing.first_pane(windowing.first_ending_after(newest))
        count = sum(n for pane, n in stored.arrivals.items() if by_records <= pane < first)
        return _keys.unprefixed(stored.keys)[0] < first, count

    def _keys_with_news(self, since: Version) -> Ints:
        rows, found = self._panes_from(since.first_kept), np.zeros(len(self._panes.keys), bool)
        left = rows.count_before(self._windowing.first_pane(self.first_kept()))
        found[rows.keys[:left]] = True
        found[rows.keys[self.stamps.mask_since(since.merges)[rows.groups]]] = True
        return np.flatnonzero(found)

    def scan(self, since: Version | None, work: Work) -> Scan:
        news = None if since is None else self._keys_with_news(since)
        return _TrailingScan(
            self._keys, self.state.snapshot(work), self._panes, self.version(), news
        )

    def row_count(self) -> int:
        if self._counted is None or self._counted[0] != self.version():
            keys = self._panes_from(self.first_kept()).keys
            self._counted = self.version(), int(np.count_nonzero(np.bincount(keys)))
        return self._counted[1]

    @staticmethod
    def kept_since(table: Table, first_kept: int) -> str | None:
        return None

    def _changes(self, *, everything: bool, final_only: bool) -> Iterator[Emission]:
        since, floor = NEVER if everything else self._emitted, self.watermark.floor
        self._emitted, first_kept = self.stamps.merges, self.first_kept()
        if since == self._emitted and floor == first_kept:
            return
        keys = self._keys_with_news(Version(since, FIRST, floor))
        size = max(result_rows.ROWS_AT_ONCE, len(keys) // _MOST_BATCHES)
        for start in range(0, len(keys), size):
            window = self.first_kept()
            rows = self._panes_from(window)
            some = keys[start : start + size]
            run = Run(window, window + 1, rows.take(np.isin(rows.keys, some, kind="table")))
            gone = _bare(self.table, self._panes, np.setdiff1d(some, run.rows.keys))
            if len(run.rows.keys):
                yield Emission(_assembled(self._panes, run, self.state.states))
            if len(gone):
                yield Emission(gone, dropped=True)
        self.forget(first_kept)


class _TrailingScan(FixedScan):
    def __init__(
        self,
        keys: KeyFilter,
        states: Mapping[str, States],
        panes: Panes,
        version: Version,
        news: Ints | None,
    ) -> None:
        super().__init__(keys, states, panes, version, None)
        self._news = news

    def _windows(self, plan: Plan) -> range:
        return range(self._version.first_kept, self._version.first_kept + 1)

    def _cursor(self, plan: Plan) -> tuple[int, Column] | None:
        if plan.cursor is None or plan.ranking:
            return None
        return self._version.first_kept, plan.cursor

    def rows(self, plan: Plan, keys: Ints | None, work: Work) -> Pieces:
        if self._news is not None:
            keys = self._news if keys is None else np.intersect1d(keys, self._news)
            first = self._windowing.first_pane(self._version.first_kept)
            kept = self._pane_rows.keys[self._pane_rows.count_before(first) :]
            yield Piece(_bare(plan.table, self._panes, keys[~self._mask(kept)[keys]]), removed=True)
        yield from super().rows(plan, keys, work)

    def _result_rows(self, run: Run) -> ResultRows:
        return _assembled(self._panes, run, self._states)


def _assembled(panes: Panes, run: Run, states: Mapping[str, States]) -> ResultRows:
    rows = panes.result_rows(run, FIRST, states)
    return ResultRows(rows.table, rows.keys, rows.states, rows.groups)


def _bare(table: Table, panes: Panes, keys: Ints) -> ResultRows:
    return ResultRows(table, panes.keys.keys.take(keys), {}, keys)
