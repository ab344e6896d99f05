"""HyperLogLog's hash, registers and estimate. The first two are stored, so they never change."""

from libc.math cimport M_LN2, fmin, llround
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memset

from streamagg.columns.cells cimport *
from streamagg.columns.intrinsics cimport leading_zeros
from streamagg.columns.keys.hashing cimport hash_bytes

import numpy as np

cdef enum:
    AHEAD = 32  # rows whose cache misses overlap
    BITS = 14  # of a hash, that pick its register
    WIDTH = 1 << BITS
    TOP = 64 - BITS + 1

cdef uint64_t SEED = 0x13198A2E03707344ULL
REGISTERS, HIGHEST_RANK = WIDTH, TOP


def hashes(encoded):
    """A hash of each encoded key. It is never 0."""
    cdef Cells keys = view(encoded)
    result = np.empty(keys.size, np.int64)
    cdef int64_t[::1] out = result
    cdef Py_ssize_t row
    with nogil:
        for row in range(keys.size):
            out[row] = hash_bytes(bytes_at(&keys, row), length_at(&keys, row), SEED) or 1
    return result


def insert(
    uint8_t[:, ::1] sketches, const int64_t[::1] homes, const int64_t[::1] groups,
    const int64_t[::1] hashed,
):
    """Put each hash in its group's sketch. Returns the groups and hashes of those with none."""
    result = np.empty((2, groups.shape[0]), np.int64)
    cdef int64_t[:, ::1] left = result
    cdef Py_ssize_t row, ahead, home, count = 0
    cdef uint64_t bits
    cdef uint8_t rank
    cdef uint8_t* held
    with nogil:
        for row in range(groups.shape[0]):
            home, bits = homes[groups[row]], hashed[row]
            if not home:
                left[0, count], left[1, count] = groups[row], bits
                count += 1
                continue
            ahead = min(row + AHEAD, groups.shape[0] - 1)
            prefetch(&sketches[homes[groups[ahead]] - 1, <uint64_t>hashed[ahead] >> (64 - BITS)])
            rank = leading_zeros(bits << BITS | 1 << (BITS - 1)) + 1
            held = &sketches[home - 1, bits >> (64 - BITS)]
            held[0] = max(held[0], rank)
    return result[0, :count], result[1, :count]


def merge(
    uint8_t[:, ::1] sketches, const int64_t[::1] rows, const uint8_t[:, ::1] others,
    const int64_t[::1] other_rows,
):
    cdef Py_ssize_t i, at
    cdef uint8_t* ours
    cdef const uint8_t* theirs
    with nogil:
        for i in range(rows.shape[0]):
            ours, theirs = &sketches[rows[i], 0], &others[other_rows[i], 0]
            for at in range(WIDTH):
                ours[at] = max(ours[at], theirs[at])


cdef double sigma(double x) noexcept nogil:
    """x plus the sum of x ** 2 ** k * 2 ** (k - 1), for k from 1. The terms soon vanish."""
    cdef double total = x, weight = 1
    for _ in range(32):
        x *= x
        total += x * weight
        weight *= 2
    return total


def estimates(const uint8_t[:, ::1] sketches, const int64_t[::1] rows):
    """By Ertl's estimator, whose term for empty registers does away with tables of bias."""
    result = np.empty(rows.shape[0], np.int64)
    cdef int64_t[::1] out = result
    cdef int histogram[TOP + 1]
    cdef Py_ssize_t i, at
    cdef double total
    with nogil:
        for i in range(rows.shape[0]):
            memset(histogram, 0, sizeof(histogram))
            for at in range(WIDTH):
                histogram[sketches[rows[i], at]] += 1
            total = 0
            for at in range(TOP, 0, -1):
                total = (total + histogram[at]) / 2
            total += WIDTH * sigma(<double>histogram[0] / WIDTH)
            out[i] = llround(fmin(<double>WIDTH * WIDTH / (2 * M_LN2 * total), 2.0 ** 62))
    return result
