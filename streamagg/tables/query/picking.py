"""Picking a page of rows, or the top rows. The best of two such picks is the pick of both.

So a shard folds its scan into one, and whoever gathers the shards merges theirs in the same way.
The top rows may be of each *section*: a window, a value of the columns `per`, or both. A page then
has so many whole sections.
"""

import numpy as np

from streamagg.columns.arrays import Ints, Rows
from streamagg.columns.column import JSON, TRUE, Column
from streamagg.columns.keys import _keys
from streamagg.columns.keys._sorting import are_in_order, comes_after, sort_order
from streamagg.errors import UsageError
from streamagg.tables.query.key_filter import passes
from streamagg.tables.query.plan import Plan
from streamagg.tables.query.query import MOST_ROWS
from streamagg.tables.query.ranking import beaten, ranked, ranked_in_sections, ranks_of
from streamagg.tables.query.scan import Piece
from streamagg.tables.query.spellings import cursor_of
from streamagg.tables.result_rows import ResultBatch, ResultRows
from streamagg.tables.result_set import ResultSet, Row

# Columns that go no further than `page`
_ORDER, _SECTION, _SCORE, _REMOVED = "\0order", "\0section", "\0score", "\0removed"


class Picker:
    """If it is `of_changes`, a row that fails the plan's tests is told of as removed."""

    def __init__(self, plan: Plan, *, of_changes: bool) -> None:
        self._plan, self._of_changes = plan, of_changes
        self._parts = [ResultSet({})]  # the first has been picked from, and the others are new
        self._size = self.nbytes = 0
        self._settled = 0  # of a page's room, by what sorts before all that is still to come
        self._out_of_turn = 0  # removed rows, which a scan may give before their time

    @property
    def is_full(self) -> bool:
        return self._settled > self._plan.room

    def add(self, piece: Piece) -> None:
        plan, rows = self._plan, piece.rows
        if plan.tests_rows and len(rows) and not piece.removed:
            batch = ResultBatch(rows)
            passing = batch.pass_having()
            if plan.row_test is not None:
                batch = batch if passing.all() else ResultBatch(rows.take(passing))
                passing[passing] = passes(batch, plan.row_test)
            if self._of_changes:
                self._add(rows.take(~passing), removed=True)
            rows = rows.take(passing)
        before = self._size
        self._add(rows, removed=piece.removed)
        if piece.removed:
            self._out_of_turn += self._size - before
        if plan.ranking and 2 * len(self._parts[0]) <= self._size <= 4 * MOST_ROWS:
            self._pick_again()
        if piece.in_order:
            self._settled = self._taken()

    def _add(self, rows: ResultRows, *, removed: bool) -> None:
        if not len(rows):
            return
        sorted_by = self._sort_columns(rows)
        if (left := self._not_ruled_out(sorted_by)) is not None:
            rows, sorted_by = rows.take(left), sorted_by.take(left)
        chosen = _best(self._plan, sorted_by, self._settled)
        if not len(rows := rows.take(chosen)):
            return
        table = self._plan.table
        columns = rows.key_columns() if removed else rows.columns()
        shown = {name: columns.get(name, Column.blank(len(rows))) for name in table.columns}
        if removed:
            shown[_REMOVED] = Column.of_truths(np.ones(len(rows), bool))
        part = ResultSet(shown | sorted_by.take(chosen).columns).compact()
        self._parts.append(part)
        self._size, self.nbytes = self._size + len(part), self.nbytes + part.nbytes

    def _sort_columns(self, rows: ResultRows) -> ResultSet:
        plan, batch, sorted_by = self._plan, ResultBatch(rows), {_ORDER: rows.sort_keys()}
        if plan.ranking:
            sorted_by[_SCORE] = batch.column(*plan.score)
        if plan.has_sections:
            values = [batch.named(column) for column in plan.per]
            if any(JSON in each.kinds for each in values):
                raise UsageError("per takes columns of single values, not of arrays or objects")
            sorted_by[_SECTION] = rows.in_windows(_keys.encode(values, len(rows)))
        return ResultSet(sorted_by)

    def _not_ruled_out(self, sorted_by: ResultSet) -> Ints | None:
        """Of many rows, most need only be compared with the last of the top rows so far."""
        plan, best = self._plan, self._parts[0]
        if plan.cursor is not None:
            later = comes_after(sorted_by[_paged_by(plan)], plan.cursor)
            return None if later.all() else np.flatnonzero(later)
        if not plan.ranking or plan.has_sections or len(best) < plan.ranking.rows:
            return None
        last = best.take(slice(-1, None))
        these, bar = (sorted_by[_SCORE], sorted_by[_ORDER]), (last[_SCORE], last[_ORDER])
        return np.flatnonzero(~beaten(*these, *bar, ascending=plan.ranking.ascending))

    def _pick_again(self) -> None:
        if len(self._parts) > 1:
            best = _picked(self._plan, ResultSet.joined(self._parts)).compact()
            self._parts, self._size, self.nbytes = [best], len(best), best.nbytes

    def _taken(self) -> int:
        """At least so much of a page's room."""
        if not self._plan.ranking:
            return self._size - self._out_of_turn
        best = self._parts[0]
        return int(ranks_of(best[_SECTION]).max()) + 1 if _SECTION in best.names else 0

    def result(self) -> ResultSet:
        """It has more than a page, if there is a next page."""
        found, room = ResultSet.joined(self._parts), self._plan.room
        if self._size > room + 1 and not self._plan.ranking:
            return _picked(self._plan, found)
        return found


def _paged_by(plan: Plan) -> str:
    return _SECTION if plan.ranking else _ORDER


def _best(plan: Plan, sorted_by: ResultSet, settled: int = 0) -> Rows:
    """The rows in their order, with one row or section more than a page has room for."""
    if not plan.ranking:
        keys, count = sorted_by[_ORDER], plan.room + 1 - settled
        return slice(count) if are_in_order([keys]) else sort_order(keys)[:count]
    if not plan.has_sections:
        return ranked(plan.ranking, sorted_by[_SCORE], sorted_by[_ORDER])
    sections = ranks_of(sorted_by[_SECTION])
    rows = np.flatnonzero(sections <= plan.room)
    values, keys = sorted_by[_SCORE].take(rows), sorted_by[_ORDER].take(rows)
    return rows[ranked_in_sections(plan.ranking, values, keys, sections[rows])]


def _picked(plan: Plan, found: ResultSet) -> ResultSet:
    """The `_best` rows. Those of one scan are mostly in order, and then none is copied."""
    if not len(found) or (not plan.ranking and are_in_order(found.parts(_ORDER))):
        return found.first(plan.room + 1)
    return found.take(_best(plan, found))


def page(plan: Plan, picks: list[ResultSet]) -> tuple[ResultSet, list[Row], str | None]:
    """Of all the shards' picks: the rows, the keys of removed rows, and the next page's cursor."""
    table, after = plan.table, None
    found = _picked(plan, ResultSet.joined(picks or [ResultSet({})]))
    size = len(found) if plan.ranking else plan.room
    if plan.has_sections and len(found):
        size = int(np.count_nonzero(ranks_of(found[_SECTION]) < plan.room))
    if size < len(found):
        found = found.first(size)
        after = cursor_of(found.parts(_paged_by(plan))[-1].take(slice(-1, None)))
    gone: list[Row] = []
    if _REMOVED in found.names:
        removed = found[_REMOVED].kinds == TRUE
        keys = found.only([_ORDER, *table.key_columns]).take(removed)
        gone = [{column: row[column] for column in table.key_columns} for row in keys]
        found = found.take(~removed)
    return found.only(table.columns), gone, after
