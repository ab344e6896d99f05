"""Walking through a shard's rows as they were at one moment, a piece at a time.

This is all of a query that depends on the kind of window. This class does it for a table with none.
A scan may give rows that the query does not want, such as some before its cursor.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints, Mask
from streamagg.columns.keys._sorting import comes_after, sort_order
from streamagg.runtime.steps import Stride, Work
from streamagg.tables.query import key_order
from streamagg.tables.query.key_filter import KeyFilter
from streamagg.tables.query.plan import Plan
from streamagg.tables.result_rows import ResultRows


class Piece(NamedTuple):
    rows: ResultRows
    in_order: bool = False  # all the rows still to come sort after all those so far
    removed: bool = False  # they are rows no longer, and only their keys can be read


Pieces: TypeAlias = Iterator[Piece | None]  # None is a step that gave no rows


class Scan:
    """Given the groups with `news`, it is of the rows that have changed."""

    def __init__(
        self, keys: KeyFilter, states: Mapping[str, States], news: Ints | None = None
    ) -> None:
        self.keys, self.key_count, self._states, self._news = keys, len(keys.index), states, news

    def rows(self, plan: Plan, keys: Ints | None, work: Work) -> Pieces:
        """The rows of the keys with these numbers, or of all."""
        groups = self._news if keys is None else keys
        if keys is not None and self._news is not None:
            groups = self._news[self._mask(keys)[self._news]]
        if plan.ranking:
            yield from self.stored(plan, groups, work)
            return
        wanted = None
        if groups is not None and len(groups) <= key_order.SORTED_AT_ONCE:
            order = self._sorted(plan, groups)
        else:
            order = yield from self.keys.order.after(plan.cursor, self.key_count)
            wanted = None if groups is None else self._mask(groups)
        for span in Stride(work).spans(len(order)):
            some = order[span]
            some = some[some < self.key_count]
            some = some if wanted is None else some[wanted[some]]
            encoded = self.keys.index.keys.take(some).compact()
            yield Piece(ResultRows(plan.table, encoded, self._states, some), in_order=True)

    def stored(self, plan: Plan, keys: Ints | None, work: Work) -> Pieces:
        """In any order, rows that have each record once, for a roll-up to merge."""
        for span in Stride(work).spans(self.key_count if keys is None else len(keys)):
            groups = np.arange(span.start, span.stop) if keys is None else keys[span]
            encoded = self.keys.index.keys.take(span if keys is None else groups)
            yield Piece(ResultRows(plan.table, encoded, self._states, groups))

    def _sorted(self, plan: Plan, groups: Ints) -> Ints:
        keys = self.keys.index.keys
        if plan.cursor is not None:
            groups = groups[comes_after(keys.take(groups), plan.cursor)]
        return groups[sort_order(keys.take(groups))]

    def _mask(self, keys: Ints) -> Mask:
        """It has a place for every key that there is now."""
        mask = np.zeros(len(self.keys.index), bool)
        mask[keys] = True
        return mask
