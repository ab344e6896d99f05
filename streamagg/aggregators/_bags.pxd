cimport cython
from libc.stdint cimport int64_t, uint32_t

cdef struct Bag:
    int64_t* slots  # NULL until the first item
    uint32_t size
    uint32_t bits  # there are 2 ** bits slots


@cython.final
cdef class Bags:
    cdef Bag* bags
    cdef Py_ssize_t room
    cdef Py_ssize_t width  # of a slot: an item and perhaps its count
    cdef Py_ssize_t slot_bytes
    cdef readonly Py_ssize_t groups, items

    cdef int resize(self, Bag* bag, Py_ssize_t size) except -1 nogil
    cdef void release(self, Bag* bag) noexcept nogil


cdef inline Py_ssize_t slot_count(const Bag* bag) noexcept nogil:
    return <Py_ssize_t>1 << bag.bits if bag.slots else 0
