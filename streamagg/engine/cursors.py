"""What a processor keeps for one partition: its cursors, and the folds that go on from them."""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

from streamagg.engine.messages import Frontier
from streamagg.tables.state import TableState
from streamagg.tables.table import Table
from streamagg.tables.upserts.latest import empty_state
from streamagg.tables.windows.watermark import closes_windows


@dataclass(eq=False)
class Send:
    """An envelope on its way to a shard."""

    shard: int
    payload: bytes
    offset: int | None = None  # of its last chunk, once that is acknowledged


@dataclass
class Cursor:
    at: Frontier
    unread: list[tuple[int, Send]] = field(default_factory=list)  # each with its partial's start
    stranded_at: int | None = None  # where its fold was when the log was found to begin later


@dataclass
class OpenFold:
    table: Table
    partition: int
    start: Frontier
    end: Frontier
    due: bool = False
    records: int = 0
    closes_windows: bool = False
    failure: str = ""  # why it can go no further. Its state is of no use then

    @functools.cached_property
    def state(self) -> TableState:
        """A quiet partition's folds never need one."""
        state = empty_state(self.table)
        if self.start.time is not None:
            state.greatest[self.partition] = self.start.time
        return state

    def advance(self, end: Frontier, records: int) -> None:
        table = self.table
        if (windowing := table.windowing) and end.time is not None and not table.upsert:
            self.closes_windows |= closes_windows(windowing, self.end.time, end.time)
        self.end, self.records, self.due = end, self.records + records, True

    def fail(self, failure: str) -> None:
        self.failure, self.due = failure, True


class Outlook(NamedTuple):
    """What each turn asks of a partition. It is kept, so a quiet one costs the same at any size."""

    ends: set[Frontier]  # of the folds that take records
    due: bool
    unread: int  # the most partials that any shard has yet to read


class Partition:
    def __init__(self, number: int) -> None:
        self.number = number
        self.cursors: dict[tuple[str, int], Cursor] = {}  # by table and shard
        self.folds: dict[tuple[str, int], OpenFold] = {}  # by table and start
        self.stopped: dict[tuple[str, int], Cursor] = {}  # set aside, with no folds
        self.waiting: set[str] = set()  # the names of tables whose code has said "try again"
        self.reads = 0
        self._outlook: Outlook | None = None

    @property
    def outlook(self) -> Outlook:
        if self._outlook is None:
            self._outlook = Outlook(
                {Frontier(*end) for end in {each.end[:2] for each in self.going()}},
                any(each.due for each in self.folds.values()),
                max(map(_unread, (*self.cursors.values(), *self.stopped.values())), default=0),
            )
        return self._outlook

    def changing(self) -> "Partition":
        """Whoever changes its cursors or its folds reaches it through this."""
        self._outlook = None
        return self

    def going(self) -> list[OpenFold]:
        """The folds that take records."""
        folds, waiting = self.folds.values(), self.waiting
        return [each for each in folds if not (each.failure or each.table.name in waiting)]

    def put(self, key: tuple[str, int], cursor: Cursor, *, stopped: bool) -> None:
        (self.cursors if stopped else self.stopped).pop(key, None)
        (self.stopped if stopped else self.cursors)[key] = cursor


def _unread(cursor: Cursor) -> int:
    return len(cursor.unread)
