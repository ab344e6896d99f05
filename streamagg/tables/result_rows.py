"""Some rows of a table, whose results are made only when they are asked for."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streamagg.algebra.failures import CodeError
from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints, Mask, Rows
from streamagg.columns.batch import Batch, Expression
from streamagg.columns.column import BAD, NULL, TRUE, Column
from streamagg.columns.fields import Field, Root
from streamagg.columns.keys import _keys
from streamagg.columns.needs import Need
from streamagg.columns.unfit import brief
from streamagg.errors import TooLongError
from streamagg.tables.result_set import ResultSet
from streamagg.tables.table import Table
from streamagg.tables.upserting import ROWS
from streamagg.tables.windows.fixed import FixedWindowing
from streamagg.tables.windows.session import SessionWindowing
from streamagg.tables.windows.window import END, FINAL, FIRST, START

ROWS_AT_ONCE = 10_000  # of a long task, so that queries and merges get their turn
_LOW_BITS = 8  # a time has more bits than one prefix holds


@dataclass(frozen=True)
class ResultRows:
    """It may share a table's own states. If so, it is read before anything more is merged."""

    table: Table
    keys: Column  # encoded
    states: Mapping[str, States]
    groups: Ints

    def __len__(self) -> int:
        return len(self.groups)

    def take(self, rows: Rows) -> Self:
        return replace(self, keys=self.keys.take(rows), groups=self.groups[rows])

    def sort_keys(self) -> Column:
        """They tell the rows apart, and give their order in an answer."""
        return self.in_windows(self.keys)

    def in_windows(self, keys: Column) -> Column:
        """A key for each row, after the number of its window if rows share their windows."""
        return keys

    def key_columns(self) -> dict[str, Column]:
        pairs = zip(self.table.by.items(), _keys.decode(self.keys, len(self.table.by)), strict=True)
        return {name: key.as_written(values) for (name, key), values in pairs}

    def first_key(self) -> str:
        """For a message."""
        columns = self.take(slice(1)).key_columns().items()
        return ", ".join(f"{name}={brief(values.to_list()[0])}" for name, values in columns)

    def results(self, column: str) -> Column:
        """If a `result` that raises is to give null, the rows are halved to find those cells."""
        try:
            return self.states[column].results(self.groups)
        except CodeError as error:
            failure = error
        except TooLongError as error:
            failure = CodeError(error)
            failure.method = "result"
        counts = self.table.failed_results
        # Any other method may have spoilt a state, but in a table of upserts, which merges copies.
        if counts is None or not (len(self) and (failure.method == "result" or self.table.upsert)):
            raise failure
        if half := len(self) // 2:
            parts = self.take(slice(half)), self.take(slice(half, None))
            return Column.joined([part.results(column) for part in parts])
        failure.column, failure.key = "" if column == ROWS else column, self.first_key()
        if failure.method != "result":
            raise failure
        counts[column] += 1
        _warn(self.table, f"column {column!r} has a null", failure.within_table)
        return Column.blank(1)

    def finals(self) -> Mask:
        return np.zeros(len(self), bool)

    def exist(self) -> Mask:
        """In a table of upserts, a group that has lost all its records is no row."""
        if ROWS not in self.states or not self.table.key_columns:
            return np.ones(len(self), bool)
        return self.results(ROWS).cells > 0

    def columns(self, names: list[str] | None = None) -> dict[str, Column]:
        """By default, those that the table shows."""
        batch = ResultBatch(self)
        return {name: batch.named(name) for name in names or self.table.columns}

    def rows(self, names: list[str] | None = None) -> list[dict[str, Any]]:
        return ResultSet(self.columns(names)).rows()

    def least_bytes(self) -> Ints:
        """No more than what each row takes as JSON."""
        shown = (states for name, states in self.states.items() if name in self.table.columns)
        return sum((each.least_bytes(self.groups) for each in shown), np.zeros(len(self), np.int64))


