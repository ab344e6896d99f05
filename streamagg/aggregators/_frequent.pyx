"""Loops over runs of rows, where `sizes` says how many rows each run has."""

from libc.stdint cimport int64_t, uint8_t

from streamagg.columns.cells cimport *

import numpy as np

from streamagg.columns.column import Column
from streamagg.errors import StreamaggError


cdef inline Py_ssize_t count_above(const int64_t* run, Py_ssize_t size, int64_t bar) noexcept nogil:
    cdef Py_ssize_t at, count = 0
    for at in range(size):
        count += run[at] > bar
    return count


cdef int64_t nth_greatest(const int64_t* run, Py_ssize_t size, Py_ssize_t n) noexcept nogil:
    """Or 0 if there are fewer. It is usually small, so the search starts there."""
    cdef int64_t middle, low = 0, high = 0
    while count_above(run, size, high) >= n:
        low, high = high + 1, 2 * high + 1
    while low < high:
        middle = low + (high - low) // 2
        if count_above(run, size, middle) >= n:
            low = middle + 1
        else:
            high = middle
    return low


def greatest(const int64_t[::1] sizes, const int64_t[::1] weights, Py_ssize_t n):
    """Each run's n-th greatest weight, and a mask of its n greatest. Of ties, the first win."""
    bars_array, mask = np.empty(sizes.shape[0], np.int64), np.empty(weights.shape[0], np.bool_)
    cdef int64_t[::1] bars = bars_array
    cdef uint8_t[::1] kept = mask.view(np.uint8)
    cdef Py_ssize_t i, row, ties, start = 0
    with nogil:
        for i in range(sizes.shape[0]):
            bars[i] = nth_greatest(&weights[start], sizes[i], n)
            ties = n - count_above(&weights[start], sizes[i], bars[i])
            for row in range(start, start + sizes[i]):
                kept[row] = weights[row] > bars[i] or (weights[row] == bars[i] and ties > 0)
                ties -= weights[row] == bars[i]
            start += sizes[i]
    return bars_array, mask


def json_lists(const int64_t[::1] sizes, column):
    """Each run of a column of JSON, as one array."""
    cdef Cells parts = view(column)
    result = Column.blank(sizes.shape[0], total_length(&parts) + parts.size + 2 * sizes.shape[0])
    cdef Cells lists = view(result)
    cdef Py_ssize_t i, row, start, first = 0, used = 0
    with nogil:
        for i in range(lists.size):
            start = used
            lists.heap[start] = c'['
            used += 1
            for row in range(first, first + sizes[i]):
                lists.heap[used] = c','
                used += row > first
                copy(lists.heap + used, bytes_at(&parts, row), length_at(&parts, row))
                used += length_at(&parts, row)
            lists.heap[used] = c']'
            used += 1
            if (used - start) >> LENGTH_BITS:
                with gil:
                    raise StreamaggError("a row is over the limit of 256 MiB")
            lists.kinds[i], lists.cells[i] = JSON, span(start, used - start)
            first += sizes[i]
    return result
