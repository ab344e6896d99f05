"""Linked lists in arrays: each group's values, newest first. Links are row numbers plus one."""

from libc.stdint cimport int64_t

import numpy as np


def link(int64_t[:, ::1] lists, int64_t[::1] before, const int64_t[::1] groups, Py_ssize_t first):
    """Add the rows from `first` on. A row of `lists` is a group's newest link, and its length."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(groups.shape[0]):
            before[first + i] = lists[groups[i], 0]
            lists[groups[i], 0] = first + i + 1
            lists[groups[i], 1] += 1


def gather(const int64_t[:, ::1] lists, const int64_t[::1] before, const int64_t[::1] groups):
    """The rows of each group in turn, oldest first."""
    cdef Py_ssize_t i, at = 0
    cdef int64_t next_
    for i in range(groups.shape[0]):
        at += lists[groups[i], 1]
    result = np.empty(at, np.int64)
    cdef int64_t[::1] rows = result
    with nogil:
        for i in reversed(range(groups.shape[0])):
            next_ = lists[groups[i], 0]
            while next_:
                at -= 1
                rows[at] = next_ - 1
                next_ = before[next_ - 1]
    return result
