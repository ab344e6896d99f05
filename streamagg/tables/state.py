"""The state of a table: its keys, each key's states, and the records that it left out."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from streamagg.algebra import storage
from streamagg.columns import _keys
from streamagg.columns._index import KeyIndex, shards_of
from streamagg.columns.arrays import Ints
from streamagg.columns.column import Column
from streamagg.tables.table import Table

EXAMPLES = 5
_PIECE_ROWS = 1 << 16


class Reject(NamedTuple):
    """A record that a table left out, and why."""

    partition: int
    offset: int
    cause: str


class TableState:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.index = KeyIndex()
        self.states = table.states()
        self.rejected = 0
        self.rejects: list[Reject] = []  # the first few, by partition and offset
        self.missing = 0
        if not table.by:  # one row, whose key is empty
            self.groups_of(_keys.encode([], 1))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def nbytes(self) -> int:
        return self.index.nbytes + sum(states.nbytes for states in self.states.values())

    def groups_of(self, keys: Column) -> Ints:
        """The group of each encoded key. A new key gets zero states."""
        groups = self.index.add(keys)
        for states in self.states.values():
            states.grow(len(self))
        return groups

    def reject(self, count: int, examples: Iterable[Reject]) -> None:
        self.rejected += count
        self.rejects = sorted([*self.rejects, *examples])[:EXAMPLES]

    def comb(self, other: "StoredState") -> Ints:
        """Merge in a stored state, which is used up. Returns the groups that changed."""
        groups = self.groups_of(other.keys)
        for states, theirs in zip(self.states.values(), other.states, strict=True):
            states.comb(groups, theirs)
        self.reject(other.rejected, other.rejects)
        self.missing += other.missing
        return groups

    def keys(self, groups: Ints) -> dict[str, Column]:
        keys = _keys.decode(self.index.keys.take(groups), len(self.table.by))
        return dict(zip(self.table.by, keys, strict=True))

    def rows(self, groups: Ints) -> dict[str, Column]:
        """The key columns, then the results."""
        return self.keys(groups) | {c: states.results(groups) for c, states in self.states.items()}

    def least_bytes(self, groups: Ints) -> Ints:
        """No more than what each row takes as JSON."""
        sizes = (states.least_bytes(groups) for states in self.states.values())
        return sum(sizes, np.zeros(len(groups), np.int64))

    def split(self, shards: int) -> list[Ints]:
        """The groups of each shard."""
        if shards == 1:
            return [np.arange(len(self))]
        owners = shards_of(self.index.keys, shards)
        return [np.flatnonzero(owners == shard) for shard in range(shards)]

    def pieces(self) -> Iterator[bytes]:
        """Dumps that merge into the whole state, so that it is never copied whole."""
        for start in range(0, max(len(self), 1), _PIECE_ROWS):
            rows = np.arange(start, min(start + _PIECE_ROWS, len(self)))
            yield self.dump(rows, counts=not start)

    def dump(self, groups: Ints, *, counts: bool = True) -> bytes:
        """Some of the rows. The counts go with any rows, so that every shard knows them."""
        return storage.to_bytes(
            {
                "keys": self.index.keys.take(groups).dump(),
                "states": [states.dump(groups) for states in self.states.values()],
                "rejected": self.rejected if counts else 0,
                "rejects": [list(reject) for reject in self.rejects if counts],
                "missing": self.missing if counts else 0,
            }
        )


class StoredState(msgspec.Struct):
    """What `TableState.dump` wrote, read and checked, so that merging it cannot fail half-way."""

    keys: Any
    states: list[Any]
    rejected: int
    rejects: list[Reject]
    missing: int

    @classmethod
    def load(cls, table: Table, data: bytes | memoryview) -> Self:
        stored = msgspec.convert(storage.from_bytes(data), cls)
        stored.keys = Column.load(stored.keys)
        _keys.decode(stored.keys, len(table.by))
        homes = table.states()
        for states, theirs in zip(homes.values(), stored.states, strict=True):
            states.load(theirs, len(stored.keys))
        stored.states = list(homes.values())
        return stored
