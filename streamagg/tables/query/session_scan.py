"""Scanning sessions. They go by their start, and then by key. The latest is each key's own."""

from collections.abc import Callable

import numpy as np

from streamagg.columns.arrays import Ints, Mask
from streamagg.expressions.times import MAX_TIME, MIN_TIME
from streamagg.runtime.steps import Stride, Work
from streamagg.tables.query.key_filter import KeyFilter
from streamagg.tables.query.plan import Plan
from streamagg.tables.query.scan import Piece, Pieces, Scan
from streamagg.tables.query.spellings import cursor
from streamagg.tables.result_rows import time_in
from streamagg.tables.sessions import SessionState
from streamagg.tables.stamps import Version


class StartOrder:
    """Groups are only added, and their starts never change, so only new ones are sorted."""

    def __init__(self) -> None:
        self._order = self._starts = np.zeros(0, np.int64)

    def of(self, state: SessionState) -> tuple[Ints, Ints]:
        """The groups and their starts. There may be more than this state has."""
        if len(self._order) < len(state):
            groups, starts = _by_start(state, np.arange(len(self._order), len(state)))
            indexes = self._starts.searchsorted(starts)
            self._order = np.insert(self._order, indexes, groups)
            self._starts = np.insert(self._starts, indexes, starts)
        return self._order, self._starts


def _by_start(state: SessionState, groups: Ints) -> tuple[Ints, Ints]:
    starts = state.least[groups]
    order = np.argsort(starts, kind="stable")
    return groups[order], starts[order]


class SessionScan(Scan):
    """Its state is frozen. Among the groups with news are those that are rows no longer."""

    def __init__(
        self,
        keys: KeyFilter,
        state: SessionState,
        order: StartOrder,
        version: Version,
        news: Ints | None,
    ) -> None:
        super().__init__(keys, state.states, news)
        self._state, self._order, self._version = state, order, version

    def rows(self, plan: Plan, keys: Ints | None, work: Work) -> Pieces:
        state, among = self._state, self._news
        wanted = None if keys is None else self._mask(keys)
        if among is None and wanted is not None and plan.spellings is not None:
            among = np.flatnonzero(wanted[state.owners])
        groups, starts = self._order.of(state) if among is None else _by_start(state, among)
        done, end = starts.searchsorted(self._bounds(plan)).tolist()
        first, picked = done, self._test(plan, wanted)
        for span in Stride(work).spans(end - first):
            # Sessions that start together are looked at together, since their keys order them.
            stop = int(starts.searchsorted(starts[first + span.stop - 1], "right"))
            some, done = groups[done:stop], stop
            some = some[some < len(state)]
            some = some[picked(some)]
            present = state.are_from(self._version.first_kept, some)
            if self._news is not None and not present.all():
                yield Piece(state.session_rows(some[~present], 0), removed=True)
            rows = state.session_rows(some[present], self._version.first_open)
            yield Piece(rows, in_order=not plan.ranking)

    stored = rows

    def _bounds(self, plan: Plan) -> tuple[int, int]:
        since = MIN_TIME if plan.since is None else plan.since
        if plan.cursor is not None and not plan.ranking:
            with cursor(plan.query.after or "") as sort_key:
                since = max(since, time_in(sort_key))
        return since, MAX_TIME + 1 if plan.until is None else plan.until

    def _test(self, plan: Plan, wanted: Mask | None) -> Callable[[Ints], Mask]:
        state, after = self._state, plan.ending_after

        def picked(groups: Ints) -> Mask:
            mask = np.ones(len(groups), bool) if wanted is None else wanted[state.owners[groups]]
            if plan.query.latest:
                mask &= state.are_latest(groups)
            if after is not None:
                mask &= state.numbers(groups) >= state.windowing.first_ending_after(after)
            return mask

        return picked
