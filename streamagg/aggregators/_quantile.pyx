"""Buckets of numbers. A bucket is the numbers that round to the same 7 significant bits.

Buckets are numbered in order, from 1. The numbers are stored, so they never change. They come
from a float's bits, because logarithms differ between machines.
"""

from libc.math cimport NAN, fabs, floor, fmax, fmin, ldexp, log10, pow, rint
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from streamagg.aggregators._bags cimport Bag, Bags, slot_count
from streamagg.columns.cells cimport as_cell, prefetch
from streamagg.columns.intrinsics cimport int128

import numpy as np

cdef enum:
    KEPT = 6  # bits after the leading one
    STEPS = 1 << KEPT  # buckets from a number to its double
    LIFT = 64  # doublings that make any subnormal float a normal one
    BIAS = 1023
    NARROW = 2048  # buckets
    SPARE = 64  # dummy counts, to which empty slots add 0 in turn, so that there is no branch
    ZERO = (2 * BIAS + 1 + LIFT) * STEPS + 1

LAST_BUCKET = 2 * ZERO - 1


cdef inline int64_t bucket_of(double number) noexcept nogil:
    cdef double size = fabs(number)
    cdef int64_t steps = LIFT * STEPS
    if size < 1e-300:
        size, steps = ldexp(size, LIFT), 0
    steps += (as_cell(size) + (1LL << (51 - KEPT))) >> (52 - KEPT)
    return ZERO - steps if number < 0 else ZERO + steps


cdef double middle_of(int64_t bucket) noexcept nogil:
    """Within 1 / 128 of all the bucket's numbers, then cut to four digits for people to read."""
    cdef int64_t steps = bucket - ZERO if bucket > ZERO else ZERO - bucket
    cdef double scale, size = ldexp(STEPS + steps % STEPS, steps // STEPS - LIFT - BIAS - KEPT)
    if 1e-18 < size < 1000:  # where the power of ten is exact
        scale = pow(10, 3 - floor(log10(size)))
        size = rint(size * scale) / scale
    return -size if bucket < ZERO else size


def widen(double[:, ::1] ranges, const int64_t[::1] groups, const double[::1] numbers):
    """Keep each group's least and greatest number. Returns each one's bucket, or 0 for NaN."""
    result = np.zeros(groups.shape[0], np.int64)
    cdef int64_t[::1] buckets = result
    cdef Py_ssize_t row
    cdef double number
    cdef double* ends
    with nogil:
        for row in range(groups.shape[0]):
            number, ends = numbers[row] + 0.0, &ranges[groups[row], 0]  # -0.0 is 0.0
            if number == number:
                ends[0], ends[1] = min(ends[0], number), max(ends[1], number)
                buckets[row] = bucket_of(number)
    return result


def totals(Bags bags, const int64_t[::1] sources, const int64_t[::1] groups):
    """Add up the bags of the sources of each group, whose rows are together. None is changed.

    Returns what `gather` would, with all of a group's buckets in its last row.
    """
    result = np.empty((2, bags.sizes(sources).sum() + 1), np.int64)
    cdef int64_t[:, ::1] out = result
    cdef int64_t[::1] sizes = np.zeros(sources.shape[0], np.int64)
    cdef int64_t[::1] counts = np.zeros(2 * ZERO + SPARE, np.int64)
    cdef int64_t* buckets = &out[0, 0]
    cdef int64_t* total = &counts[0]
    cdef Py_ssize_t i, at, first = 0, found = 0, last = sources.shape[0] - 1
    cdef int64_t bucket, before
    cdef const int64_t* slots
    cdef const Bag* bag
    for at in range(SPARE):
        total[2 * ZERO + at] = 1
    with nogil:
        for i in range(last + 1):
            prefetch(&bags.bags[sources[min(i + 4, last)]])
            bag, slots = &bags.bags[sources[min(i + 1, last)]], bags.bags[sources[i]].slots
            for at in range(0, min(slot_count(bag), 256), 4):
                prefetch(bag.slots + 2 * at)
            for at in range(slot_count(&bags.bags[sources[i]])):
                # An empty slot goes to one of the dummy counts.
                bucket = slots[2 * at] | (-(slots[2 * at] == 0) & (2 * ZERO + (at & (SPARE - 1))))
                buckets[found], before = bucket, total[bucket]
                total[bucket], found = before + slots[2 * at + 1], found + (before == 0)
            if i == last or groups[i + 1] != groups[i]:
                for at in range(first, found):
                    out[1, at], total[buckets[at]] = total[buckets[at]], 0
                sizes[i], first = found - first, found
    return (sizes.base, *result[:, :found])


cdef inline int64_t count_up_to(const Bag* bag, int64_t bucket) noexcept nogil:
    cdef int64_t at, total = 0
    for at in range(slot_count(bag)):
        total += bag.slots[2 * at + 1] * (bag.slots[2 * at] <= bucket)
    return total


cdef double at_rank(const Bag* bag, int64_t rank, double least, double greatest) noexcept nogil:
    cdef int64_t middle, low = bucket_of(least), high = bucket_of(greatest)
    cdef int64_t[NARROW + 1] counts  # the last is for empty slots
    cdef int64_t at
    cdef uint64_t step
    if 0 <= high - low < NARROW and high - low < 8 * slot_count(bag):  # one pass will do
        memset(counts, 0, 8 * (high - low + 1))
        counts[NARROW] = 0
        for at in range(slot_count(bag)):
            step = min(<uint64_t>(bag.slots[2 * at] - low), <uint64_t>NARROW)
            counts[step] += bag.slots[2 * at + 1]
        for at in range(high - low):
            rank -= counts[at]
            if rank <= 0:
                return fmin(fmax(middle_of(low + at), least), greatest)
        low = high
    while low < high:
        middle = (low + high) // 2
        if count_up_to(bag, middle) < rank:
            low = middle + 1
        else:
            high = middle
    return fmin(fmax(middle_of(low), least), greatest)


def quantiles(
    Bags bags, const double[:, ::1] ranges, const int64_t[::1] groups, int64_t above, int64_t below
):
    """Each group's number at the fraction above / below of its count, or NaN if it has none."""
    result = np.empty(groups.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t i
    cdef int64_t count, rank
    cdef const Bag* bag
    cdef const double* ends
    with nogil:
        for i in range(groups.shape[0]):
            bag, ends = &bags.bags[groups[i]], &ranges[groups[i], 0]
            count = count_up_to(bag, 2 * ZERO)
            rank = <int64_t>((<int128>count * above + below - 1) // below)
            if not count:
                out[i] = NAN
            elif 1 < rank < count:
                out[i] = at_rank(bag, rank, ends[0], ends[1])
            else:
                out[i] = ends[rank > 1]
    return result
