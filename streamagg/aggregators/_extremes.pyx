"""Keeping each group's least or greatest number."""

from libc.stdint cimport int64_t, uint8_t

from streamagg.columns.cells cimport *
from streamagg.columns.order cimport compare


def fold(uint8_t[::1] kinds, int64_t[::1] cells, const int64_t[::1] groups, numbers, int sign):
    """Keep each INT or FLOAT that is beyond its group's, upwards if `sign` is 1, else downwards.

    Of an equal integer and float the integer is kept, so that order never shows in a result.
    """
    cdef Cells values = view(numbers)
    cdef Py_ssize_t row, group
    cdef uint8_t kind
    cdef int order
    with nogil:
        for row in range(groups.shape[0]):
            kind, group = values.kinds[row], groups[row]
            if kind != INT and kind != FLOAT:
                continue
            if kinds[group] != NONE:
                order = sign * compare(kind, values.cells[row], kinds[group], cells[group])
                if order < 0 or (order == 0 and kind != INT):
                    continue
            kinds[group], cells[group] = kind, values.cells[row]
