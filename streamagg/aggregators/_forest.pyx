"""The loops of Kruskal's algorithm: ordering edges, and picking those that close no cycle."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from streamagg.columns.cells cimport prefetch
from streamagg.columns.intrinsics cimport leading_zeros

import numpy as np

cdef enum:
    AHEAD = 16  # edges whose cache misses overlap

cdef struct Criteria:
    const int64_t* ranks
    const int64_t* partitions
    const int64_t* offsets


cdef inline bint before(const Criteria* by, uint64_t a, uint64_t b) noexcept nogil:
    if by.ranks[a] != by.ranks[b]:
        return by.ranks[a] < by.ranks[b]
    if by.partitions[a] != by.partitions[b]:
        return by.partitions[a] < by.partitions[b]
    return by.offsets[a] < by.offsets[b]


cdef void merge_sort(
    uint64_t* rows, Py_ssize_t size, uint64_t* spare, const Criteria* by
) noexcept nogil:
    """Stable, and linear on rows that are in order already, as those of one partition are."""
    if size < 2:
        return
    cdef Py_ssize_t half = size // 2, left = 0, right = half
    merge_sort(rows, half, spare, by)
    merge_sort(rows + half, size - half, spare, by)
    if not before(by, rows[half], rows[half - 1]):
        return
    memcpy(spare, rows, half * sizeof(uint64_t))
    while left < half:
        if right < size and before(by, rows[right], spare[left]):
            rows[left + right - half] = rows[right]
            right += 1
        else:
            rows[left + right - half] = spare[left]
            left += 1


cdef void pack(const int64_t[::1] ranks, int row_bits, uint64_t* words) noexcept nogil:
    """Write each row's number under as many leading bits of its rank as fit."""
    cdef int64_t least = INT64_MAX, greatest = INT64_MIN
    cdef Py_ssize_t row
    for row in range(ranks.shape[0]):
        least, greatest = min(least, ranks[row]), max(greatest, ranks[row])
    cdef int unused = leading_zeros((<uint64_t>greatest - <uint64_t>least) | 1)
    for row in range(ranks.shape[0]):
        words[row] = (<uint64_t>ranks[row] - <uint64_t>least) << unused >> row_bits << row_bits
        words[row] |= row


def sort_order(
    const int64_t[::1] ranks, const int64_t[::1] partitions, const int64_t[::1] offsets
):
    """The rows by rank, then partition, then offset, then row.

    NumPy sorts plain words several times faster than it sorts rows by a key. So it does most of
    the work, and only rows whose words start alike are compared in full.
    """
    cdef Py_ssize_t size = ranks.shape[0], start = 0, end
    cdef int row_bits = 64 - leading_zeros(size | 1)
    cdef Criteria by = Criteria(&ranks[0], &partitions[0], &offsets[0])
    cdef uint64_t prefix
    result = np.empty(size, np.uint64)
    cdef uint64_t[::1] words = result, spare = np.empty(size // 2, np.uint64)
    with nogil:
        pack(ranks, row_bits, &words[0])
    result.sort()
    with nogil:
        while start < size:
            prefix, end = words[start] >> row_bits, start
            while end < size and words[end] >> row_bits == prefix:
                words[end] ^= prefix << row_bits
                end += 1
            merge_sort(&words[start], end - start, &spare[0], &by)
            start = end
    return result.view(np.int64)


cdef inline int32_t root(int32_t* parents, int32_t vertex) noexcept nogil:
    """A root has no parent, and holds minus the size of its tree instead."""
    cdef int32_t parent
    while parents[vertex] >= 0:
        parent = parents[vertex]
        if parents[parent] < 0:
            return parent
        parents[vertex] = parents[parent]
        vertex = parents[parent]
    return vertex


cdef inline bint join(int32_t* parents, int32_t u, int32_t v) noexcept nogil:
    """Put two vertices in one tree. False if they were already."""
    u, v = root(parents, u), root(parents, v)
    if u == v:
        return False
    if parents[u] > parents[v]:
        u, v = v, u
    parents[u] += parents[v]
    parents[v] = u
    return True


def spanning(const int32_t[:, ::1] ends, const int64_t[::1] order, Py_ssize_t vertices):
    """The edges that, taken in this order, each join two trees."""
    cdef int64_t[::1] kept = np.empty(min(order.shape[0], vertices), np.int64)
    cdef int32_t[::1] parents = np.full(vertices, -1, np.int32)
    cdef Py_ssize_t i, size = order.shape[0], count = 0
    with nogil:
        for i in range(size):
            if count == vertices - 1:
                break
            prefetch(&ends[order[min(i + AHEAD, size - 1)], 0])
            if join(&parents[0], ends[order[i], 0], ends[order[i], 1]):
                kept[count] = order[i]
                count += 1
    return kept.base[:count]


cdef struct Route:  # from a vertex to the hub of its tree
    int32_t hub
    float heaviest  # no less than any weight on the way


@cython.final
cdef class Routes:
    """A filter that rejects most of the edges that cannot be in the minimum spanning forest.

    Two vertices with one hub are joined by way of it. An edge between them that is heavier than
    both routes is the heaviest of a cycle. Rounding keeps the order of weights, so one that is
    heavier when rounded is heavier.
    """

    cdef Route[::1] routes

    def __init__(self, const int32_t[:, ::1] ends, const double[::1] weights, Py_ssize_t vertices):
        """From a forest, lightest first. Where two trees join, the larger one's hub stays."""
        self.routes = np.empty(vertices, [("hub", np.int32), ("heaviest", np.float32)])
        cdef int32_t[::1] sizes = np.ones(vertices, np.int32)
        cdef Py_ssize_t i
        cdef int32_t u, v
        with nogil:
            for i in range(vertices):
                self.routes[i] = Route(i, -INFINITY)
            for i in range(ends.shape[0]):
                u, v = self.shorten(ends[i, 0]), self.shorten(ends[i, 1])
                if sizes[u] < sizes[v]:
                    u, v = v, u
                sizes[u] += sizes[v]
                self.routes[v] = Route(u, weights[i])
            for i in range(vertices):
                self.shorten(i)

    cdef inline int32_t shorten(self, int32_t vertex) noexcept nogil:
        """Follow a route through former hubs to today's, and return it. Later legs are heavier."""
        cdef Route* route = &self.routes[vertex]
        while self.routes[route.hub].hub != route.hub:
            route[0] = self.routes[route.hub]
        return route.hub

    def useful(self, const int32_t[:, ::1] ends, const double[::1] weights):
        """The edges that may yet belong to the forest."""
        cdef int64_t[::1] kept = np.empty(ends.shape[0], np.int64)
        cdef Py_ssize_t i, count = 0
        cdef Route u, v
        with nogil:
            for i in range(ends.shape[0]):
                kept[count] = i
                if max(ends[i, 0], ends[i, 1]) >= self.routes.shape[0]:
                    count += 1
                    continue
                u, v = self.routes[ends[i, 0]], self.routes[ends[i, 1]]
                count += (u.hub != v.hub) | (<float>weights[i] <= max(u.heaviest, v.heaviest))
        return kept.base[:count]
