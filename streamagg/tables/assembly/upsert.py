"""A table of upserts is read as any other, less the groups that have lost all their records."""

from collections.abc import Iterator

import numpy as np

from streamagg.columns.arrays import Ints
from streamagg.runtime.steps import Work
from streamagg.tables.assembly.assembly import Assembly
from streamagg.tables.assembly.fixed import FixedAssembly
from streamagg.tables.assembly.having import Emission
from streamagg.tables.query.plan import Plan
from streamagg.tables.query.scan import Piece, Pieces, Scan
from streamagg.tables.stamps import Version
from streamagg.tables.state import TableState
from streamagg.tables.upserts.state import UpsertState
from streamagg.tables.windows.watermark import Watermark


class UpsertAssembly(Assembly):
    removes_rows = True
    state: UpsertState

    def __init__(self, state: TableState, watermark: Watermark) -> None:
        """It starts with no rows."""
        super().__init__(UpsertState(state.table), watermark)

    def scan(self, since: Version | None, work: Work) -> Scan:
        return _Existing(super().scan(since, work), of_changes=since is not None)

    def row_count(self) -> int:
        return self.state.group_count

    def forget_the_gone(self, *, emitting: bool) -> None:
        """A group that went during the last round of emitting has yet to get its tombstone."""
        if not self.state.is_mostly_dead():
            return
        kept = self.stamps.mask_since(self._emitted if emitting else self.stamps.merges)
        kept[self.state.groups()] = True
        if self.state.is_mostly_dead(int(kept.sum()) - self.state.group_count):
            self._keep(np.flatnonzero(kept))
            self.stamps.disown_versions()

    def changes(self, *, everything: bool, final_only: bool) -> Iterator[Emission]:
        yield from super().changes(everything=everything, final_only=final_only)
        self.forget_the_gone(emitting=True)


class WindowedUpsertAssembly(UpsertAssembly, FixedAssembly):
    def newest_pane(self) -> int | None:
        rows = self._panes.rows()
        panes = rows.panes[self.state.have_rows(rows.groups)]
        return int(panes[-1]) if len(panes) else None


class _Existing(Scan):
    def __init__(self, every: Scan, *, of_changes: bool) -> None:
        self.keys, self.key_count = every.keys, every.key_count
        self._every, self._of_changes = every, of_changes

    def rows(self, plan: Plan, keys: Ints | None, work: Work) -> Pieces:
        return self._sifted(self._every.rows(plan, keys, work))

    def stored(self, plan: Plan, keys: Ints | None, work: Work) -> Pieces:
        return self._sifted(self._every.stored(plan, keys, work))

    def _sifted(self, pieces: Pieces) -> Pieces:
        for piece in pieces:
            if piece is None or (exist := piece.rows.exist()).all():
                yield piece
                continue
            if self._of_changes:
                yield Piece(piece.rows.take(~exist), removed=True)
            yield piece._replace(rows=piece.rows.take(exist))
