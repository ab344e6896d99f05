"""Numbering, hashing and sorting encoded keys."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc, qsort
from libc.string cimport memcmp, memcpy

from streamagg.columns.cells cimport *

import secrets

import numpy as np

from streamagg.columns.arrays import grown
from streamagg.columns.column import Column
from streamagg.errors import StreamaggError

cdef extern from * nogil:
    ctypedef unsigned long long uint128 "unsigned __int128"
    void prefetch "__builtin_prefetch"(const void*)
    uint64_t swap "__builtin_bswap64"(uint64_t)

cdef enum:
    BLOCK = 64  # keys whose cache misses overlap
    MOST_KEYS = 1 << 30

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL
cdef uint64_t SHARD_SEED = 0x243F6A8885A308D3ULL
cdef uint64_t INDEX_SEED = secrets.randbits(64)  # so that no producer can pick keys that collide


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


def shards_of(encoded, int shards):
    """The shard of each key. It is the same in every process and every release."""
    cdef Cells keys = view(encoded)
    result = np.empty(keys.size, np.int64)
    cdef int64_t[::1] out = result
    cdef Py_ssize_t row
    with nogil:
        for row in range(keys.size):
            out[row] = hash_bytes(bytes_at(&keys, row), length_at(&keys, row), SHARD_SEED) % shards
    return result


@cython.final
cdef class KeyIndex:
    """Numbers keys 0, 1, 2... as they first appear.

    An open-addressing table, at most half full. A slot holds 32 bits of a key's hash, which also
    say where the slot belongs, and the key's number plus one.
    """

    cdef object room  # a Column with spare rows and heap
    cdef Cells own
    cdef uint64_t[::1] slots
    cdef uint64_t mask
    cdef Py_ssize_t size, heap_used, heap_size

    def __init__(self):
        self.room = Column.blank(0)
        self.own = view(self.room)
        self.slots, self.mask = np.zeros(4 * BLOCK, np.uint64), 4 * BLOCK - 1

    def __len__(self):
        return self.size

    @property
    def keys(self):
        room = self.room
        return Column(room.kinds[:self.size], room.cells[:self.size], room.heap[:self.heap_used])

    @property
    def nbytes(self):
        return 9 * self.size + self.heap_used + self.slots.nbytes

    def add(self, encoded):
        """The number of each key. Those not yet seen get the next numbers."""
        cdef Cells keys = view(encoded)
        result = np.empty(keys.size, np.int64)
        cdef int64_t[::1] out = result
        cdef Py_ssize_t done = 0, wanted
        while True:
            with nogil:
                wanted = self.add_while_room(&keys, &done, &out[0])
            if done == keys.size:
                return result
            self.make_room(wanted)

    def find(self, encoded):
        """The number of each key, or -1."""
        cdef Cells keys = view(encoded)
        result = np.empty(keys.size, np.int64)
        cdef int64_t[::1] out = result
        cdef Py_ssize_t row
        for row in range(keys.size):
            out[row] = <int64_t><uint32_t>self.slot_of(&keys, row, self.hash(&keys, row))[0] - 1
        return result

    cdef inline uint32_t hash(self, const Cells* keys, Py_ssize_t row) noexcept nogil:
        return hash_bytes(bytes_at(keys, row), length_at(keys, row), INDEX_SEED) >> 32

    cdef inline uint64_t* slot_of(
        self, const Cells* keys, Py_ssize_t row, uint32_t hashed
    ) noexcept nogil:
        """The slot that holds the key, or the empty one that should."""
        cdef uint64_t at = hashed & self.mask
        cdef Py_ssize_t number, n = length_at(keys, row)
        while self.slots[at]:
            if self.slots[at] >> 32 == hashed:
                number = <uint32_t>self.slots[at] - 1
                if length_at(&self.own, number) == n and same(
                    bytes_at(&self.own, number), bytes_at(keys, row), n
                ):
                    break
            at = (at + 1) & self.mask
        return &self.slots[at]

    cdef Py_ssize_t add_while_room(
        self, const Cells* keys, Py_ssize_t* done, int64_t* out
    ) noexcept nogil:
        """Go on from `done`. On stopping short, returns the length of the key with no room."""
        cdef uint32_t hashes[BLOCK]
        cdef Py_ssize_t i, row, n, count, first = done[0]
        cdef uint64_t* slot
        while first < keys.size:
            count = min(<Py_ssize_t>BLOCK, keys.size - first)
            for i in range(count):
                hashes[i] = self.hash(keys, first + i)
                prefetch(&self.slots[hashes[i] & self.mask])
            for i in range(count):
                row = first + i
                slot = self.slot_of(keys, row, hashes[i])
                if not slot[0]:
                    n = length_at(keys, row)
                    if (
                        self.size == self.own.size
                        or 2 * <uint64_t>self.size > self.mask
                        or self.heap_used + n > self.heap_size
                    ):
                        done[0] = row
                        return n
                    copy(self.own.heap + self.heap_used, bytes_at(keys, row), n)
                    self.own.kinds[self.size] = BYTES
                    self.own.cells[self.size] = span(self.heap_used, n)
                    self.heap_used += n
                    self.size += 1
                    slot[0] = <uint64_t>hashes[i] << 32 | self.size
                out[row] = <uint32_t>slot[0] - 1
            first += count
        done[0] = keys.size
        return 0

    cdef make_room(self, Py_ssize_t key_length):
        if self.size >= MOST_KEYS:
            raise StreamaggError("a shard holds at most 2**30 keys of a table; use more shards")
        rows, room = max(self.size + 1, BLOCK), self.room
        heap = grown(room.heap, max(self.heap_used + key_length, 16 * BLOCK))
        self.room = Column(grown(room.kinds, rows), grown(room.cells, rows), heap)
        self.own, self.heap_size = view(self.room), len(heap)
        if 2 * <uint64_t>self.size > self.mask:
            self.double_slots()

    cdef double_slots(self):
        cdef uint64_t[::1] old = self.slots
        cdef uint64_t at
        cdef Py_ssize_t i
        self.slots, self.mask = np.zeros(2 * old.shape[0], np.uint64), 2 * old.shape[0] - 1
        with nogil:
            for i in range(old.shape[0]):
                if old[i]:
                    at = old[i] >> 32 & self.mask
                    while self.slots[at]:
                        at = (at + 1) & self.mask
                    self.slots[at] = old[i]


cdef struct Entry:
    uint64_t prefix
    const uint8_t* key
    uint32_t length
    uint32_t row


cdef inline Entry entry(const Cells* keys, Py_ssize_t row) noexcept nogil:
    cdef uint64_t prefix = 0
    memcpy(&prefix, bytes_at(keys, row), min(8, length_at(keys, row)))
    return Entry(swap(prefix), bytes_at(keys, row), length_at(keys, row), row)


cdef int compare(const void* left, const void* right) noexcept nogil:
    cdef const Entry* a = <const Entry*>left
    cdef const Entry* b = <const Entry*>right
    if a.prefix != b.prefix:
        return -1 if a.prefix < b.prefix else 1
    cdef int order = memcmp(a.key, b.key, min(a.length, b.length))
    return order if order else (a.length > b.length) - (a.length < b.length)


def sort_order(encoded):
    """The rows in the order of their keys."""
    cdef Cells keys = view(encoded)
    result = np.empty(keys.size, np.int64)
    cdef int64_t[::1] out = result
    cdef Py_ssize_t row
    cdef Entry* entries = <Entry*>malloc(keys.size * sizeof(Entry) + 1)
    if not entries:
        raise MemoryError
    with nogil:
        for row in range(keys.size):
            entries[row] = entry(&keys, row)
        qsort(entries, keys.size, sizeof(Entry), compare)
        for row in range(keys.size):
            out[row] = entries[row].row
    free(entries)
    return result


def count_up_to(encoded, const int64_t[::1] order, limits):
    """For each limit, how many of the keys in `order`, which sorts them, are not above it."""
    cdef Cells keys = view(encoded), wanted = view(limits)
    result = np.empty(wanted.size, np.int64)
    cdef int64_t[::1] out = result
    cdef Py_ssize_t row, low, high, middle
    cdef Entry limit, probe
    with nogil:
        for row in range(wanted.size):
            limit, low, high = entry(&wanted, row), 0, order.shape[0]
            while low < high:
                middle = (low + high) // 2
                probe = entry(&keys, order[middle])
                if compare(&probe, &limit) <= 0:
                    low = middle + 1
                else:
                    high = middle
            out[row] = low
    return result
