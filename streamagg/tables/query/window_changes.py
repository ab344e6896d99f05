"""The rows of a range of windows, or only those that have changed, a bounded batch at a time."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from streamagg.columns.arrays import Ints, Mask
from streamagg.tables.query.panes import PaneRows, Panes
from streamagg.tables.result_rows import ROWS_AT_ONCE, WindowRows

_SHARING = 16  # windows that a batch should have room for, since they share their merges


def window_rows(
    panes: Panes,
    start: int,
    stop: int,
    first_open: Callable[[], int],
    changed: PaneRows | None = None,
) -> Iterator[WindowRows]:
    """Merging may go on between two batches."""
    windowing = panes.windowing
    ends = windowing.first_pane(start), windowing.end_pane(stop - 1)
    rows, changes = (changed or panes.rows()).between(*ends), None
    if start >= stop or not len(rows.groups):
        return
    if changed and windowing.overlap > 1:
        changes, reach = _ChangedPanes(rows), windowing.size // windowing.pane
        rows = changes.near(panes.rows().between(*ends), reach)
    known = len(panes.state)
    most_keys = min(len(rows.groups), len(panes.keys))
    parts = 1 + most_keys * min(windowing.overlap, _SHARING) // ROWS_AT_ONCE
    for part in _split_by_key(rows, parts):
        for run in panes.runs(
            part, start, stop, itertools.repeat(ROWS_AT_ONCE), len(panes.keys) // parts + 1
        ):
            if len(panes.state) > known and windowing.overlap > 1:
                run = run._replace(rows=_with_newer(panes, run.rows, known, run.start, run.stop))
            results = panes.result_rows(run, first_open(), panes.state.states)
            if changes:
                spans = windowing.first_pane(results.windows), windowing.end_pane(results.windows)
                results = results.take(changes.any_in(panes.keys.find(results.keys), *spans))
            yield results


def _split_by_key(rows: PaneRows, parts: int) -> Iterator[PaneRows]:
    owners = rows.keys % parts
    order = np.argsort(owners.astype(np.min_scalar_type(parts)), kind="stable")
    return map(rows.take, np.split(order, np.cumsum(np.bincount(owners))[:-1]))


def _with_newer(panes: Panes, rows: PaneRows, known: int, start: int, stop: int) -> PaneRows:
    """A window's row is exact only with the panes that its key has gained since `rows`."""
    windowing = panes.windowing
    newer = panes.rows().between(windowing.first_pane(start), windowing.end_pane(stop - 1))
    newer = newer.take(newer.groups >= known)
    newer = newer.take(np.isin(newer.keys, rows.keys))
    return PaneRows(*map(np.concatenate, zip(rows, newer, strict=True)))


class WindowChanges:
    """The rows of windows that have a changed pane, or that have become final."""

    def __init__(self, panes: Panes, changed: Mask, finalised: range) -> None:
        self._panes, self._windowing, self._finalised = panes, panes.windowing, finalised
        self._changes = _ChangedPanes(panes.rows().take(changed[panes.rows().groups]))

    def needs(self, rows: PaneRows) -> PaneRows:
        """Those of some pane rows that they are made of."""
        windowing, closed = self._windowing, self._finalised
        needed = np.zeros(len(self._panes.state), bool)
        needed[self._changes.near(rows, windowing.size // windowing.pane).groups] = True
        if closed:
            ends = windowing.first_pane(closed.start), windowing.end_pane(closed.stop - 1)
            needed[rows.between(*ends).groups] = True
        return rows.take(needed[rows.groups])

    def includes(self, windows: Ints, keys: Ints) -> Mask:
        spans = self._windowing.first_pane(windows), self._windowing.end_pane(windows)
        closed = (self._finalised.start <= windows) & (windows < self._finalised.stop)
        return closed | self._changes.any_in(keys, *spans)


class _ChangedPanes:
    def __init__(self, changed: PaneRows) -> None:
        self._panes, ranks = np.unique(changed.panes, return_inverse=True)
        self._ids = np.sort(changed.keys * len(self._panes) + ranks)

    def any_in(self, keys: Ints, first: Ints, end: Ints) -> Mask:
        """Whether each key has changed in its range of panes."""
        low, high = (keys * len(self._panes) + self._panes.searchsorted(p) for p in (first, end))
        return self._ids.searchsorted(low) < self._ids.searchsorted(high)

    def near(self, rows: PaneRows, reach: int) -> PaneRows:
        """The rows that may share a window with a change. Panes far from any cost nothing."""
        ends = rows.panes.searchsorted(self._panes + reach)
        starts = np.maximum(rows.panes.searchsorted(self._panes - reach + 1), [0, *ends[:-1]])
        sizes = ends - starts
        rows = rows.take(np.repeat(ends - np.cumsum(sizes), sizes) + np.arange(sizes.sum()))
        return rows.take(self.any_in(rows.keys, rows.panes - reach + 1, rows.panes + reach))
