"""A shard's table with windows, which its watermark closes and drops."""

from collections.abc import Mapping

import msgspec
import numpy as np

from streamagg.algebra.failures import CodeError
from streamagg.engine.messages import Heartbeat, Partial
from streamagg.engine.reading import Reading
from streamagg.engine.shard_table import ShardTable
from streamagg.job.roster import Roster
from streamagg.tables.state import StoredState, TableState
from streamagg.tables.windows.watermark import IdleSpan, Watermark
from streamagg.tables.windows.window import FIRST, Windowing


class WindowedShardTable(ShardTable):
    """If it is `emitting`, panes outlast their windows until `changes` has told of their end."""

    def __init__(
        self,
        state: TableState,
        starts: Mapping[int, int],
        windowing: Windowing,
        *,
        emitting: bool,
    ) -> None:
        super().__init__(state, starts)
        self._windowing, self._emitting = windowing, emitting
        self._times: dict[int, int] = {}  # of each live input
        self._known = 0  # inputs, when those were last worked out
        self._advance()

    @property
    def watermark(self) -> Watermark:
        return self._assembly.watermark

    def _first_kept(self) -> int:
        return self._assembly.first_kept()

    def merge(self, partial: Partial, stored: StoredState) -> None:
        super().merge(partial, self._without_overdue(stored))
        if partial.active:
            self.watermark.spans.pop(partial.partition, None)
        self._advance(partial.partition)

    def _without_overdue(self, stored: StoredState) -> StoredState:
        """A record that came after a window of its own was dropped is late, and enters none."""
        if self._first_kept() == FIRST:
            return stored
        overdue, records = self._assembly.overdue(stored)
        self.watermark.overdue += records
        return stored.only(self.table, np.flatnonzero(~overdue)) if overdue.any() else stored

    def mark_idle(self, heartbeat: Heartbeat, lead: int) -> None:
        if (idle := self._windowing.idle) is None:
            return
        watermark, ends, every = self.watermark, heartbeat.ends, self.live_inputs
        empty = [p for p, end in ends.items() if p in every and every[p].offset == end]
        watermark.extend_spans(empty, IdleSpan(heartbeat.answered, heartbeat.asked))
        if (greatest := max(self.state.greatest.values(), default=None)) is None:
            return
        watermark.raise_to(
            (p for p in empty if watermark.spans[p].lasts(idle)), min(lead, greatest)
        )
        if (elapsed := watermark.shared_idleness(every, idle)) is not None:
            watermark.raise_to(every, greatest + elapsed)
        self._advance()

    def finish(self) -> None:
        """With an `idle`, no partition waits for more, and no time passes."""
        if self._windowing.idle is not None and self.state.greatest:
            self.watermark.raise_to(self.frontiers, max(self.state.greatest.values()))
            self._advance()

    def set_roster(self, roster: Roster) -> None:
        super().set_roster(roster)
        self._advance()

    def _advance(self, only: int | None = None) -> None:
        """If `only` one partition has moved, the others' times are known."""
        time_of, greatest = self.watermark.time_of, self.state.greatest
        if only is not None and only in self._times and len(self.frontiers) == self._known:
            self._times[only] = time_of(only, greatest)
        else:
            self._times = {p: time_of(p, greatest) for p in self.live_inputs}
            self._known = len(self.frontiers)
        self.watermark.advance(self._times.values(), self._windowing)
        if not self._emitting:
            self.stand_by(self._first_kept())

    def stand_by(self, floor: int) -> None:
        try:
            self._assembly.forget(min(floor, self._first_kept()))
        except CodeError as error:
            self._lose_to(error)

    def _stored_watermark(self) -> Watermark:
        return self.watermark

    def _counts(self) -> Reading:
        reading, overdue = super()._counts(), self.watermark.overdue
        if self._windowing.counts_arrivals:  # so this shard has counted those of every key
            return msgspec.structs.replace(reading, late=reading.late + overdue)
        return msgspec.structs.replace(reading, overdue=overdue)
