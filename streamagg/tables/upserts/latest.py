"""What a processor holds for a table of upserts: the latest record of each key in a range.

That is an aggregator like any other. The greater offset wins, and a delete is a value.
"""

from typing import Any, NamedTuple

import numpy as np

from streamagg.columns.arrays import Ints, grown, numbered
from streamagg.columns.column import Column
from streamagg.columns.keys._index import KeyIndex
from streamagg.tables.state import TableState
from streamagg.tables.stored_upserts import DELETED, Upserts
from streamagg.tables.table import Table


class NewRows(NamedTuple):
    changes: Ints  # the change that each comes from, in order
    groups: Ints
    columns: list[Column]


class LatestRecords(TableState):
    """Changes are numbered as they come. It folds nothing: its groups only spare repeating keys."""

    def __init__(self, table: Table) -> None:
        super().__init__(table, states={})
        self._input, self._truncates = 0, False
        self._topic: str | None = None
        self._clear()

    def _clear(self) -> None:
        self._keys, self._count, self._nbytes = KeyIndex(), 0, 0
        self._latest: Ints = np.zeros(0, np.int64)  # each key's last change
        self._changes: list[tuple[Ints, Ints]] = []  # the key of each, and DELETED or 0
        self._rows: list[NewRows] = []

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._keys.nbytes + self._latest.nbytes + self._nbytes

    def truncate(self) -> None:
        self._truncates = True
        self._clear()

    def add(
        self, input: int, topic: str | None, keys: Column, deleted: Ints, rows: list[NewRows]
    ) -> None:
        """Take a change for each key. `deleted` and the rows number these from 0."""
        self._input, self._topic = input, topic
        numbers, sizes = self._keys.add(keys), np.zeros(len(keys), np.int64)
        sizes[deleted] = DELETED
        self._latest = grown(self._latest, len(self._keys))
        np.maximum.at(self._latest, numbers, np.arange(self._count, self._count + len(keys)))
        self._changes.append((numbers, sizes))
        self._rows += (each._replace(changes=each.changes + self._count) for each in rows)
        self._count += len(keys)
        self._nbytes += 16 * len(keys) + sum(16 * len(each.groups) for each in rows)
        self._nbytes += sum(c.nbytes for each in rows for c in each.columns)

    def _stored_rows(self, groups: Ints) -> dict[str, Any]:
        assert self.table.upsert
        numbers, sizes = (_joined([each[i] for each in self._changes]) for i in range(2))
        changes, groups = (_joined([each[i] for each in self._rows]) for i in range(2))
        columns = [
            Column.joined([each.columns[i] for each in self._rows])
            for i in range(len(self.table.upsert.keeping.operands))
        ]
        sizes += np.bincount(changes, minlength=self._count)
        keys = self._keys.keys
        if len(keys) < self._count:
            stands = self._latest.take(numbers) == np.arange(self._count)
            rows, last = np.flatnonzero(stands.take(changes)), np.flatnonzero(stands)
            keys, sizes = keys.take(numbers.take(last)), sizes.take(last)
            groups, columns = groups.take(rows), [each.take(rows) for each in columns]
        used, groups = numbered(groups)
        upserts = Upserts(self._input, self._topic, self._truncates, keys, sizes, groups, columns)
        return upserts.stored(self.keys_of(used))


def empty_state(table: Table) -> TableState:
    """For `step` to fold records into."""
    return LatestRecords(table) if table.upsert else TableState(table)


def _joined(parts: list[Any]) -> Ints:
    return np.concatenate([np.zeros(0, np.int64), *parts])
