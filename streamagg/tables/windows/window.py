"""Windows of event time: what a user asks for, and what every kind of window has in common.

A record is folded once, into a *pane*. A window is the `comb` of some panes. Windows are numbered
in the order in which they end, so one number says which are final, and another which are dropped.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Literal, NamedTuple, TypeAlias

import msgspec
import numpy as np

from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints, Mask
from streamagg.errors import UsageError
from streamagg.expressions.times import MAX_TIME, MIN_TIME, parse_span, spell_span
from streamagg.expressions.zones import Zone

Span: TypeAlias = str | timedelta

START, END, FINAL = "window_start", "window_end", "final"
FIRST, LAST = -(2**52), 2**52  # before the number of any window, and after that of any pane


class Rules(NamedTuple):
    """The settings that windows and sessions share, as they were given."""

    zone: str | None
    grace: Span | None
    idle: Span | None
    keep: Span | None
    max_ahead: Span


class Window:
    """Windows of `size` that start `every` so often, or else end to end.

    A size is a span like `"5m"`, or is of the calendar: `"1w"`, `"3mo"` or `"1y"`. Days are those
    of `zone`, by default the table's or UTC. With a `grace`, a window becomes final that long after
    its end, and is dropped `keep` later. A partition with nothing to read for `idle` holds no
    window open. A time more than `max_ahead` past its record's Kafka timestamp rejects the record.
    """

    def __init__(
        self,
        size: Span,
        *,
        every: Span | None = None,
        zone: str | None = None,
        grace: Span | None = None,
        idle: Span | None = None,
        keep: Span | None = None,
        max_ahead: Span = "1h",
    ) -> None:
        self._size, self._every = size, every
        self._rules = Rules(zone, grace, idle, keep, max_ahead)

    def __repr__(self) -> str:
        return _call("Window", self._size, every=self._every, **self._rules._asdict())


class Session:
    """Sessions: a record less than `gap` after the one before it, of its key, is in its session.

    A session ends `gap` after its last record. The other settings are those of a `Window`.
    """

    def __init__(
        self,
        gap: Span,
        *,
        zone: str | None = None,
        grace: Span | None = None,
        idle: Span | None = None,
        keep: Span | None = None,
        max_ahead: Span = "1h",
    ) -> None:
        self._gap, self._rules = gap, Rules(zone, grace, idle, keep, max_ahead)

    def __repr__(self) -> str:
        return _call("Session", self._gap, **self._rules._asdict())


class Trailing:
    """One row for each key, of the last `span`, which moves on in steps of `every`.

    It ends with the newest record of any partition. Once all partitions have had nothing to read
    for `idle`, it moves on by the clock. The other settings are those of a `Window`.
    """

    def __init__(
        self,
        span: Span,
        *,
        every: Span | None = None,
        zone: str | None = None,
        idle: Span = "1s",
        max_ahead: Span = "1h",
    ) -> None:
        self._span, self._every = span, every
        self._rules = Rules(zone, "0s", idle, "0s", max_ahead)

    def __repr__(self) -> str:
        zone, _, idle, _, ahead = self._rules
        return _call(
            "Trailing", self._span, every=self._every, zone=zone, idle=idle, max_ahead=ahead
        )


def _call(name: str, span: Span, **settings: object) -> str:
    given = (f", {key}={value!r}" for key, value in settings.items() if value is not None)
    return f"{name}({span!r}{''.join(given)})"


class WindowSummary(msgspec.Struct):
    """In seconds. A month counts at its mean length, and a session at its gap."""

    size: float
    every: float
    zone: str
    grace: float | None
    kind: Literal["fixed", "months", "session", "trailing"] = "fixed"


class Windowing(ABC):
    """What a `Window` or a `Session` means. Times and spans are in microseconds."""

    counts_arrivals = False  # whether a partial says how many records enter each pane
    in_key = True  # whether a row has its window's columns
    is_shared = True  # whether all keys have the same windows

    def __init__(self, rules: Rules) -> None:
        self.grace = None if rules.grace is None else length_of(rules.grace, "grace")
        self.idle = None if rules.idle is None else length_of(rules.idle, "idle")
        self.keep = None if rules.keep is None else length_of(rules.keep, "keep")
        self.max_ahead = length_of(rules.max_ahead, "max_ahead")
        self.zone = Zone("UTC" if rules.zone is None else rules.zone)
        if self.grace is None and (self.idle is not None or self.keep is not None):
            raise UsageError(
                "idle and keep act on final windows, so give a grace too, such as 0s. A table of "
                "upserts can have none of them"
            )

    def describe(self) -> str:
        """`idle` and `keep` change no state, so they may differ from one start to the next."""
        grace = "no grace" if self.grace is None else f"grace {spell_span(self.grace)}"
        return f"{self._shape()} in {self.zone.name}, {grace}, {spell_span(self.max_ahead)} ahead"

    @abstractmethod
    def _shape(self) -> str: ...

    @abstractmethod
    def summary(self) -> WindowSummary: ...

    @property
    def overlap(self) -> int:
        """The most windows that a pane is in."""
        return 1

    def reached(self, times: Iterable[int]) -> int:
        """How far event time has come, given how far each partition's has."""
        return min(times, default=MIN_TIME)

    def earlier(self, now: int, span: Span) -> int:
        """The time that the last `span` reaches back to."""
        return now - length_of(span, "last")

    def states(self) -> dict[str, States]:
        """An empty home for whatever a pane keeps besides the table's aggregates."""
        return {}

    @abstractmethod
    def panes_at(self, times: Ints) -> Ints: ...

    @abstractmethod
    def are_late(self, panes: Ints, greatest: Ints) -> Mask:
        """Of some records, each more than the grace behind the greatest time before it."""

    @abstractmethod
    def first_ending_after(self, time: int) -> int:
        """The windows with a lower number have ended by then."""

    def check(self, panes: Ints, states: Sequence[States]) -> None:
        """Raise ValueError unless these could be a table's stored panes, and their states."""
        first, last = self.panes_at(np.array([MIN_TIME, MAX_TIME]))
        if ((panes < first) | (panes > last)).any():
            raise ValueError("a stored time is out of range")


def counted(span: Span) -> tuple[int, str] | None:
    """The number and the unit of a span in weeks, months or years."""
    found = re.fullmatch(r"(\d{1,6}) ?(w|mo|y)", str(span).strip())
    return (int(found[1]), found[2]) if found else None


def length_of(span: Span, what: str) -> int:
    """A week is seven days. A month has no one length."""
    match counted(span):
        case (weeks, "w"):
            return parse_span(f"{7 * weeks}d", what)
        case (_, _):
            raise UsageError(f"{what} cannot be {span}, since months differ: give days, as in 31d")
    return parse_span(span, what)
