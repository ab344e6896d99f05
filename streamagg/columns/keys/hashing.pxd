# Hashing bytes. Shards and stored sketches depend on these values, so they must never change.

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from streamagg.columns.cells cimport load8
from streamagg.columns.intrinsics cimport uint128

cdef extern from * nogil:
    const uint64_t GOLDEN "0x9E3779B97F4A7C15ULL"


cdef inline uint64_t mix(uint64_t a, uint64_t b) noexcept nogil:
    cdef uint128 product = <uint128>a * b
    return <uint64_t>product ^ <uint64_t>(product >> 64)


cdef inline uint64_t hash_bytes(const uint8_t* p, Py_ssize_t n, uint64_t seed) noexcept nogil:
    cdef uint64_t state = seed + n * GOLDEN, last = 0
    cdef uint32_t low, high
    cdef const uint8_t* end = p + n
    if n >= 8:
        while end - p > 8:
            state = mix(state ^ load8(p), GOLDEN)
            p += 8
        last = load8(end - 8)
    elif n >= 4:
        memcpy(&low, p, 4)
        memcpy(&high, end - 4, 4)
        last = <uint64_t>high << 32 | low
    elif n:
        last = p[0] | p[n >> 1] << 8 | p[n - 1] << 16
    return mix(mix(state ^ last, GOLDEN), GOLDEN)
