"""Making the rows of windows from those of their panes, with `comb`."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints, numbered
from streamagg.columns.keys import _keys
from streamagg.columns.keys._index import KeyIndex
from streamagg.tables.result_rows import WindowRows
from streamagg.tables.state import TableState
from streamagg.tables.windows.fixed import FixedWindowing

_LONGEST_RUN = 1 << 30


class PaneRows(NamedTuple):
    """Some rows of a windowed table's state, in the order of their panes."""

    groups: Ints
    panes: Ints
    keys: Ints  # as `Panes.keys` numbers them

    def take(self, rows: Ints | slice | np.ndarray) -> "PaneRows":
        return PaneRows(*(array[rows] for array in self))

    def between(self, first: int, end: int) -> "PaneRows":
        return self.take(slice(self.count_before(first), self.count_before(end)))

    def count_before(self, pane: int) -> int:
        """How many rows come before a pane."""
        return int(self.panes.searchsorted(min(max(pane, -(2**62)), 2**62)))


class Run(NamedTuple):
    """Neighbouring windows, to be made together."""

    start: int
    stop: int
    rows: PaneRows


class Panes:
    """An index of a state, by pane and by key. It is brought up to date only when it is read."""

    def __init__(self, state: TableState, windowing: FixedWindowing) -> None:
        self.state, self.windowing = state, windowing
        self.keys = KeyIndex()  # without their panes
        self._rows = PaneRows(*np.zeros((3, 0), np.int64))

    def rows(self) -> PaneRows:
        if (known := len(self._rows.groups)) < len(self.state):
            panes, keys = _keys.unprefixed(self.state.index.keys.take(slice(known, None)))
            new = PaneRows(np.arange(known, len(self.state)), panes, self.keys.add(keys))
            new = new.take(np.argsort(panes, kind="stable"))
            indexes = self._rows.panes.searchsorted(new.panes, "right")
            pairs = zip(self._rows, new, strict=True)
            self._rows = PaneRows(*(np.insert(old, indexes, more) for old, more in pairs))
        return self._rows

    def runs(
        self, rows: PaneRows, start: int, stop: int, sizes: Iterator[int], keys: int
    ) -> Iterator[Run]:
        """The windows in a range that have rows, which are of no more than so many `keys`.

        A run is one window, or as many as are sure to make no more rows than the next size.
        """
        windowing = self.windowing

        def fits(count: int, most: int) -> bool:
            inside = rows.count_before(windowing.end_pane(start + count - 1)) - first
            return min(inside * windowing.overlap, count * keys) <= most

        while (first := rows.count_before(windowing.first_pane(start))) < len(rows.groups):
            start = max(start, windowing.first_window(int(rows.panes[first])))
            stop, count = min(stop, windowing.last_window(int(rows.panes[-1])) + 1), 1
            if start >= stop:
                return
            most = next(sizes)
            while count < min(stop - start, _LONGEST_RUN) and fits(2 * count, most):
                count *= 2
            end = min(start + count, stop)
            inside = rows.between(windowing.first_pane(start), windowing.end_pane(end - 1))
            yield Run(start, end, inside)
            start = end

    def result_rows(self, run: Run, first_open: int, source: Mapping[str, States]) -> WindowRows:
        """Each pane joins a few nodes of a binary tree over the windows. Nodes pass their states
        down, so n windows cost log n merges for a pane, and one for a row that comes out.
        """
        table, width = self.state.table, len(self.keys)
        if self.windowing.overlap == 1:
            groups, panes, numbers = run.rows
            encoded = self.keys.keys.take(numbers)
            return WindowRows(table, encoded, source, groups, self.windowing, panes, first_open)
        ids, states = np.zeros(0, np.int64), table.states()  # an id is node * width + key
        for nodes, rows in reversed(list(self._levels(run))):
            left = ids + ids // width * width
            wanted = np.concatenate([left, left + width, nodes * width + rows.keys])
            above, parents = states, np.tile(np.arange(len(ids)), 2)
            (ids, groups), states = numbered(wanted), table.states()
            for each in states.values():
                each.grow(len(ids))
            table.comb_copies(states, groups[: len(parents)], above, parents)
            table.comb_copies(states, groups[len(parents) :], source, rows.groups)
        nodes, keys = np.divmod(ids, max(width, 1))
        return WindowRows(
            table,
            self.keys.keys.take(keys),
            states,
            np.arange(len(ids)),
            self.windowing,
            run.start + nodes,
            first_open,
        )

    def _levels(self, run: Run) -> Iterator[tuple[Ints, PaneRows]]:
        """From the leaves up: the rows that cover all of a node's windows and not its parent's."""
        rows, windowing = run.rows, self.windowing
        first = np.maximum(windowing.first_window(rows.panes), run.start) - run.start
        end = np.minimum(windowing.last_window(rows.panes) + 1, run.stop) - run.start
        while len(first):
            left, right = np.flatnonzero(first & 1), np.flatnonzero(end & 1)
            nodes = np.concatenate([first[left], end[right] - 1])
            yield nodes, rows.take(np.concatenate([left, right]))
            first, end = (first + 1) >> 1, end >> 1
            more = first < end
            rows, first, end = rows.take(more), first[more], end[more]
