"""A table's `seq`: map, reject what is unfit, collect by key, and fold each group.

A record enters all of a table's columns or none. So whatever can fail, which is the user's own
code and the checks on values, runs before any state is touched.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamagg.aggregators.builtin import Builtin
from streamagg.algebra.failures import cause
from streamagg.algebra.states import ObjectStates
from streamagg.columns import _keys
from streamagg.columns._index import KeyIndex
from streamagg.columns.arrays import Ints
from streamagg.columns.batch import BadValueError, Batch
from streamagg.columns.column import Column
from streamagg.columns.fields import KEY, OFFSET, TIMESTAMP, Field
from streamagg.columns.plain import PlainBatch
from streamagg.tables.expressions import SPLITTERS, Key
from streamagg.tables.state import EXAMPLES, Reject, TableState
from streamagg.tables.table import Map, Table


class _Ready(NamedTuple):
    """Rows that can be folded without fail."""

    rows: Batch
    keys: Column | None  # encoded; None in a table with no key
    firsts: Ints  # the first row of each key, where there are `tried` states
    tried: dict[str, ObjectStates[Any]]  # the user's aggregators, folded from zero


def fold(state: TableState, batch: Batch) -> list[Reject]:
    """Fold a batch into a table's state. Returns the records that were left out."""
    rejects: list[Reject] = []
    batch = _without(batch, _faults(state.table, batch) if not state.table.map else {}, rejects)
    for ready in _narrow(state.table, batch, rejects):
        _commit(state, ready)
    rejects.sort()
    state.reject(len(rejects), rejects[:EXAMPLES])
    return rejects


def anticipate(table: Table, batch: Batch) -> None:
    """Do the part of a fold that needs no state and no user's code. The batch remembers it."""
    if not (table.map or _faults(table, batch)):
        _keyed(table, batch)


def _faults(table: Table, batch: Batch) -> dict[int, str]:
    faults: dict[int, str] = {}
    for field, need in reversed(table.needs):
        faults |= batch.faults(field, need)
    return faults


def _without(batch: Batch, faults: dict[int, str], rejects: list[Reject]) -> Batch:
    if not faults:
        return batch
    partition, offsets = int(batch.partitions[0]), batch.offsets[list(faults)].tolist()
    rejects += (Reject(partition, *pair) for pair in zip(offsets, faults.values(), strict=True))
    return batch.take(np.delete(np.arange(len(batch)), list(faults)))


def _narrow(table: Table, batch: Batch, rejects: list[Reject]) -> Iterator[_Ready]:
    """Halve a batch that the user's code fails on, down to the records that cause it."""
    if not len(batch):
        return
    try:
        ready = _prepare(table, batch)
    except MemoryError:
        raise
    except Exception as error:
        if len(batch) == 1:
            fault = str(error) if isinstance(error, BadValueError) else cause(error)
            _without(batch, {0: fault}, rejects)
            return
    else:
        yield ready
        return
    half = len(batch) // 2
    yield from _narrow(table, batch.take(slice(half)), rejects)
    yield from _narrow(table, batch.take(slice(half, None)), rejects)


def _prepare(table: Table, batch: Batch) -> _Ready:
    if table.map:
        batch = _Mapped(table.map, batch)
        for field, need in table.needs:
            batch.read(field, need)
        for field in table.reads:
            batch.column(field)
    rows, keys = _keyed(table, batch)
    tried = {c: ObjectStates(a) for c, a in table.select.items() if not isinstance(a, Builtin)}
    firsts = groups = np.zeros(0, np.int64)
    if tried:
        groups = np.zeros(len(rows), np.int64) if keys is None else KeyIndex().add(keys)
        firsts = np.unique(groups, return_index=True)[1]
    for states in tried.values():
        states.grow(len(firsts))
        states.seq(groups, rows)
    return _Ready(rows, keys, firsts, tried)


class _Mapped(Batch):
    """What a map made of a batch.

    Its rows all stand at the batch's first offset. Ties keep their order and batches do not
    overlap, so the rows still sort as their records did.
    """

    def __init__(self, map: Map, batch: Batch) -> None:
        self._partition, self._offset = int(batch.partitions[0]), int(batch.offsets[0])
        rows = map(batch)
        self._rows = rows if isinstance(rows, Batch) else PlainBatch(rows, self._partition, None)
        super().__init__(len(self._rows))

    def _decode(self, field: Field) -> Column:
        made = self._rows if isinstance(self._rows, PlainBatch) else None
        if made and field in (KEY, TIMESTAMP, OFFSET) and made.lacks(str(field)):
            raise BadValueError(
                f"the map made a row with no {field}: copy it from batch.values('{field}'), "
                "or return batch.take(...)"
            )
        return self._rows.column(field)

    @property
    def partitions(self) -> Ints:
        return np.full(len(self), self._partition)

    @property
    def offsets(self) -> Ints:
        return np.full(len(self), self._offset)


def _keyed(table: Table, batch: Batch) -> tuple[Batch, Column | None]:
    """The rows and their keys. A key that is split gives a row for each piece."""
    if not (by := tuple(table.by.values())):
        return batch, None
    if by not in batch.keyed:
        batch.keyed[by] = _encode_keys(by, batch)
    origins, keys = batch.keyed[by]
    return batch if origins is None else batch.take(origins), keys


def _encode_keys(by: Sequence[Key], batch: Batch) -> tuple[Ints | None, Column]:
    pieces, origins = {}, None
    for key in by:
        if key.splitter:
            pieces[key], origins = SPLITTERS[key.splitter](batch.read(key.field, key.need))
            batch = batch.take(origins)
    columns = [pieces[key] if key.splitter else batch.read(key.field, key.need) for key in by]
    return origins, _keys.encode(columns, len(batch))


def _commit(state: TableState, ready: _Ready) -> None:
    rows, keys, firsts, tried = ready
    groups = np.zeros(len(rows), np.int64) if keys is None else state.groups_of(keys)
    for column, states in state.states.items():
        if column in tried:
            states.comb(groups[firsts], tried[column])
        else:
            states.seq(groups, rows)
