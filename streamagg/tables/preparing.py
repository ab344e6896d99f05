"""From a batch of records to a table's rows: map, unnest, filter, reject, and encode the keys.

Only a BadValueError rejects a record. A check raises it, and so does `UserCode` for the failure of
a `map` or a `seq`. Any other error is not the record's doing, and is raised.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from streamagg.algebra.failures import CodeError
from streamagg.columns.arrays import Ints
from streamagg.columns.batch import BadValueError, Batch, Expression
from streamagg.columns.column import TRUE, Column
from streamagg.columns.keys import _keys
from streamagg.columns.needs import Need
from streamagg.errors import UnavailableError
from streamagg.tables.clauses import SPLITTERS
from streamagg.tables.rejects import Reject
from streamagg.tables.table import Table
from streamagg.tables.unnesting import UnnestedRows, unnested
from streamagg.tables.views import Mapped, Timed, without_decimals
from streamagg.tables.windows.timing import Timing, time_rows

_Ready = TypeVar("_Ready")


class KeyedRows(NamedTuple):
    rows: Batch
    keys: Column | None  # encoded; None in a table of one row
    timing: Timing | None
    records: Ints | None  # what each row was made of, after any map, unless they are the same


def keyed_rows(table: Table, batch: Batch, greatest: Mapping[int, int]) -> KeyedRows:
    """Unless the table has a map, the batch must have no `faults_of`."""
    timing = None
    if table.map:
        batch = Mapped(table.map, batch)
        if faults := faults_of(table, batch):
            raise BadValueError(next(iter(faults.values())))
        for field in table.reads:
            batch.column(field)
    batch, records, _ = _rows(table, batch)
    origins, keys = _keyed(table, batch)
    if table.time:
        batch = Timed(batch, batch.column(table.time, Need.VALUE))
    if table.windowing and keys is not None:
        timing = time_rows(table.windowing, batch, passing_rows(table.where, batch), greatest)
        origins, keys = timing.into_panes(origins, keys)
    if origins is not None:
        records = origins if records is None else records.take(origins)
    return KeyedRows(_some(batch, origins), keys, timing, records)


def precompute_keys(table: Table, batch: Batch) -> None:
    """Do the part of a fold that needs no state and no user's code. The batch remembers it."""
    if not (table.map or faults_of(table, batch)):
        _keyed(table, _rows(table, batch).batch)


def _rows(table: Table, records: Batch) -> UnnestedRows:
    """What the table's expressions read."""
    if not table.exact_decimals:
        records = without_decimals(records, table.reads)
    return unnested(records, table.unnests)


def passing_rows(test: Expression | None, batch: Batch) -> Ints | None:
    """The rows that pass a test, if there is one."""
    return None if test is None else np.flatnonzero(batch.column(test, Need.TRUTH).kinds == TRUE)


def faults_of(table: Table, records: Batch) -> dict[int, str]:
    """Of each record. Nothing is needed of a row that is filtered out."""
    batch, origins, unnestable = _rows(table, records)
    passing, faults = passing_rows(table.where, batch), dict[int, str]()
    rows = _some(batch, passing)
    for test, needs in reversed(table.needs.items()):
        picked = passing_rows(test, rows)
        tested = _some(rows, picked)
        for expression, need in reversed(needs):
            faults |= _renumbered(tested.faults(expression, need), picked)
    if table.where is not None:
        faults = _renumbered(faults, passing) | batch.faults(table.where, Need.TRUTH)
    return _renumbered(dict(sorted(faults.items(), reverse=True)), origins) | unnestable


def _some(batch: Batch, rows: Ints | None) -> Batch:
    return batch if rows is None else batch.take(rows)


def _renumbered(faults: dict[int, str], rows: Ints | None) -> dict[int, str]:
    if rows is None:
        return faults
    return dict(zip(rows[list(faults)].tolist(), faults.values(), strict=True))


def rejects_of(batch: Batch, faults: Mapping[int, str]) -> list[Reject]:
    if not faults:
        return []
    partition, offsets = batch.input, batch.offsets[list(faults)].tolist()
    causes = map(batch.with_event_number, faults, faults.values())
    return [Reject(partition, *pair) for pair in zip(offsets, causes, strict=True)]


def bisected(
    table: Table, batch: Batch, prepare: Callable[[Batch], _Ready], rejects: list[Reject]
) -> Iterator[tuple[int, _Ready]]:
    """Halve a batch that the user's code fails on, down to the records that cause it.

    Each part that passes comes with the row that it starts at.
    """
    parts = [(0, batch)] if len(batch) else []
    while parts:
        first, part = parts.pop()
        try:
            ready = prepare(part)
        except UnavailableError as error:
            raise UnavailableError(f"{error}, in table {table.name!r}") from error.__cause__
        except (BadValueError, CodeError) as error:
            if half := len(part) // 2:
                parts += (
                    (first + half, part.take(slice(half, None))),
                    (first, part.take(slice(half))),
                )
            elif isinstance(error, CodeError):
                error.table, error.offset = table.name, int(part.offsets[0])
                raise
            else:
                rejects += rejects_of(part, {0: error.cause})
        else:
            yield first, ready


def _keyed(table: Table, batch: Batch) -> tuple[Ints | None, Column | None]:
    """Where each row to fold is in the batch, unless they are the batch; and their keys."""
    if not (table.by or table.windowing):
        return passing_rows(table.where, batch), None
    if (name := (table.where, *table.by.values())) not in batch.keyed:
        batch.keyed[name] = _encode_keys(table, batch)
    return batch.keyed[name]


def _encode_keys(table: Table, batch: Batch) -> tuple[Ints | None, Column]:
    """A key that is split gives a row for each piece."""
    origins, by, pieces = passing_rows(table.where, batch), table.by.values(), {}
    rows = _some(batch, origins)
    for key in by:
        if key.splitter:
            pieces[key], cut = SPLITTERS[key.splitter](rows.read(key.expression, key.need))
            origins = cut if origins is None else origins[cut]
            rows = batch.take(origins)
    columns = [pieces[k] if k.splitter else rows.read(k.expression, k.need) for k in by]
    return origins, _keys.encode(columns, len(rows))
