"""Finding the records whose time is well behind that of an earlier one.

One pass is faster than NumPy's `maximum.accumulate` and a mask, which each fill an array.
"""

from libc.stdint cimport int64_t

import numpy as np


def lagging(const int64_t[::1] times, int64_t greatest, int64_t grace):
    """Such rows, the greatest time up to each, and the greatest of all."""
    cdef int64_t[::1] rows = np.empty(len(times), np.int64), leads = np.empty(len(times), np.int64)
    cdef Py_ssize_t row, count = 0
    with nogil:
        for row in range(times.shape[0]):
            greatest = max(greatest, times[row])
            if times[row] < greatest - grace:
                rows[count], leads[count] = row, greatest
                count += 1
    return rows.base[:count], leads.base[:count], greatest
