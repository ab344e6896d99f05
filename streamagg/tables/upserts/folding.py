"""A table of upserts' `seq`: find each record's key, and the rows that now stand for that key.

As in any fold, all that can fail runs for every table before any state is touched. A record that is
rejected still replaces its key's earlier one, so that compaction cannot change a table.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from streamagg.algebra.homes import users_states
from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Batch, Expression
from streamagg.columns.column import NULL, Column
from streamagg.columns.keys import _keys
from streamagg.columns.needs import Need
from streamagg.tables.folding import count_rejects, seq_passing
from streamagg.tables.keeping import KeptRows
from streamagg.tables.preparing import bisected, faults_of, keyed_rows, rejects_of
from streamagg.tables.rejects import Reject
from streamagg.tables.table import Table
from streamagg.tables.upserts.latest import LatestRecords, NewRows

_NO_KEY = (
    "the message has no key, and --upsert replaces a row by its key. Key the topic. For Debezium, "
    "set its message.key.columns; for any other source, you can name a field with --upsert-key"
)


class KeyedRecords(NamedTuple):
    """The records of one input that have a key, in order."""

    keys: Column
    deleted: Ints  # which of them delete their key
    batch: Batch  # those that were read, and delete nothing
    read: Ints  # where each of the batch stands among them
    rejects: list[Reject]  # of the records that have no key
    truncates: bool = False  # a truncate came before them all


def by_message_key(
    input: int,
    keys: Column,
    offsets: Ints,
    batch: Batch,
    *,
    unread: Ints,
    deletes: Ints,
    truncates: Ints,
) -> KeyedRecords:
    """Of some messages, given the offsets of those that are not in the batch for each reason."""
    if len(batch) == len(offsets) and NULL not in keys.kinds:
        return KeyedRecords(keys, deletes, batch, np.arange(len(batch)), [])
    read, deleting, wanted = (np.zeros(len(offsets), bool) for _ in range(3))
    deleting[offsets.searchsorted(deletes)] = wanted[offsets.searchsorted(unread)] = True
    gapless = len(offsets) and offsets[-1] - offsets[0] < len(offsets)
    read[batch.offsets - offsets[0] if gapless else offsets.searchsorted(batch.offsets)] = True
    keyed = keys.kinds != NULL
    rejects = [Reject(input, at, _NO_KEY) for at in offsets[(read | deleting) & ~keyed].tolist()]
    wanted = (wanted | read | deleting) & keyed & (offsets > truncates.max(initial=-1))
    return KeyedRecords(
        keys.take(np.flatnonzero(wanted)),
        np.flatnonzero(deleting[wanted]),
        batch if wanted[read].all() else batch.take(wanted[read]),
        np.flatnonzero(read[wanted]),
        rejects,
        truncates=len(truncates) > 0,
    )


def by_expression(key: Expression, batch: Batch) -> KeyedRecords:
    values = batch.column(key, Need.SCALAR)
    nulls = np.flatnonzero(values.kinds == NULL).tolist()
    faults = dict.fromkeys(nulls, f"{key} is null, so it cannot be the --upsert-key")
    faults |= batch.faults(key, Need.SCALAR)
    fit = np.delete(np.arange(len(batch)), list(faults))
    keys, rest = _keys.encode([values.take(fit)], len(fit)), batch.take(fit) if faults else batch
    return KeyedRecords(keys, fit[:0], rest, np.arange(len(fit)), rejects_of(batch, faults))


class _Ready(NamedTuple):
    """Rows that can be folded without fail."""

    records: Ints  # that they come from
    keys: Column | None
    columns: list[Column]


def fold_changes(
    states: Sequence[LatestRecords], input: int, of_each: Sequence[KeyedRecords]
) -> list[list[Reject]]:
    """Returns the records that each table left out."""
    prepared = []
    for state, changes in zip(states, of_each, strict=True):
        rejects = list(changes.rejects)
        prepared.append((list(_prepare_all(state.table, changes.batch, rejects)), sorted(rejects)))
    for state, changes, (parts, rejects) in zip(states, of_each, prepared, strict=True):
        if changes.truncates:
            state.truncate()
        rows = [
            NewRows(changes.read.take(records), _groups(state, keys, len(records)), columns)
            for records, keys, columns in parts
        ]
        state.add(input, changes.batch.rival_topic, changes.keys, changes.deleted, rows)
        state.has_folded |= any(len(ready.records) for ready in parts)
        count_rejects(state, rejects)
    return [rejects for _, rejects in prepared]


def _groups(state: LatestRecords, keys: Column | None, size: int) -> Ints:
    return np.zeros(size, np.int64) if keys is None else state.groups_of(keys)


def _prepare_all(table: Table, batch: Batch, rejects: list[Reject]) -> Iterator[_Ready]:
    """A map does not say which record each of its rows is from, so it gets one at a time."""
    faults = {} if table.map else faults_of(table, batch)
    rejects += rejects_of(batch, faults)
    fit = np.delete(np.arange(len(batch)), list(faults))
    parts = [(fit, batch.take(fit) if faults else batch)]
    if table.map:
        parts = [(one, batch.take(one)) for one in fit[:, None]]
    for records, part in parts:
        for first, ready in bisected(table, part, partial(_prepare, table), rejects):
            yield ready._replace(records=records[first:].take(ready.records))


def _prepare(table: Table, batch: Batch) -> _Ready:
    assert table.upsert
    (rows, keys, _, records), keeping = keyed_rows(table, batch, {}), table.upsert.keeping
    columns = keeping.columns_of(rows)
    if table.users_columns and len(rows):  # what a user's `seq` fails on is rejected now, or never
        every = np.arange(len(rows))
        kept = KeptRows(dict(zip(keeping.operands, columns, strict=True)), every, rows.rival_topic)
        for name in table.users_columns:
            states = users_states(table.select[name])
            states.grow(1)
            seq_passing(states, table.tests.get(name), np.zeros_like(every), kept)
        kept.check_against(rows.column)
    if table.map:
        records = np.zeros(len(rows), np.int64)
    return _Ready(np.arange(len(rows)) if records is None else records, keys, columns)
