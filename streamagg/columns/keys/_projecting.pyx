"""Picking values of keys, and checking them, without decoding them. See layout.pxd."""

from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport abs

from streamagg.columns.cells cimport *
from streamagg.columns.keys.layout cimport *
from streamagg.columns.text.utf8 cimport is_ascii

import numpy as np

from streamagg.columns.column import Column


cdef inline const uint8_t* end_of_value(const uint8_t* p) noexcept nogil:
    """Of one that is not the last of its key."""
    if p[0] == TEXT_TAG:
        while p[0] or p[1]:
            p += 1
        return p + 2
    if p[0] != NUMBER_TAG:
        return p + 1
    p += 10 + abs(p[9] - EXACT)
    if p[0] == LEFT_OVER:
        while p[0]:
            p += 1
        p += 1
    return p


cdef inline uint8_t* write_escaped(uint8_t* out, const uint8_t* p, const uint8_t* end) noexcept nogil:
    while p < end:
        out[0], out[1] = p[0], 0xFF
        out += 1 + (p[0] == 0)
        p += 1
    out[0] = out[1] = 0
    return out + 2


cdef inline uint8_t* write_bare(uint8_t* out, const uint8_t* p, const uint8_t* end) noexcept nogil:
    while p < end - 2:
        out[0] = p[0]
        out += 1
        p += 1 + (p[0] == 0)
    return out


def projected(encoded, Py_ssize_t width, list places):
    """Of sound keys with `width` values, those at some distinct places, in that order."""
    cdef Cells keys = view(encoded)
    result = Column.blank(keys.size, 2 * total_length(&keys) + 2 * keys.size + 1)
    cdef Cells fewer = view(result)
    cdef int64_t[::1] wanted = np.array(places, np.int64), bounds = np.zeros(width + 1, np.int64)
    cdef Py_ssize_t row, i, count = len(places), reach = min(max(places, default=-1) + 1, width - 1)
    cdef const uint8_t* key
    cdef const uint8_t* p
    cdef const uint8_t* end
    cdef uint8_t* start
    cdef uint8_t* out = fewer.heap
    with nogil:
        for row in range(keys.size):
            key, bounds[width], start = bytes_at(&keys, row), length_at(&keys, row), out
            for i in range(reach):
                bounds[i + 1] = end_of_value(key + bounds[i]) - key
            for i in range(count):
                p, end = key + bounds[wanted[i]], key + bounds[wanted[i] + 1]
                if p[0] != TEXT_TAG or (wanted[i] == width - 1) == (i == count - 1):
                    copy(out, p, end - p)
                    out += end - p
                elif i == count - 1:
                    out = write_bare(out, p, end)
                else:
                    out = write_escaped(out, p, end)
            fewer.kinds[row], fewer.cells[row] = BYTES, span(start - fewer.heap, out - start)
    return result


def are_ascii_texts(encoded):
    """Whether these are sound keys of one text each, on a heap of ASCII alone."""
    cdef Cells keys = view(encoded)
    cdef Py_ssize_t row
    for row in range(keys.size):
        if keys.kinds[row] != BYTES or not length_at(&keys, row):
            return False
        if bytes_at(&keys, row)[0] != TEXT_TAG:
            return False
    return is_ascii(keys.heap, keys.heap_end)
