"""Sorting and comparing encoded keys."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc, qsort
from libc.string cimport memcmp, memcpy, memset

from streamagg.columns.cells cimport *
from streamagg.columns.intrinsics cimport byte_swap
from streamagg.columns.keys.layout cimport LEFT_OVER
from streamagg.columns.text.swar cimport first_bytes

import numpy as np

cdef enum:
    FEW = 24  # entries, which are sorted by insertion
    DEEPEST = 128  # bytes of a key that are sorted by radix, which bounds the stack
    SEARCHES = 32  # that go in step and do not branch on a comparison, so that their loads overlap

cdef struct Entry:
    uint64_t prefix  # eight of the key's bytes, which a sort moves along
    const uint8_t* key
    uint32_t length
    uint32_t row


cdef inline uint64_t word_at(const uint8_t* key, Py_ssize_t length, Py_ssize_t at) noexcept nogil:
    cdef uint64_t word = 0
    if length - at >= 8:
        word = load8(key + at)
    elif length > at:
        copy(<uint8_t*>&word, key + at, (length - at) & 7)
    return byte_swap(word)


cdef inline Entry entry(const Cells* keys, Py_ssize_t row) noexcept nogil:
    cdef const uint8_t* key = bytes_at(keys, row)
    return Entry(word_at(key, length_at(keys, row), 0), key, length_at(keys, row), row)


cdef inline int compare(const Entry* a, const Entry* b) noexcept nogil:
    if a.prefix != b.prefix:
        return -1 if a.prefix < b.prefix else 1
    cdef int order = memcmp(a.key, b.key, min(a.length, b.length))
    return order if order else (a.length > b.length) - (a.length < b.length)


cdef inline bint is_up_to(const Entry* a, const Entry* b) noexcept nogil:
    return a.prefix < b.prefix if a.prefix != b.prefix else compare(a, b) <= 0


cdef int compare_stably(const void* left, const void* right) noexcept nogil:
    cdef const Entry* a = <const Entry*>left
    cdef const Entry* b = <const Entry*>right
    cdef int order = compare(a, b)
    return order if order else (a.row > b.row) - (a.row < b.row)


cdef inline void insertion_sort(Entry* entries, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, at
    cdef Entry moving
    for i in range(1, n):
        moving, at = entries[i], i
        while at and compare(&entries[at - 1], &moving) > 0:
            entries[at] = entries[at - 1]
            at -= 1
        entries[at] = moving


cdef void radix_sort(Entry* entries, Entry* spare, Py_ssize_t n, Py_ssize_t depth) noexcept nogil:
    """The keys agree up to `depth`, where their prefixes start. It goes by the first that differs."""
    cdef uint32_t[256] ends
    cdef Py_ssize_t i, start = 0
    cdef uint64_t differing = 0
    cdef int shift = 56
    if n <= FEW:
        insertion_sort(entries, n)
        return
    for i in range(n):
        differing |= entries[i].prefix ^ entries[0].prefix
    if not differing and depth + 8 >= DEEPEST:
        qsort(entries, n, sizeof(Entry), compare_stably)
    elif not differing:
        for i in range(n):
            entries[i].prefix = word_at(entries[i].key, entries[i].length, depth + 8)
        radix_sort(entries, spare, n, depth + 8)
    else:
        while not differing >> shift:
            shift -= 8
        memset(ends, 0, sizeof(ends))
        for i in range(n):
            ends[entries[i].prefix >> shift & 0xFF] += 1
        for i in range(256):
            ends[i], start = start, start + ends[i]
        for i in range(n):
            spare[ends[entries[i].prefix >> shift & 0xFF]] = entries[i]
            ends[entries[i].prefix >> shift & 0xFF] += 1
        memcpy(entries, spare, n * sizeof(Entry))
        start = 0
        for i in range(256):
            if ends[i] - start > 1:
                radix_sort(entries + start, spare, ends[i] - start, depth)
            start = ends[i]


cdef bint in_order(const Cells* keys) noexcept nogil:
    cdef Py_ssize_t row
    cdef Entry before, this
    for row in range(keys.size):
        prefetch_ahead(keys, row)
        this = entry(keys, row)
        if row and compare(&before, &this) > 0:
            return False
        before = this
    return True


def are_in_order(list parts):
    """Whether no key of these columns, taken end to end, sorts before an earlier one."""
    cdef Cells keys
    cdef Entry first, last = Entry(0, <const uint8_t*>b"", 0, 0)
    for part in filter(len, parts):
        keys = view(part)
        first = entry(&keys, 0)
        with nogil:
            if compare(&last, &first) > 0 or not in_order(&keys):
                with gil:
                    return False
        last = entry(&keys, keys.size - 1)
    return True


def sort_order(encoded):
    """The rows in the order of their keys. Equal ones keep theirs."""
    cdef Cells keys = view(encoded)
    result = np.arange(keys.size)
    cdef int64_t[::1] out = result
    cdef Py_ssize_t row
    cdef Entry* entries
    with nogil:
        if not in_order(&keys):
            entries = <Entry*>malloc(2 * keys.size * sizeof(Entry))
            if not entries:
                with gil:
                    raise MemoryError
            for row in range(keys.size):
                prefetch_ahead(&keys, row)
                entries[row] = entry(&keys, row)
            radix_sort(entries, entries + keys.size, keys.size, 0)
            for row in range(keys.size):
                out[row] = entries[row].row
            free(entries)
    return result


def starting_with(encoded, bytes start):
    """The rows whose keys have these bytes for their first values, and then another value."""
    cdef Cells keys = view(encoded)
    cdef int64_t[::1] out = np.empty(keys.size, np.int64)  # mostly untouched
    cdef const uint8_t* wanted = start
    cdef Py_ssize_t row, found = 0, n = len(start)
    cdef uint64_t mask = first_bytes(min(n, 7)), word = byte_swap(word_at(wanted, n, 0)) & mask
    cdef const uint8_t* key
    with nogil:
        for row in range(keys.size):
            key = bytes_at(&keys, row)
            if keys.heap_end - key >= 8 and load8(key) & mask != word:
                continue
            if length_at(&keys, row) > n and same(key, wanted, n):
                out[found] = row
                found += key[n] != LEFT_OVER
    return out.base[:found].copy()


def comes_after(encoded, limit):
    """Which of the keys sort after the one key of `limit`."""
    cdef Cells keys = view(encoded), only = view(limit)
    cdef uint8_t[::1] out = np.empty(keys.size, np.uint8)
    cdef Entry probe, last = entry(&only, 0)
    cdef Py_ssize_t row
    with nogil:
        for row in range(keys.size):
            prefetch_ahead(&keys, row)
            probe = entry(&keys, row)
            out[row] = compare(&probe, &last) > 0
    return out.base.view(np.bool_)


def count_up_to(encoded, const int64_t[::1] order, limits):
    """For each limit, how many of the keys in `order`, which sorts them, are not above it."""
    cdef Cells keys = view(encoded), wanted = view(limits)
    result = np.zeros(wanted.size, np.int64)
    cdef int64_t[::1] out = result
    cdef Py_ssize_t i, count, left, half, first = 0
    cdef Entry[SEARCHES] sought
    cdef Entry probe
    with nogil:
        while first < wanted.size:
            count, left = min(<Py_ssize_t>SEARCHES, wanted.size - first), order.shape[0]
            for i in range(count):
                sought[i] = entry(&wanted, first + i)
            while left:
                half = left >> 1
                for i in range(count):
                    probe = entry(&keys, order[out[first + i] + half])
                    out[first + i] += (left - half) * is_up_to(&probe, &sought[i])
                left = half
            first += count
    return result
