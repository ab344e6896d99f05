"""Rows as an Arrow table."""

import contextlib
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from streamagg.columns._values import encode_json
from streamagg.tables.query import Row
from streamagg.tables.window import END, FINAL, START


def table_of(columns: Sequence[str], rows: Sequence[Row]) -> pa.Table:
    arrays = {column: _array([row[column] for row in rows]) for column in columns}
    if [*columns[:2], columns[-1]] == [START, END, FINAL]:
        for column in START, END:
            arrays[column] = arrays[column].cast(pa.timestamp("ms", "UTC"))
    return pa.table(arrays)


def _array(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values))
    with contextlib.suppress(pa.ArrowException, OverflowError):
        if not {bool, float} <= kinds:  # Arrow would take true for 1.0
            return pa.array(values)
    return pa.array([None if value is None else encode_json(value).decode() for value in values])
