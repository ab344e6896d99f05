"""The state of a table: its keys, each key's states, and the records that it left out."""

import copy
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import msgspec
import numpy as np

from streamagg.algebra import storage
from streamagg.algebra.failures import CodeError
from streamagg.algebra.objects import ObjectStates
from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints
from streamagg.columns.column import Column
from streamagg.columns.keys import _keys
from streamagg.columns.keys._index import KeyIndex, shards_of
from streamagg.columns.keys._projecting import are_ascii_texts
from streamagg.errors import StreamaggError
from streamagg.expressions.times import MAX_TIME, MIN_TIME
from streamagg.runtime.steps import Work
from streamagg.tables.rejects import Reject
from streamagg.tables.result_rows import ResultRows, key_named
from streamagg.tables.snapshot import Snapshot
from streamagg.tables.stored_upserts import Upserts
from streamagg.tables.table import Table

EXAMPLES = 5
PIECE_ROWS, PIECE_BYTES = 1 << 16, 8 << 20


class TableState:
    """In a windowed table, a key starts with the number of its pane."""

    def __init__(self, table: Table, states: dict[str, States] | None = None) -> None:
        self.table = table
        self.index = KeyIndex()
        self.states = table.states() if states is None else states
        self.rejected = 0
        self.rejects: list[Reject] = []  # the first few, by partition and offset
        self.missing = 0
        self.late = 0
        self.has_folded = False  # any row, in this process
        self.greatest: dict[int, int] = {}  # each partition's event time, if there is a grace
        self.arrivals: Counter[int] = Counter()  # the records that were folded into each pane
        self._snapshots: list[weakref.ref[Snapshot]] = []
        if not (table.by or table.windowing):  # one row, whose key is empty
            self.groups_of(_keys.encode([], 1))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def nbytes(self) -> int:
        return self.index.nbytes + sum(states.nbytes for states in self.states.values())

    def groups(self) -> Ints:
        """All but those that have been removed."""
        return np.arange(len(self))

    def keys_of(self, groups: Ints) -> Column:
        """As they are stored."""
        return self.index.keys.take(groups)

    def groups_of(self, keys: Column) -> Ints:
        """The group of each encoded key. A new key gets zero states."""
        groups = self.index.add(keys)
        for states in self.states.values():
            states.grow(len(self))
        return groups

    def reject(self, count: int, examples: Iterable[Reject]) -> None:
        self.rejected += count
        self.rejects = sorted([*self.rejects, *examples])[:EXAMPLES]

    def count_times(
        self, late: int, greatest: Mapping[int, int], arrivals: Mapping[int, int] | None = None
    ) -> None:
        self.late += late
        for partition, time in greatest.items():
            self.greatest[partition] = max(time, self.greatest.get(partition, time))
        self.arrivals.update(arrivals or {})

    def comb(self, other: "StoredState") -> Ints:
        """Merge in a stored state, which is used up. Returns the groups that changed."""
        try:
            groups = self._comb_rows(other)
        except CodeError as error:
            self.blame(error)
            raise
        self.reject(other.rejected, other.rejects)
        self.missing += other.missing
        if self.table.windowing:
            self.count_times(other.late, other.greatest)
        return groups

    def _comb_rows(self, other: "StoredState") -> Ints:
        groups = self.groups_of(other.keys)
        self._save(groups)
        for states, theirs in zip(self.states.values(), other.states, strict=True):
            states.comb(groups, theirs)
        return groups

    def blame(self, error: CodeError) -> bool:
        """Tell an error where it was. Returns whether that was in these states, and not a copy."""
        for column, states in self.states.items():
            if states is error.home:
                error.table, error.column = self.table.name, column
                if error.group is not None:
                    error.key = key_named(self.table, self.keys_of(np.array([error.group])))
                return True
        return False

    def snapshot(self, work: Work) -> dict[str, States]:
        """The states as they are now, whatever is merged later."""
        snapshot = Snapshot(self.table, self.states, len(self), work)
        self._snapshots = [*map(weakref.ref, (*self._open_snapshots(), snapshot))]
        return snapshot.states()

    def _save(self, groups: Ints) -> None:
        """These groups are about to change."""
        for snapshot in self._open_snapshots():
            snapshot.save(groups)

    def _open_snapshots(self) -> list[Snapshot]:
        return [snapshot for held in self._snapshots if (snapshot := held())]

    def result_rows(self, groups: Ints) -> ResultRows:
        """Of a windowed table, these are its panes, without their times."""
        keys = self.keys_of(groups)
        keys = _keys.unprefixed(keys)[1] if self.table.windowing else keys
        return ResultRows(self.table, keys, self.states, groups)

    def only(self, groups: Ints) -> "TableState":
        """With these rows alone, and all the counts. This state must not be used again."""
        rest = copy.copy(self)
        rest._snapshots = []
        rest.index, rest.states = KeyIndex(), self.table.copies(self.states, groups)
        rest.index.add(self.index.keys.take(groups))
        return rest

    def split(self, shards: int) -> list[Ints]:
        """The groups of each shard."""
        if shards == 1:
            return [np.arange(len(self))]
        keys = self.index.keys
        owners = shards_of(_keys.unprefixed(keys)[1] if self.table.windowing else keys, shards)
        return [np.flatnonzero(owners == shard) for shard in range(shards)]

    def pieces(self) -> Iterator[bytes]:
        """Dumps that merge into the whole state, so that it is never copied whole."""
        groups = self.groups()
        rows = max(min(PIECE_ROWS, len(groups) * PIECE_BYTES // max(self.nbytes, 1)), 1)
        for start in range(0, max(len(groups), 1), rows):
            yield self.dump(groups[start : start + rows], counts=not start)

    def dump(self, groups: Ints, *, counts: bool = True) -> bytes:
        """Some of the rows. The counts go with any rows, so that every shard knows them."""
        try:
            return self._stored_or_blamed(groups, counts=counts)
        except CodeError as error:
            self.blame(error)
            raise

    def _stored_or_blamed(self, groups: Ints, *, counts: bool) -> bytes:
        rows = self._stored_rows(groups)
        try:
            return self._stored(rows, counts=counts)
        except MemoryError:
            raise
        except Exception as error:
            for states in self.states.values():
                if isinstance(states, ObjectStates):
                    states.stored(groups)
            if isinstance(error, StreamaggError | msgspec.EncodeError):  # a built-in is too large
                raise CodeError(error) from error
            raise

    def _stored_rows(self, groups: Ints) -> dict[str, Any]:
        states = [states.dump(groups) for states in self.states.values()]
        return {"keys": self.keys_of(groups).dump(), "states": states}

    def _stored(self, rows: dict[str, Any], *, counts: bool) -> bytes:
        times = {}
        if counts and self.table.windowing and not self.table.upsert:
            times = {"late": self.late, "greatest": self.greatest, "arrivals": dict(self.arrivals)}
        return storage.to_bytes(
            {
                **rows,
                "rejected": self.rejected if counts else 0,
                "rejects": [list(reject) for reject in self.rejects if counts],
                "missing": self.missing if counts else 0,
                **times,
            }
        )


class StoredState(msgspec.Struct):
    """What `TableState.dump` wrote, read and checked, so that merging it cannot fail half-way."""

    keys: Any
    states: list[Any]
    rejected: int
    rejects: list[Reject]
    missing: int
    late: int = 0
    greatest: dict[int, int] = {}
    arrivals: dict[int, int] = {}
    upserts: Any = None  # in place of the states, in a table of those
    stopped: str = ""  # where checkpoints used to say why a table of upserts had

    @classmethod
    def load(cls, table: Table, data: bytes | memoryview) -> Self:
        stored = msgspec.convert(storage.from_bytes(data), cls)
        keys = stored.keys = Column.load(stored.keys)
        if table.windowing:
            panes, keys = _keys.unprefixed(keys)
        if not (len(table.by) == 1 and are_ascii_texts(keys)):  # as most are, and quicker to tell
            _keys.decode(keys, len(table.by))
        if table.upsert:
            stored.upserts = Upserts.load(table.upsert.keeping, stored.upserts, len(keys))
        homes = {} if table.upsert else table.states()
        for (column, states), theirs in zip(homes.items(), stored.states, strict=True):
            try:
                states.load(theirs, len(stored.keys))
            except CodeError as error:
                error.table, error.column = table.name, column
                error.key = key_named(table, stored.keys.take(slice(error.group, None)))
                raise
        stored.states = list(homes.values())
        if table.windowing:
            table.windowing.check(panes, stored.states)
        if not all(MIN_TIME <= time <= MAX_TIME for time in stored.greatest.values()):
            raise ValueError("a stored time is out of range")
        return stored

    def only(self, table: Table, rows: Ints) -> Self:
        """With these rows alone, and all the counts."""
        states = table.copies(dict(zip(table.states(), self.states, strict=True)), rows)
        return msgspec.structs.replace(self, keys=self.keys.take(rows), states=[*states.values()])
