"""Sessions, whose bounds come from their records.

A pane is one gap wide, so a key's records in it are all of one session. It keeps their least and
greatest times, which say whether it is near enough to its neighbours. A session is numbered by the
time of its last record.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints, Mask, expect, grown
from streamagg.columns.batch import Batch
from streamagg.columns.column import Column
from streamagg.errors import UsageError
from streamagg.expressions.times import MAX_TIME, MIN_TIME, spell_span
from streamagg.expressions.zones import SECOND
from streamagg.tables.windows import _sessions, _spelling
from streamagg.tables.windows.window import Rules, Span, Windowing, WindowSummary, length_of

EXTENTS = "\0extents"  # no column has this name
LEAST, GREATEST, RECORDS = range(3)


class Extents(States):
    """The least and the greatest time of each group, and how many records it has."""

    def __init__(self, array: Ints | None = None) -> None:
        self.array: Ints = np.zeros((0, 3), np.int64) if array is None else array

    def grow(self, size: int) -> None:
        self.array = grown(self.array, size)

    def seq(self, groups: Ints, batch: Batch) -> None:
        _sessions.seq(self.array, groups, batch.times.cells)

    def comb(self, groups: Ints, other: Self) -> None:
        _sessions.comb(self.array, groups, other.array)

    def results(self, groups: Ints) -> Column:
        return Column.of_numbers(self.array[groups, RECORDS])

    def dump(self, groups: Ints) -> Any:
        return self.array.take(groups, axis=0)

    def load(self, stored: Any, size: int) -> None:
        self.array = expect(stored, np.int64, size, 3)

    @property
    def nbytes(self) -> int:
        return self.array.nbytes


def extents_of(states: Sequence[States]) -> Ints:
    """Of a table's states, in their order."""
    extents = states[-1]
    assert isinstance(extents, Extents)
    return extents.array


class SessionWindowing(Windowing):
    is_shared = False

    def __init__(self, gap: Span, rules: Rules) -> None:
        self.gap = length_of(gap, "a session's gap")
        if not self.gap:
            raise UsageError("a session's gap cannot be 0: give the pause that ends one, as in 30m")
        super().__init__(rules)

    def _shape(self) -> str:
        return f"sessions with a gap of {spell_span(self.gap)}"

    def summary(self) -> WindowSummary:
        gap, grace = self.gap / SECOND, None if self.grace is None else self.grace / SECOND
        return WindowSummary(gap, gap, self.zone.name, grace, "session")

    def states(self) -> dict[str, States]:
        return {EXTENTS: Extents()}

    def panes_at(self, times: Ints) -> Ints:
        return times // self.gap

    def are_late(self, panes: Ints, greatest: Ints) -> Mask:
        """All are, since each could belong to a session that is final."""
        return np.ones(len(panes), bool)

    def numbers(self, greatest: Ints) -> Ints:
        """Of the sessions whose last records have these times."""
        return greatest - MIN_TIME

    def first_ending_after(self, time: int) -> int:
        return max(0, time - self.gap + 1 - MIN_TIME)

    def end_before(self, number: int) -> int:
        """The time by which all sessions with a lower number have ended."""
        return number - 1 + MIN_TIME + self.gap

    def spelt(self, times: Ints) -> Column:
        return _spelling.spelt(times, self.zone.offsets(times))

    def check(self, panes: Ints, states: Sequence[States]) -> None:
        """A stored pane may have grown into a session, which is then keyed by its first pane."""
        least, greatest, records = extents_of(states).T
        in_order = (least >= MIN_TIME) & (least <= greatest) & (greatest <= MAX_TIME)
        if not (in_order & (records > 0) & (self.panes_at(least) == panes)).all():
            raise ValueError("a stored session's times are damaged")
