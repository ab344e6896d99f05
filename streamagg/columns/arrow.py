"""Columns to and from Arrow arrays. Numbers and text cross without Python objects."""

import numpy as np
import pyarrow as pa

from streamagg.columns.column import FLOAT, INT, LENGTH_BITS, NULL, TEXT, Column


def to_arrow(column: Column) -> pa.Array:
    kinds = set(np.flatnonzero(np.bincount(column.kinds)).tolist()) - {NULL}
    nulls = column.kinds == NULL
    if kinds == {INT}:
        return pa.array(column.cells, mask=nulls)
    if kinds in ({FLOAT}, {INT, FLOAT}):
        return pa.array(column.to_floats(), mask=nulls)
    if kinds == {TEXT}:
        ends = np.concatenate([[0], np.cumsum(column.lengths)])
        buffers = [np.packbits(~nulls, bitorder="little"), ends, column.compact().heap]
        return pa.Array.from_buffers(pa.large_string(), len(column), [*map(pa.py_buffer, buffers)])
    return pa.array(column.to_list())


def from_arrow(array: pa.Array | pa.ChunkedArray) -> Column:
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    present = array.is_valid().to_numpy(zero_copy_only=False)
    if pa.types.is_signed_integer(array.type) or pa.types.is_floating(array.type):
        wide = pa.float64() if pa.types.is_floating(array.type) else pa.int64()
        return Column.of_numbers(array.cast(wide).fill_null(0).to_numpy(), present)
    if len(array) and array.type in (pa.string(), pa.large_string()):
        array = array.cast(pa.large_string())
        _, offsets, heap = array.buffers()
        ends = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
        cells = ends[:-1] << LENGTH_BITS | np.diff(ends)
        return Column(present * np.uint8(TEXT), cells, np.frombuffer(heap or b"", np.uint8))
    return Column.of(array.to_pylist())
