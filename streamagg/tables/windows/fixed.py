"""Windows whose bounds are fixed beforehand, by the clock or by the calendar.

Window number k covers [k * step, k * step + size), in microseconds of the zone's clock or in
months. A pane is the longest span that every window is a whole number of.
"""

import copy
import math
from typing import Self, TypeVar

import numpy as np

from streamagg.columns.arrays import Ints, Mask
from streamagg.columns.column import Column
from streamagg.errors import UsageError
from streamagg.expressions.times import spell_span
from streamagg.expressions.zones import DAY, SECOND
from streamagg.tables.windows.window import (
    Rules,
    Span,
    Windowing,
    WindowSummary,
    counted,
    length_of,
)

_Numbers = TypeVar("_Numbers", int, Ints)

MOST_OVERLAP = 100_000
_MOST_MONTHS = 1200
_MEAN_MONTH = 2_629_746  # seconds
_LONGEST_STEADY_STEP = 3600 * SECOND
_IN_2026 = 1_767_225_600 * SECOND
_A_MONDAY = -3 * DAY  # the last before 1970


class FixedWindowing(Windowing):
    """By the clock, from 1 January 1970. Weeks are counted from the Monday before."""

    counts_arrivals = True

    def __init__(self, size: Span, every: Span | None, rules: Rules) -> None:
        self.size = self._length(size, "a window's size")
        self.step = self.size if every is None else self._length(every, "every")
        if not 0 < self.step <= self.size <= MOST_OVERLAP * self.step:
            raise UsageError(
                f"a window must last from 1 to {MOST_OVERLAP:,} of its steps, and neither can be "
                f"0, but it is {size} every {every or size}"
            )
        super().__init__(rules)
        self.pane = math.gcd(self.size, self.step)
        self._origin = _A_MONDAY if "w" in (unit_of(size), unit_of(every)) else 0
        # Short steps go by elapsed time, so that an hour that repeats has windows of its own.
        steady = self.step <= _LONGEST_STEADY_STEP or self.zone.name == "UTC"
        self._shift = self.zone.offset(_IN_2026) if steady else None

    def _length(self, span: Span, what: str) -> int:
        try:
            return length_of(span, what)
        except UsageError as error:
            raise UsageError(f"{error}. By the calendar, give 1w, 1mo, 3mo or 1y") from None

    def _spell(self, length: int) -> str:
        return spell_span(length)

    def _shape(self) -> str:
        every = "" if self.step == self.size else f" every {self._spell(self.step)}"
        return self._spell(self.size) + every + (" from Monday" if self._origin else "")

    def summary(self) -> WindowSummary:
        grace = None if self.grace is None else self.grace / SECOND
        return WindowSummary(self.size / SECOND, self.step / SECOND, self.zone.name, grace)

    @property
    def overlap(self) -> int:
        return -(-self.size // self.step)

    def of_panes(self) -> Self:
        """With a window for each pane."""
        panes = copy.copy(self)
        panes.size = panes.step = self.pane
        return panes

    def _on_scale(self, times: Ints) -> Ints:
        """Where some times are on the scale that the size and the step are measured on."""
        if self._shift is None:
            return self.zone.clock(times) - self._origin
        return times + (self._shift - self._origin)

    def _reaching(self, points: Ints) -> Ints:
        clock = points + self._origin
        return self.zone.reaching(clock) if self._shift is None else clock - self._shift

    def panes_at(self, times: Ints) -> Ints:
        return self._on_scale(times) // self.pane

    def first_window(self, panes: _Numbers) -> _Numbers:
        return (panes - self.size // self.pane) // (self.step // self.pane) + 1

    def last_window(self, panes: _Numbers) -> _Numbers:
        return panes // (self.step // self.pane)

    def first_pane(self, windows: _Numbers) -> _Numbers:
        return windows * (self.step // self.pane)

    def end_pane(self, windows: _Numbers) -> _Numbers:
        """The first pane after each window."""
        return self.first_pane(windows) + self.size // self.pane

    def first_ending_after(self, time: int) -> int:
        return int(self.first_window(self.panes_at(np.array([time])))[0])

    def first_starting_from(self, time: int) -> int:
        return int(self.last_window(self.panes_at(np.array([time - 1])))[0]) + 1

    def earlier(self, now: int, span: Span) -> int:
        count, left = divmod(self._length(span, "last"), self.pane)
        if left or not count:
            raise UsageError(
                f"last must be a whole number of this table's panes, of {self._spell(self.pane)} "
                f"each, and {span} is not"
            )
        return int(self._reaching((self.panes_at(np.array([now])) - count) * self.pane)[0])

    def are_late(self, panes: Ints, greatest: Ints) -> Mask:
        """A record is, if its earliest window is final by the greatest time."""
        assert self.grace is not None
        return self.first_window(panes) < self.first_window(self.panes_at(greatest - self.grace))

    def starts(self, windows: Ints) -> Column:
        return self._spelt(windows * self.step)

    def ends(self, windows: Ints) -> Column:
        return self._spelt(windows * self.step + self.size)

    @property
    def _unit(self) -> str:
        return "milliseconds" if self.pane % SECOND else "seconds"

    def _spelt(self, points: Ints) -> Column:
        points, inverse = np.unique(points, return_inverse=True)
        moments = map(self.zone.moment, self._reaching(points).tolist())
        return Column.of([each.isoformat(timespec=self._unit) for each in moments]).take(inverse)


class MonthlyWindowing(FixedWindowing):
    """By the calendar, from January 1970."""

    _unit = "seconds"

    def _length(self, span: Span, what: str) -> int:
        count, unit = counted(span) or (0, "")
        if unit not in ("mo", "y"):
            raise UsageError(
                f"months and years do not divide into {span}: give both the window's size and "
                "`every` in them, as in 3mo every 1mo, or neither, as in 30d every 1d"
            )
        if (months := count * 12 if unit == "y" else count) > _MOST_MONTHS:
            raise UsageError(f"{what} is at most 100 years, not {span}")
        return months

    def _spell(self, length: int) -> str:
        return f"{length}mo"

    def summary(self) -> WindowSummary:
        size, step = self.size * _MEAN_MONTH, self.step * _MEAN_MONTH
        return WindowSummary(size, step, self.zone.name, super().summary().grace, "months")

    def _on_scale(self, times: Ints) -> Ints:
        days = self.zone.clock(times) // DAY
        if len(days) and (last := days.max()) - (first := days.min()) < len(days):
            months: Ints = _months(np.arange(first, last + 1))[days - first]  # a look-up is faster
            return months
        return _months(days)

    def _reaching(self, points: Ints) -> Ints:
        return self.zone.reaching(points.astype("M8[M]").astype("M8[us]").view(np.int64))


def _months(days: Ints) -> Ints:
    return days.astype("M8[D]").astype("M8[M]").view(np.int64)


def unit_of(span: Span | None) -> str | None:
    """Of a span in weeks, months or years."""
    found = None if span is None else counted(span)
    return found[1] if found else None