@dataclass(frozen=True)
class WindowRows(ResultRows):
    windowing: FixedWindowing
    windows: Ints
    first_open: int = FIRST

    def take(self, rows: Rows) -> Self:
        keys, groups = self.keys.take(rows), self.groups[rows]
        return replace(self, keys=keys, groups=groups, windows=self.windows[rows])

    def in_windows(self, keys: Column) -> Column:
        return _keys.prefixed(np.ascontiguousarray(self.windows), keys)

    def key_columns(self) -> dict[str, Column]:
        starts, ends = self.windowing.starts(self.windows), self.windowing.ends(self.windows)
        return {START: starts, END: ends} | super().key_columns()

    def finals(self) -> Mask:
        return self.windows < self.first_open


@dataclass(frozen=True)
class SessionRows(ResultRows):
    windowing: SessionWindowing
    least: Ints  # the times of each one's first and last records
    greatest: Ints
    first_open: int

    def take(self, rows: Rows) -> Self:
        keys, groups = self.keys.take(rows), self.groups[rows]
        least, greatest = self.least[rows], self.greatest[rows]
        return replace(self, keys=keys, groups=groups, least=least, greatest=greatest)

    def sort_keys(self) -> Column:
        return after_times(self.least, self.keys)

    def key_columns(self) -> dict[str, Column]:
        spelt, ends = self.windowing.spelt, self.greatest + self.windowing.gap
        return {START: spelt(self.least), END: spelt(ends)} | super().key_columns()

    def finals(self) -> Mask:
        return self.windowing.numbers(self.greatest) < self.first_open


def after_times(times: Ints, keys: Column) -> Column:
    return _keys.prefixed(times >> _LOW_BITS, _keys.prefixed(times & (1 << _LOW_BITS) - 1, keys))


def time_in(sort_key: Column) -> int:
    """Of one key that `after_times` made."""
    (high,), rest = _keys.unprefixed(sort_key)
    (low,), _ = _keys.unprefixed(rest)
    return int(high) << _LOW_BITS | int(low) & (1 << _LOW_BITS) - 1


class ResultBatch(Batch):
    """Rows as expressions read them: each column is a field."""

    def __init__(self, rows: ResultRows) -> None:
        super().__init__(len(rows))
        self._rows, self._table = rows, rows.table

    def named(self, name: str) -> Column:
        return self.column(Field((name,), Root.OWN))

    @functools.cached_property
    def _key_columns(self) -> dict[str, Column]:
        return self._rows.key_columns()

    def _decode(self, field: Field) -> Column:
        name, rows = field.flat_name, self._rows
        if name in self._table.computed:
            return self._or_null(f"column {name!r} is null", self._table.computed[name], Need.VALUE)
        if name in rows.states:
            return rows.results(name)
        if name == FINAL and name not in self._table.by:
            return Column.of_truths(rows.finals())
        return self._key_columns[name]

    def pass_having(self) -> Mask:
        if self._table.having is None:
            return np.ones(len(self), bool)
        truths = self._or_null("`having` leaves a row out", self._table.having, Need.TRUTH)
        return np.asarray(truths.kinds == TRUE)

    def first_fault(self, expression: Expression, need: Need) -> str | None:
        rows = np.flatnonzero(self.column(expression, need).kinds == BAD)[:1]
        return self.take(rows).faults(expression, need)[0] if len(rows) else None

    def _or_null(self, effect: str, expression: Expression, need: Need) -> Column:
        """The records have been counted, so there is none to reject."""
        column = self.column(expression, need)
        if (cause := self.first_fault(expression, need)) is None:
            return column
        _warn(self._table, effect, cause)
        return column.with_kind(NULL, column.kinds == BAD)


def key_named(table: Table, stored: Column) -> str:
    """The first of some keys as a state has them, for a message."""
    keys = _keys.unprefixed(stored)[1] if table.windowing else stored
    return ResultRows(table, keys, {}, np.arange(len(keys))).first_key()


def _warn(table: Table, effect: str, cause: str) -> None:
    from streamagg.runtime.retry import warn_seldom  # with asyncio, which a replay can spare

    warn_seldom(f"{table.name} {effect}", f"in table {table.name!r}, {effect}: {cause}")
