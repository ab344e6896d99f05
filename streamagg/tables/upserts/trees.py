"""The live rows of a table, with a tree of states above each group's.

A row that goes cannot be taken out of a state, as most aggregators have no inverse. So a group's
rows are kept in blocks. A change marks its block. A read folds the marked blocks again with `seq`,
and recomputes the paths from them to the root with `comb`. No aggregator needs to know.

A state is never changed once it is made. A recomputed node gets a new slot, and the states that
no node has any more are left behind from time to time.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamagg.aggregators.builtin import Columnar
from streamagg.algebra.aggregator import Aggregator, Fold
from streamagg.algebra.elementwise import Elementwise
from streamagg.algebra.failures import CodeError
from streamagg.algebra.homes import users_states
from streamagg.algebra.objects import ObjectStates
from streamagg.algebra.states import ReadOnlyStates, States
from streamagg.columns.arrays import Ints, grown
from streamagg.columns.batch import BadValueError, Batch
from streamagg.columns.column import Column
from streamagg.columns.growing import GrowingColumn
from streamagg.tables.folding import seq_passing
from streamagg.tables.keeping import KeptRows
from streamagg.tables.table import Table
from streamagg.tables.upserts._members import Members, Pairs

# A block has so many rows that folding them costs about what the calls for one node do.
SMALL_BLOCK_BITS, LARGE_BLOCK_BITS = 6, 10
SPARE_SLOTS = 256
_SPARE_BYTES = 1 << 20
_AT_ONCE = 1 << 16


class Trees:
    def __init__(self, table: Table) -> None:
        assert table.upsert
        self._table, self._keeping = table, table.upsert.keeping
        self.members = Members(max(map(_block_bits, table.select.values())))
        self._columns = {operand: GrowingColumn() for operand in self._keeping.operands}
        self._topics: list[str | None] = []
        self._topic_numbers = np.zeros(0, np.int16)  # of each row, if their order matters
        self._homes = table.states()
        self._group_count = self._unused_slots = self._bytes_in_use = 0
        for home in self._homes.values():
            home.grow(1)  # slot 0 is the state of no rows

    @property
    def nbytes(self) -> int:
        rows = self._topic_numbers.nbytes + sum(each.nbytes for each in self._columns.values())
        return self.members.nbytes + rows + self._state_bytes()

    def _state_bytes(self) -> int:
        return sum(home.nbytes for home in self._homes.values())

    def roots(self) -> dict[str, States]:
        """Each group's states, which are brought up to date as they are read."""
        return {column: _Roots(self, column) for column in self._homes}

    def grow(self, group_count: int) -> None:
        self.members.grow(group_count)
        self._group_count = group_count

    def put(self, rows: Ints, columns: list[Column], topic: str | None) -> None:
        for kept, column in zip(self._columns.values(), columns, strict=True):
            kept.grow(self.members.row_extent)
            kept.put(rows, column)
        if self._keeping.is_ordered:
            if topic not in self._topics:
                self._topics.append(topic)
            self._topic_numbers = grown(self._topic_numbers, self.members.row_extent)
            self._topic_numbers[rows] = self._topics.index(topic)

    def columns(self, rows: Ints) -> list[Column]:
        return [kept.column.take(rows) for kept in self._columns.values()]

    def locate(self, column: str, groups: Ints) -> tuple[States, Ints]:
        groups = np.ascontiguousarray(groups)
        slots, folds, merges = self.members.plan(groups)
        if len(folds) or merges:
            try:
                self._recompute(folds, merges)
            except BaseException:
                self.members.undo(groups)
                raise
            if self._leave_unused():
                slots = self.members.plan(groups)[0]
        return self._homes[column], slots

    def _recompute(self, folds: Pairs, merges: list[Pairs]) -> None:
        table, homes, theirs = self._table, self._homes, self._table.users_columns
        for home in homes.values():
            home.grow(self.members.slot_extent)
        for slots, rows in _in_parts(folds):
            for places, batch in self._batches(rows, by_partition=False):
                for name in (name for name in homes if name not in theirs):
                    seq_passing(homes[name], table.tests.get(name), slots[places], batch)
            if theirs:
                for places, batch in self._batches(rows, by_partition=True):
                    for name in theirs:
                        self._fold_theirs(name, slots[places], batch)
        for slots, children in itertools.chain.from_iterable(map(_in_parts, merges)):
            table.comb_copies(homes, slots, homes, children)

    def _batches(self, rows: Ints, *, by_partition: bool) -> Iterator[tuple[Ints | slice, Batch]]:
        """A batch is of one topic. A user's is also of one partition, and in order."""
        kept = {operand: each.column for operand, each in self._columns.items()}
        if len(self._topics) < 2 and not by_partition:
            yield slice(None), KeptRows(kept, rows, next(iter(self._topics), None))
            return
        whole, topics = KeptRows(kept, rows, None), self._topic_numbers.take(rows)
        sources = topics.astype(np.int64) << 32 | (whole.partitions if by_partition else 0)
        order = np.lexsort((whole.offsets, sources))
        for places in np.split(order, np.flatnonzero(np.diff(sources[order])) + 1):
            yield places, KeptRows(kept, rows[places], self._topics[topics[places[0]]])

    def _fold_theirs(self, name: str, slots: Ints, batch: Batch) -> None:
        """Each record has passed the user's `seq` once, but perhaps not beside these others."""
        distinct, groups = np.unique(slots, return_inverse=True)
        states = users_states(self._table.select[name])
        states.grow(len(distinct))
        try:
            seq_passing(states, self._table.tests.get(name), groups, batch)
        except BadValueError as error:
            if len(batch) == 1:
                raise CodeError(
                    f"the `seq` of column {name!r} took a record once, and now fails on it: "
                    f"{error.cause}"
                ) from error
            for half in np.array_split(np.arange(len(batch)), 2):
                self._fold_theirs(name, slots[half], batch.take(half))
        else:
            self._homes[name].comb(distinct, states)

    def _leave_unused(self) -> bool:
        """Returns whether slots were numbered again, which as many new ones have paid for."""
        freed, homes = self.members.take_freed(), self._homes
        self._unused_slots += len(freed)
        for home in homes.values():
            if isinstance(home, ObjectStates):
                home.clear(freed)
        many = 2 * self._unused_slots > self.members.slot_extent + self._group_count // 8
        large = self._state_bytes() > 2 * self._bytes_in_use + _SPARE_BYTES
        if not ((many and self._unused_slots > SPARE_SLOTS) or (large and self._unused_slots)):
            return False
        slots, self._homes = self.members.renumber(), self._table.states()
        for name, home in self._homes.items():
            home.take_over(homes[name], slots)
        self._unused_slots, self._bytes_in_use = 0, self._state_bytes()
        return True


class _Roots(ReadOnlyStates):
    def __init__(self, trees: Trees, column: str) -> None:
        self._trees, self._column = trees, column

    def locate(self, groups: Ints) -> tuple[States, Ints]:
        return self._trees.locate(self._column, groups)


def _in_parts(pairs: Pairs) -> Iterator[Ints]:
    return (pairs.columns(start, start + _AT_ONCE) for start in range(0, len(pairs), _AT_ONCE))


def _block_bits(aggregator: Aggregator[Any]) -> int:
    """An aggregator of batches costs a call for each block, and little for each row."""
    costs_by_rows = isinstance(aggregator, Columnar | Elementwise | Fold)
    return SMALL_BLOCK_BITS if costs_by_rows else LARGE_BLOCK_BITS
