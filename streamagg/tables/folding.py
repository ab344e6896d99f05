"""A table's `seq`: make a batch into keyed rows, and fold each group's.

A record enters all of a table's columns or none, and a batch enters all the tables or none. So
whatever can fail, which is the user's own code and the checks on values, runs for every table
before any state is touched.
"""

import heapq
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from streamagg.algebra.elementwise import Elementwise, ElementwiseStates
from streamagg.algebra.failures import CodeError
from streamagg.algebra.objects import ObjectStates
from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Batch, Expression
from streamagg.columns.column import Column
from streamagg.columns.keys._index import KeyIndex
from streamagg.tables.preparing import bisected, faults_of, keyed_rows, passing_rows, rejects_of
from streamagg.tables.rejects import Reject
from streamagg.tables.result_rows import key_named
from streamagg.tables.state import EXAMPLES, TableState
from streamagg.tables.table import Table
from streamagg.tables.windows.timing import Timing


class _Tried(NamedTuple):
    """States that the user's code has made from zero."""

    states: States
    rows: Ints | slice  # for each state, a row that has its key


class _Ready(NamedTuple):
    """Rows that can be folded without fail."""

    rows: Batch
    keys: Column | None  # encoded; None in a table of one row
    tried: dict[str, _Tried]  # for the user's aggregators
    timing: Timing | None


def fold(states: Sequence[TableState], batch: Batch) -> list[list[Reject]]:
    """Fold a batch into each table's state. Returns the records that each one left out."""
    try:
        prepared = [_prepare_all(state, batch) for state in states]
        for state, (parts, rejects) in zip(states, prepared, strict=True):
            for ready in parts:
                _commit(state, ready)
            count_rejects(state, rejects)
    except CodeError as error:
        for state in states:
            state.blame(error)
        raise
    return [rejects for _, rejects in prepared]


def count_rejects(state: TableState, rejects: list[Reject]) -> None:
    """The state keeps the first few, with their causes as plain text."""
    if rejects:
        first = heapq.nsmallest(EXAMPLES, rejects)
        state.reject(len(rejects), [each._replace(cause=str(each.cause)) for each in first])


def _prepare_all(state: TableState, batch: Batch) -> tuple[list[_Ready], list[Reject]]:
    table = state.table
    for states in state.states.values():
        if isinstance(states, ObjectStates):
            states.merge_queued()  # what the last batch left
    faults = {} if table.map else faults_of(table, batch)
    rejects = rejects_of(batch, faults)
    if faults:
        batch = batch.take(np.delete(np.arange(len(batch)), list(faults)))
    prepare = partial(_prepare, table, dict(state.greatest))
    return [ready for _, ready in bisected(table, batch, prepare, rejects)], sorted(rejects)


def _prepare(table: Table, greatest: dict[int, int], batch: Batch) -> _Ready:
    """It moves on the `greatest` times, by which the next part's records may be late."""
    rows, keys, timing, _ = keyed_rows(table, batch, greatest)
    try:
        tried = dict(_try(table, rows, keys))
    except CodeError as error:  # the batch is halved, so the last such error is of one record
        error.key = "" if keys is None else key_named(table, keys)
        raise
    if timing:
        greatest.update(timing.greatest)
    return _Ready(rows, keys, tried, timing)


def _try(table: Table, rows: Batch, keys: Column | None) -> Iterator[tuple[str, _Tried]]:
    groups = None
    for column in table.users_columns:
        aggregator, test = table.select[column], table.tests.get(column)
        if isinstance(aggregator, Elementwise):
            passing = passing_rows(test, rows)
            picked = rows if passing is None else rows.take(passing)
            lifted = ElementwiseStates.lifted(aggregator, picked)
            yield column, _Tried(lifted, slice(None) if passing is None else passing)
            continue
        if groups is None:
            groups = np.zeros(len(rows), np.int64) if keys is None else KeyIndex().add(keys)
            samples = np.zeros(groups.max(initial=-1) + 1, np.int64)
            samples[groups] = np.arange(len(groups))
        states = ObjectStates(aggregator)
        states.grow(len(samples))
        seq_passing(states, test, groups, rows)
        yield column, _Tried(states, samples)


def _commit(state: TableState, ready: _Ready) -> None:
    rows, keys, tried, timing = ready
    if timing:
        state.count_times(len(timing.late), timing.greatest, timing.arrivals)
    if not len(rows):
        return
    state.has_folded = True
    groups = np.zeros(len(rows), np.int64) if keys is None else state.groups_of(keys)
    for column, states in state.states.items():
        if column in tried:
            states.enqueue(groups[tried[column].rows], tried[column].states)
        else:
            seq_passing(states, state.table.tests.get(column), groups, rows)


def seq_passing(states: States, test: Expression | None, groups: Ints, rows: Batch) -> None:
    if (passing := passing_rows(test, rows)) is None:
        states.seq(groups, rows)
    elif len(passing):
        states.seq(groups[passing], rows.take(passing))
