"""A table's rows as the messages of its results topic."""

from typing import NamedTuple

import numpy as np

from streamagg.columns._json_rows import json_arrays, json_objects
from streamagg.columns.column import Column
from streamagg.job.position import Position
from streamagg.runtime.retry import warn_seldom
from streamagg.tables.result_rows import ResultRows
from streamagg.worker.messages import Messages, repeated


class Encoder(NamedTuple):
    """Makes batches that fit the topic's `limit`, of rows that are exact at a position."""

    topic: str
    limit: int
    position: Position

    def rows(self, results: ResultRows) -> list[Messages]:
        large = results.least_bytes() > self.limit
        tried = results.take(~large) if large.any() else results
        columns = tried.columns()
        keys = json_arrays([columns[column] for column in results.table.key_columns], len(tried))
        rows = self._messages(keys, json_objects(columns, len(tried)))
        if len(over := rows.too_large(self.limit)):
            large[np.flatnonzero(~large)[over]] = True
            rows = rows.take(np.delete(np.arange(len(rows)), over))
        batches = list(rows.batches(self.limit))
        if large.any():
            stubs = results.take(large)
            marked = stubs.key_columns() | {"too_large": Column.of([True] * len(stubs))}
            batches += self._those_that_fit(keys_of(stubs), json_objects(marked, len(stubs)))
        return batches

    def tombstones(self, keys: Column) -> list[Messages]:
        return self._those_that_fit(keys, Column.blank(len(keys)))

    def _those_that_fit(self, keys: Column, values: Column) -> list[Messages]:
        messages = self._messages(keys, values)
        if len(over := messages.too_large(self.limit)):
            warn_seldom(
                self.topic, f"a key is too large for {self.topic!r}, so its row is left out"
            )
        return list(messages.take(np.delete(np.arange(len(keys)), over)).batches(self.limit))

    def _messages(self, keys: Column, values: Column) -> Messages:
        return Messages(keys, values, {"position": repeated(str(self.position), len(keys))})


def keys_of(results: ResultRows) -> Column:
    columns = results.key_columns()
    return json_arrays([columns[column] for column in results.table.key_columns], len(results))
