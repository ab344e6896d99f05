"""Loops over whole columns: to and from Python, compacting, checking, and reading text."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t

from streamagg.columns.cells cimport *
from streamagg.columns.text.decimal cimport read_number
from streamagg.columns.text.swar cimport first_bytes, first_digits, not_digits, short_decimal
from streamagg.columns.text.utf8 cimport is_utf8

import re
from decimal import Decimal

import msgspec
import numpy as np

from streamagg.errors import TooLongError


def _plain(value):
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not plain data")


def _float(str text):
    """A whole decimal of a typed format is an integer, which is exact at any size."""
    if text.endswith("0E-0") and not text[text.find(".") + 1 : len(text) - 3].strip("0"):
        return int(Decimal(text))
    return float(text)


encode_json = msgspec.json.Encoder(enc_hook=_plain).encode
cdef object encode_into = msgspec.json.Encoder(enc_hook=_plain).encode_into  # see `runtime.encoding`
decode_json = msgspec.json.Decoder(float_hook=_float).decode
_is_decimal = re.compile(rb"-?(0|[1-9][0-9]*)(\.[0-9]+)?").fullmatch


def from_list(values, bint decimals):
    kinds_array, cells_array = np.zeros(len(values), np.uint8), np.zeros(len(values), np.int64)
    cdef uint8_t[::1] kinds = kinds_array
    cdef int64_t[::1] cells = cells_array
    cdef bytearray heap = bytearray(), scratch = bytearray()
    cdef Py_ssize_t row
    cdef bint exact
    for row in range(kinds.shape[0]):
        value = values[row]
        exact = decimals and type(value) is Decimal
        if type(value) is list or type(value) is dict:  # as most results of users' code are
            data = scratch
            encode_into(value, data)
        elif not (value is None or exact or isinstance(value, (str, int, float, bytes))):
            data = encode_json(value)
            if data[:1] not in b"[{":  # a date, a NumPy number or the like
                value = decode_json(data)
        if value is None:
            continue
        if isinstance(value, bool):
            kinds[row] = TRUE if value else FALSE
        elif isinstance(value, float):
            kinds[row], cells[row] = FLOAT, as_cell(value)
        elif isinstance(value, int) and INT64_MIN <= value <= INT64_MAX:
            kinds[row], cells[row] = INT, value
        else:
            if isinstance(value, str):
                kinds[row], data = TEXT, value.encode()
            elif isinstance(value, bytes):
                kinds[row], data = BYTES, value
            elif isinstance(value, int):
                kinds[row], data = BIG, b"%d" % value
            elif exact:
                kinds[row], data = DECIMAL, format(value or value.copy_abs(), "f").encode()
            else:
                kinds[row] = JSON
            if len(data) >> LENGTH_BITS:
                raise TooLongError(f"a value of {len(data):,} bytes is over the limit of 256 MiB")
            cells[row] = span(len(heap), len(data))
            heap += data
    return kinds_array, cells_array, np.frombuffer(heap, np.uint8)


cdef object value_at(const Cells* column, Py_ssize_t row):
    cdef uint8_t kind = column.kinds[row]
    if kind == INT:
        return column.cells[row]
    if kind == FLOAT:
        return as_double(column.cells[row])
    if kind < BIG:
        return True if kind == TRUE else False if kind == FALSE else None
    cdef const char* start = <const char*>bytes_at(column, row)
    if kind == TEXT:
        return PyUnicode_DecodeUTF8(start, length_at(column, row), NULL)
    if kind == DECIMAL:
        return Decimal(PyUnicode_DecodeUTF8(start, length_at(column, row), NULL))
    data = PyBytes_FromStringAndSize(start, length_at(column, row))
    return data if kind == BYTES else int(data) if kind == BIG else decode_json(data)


def to_list(column):
    cdef Cells values = view(column)
    return [value_at(&values, row) for row in range(values.size)]


def each_value(column):
    cdef Cells values = view(column)
    cdef Py_ssize_t row
    for row in range(values.size):
        yield value_at(&values, row)


def compact(column):
    cdef Cells old = view(column)
    cells_array, heap_array = column.cells.copy(), np.empty(total_length(&old), np.uint8)
    cdef int64_t[::1] cells = cells_array
    cdef uint8_t[::1] heap = heap_array
    cdef Py_ssize_t row, used = 0
    with nogil:
        for row in range(old.size):
            if old.kinds[row] >= BIG:
                prefetch_ahead(&old, row)
                copy(&heap[used], bytes_at(&old, row), length_at(&old, row))
                cells[row] = span(used, length_at(&old, row))
                used += length_at(&old, row)
    return cells_array, heap_array


def restore_spans(column):
    """In place, turn lengths into spans. False unless the column holds what its kinds say."""
    cdef Cells values = view(column)
    cdef Py_ssize_t row, used = 0, heap_size = len(column.heap)
    cdef const uint8_t* p
    for row in range(values.size):
        if values.kinds[row] < BIG:
            continue
        p = values.heap + used
        if values.kinds[row] > DECIMAL or values.cells[row] >> LENGTH_BITS:
            return False
        values.cells[row] = span(used, values.cells[row])
        used += length_at(&values, row)
        if used > heap_size or values.kinds[row] == TEXT and not is_utf8(p, values.heap + used):
            return False
        if values.kinds[row] == BIG or values.kinds[row] == JSON:
            value_at(&values, row)  # raises ValueError
        if values.kinds[row] == DECIMAL and not _is_decimal(p[:length_at(&values, row)]):
            return False
    return True


def read_numbers(column):
    """In place, turn each TEXT into the number that it spells, or into BAD."""
    cdef Cells values = view(column)
    cdef Py_ssize_t row
    cdef const uint8_t* p
    cdef const uint8_t* end
    cdef int64_t units = 0
    cdef int scale = 0
    cdef double[8] tens = [1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7]
    with nogil:
        for row in range(values.size):
            if values.kinds[row] != TEXT:
                continue
            prefetch_ahead(&values, row)
            p = bytes_at(&values, row)
            end = p + length_at(&values, row)
            if end - p <= 8 <= values.heap_end - p:
                if 0 < end - p < 8 and not not_digits(load8(p)) & first_bytes(end - p):
                    values.kinds[row], values.cells[row] = INT, first_digits(load8(p), end - p)
                    continue
                if short_decimal(load8(p), end - p, &units, &scale):  # as most prices are
                    values.kinds[row], values.cells[row] = FLOAT, as_cell(units / tens[scale])
                    continue
            while p < end and (p[0] == c' ' or p[0] == c'\t'):
                p += 1
            while p < end and ((end - 1)[0] == c' ' or (end - 1)[0] == c'\t'):
                end -= 1
            values.kinds[row] = read_number(p, end, &values.cells[row])


def read_texts(column):
    """In place, turn each BYTES into TEXT, or into BAD if it is not UTF-8."""
    cdef Cells values = view(column)
    cdef Py_ssize_t row
    cdef const uint8_t* p
    with nogil:
        for row in range(values.size):
            if values.kinds[row] == BYTES:
                p = bytes_at(&values, row)
                values.kinds[row] = TEXT if is_utf8(p, p + length_at(&values, row)) else BAD
