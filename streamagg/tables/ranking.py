"""The top rows of a table: the greatest in one column, null least, and ties by key."""

import numpy as np
from numpy.typing import NDArray

from streamagg.columns import _keys
from streamagg.columns._index import KeyIndex
from streamagg.columns._sorting import comes_after, sort_order
from streamagg.columns.arrays import Floats, Ints
from streamagg.columns.column import BIG, FLOAT, INT, JSON, NULL, Column
from streamagg.errors import UsageError
from streamagg.tables.state import TableState

_FIRST_STRIDE, _LONGEST_STRIDE = 1 << 10, 1 << 16  # rows looked at together


def top(state: TableState, column: str, n: int) -> Ints:
    """The groups of the top n rows. Most rows are only compared with the last of those so far."""
    keys, best, start = state.index.keys, np.zeros(0, np.int64), 0
    while start < len(state):
        stride = max(n, min(start + _FIRST_STRIDE, _LONGEST_STRIDE))
        rows = slice(start, start := min(start + stride, len(state)))
        groups = np.arange(rows.start, rows.stop)
        if len(best) == n:
            last = _values(state, column, best[-1:]), keys.take(best[-1:])
            groups = groups[~_beaten(_values(state, column, groups), keys.take(rows), *last)]
        if len(groups):
            best = np.concatenate([best, groups])
            best = best[ranked(column, _values(state, column, best), keys.take(best), n)]
    return best


def _values(state: TableState, column: str, groups: Ints) -> Column:
    if column in state.states:  # which spares gathering the keys
        return state.states[column].results(groups)
    return state.sheet(groups).column(column)


def _beaten(values: Column, keys: Column, value: Column, key: Column) -> NDArray[np.bool_]:
    """The rows that plainly rank below the one with this value and key."""
    floats, (bar,), null = values.to_floats(), value.to_floats(), values.kinds == NULL
    if value.kinds[0] == NULL:
        beaten, tied = np.zeros(len(values), bool), null
    else:  # past 2**53, unequal integers may have one float
        beaten, tied = null | (floats < bar), (floats == bar) & (abs(bar) < 2**53)
    if tied.any():
        beaten |= tied & comes_after(keys, key)
    return beaten


def ranked(column: str, values: Column, keys: Column, n: int) -> Ints:
    """The top n rows, in order."""
    scores = _scores(column, values)
    rows = np.arange(len(scores))
    if n < len(rows):
        rows = rows[scores >= np.partition(scores, -n)[-n]]
    rows = rows[sort_order(keys.take(rows))]
    return rows[np.argsort(-scores[rows], kind="stable")[:n]]


def ranked_in_windows(column: str, values: Column, keys: Column, windows: Ints, n: int) -> Ints:
    """The top n rows of each window, window by window."""
    if not len(windows) or windows.min() == windows.max():
        return ranked(column, values, keys, n)
    rows = sort_order(keys)
    rows = rows[np.lexsort((-_scores(column, values)[rows], windows[rows]))]
    return rows[np.arange(len(rows)) - windows[rows].searchsorted(windows[rows]) < n]


def _scores(name: str, values: Column) -> Floats:
    """Floats that order as the values do, with null least."""
    kinds = set(np.flatnonzero(np.bincount(values.kinds)).tolist())
    if max(kinds, default=NULL) >= JSON:
        raise UsageError(f"column {name!r} holds arrays or objects; sort the top rows by another")
    if kinds <= {NULL, INT, FLOAT, BIG}:
        scores = np.nan_to_num(values.to_floats(), nan=-np.inf)
        if kinds <= {NULL, FLOAT} or np.abs(scores[values.kinds != NULL]).max() < 2**53:
            return scores
        if BIG in kinds:  # a sum may be past every float, and so past every key
            exact = np.array([-np.inf if n is None else n for n in values.to_list()], object)
            return np.unique(exact, return_inverse=True)[1].astype(np.float64)
    distinct = KeyIndex()
    numbers = distinct.add(_keys.encode([values], len(values)))
    return np.argsort(sort_order(distinct.keys))[numbers].astype(np.float64)
