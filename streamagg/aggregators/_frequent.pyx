"""Loops over runs of rows, where `sizes` says how many rows each run has."""

from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport qsort
from libc.string cimport memcmp

from streamagg.columns.cells cimport *

import numpy as np

from streamagg.columns.column import Column
from streamagg.errors import StreamaggError

cdef struct Entry:
    int64_t weight, row, length
    const uint8_t* value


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


cdef int compare(const void* left, const void* right) noexcept nogil:
    cdef const Entry* a = <const Entry*>left
    cdef const Entry* b = <const Entry*>right
    if a.weight != b.weight:
        return -1 if a.weight > b.weight else 1
    cdef int order = memcmp(a.value, b.value, min(a.length, b.length))
    return order if order else (a.length > b.length) - (a.length < b.length)


def leaders(const int64_t[::1] sizes, encoded, const int64_t[::1] weights, Py_ssize_t k):
    """The rows of each run's k heaviest, in order, and ties by value.

    Whenever 2k rows are in the running, they are cut to k, and later ones must beat the last.
    """
    cdef Cells values = view(encoded)
    result = np.empty(np.minimum(sizes, k).sum(), np.int64)
    cdef int64_t[::1] out = result
    cdef int64_t[::1] room = np.empty(2 * k * sizeof(Entry) // 8, np.int64)
    cdef Entry* best = <Entry*>&room[0]
    cdef Py_ssize_t i, row, count, start = 0, found = 0
    with nogil:
        for i in range(sizes.shape[0]):
            count = 0
            for row in range(start, start + sizes[i]):
                best[count].weight, best[count].row = weights[row], row
                best[count].value = bytes_at(&values, row)
                best[count].length = length_at(&values, row)
                count += row - start < 2 * k or compare(&best[count], &best[k - 1]) < 0
                if count == 2 * k:
                    qsort(best, count, sizeof(Entry), compare)
                    count = k
            qsort(best, count, sizeof(Entry), compare)
            for row in range(min(count, k)):
                out[found] = best[row].row
                found += 1
            start += sizes[i]
    return result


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
