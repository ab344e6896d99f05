"""Reading a table: each shard picks its best rows for a query, and `merge` picks among those."""

import base64
import contextlib
import itertools
from typing import Any

import numpy as np

from streamagg.columns import _keys
from streamagg.columns._sorting import count_up_to, sort_order
from streamagg.columns._values import decode_json
from streamagg.columns.arrays import Ints
from streamagg.columns.column import BAD, Column
from streamagg.columns.needs import Need, meet
from streamagg.errors import UsageError, unknown
from streamagg.tables.query import Query, Row
from streamagg.tables.ranking import ranked, top
from streamagg.tables.state import TableState
from streamagg.tables.table import Table


class Reader:
    """Answers queries on one shard's state."""

    def __init__(self, state: TableState) -> None:
        self._state = state
        self._order: Ints = np.zeros(0, np.int64)

    def read(self, query: Query) -> list[Row]:
        """The rows asked for. A page has one more than its limit, if there is a next page."""
        state = self._state
        if query.key:
            groups = state.index.find(spellings(state.table, query.key))
            groups = groups[groups >= 0]
        elif query.top:
            groups = top(state, _sort_column(state.table, query), query.top)
        else:
            order, start = self._key_order(), 0
            if query.after:
                (start,) = count_up_to(state.index.keys, order, _after(query.after))
            groups = order[start : start + query.limit + 1]
        columns = state.rows(groups)
        values = zip(*(column.to_list() for column in columns.values()), strict=True)
        return list(map(dict, map(zip, itertools.repeat(columns), values)))

    def _key_order(self) -> Ints:
        """The groups by key. Keys are only ever added, so only the new ones are sorted."""
        keys, known = self._state.index.keys, len(self._order)
        if known < len(keys):
            new = known + sort_order(keys.take(slice(known, None)))
            places = count_up_to(keys, self._order, keys.take(new))
            self._order = np.insert(self._order, places, new) if known else new
        return self._order


def merge(table: Table, query: Query, rows: list[Row]) -> tuple[list[Row], str | None]:
    """The answer's rows, from those of every shard that was read, and the next page's cursor."""
    columns = [Column.of([row[column] for row in rows]) for column in table.by]
    keys = _keys.encode(columns, len(rows))
    if query.key:
        found = dict(zip(keys.to_list(), rows, strict=True))
        return [found[k] for k in spellings(table, query.key).to_list() if k in found][:1], None
    if query.top:
        column = _sort_column(table, query)
        values = Column.of([row[column] for row in rows])
        return [rows[i] for i in ranked(column, values, keys, query.top).tolist()], None
    page = sort_order(keys)[: query.limit]
    cursor = _cursor(keys.take(page[-1:])) if len(rows) > query.limit else None
    return [rows[i] for i in page.tolist()], cursor


def spellings(table: Table, key: list[str]) -> Column:
    """The encoded keys that a typed key may mean, the likeliest first."""
    if len(key) != len(table.by):
        wanted = f"one key for each of {', '.join(table.by)}" if table.by else "no key"
        raise UsageError(f"table {table.name!r} takes {wanted}, but got {len(key)}")
    meanings = list(itertools.product(*map(_meanings, key)))
    return _keys.encode([Column.of(part) for part in zip(*meanings, strict=True)], len(meanings))


def _meanings(text: str) -> list[Any]:
    text = text.encode(errors="replace").decode()
    with contextlib.suppress(ValueError, RecursionError):
        value = decode_json(text)
        if meet(Need.SCALAR, Column.of([value])).kinds[0] != BAD:
            return [value, text]
    return [text]


def _sort_column(table: Table, query: Query) -> str:
    if query.sort is None:
        return next(iter(table.select))
    if query.sort not in table.columns:
        raise UsageError(unknown("column", query.sort, table.columns))
    return query.sort


def _cursor(key: Column) -> str:
    return base64.urlsafe_b64encode(key.to_list()[0]).decode().rstrip("=")


def _after(cursor: str) -> Column:
    try:
        return Column.of([base64.b64decode(cursor + "=" * (-len(cursor) % 4), "-_", validate=True)])
    except ValueError:
        raise UsageError(f"{cursor!r} is not a cursor: pass on the `next` of an answer") from None
