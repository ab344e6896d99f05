"""Counts of a unit of time, from their digits. A float would round the last of them."""

from libc.stdint cimport INT64_MAX, int64_t

from streamagg.columns.cells cimport *
from streamagg.columns.intrinsics cimport int128
from streamagg.expressions.scanning cimport *

from streamagg.columns.column import Column

cdef int64_t FINEST = 1000000000000000000  # parts of a unit


def microseconds(values, int64_t nanoseconds):
    """Of texts that are known to be numbers, rounded down.

    One that has an exponent, or is too large, gives null. A unit has so many `nanoseconds`.
    """
    cdef Cells texts = view(values)
    result = Column.blank(texts.size)
    cdef Cells out = view(result)
    cdef Py_ssize_t row
    cdef Text text
    cdef int128 whole, total
    cdef int64_t fraction, parts
    cdef int sign
    cdef bint rest
    with nogil:
        for row in range(texts.size):
            if texts.kinds[row] < BIG:
                continue
            text.p = bytes_at(&texts, row)
            text.end = text.p + length_at(&texts, row)
            spaces(&text)
            sign, whole, fraction, parts, rest = take_sign(&text), 0, 0, 1, False
            while at_digit(&text) and whole * nanoseconds < <int128>INT64_MAX * 50:
                whole = 10 * whole + number(&text, 1, 1, 9)
            if take(&text, c'.') or take(&text, c','):
                while at_digit(&text) and parts < FINEST:
                    fraction, parts = 10 * fraction + number(&text, 1, 1, 9), 10 * parts
                while at_digit(&text):
                    rest |= number(&text, 1, 1, 9) != 0
            spaces(&text)
            if text.p != text.end:
                continue
            total = whole * nanoseconds + <int128>fraction * nanoseconds // parts
            if sign < 0:
                total += 999 + (rest or <int128>fraction * nanoseconds % parts != 0)
            out.kinds[row], out.cells[row] = INT, <int64_t>(total // 1000) * (sign or 1)
    return result
