"""How a shard's state is made into rows: read, emitted and, with windows, closed and evicted.

This class does it for a table with no windows. Each kind of window has a subclass, and no other
code asks what kind a table has.
"""

from collections.abc import Iterator

import numpy as np

from streamagg.columns.arrays import Ints, Mask
from streamagg.columns.column import Column
from streamagg.runtime.steps import Work
from streamagg.tables.assembly.having import Emission, Having
from streamagg.tables.query.key_filter import KeyFilter
from streamagg.tables.query.plan import Plan
from streamagg.tables.query.query import Query
from streamagg.tables.query.scan import Scan
from streamagg.tables.result_rows import ROWS_AT_ONCE, ResultRows
from streamagg.tables.stamps import NEVER, Stamps, Version
from streamagg.tables.state import StoredState, TableState
from streamagg.tables.table import Table
from streamagg.tables.windows.watermark import Watermark
from streamagg.tables.windows.window import FIRST


class Assembly:
    removes_rows = False  # whether a row can go in a way that `kept_since` does not tell

    def __init__(self, state: TableState, watermark: Watermark) -> None:
        self.table, self.watermark = state.table, watermark
        self.stamps, self._emitted = Stamps(len(state)), NEVER
        self._announced = FIRST  # windows before this one have been emitted as final
        self._having = Having()
        self._hold(state)

    def _hold(self, state: TableState) -> None:
        self.state, self._keys = state, KeyFilter(state.index)

    def _keep(self, groups: Ints) -> None:
        self.stamps.keep(groups)
        self._hold(self.state.only(groups))

    def comb(self, stored: StoredState) -> None:
        groups = self.state.comb(stored)
        self.stamps.stamp(groups, len(self.state))

    # Closing and evicting

    def first_open(self) -> int:
        windowing = self.table.windowing
        return self.watermark.first_open(windowing) if windowing else FIRST

    def first_kept(self) -> int:
        windowing = self.table.windowing
        return self.watermark.first_kept(windowing) if windowing else FIRST

    def overdue(self, stored: StoredState) -> tuple[Mask, int]:
        """The rows of a partial that came after a window of theirs was dropped, and how many
        records did.
        """
        return np.zeros(len(stored.keys), bool), 0

    def forget(self, floor: int) -> None:
        """The windows before this one are gone for good, and need no more tombstones."""

    def trim(self, floor: int) -> None:
        """Free the windows before this one. Copying the rest is paid for by dropping as many."""

    # Reading one shard

    def version(self) -> Version:
        return Version(self.stamps.merges, self.first_open(), self.first_kept())

    def scan(self, since: Version | None, work: Work) -> Scan:
        """Of the rows as they are now. Given a version, of those that have changed since."""
        news = None if since is None else self.stamps.since(since.merges)
        return Scan(self._keys, self.state.snapshot(work), news)

    def row_count(self) -> int:
        return len(self.state)

    def newest_pane(self) -> int | None:
        return None

    # Gathering shards

    @staticmethod
    def pin_latest(plan: Plan, newest: int | None) -> Query:
        """The query as each shard must be asked it, given the newest pane of any."""
        return plan.query

    @staticmethod
    def covered(plan: Plan, first_kept: int, newest: int | None) -> list[str]:
        """The times between which a query for the `last` span finds records."""
        raise NotImplementedError("only windows have a last span")

    @staticmethod
    def kept_since(table: Table, first_kept: int) -> str | None:
        """A time such that the dropped rows are those that start before it, if there is one."""
        return None

    # Emitting

    def changes(self, *, everything: bool, final_only: bool) -> Iterator[Emission]:
        """The rows changed since the last call. Asking for the next means that the last are sent.

        Merging may go on between two of them.
        """
        changes = self._changes(everything=everything, final_only=final_only)
        if self.table.having is None and not self.table.upsert:
            return changes
        if everything:  # a sweep follows, which deletes the other rows
            self._having = Having()
        return self._having.filter(changes)

    def _changes(self, *, everything: bool, final_only: bool) -> Iterator[Emission]:
        """A row that changes during a round, and before its turn, is not sent again in the next."""
        groups = self._take_changed(everything=everything)
        for start in range(0, len(groups), ROWS_AT_ONCE):
            some = groups[start : start + ROWS_AT_ONCE]
            if not everything:
                some = some[self.stamps.unsent[some]]
            if len(some):
                self.stamps.unsent[some] = False
                yield Emission(self.result_rows(some))

    def _take_changed(self, *, everything: bool) -> Ints:
        since, self._emitted = NEVER if everything else self._emitted, self.stamps.merges
        return self.stamps.since(since)

    # The stored rows, which `verify` compares

    def result_rows(self, groups: Ints) -> ResultRows:
        return self.state.result_rows(groups)

    def comparable(self, first_kept: int, *, overdue: bool) -> Ints:
        """The groups that the log alone decides, in a shard that may have had `overdue` records."""
        return self.state.groups()

    def first_needed(self) -> int:
        """No window before this one can be joined to one that is kept."""
        return self.first_kept()

    def identities(self, groups: Ints) -> Column:
        """What tells each of these groups from any other, in any copy of the shard."""
        return self.state.keys_of(groups)

    def pane_keys(self, groups: Ints, keys: Column) -> tuple[Ints, Column]:
        """Each group's key under each pane that the group has, and the group's place."""
        return np.arange(len(groups)), keys
