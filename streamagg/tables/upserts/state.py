"""What a shard holds for a table of upserts: every live key, its rows, and their groups' states.

Offsets order the records of one partition only. So a key belongs to one input, whose partials come
in order, and a deleted key can be forgotten at once. A key that turns up in another input while it
is live is an error, since nothing says which of its records is the later.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamagg.columns.arrays import Ints, Mask, grown, numbered
from streamagg.columns.column import Column
from streamagg.columns.keys._index import KeyIndex
from streamagg.errors import StreamaggError
from streamagg.tables.state import PIECE_ROWS, StoredState, TableState
from streamagg.tables.stored_upserts import DELETED, Upserts
from streamagg.tables.table import Table
from streamagg.tables.upserts.trees import Trees

SPARE = 64  # dead keys, rows or groups, which are not worth forgetting


class SecondInputError(StreamaggError):
    """Nothing was merged."""

    def __init__(self, key: Column, first: int) -> None:
        super().__init__("a key is live in two partitions")
        self.key, self.first = key, first


class _Keys:
    """One topic's."""

    def __init__(self) -> None:
        self.index, self.live = KeyIndex(), 0
        self.heads = np.zeros(0, np.int32)  # of their chains of rows
        self.owners = np.zeros(0, np.int32)  # 1 more than each one's input, or 0 if it is deleted

    @property
    def nbytes(self) -> int:
        return self.index.nbytes + 8 * len(self.index)

    def numbers(self, keys: Column) -> Ints:
        if len(self.index) > 3 * self.live // 2 + SPARE:
            self._forget_deleted()
        numbers, size = self.index.add(keys), len(self.index)
        self.heads, self.owners = grown(self.heads, size), grown(self.owners, size)
        return numbers

    def _forget_deleted(self) -> None:
        live = np.flatnonzero(self.owners)
        keys, self.index = self.index.keys.take(live), KeyIndex()
        self.index.add(keys)
        self.heads, self.owners = self.heads[live], self.owners[live]

    def by_input(self) -> Iterator[tuple[int, Ints]]:
        """The live keys of each input, a piece at a time."""
        for start in range(0, len(self.index), 16 * PIECE_ROWS):
            owners = self.owners[start : start + 16 * PIECE_ROWS]
            counts = np.bincount(owners)
            order = np.argsort(owners.astype(np.min_scalar_type(len(counts))), kind="stable")
            for input, numbers in enumerate(np.split(order, np.cumsum(counts)[:-1])[1:]):
                for first in range(0, len(numbers), PIECE_ROWS):
                    yield input, start + numbers[first : first + PIECE_ROWS]


class UpsertState(TableState):
    """A group that has lost all its rows keeps its number, until `only` leaves it out."""

    def __init__(self, table: Table) -> None:
        self._trees = Trees(table)
        self._keys: dict[str, _Keys] = {}  # by topic
        self._topics: dict[int, str | None] = {}  # of each input
        super().__init__(table, states=self._trees.roots())

    @property
    def nbytes(self) -> int:
        return self.index.nbytes + self._trees.nbytes + sum(k.nbytes for k in self._keys.values())

    @property
    def group_count(self) -> int:
        """Of those that have rows."""
        return self._trees.members.live_groups if self.table.key_columns else 1

    def have_rows(self, groups: Ints) -> Mask:
        return self._trees.members.sizes(np.ascontiguousarray(groups)) > 0

    def groups(self) -> Ints:
        every = super().groups()
        return every[self.have_rows(every)] if self.table.key_columns else every

    def groups_of(self, keys: Column) -> Ints:
        groups = self.index.add(keys)
        self._trees.grow(len(self))
        return groups

    def is_mostly_dead(self, waiting: int = 0) -> bool:
        """Whether `only` would free enough to pay for itself, if some dead groups are kept."""
        members, dead = self._trees.members, len(self) - self.group_count - waiting
        live = self.group_count + members.row_count
        return 2 * dead > live + 2 * SPARE or members.row_extent > 4 * live + SPARE

    def _comb_rows(self, other: StoredState) -> Ints:
        return self._apply(other.upserts, other.keys)

    def _apply(self, upserts: Upserts, group_keys: Column) -> Ints:
        """Returns the groups that changed."""
        keys = self._keys.setdefault((upserts.topic or "").partition(" ")[0], _Keys())
        changed = [self._empty(keys)] if upserts.truncates else []
        numbers = keys.numbers(upserts.keys)
        owners = keys.owners.take(numbers)
        if len(elsewhere := np.flatnonzero((owners != 0) & (owners != upserts.input + 1))):
            raise SecondInputError(upserts.keys.take(elsewhere[:1]), int(owners[elsewhere[0]]) - 1)
        groups, living = self.groups_of(group_keys), upserts.sizes != DELETED
        self._save(groups)
        rows, left = self._replace(keys, numbers, upserts.sizes * living, groups[upserts.groups])
        self._trees.put(rows, upserts.columns, upserts.topic)
        keys.owners[numbers] = living * np.int32(upserts.input + 1)
        keys.live += int(np.count_nonzero(living) - np.count_nonzero(owners))
        if len(numbers):
            self._topics[upserts.input] = upserts.topic
        return np.concatenate([*changed, groups, left])

    def _replace(self, keys: _Keys, numbers: Ints, sizes: Ints, groups: Ints) -> tuple[Ints, Ints]:
        members = self._trees.members
        if self._open_snapshots():
            self._save(members.chains(keys.heads.take(numbers))[2])
        return members.replace(keys.heads, numbers, sizes, groups)

    def _empty(self, keys: _Keys) -> Ints:
        live = np.flatnonzero(keys.owners)
        keys.owners[live], keys.live = 0, 0
        return self._replace(keys, live, np.zeros_like(live), live[:0])[1]

    def _live(self) -> Iterator[tuple[Upserts, Column]]:
        """What builds this state again: upserts, each with the keys of its groups."""
        for keys in self._keys.values():
            for input, numbers in keys.by_input():
                sizes, rows, groups = self._trees.members.chains(keys.heads.take(numbers))
                (used, groups), topic = numbered(groups), self._topics[input]
                some, columns = keys.index.keys.take(numbers), self._trees.columns(rows)
                yield Upserts(input, topic, False, some, sizes, groups, columns), self.keys_of(used)

    def only(self, groups: Ints) -> "UpsertState":
        """The groups must include all that have rows."""
        rest = UpsertState(self.table)
        rest.rejected, rest.rejects, rest.missing = self.rejected, self.rejects, self.missing
        rest.groups_of(self.keys_of(groups))
        for upserts, group_keys in self._live():
            rest._apply(upserts, group_keys)
        return rest

    def pieces(self) -> Iterator[bytes]:
        """The rows, and no states: those are folded again when they are first read."""
        nothing, columns = np.zeros(0, np.int64), self._trees.columns(np.zeros(0, np.int64))
        blank = Upserts(0, None, False, Column.blank(0), nothing, nothing, columns)
        yield self._stored(blank.stored(Column.blank(0)) | {"stopped": ""}, counts=True)
        for upserts, group_keys in self._live():
            yield self._stored(upserts.stored(group_keys), counts=False)

    def _stored_rows(self, groups: Ints) -> dict[str, Any]:
        """As the same table would have them if it were not of upserts."""
        states = [self.states[column].dump(groups) for column in self.table.select]
        return {"keys": self.keys_of(groups).dump(), "states": states}
