"""Scanning fixed windows, which are made from their panes a run of neighbours at a time."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints
from streamagg.columns.column import Column
from streamagg.columns.keys import _keys
from streamagg.runtime.steps import Stride, Work
from streamagg.tables.query.key_filter import KeyFilter
from streamagg.tables.query.panes import PaneRows, Panes, Run
from streamagg.tables.query.plan import Plan
from streamagg.tables.query.scan import Piece, Pieces, Scan
from streamagg.tables.query.spellings import cursor
from streamagg.tables.query.window_changes import WindowChanges
from streamagg.tables.result_rows import ResultRows, WindowRows
from streamagg.tables.stamps import Version
from streamagg.tables.windows.window import LAST

_LONGEST_RUN = 1 << 18  # rows


class FixedScan(Scan):
    def __init__(
        self,
        keys: KeyFilter,
        states: Mapping[str, States],
        panes: Panes,
        version: Version,
        news: WindowChanges | None,
    ) -> None:
        self._panes, self._windowing, self._pane_rows = panes, panes.windowing, panes.rows()
        self._version, self._window_news = version, news
        super().__init__(keys, states)

    def _windows(self, plan: Plan) -> range:
        windowing, starts = self._windowing, [self._version.first_kept]
        if plan.since is not None:
            starts.append(windowing.first_starting_from(plan.since))
        if plan.ending_after is not None:
            starts.append(windowing.first_ending_after(plan.ending_after))
        stop = LAST if plan.until is None else windowing.first_starting_from(plan.until)
        return range(max(starts), stop)

    def _cursor(self, plan: Plan) -> tuple[int, Column] | None:
        return window_in(plan.query.after) if plan.query.after else None

    def _between(self, first: int, end: int, keys: Ints | None) -> PaneRows:
        rows = self._pane_rows.between(first, end)
        return rows if keys is None else rows.take(self._mask(keys)[rows.keys])

    def rows(self, plan: Plan, keys: Ints | None, work: Work) -> Pieces:
        windowing, windows, after = self._windowing, self._windows(plan), self._cursor(plan)
        start, stop, stride = windows.start, windows.stop, Stride(work)
        if after:
            is_done = plan.ranking and not plan.per  # a page has all of a window's top rows
            start = max(start, after[0] + 1 if is_done else after[0])
        rows = self._between(windowing.first_pane(start), windowing.end_pane(stop - 1), keys)
        if self._window_news:
            rows = self._window_news.needs(rows)
        key_count = self.key_count if keys is None else len(keys)
        sizes = _growing(_LONGEST_RUN if plan.ranking else plan.room + 1, _LONGEST_RUN)
        for run in self._panes.runs(rows, start, stop, sizes, key_count):
            if plan.ranking or run.stop > run.start + 1 or len(run.rows.keys) <= plan.room + 1:
                yield from self._pieces(run, key_count, stride)
                continue
            skipped = after[1] if after and run.start == after[0] else None
            order = yield from self.keys.order.after(skipped, self.key_count)
            order, sizes_of_page = order[self._mask(run.rows.keys)[order]], _growing(plan.room + 1)
            while len(order):  # a window may have many pages of keys, and most reads want one
                some, order = np.split(order, [next(sizes_of_page)])
                part = run._replace(rows=run.rows.take(self._mask(some)[run.rows.keys]))
                yield from self._pieces(part, len(some), stride)

    def _pieces(self, run: Run, key_count: int, stride: Stride) -> Pieces:
        """A large run is made a few keys at a time."""
        size, count = len(run.rows.keys), run.stop - run.start
        cost = size + min(size * min(self._windowing.overlap, count), key_count * count)
        rows, lots = run.rows, np.zeros(size, np.uint16)
        if cost > stride.rows:
            lots = rows.keys.astype(np.uint16)
            order = np.argsort(lots, kind="stable")
            rows, lots = rows.take(order), lots[order]
            yield None
        done = 0
        for span in stride.spans(cost):
            end = int(lots.searchsorted(lots[(span.stop - 1) * size // cost], "right"))
            if done < end:
                part, done = run._replace(rows=rows.take(slice(done, end))), end
                yield Piece(self._result_rows(part), in_order=done == size)

    def _result_rows(self, run: Run) -> ResultRows:
        rows = self._panes.result_rows(run, self._version.first_open, self._states)
        if news := self._window_news:
            return rows.take(news.includes(rows.windows, self._panes.keys.find(rows.keys)))
        return rows

    def stored(self, plan: Plan, keys: Ints | None, work: Work) -> Pieces:
        """Each pane stands as a window."""
        windowing, windows = self._windowing, self._windows(plan)
        if not windows:
            return
        first, end = windowing.first_pane(windows.start), windowing.end_pane(windows.stop - 1)
        if plan.ending_after is not None and not plan.answering.table.windowing:
            first = max(first, int(windowing.panes_at(np.array([plan.ending_after]))[0]))
        rows, of_panes = self._between(first, end, keys), windowing.of_panes()
        if len(rows.keys) <= _LONGEST_RUN:  # a key's panes merge fastest together
            rows = rows.take(np.argsort(rows.keys.astype(np.uint16), kind="stable"))
        for span in Stride(work).spans(len(rows.groups)):
            groups, panes, numbers = rows.take(span)
            encoded = self._panes.keys.keys.take(numbers)
            yield Piece(WindowRows(plan.table, encoded, self._states, groups, of_panes, panes))


def window_in(text: str) -> tuple[int, Column]:
    """A cursor's window, and the rest of it."""
    with cursor(text) as sort_key:
        (window,), key = _keys.unprefixed(sort_key)
    return int(window), key


def _growing(first: int, most: int = 1 << 62) -> Iterator[int]:
    return (min(first << 2 * min(turn, 16), most) for turn in itertools.count())
