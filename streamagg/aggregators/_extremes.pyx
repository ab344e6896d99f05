"""Keeping each group's least or greatest number."""

from libc.stdint cimport int64_t, uint8_t

from streamagg.columns.cells cimport *
from streamagg.columns.order cimport compare


def fold(uint8_t[::1] kinds, int64_t[::1] cells, const int64_t[::1] groups, numbers, int sign):
    """Keep each INT or FLOAT that is beyond its group's, upwards if `sign` is 1, else downwards.

    So that order never shows in a result, an integer beats an equal float, and -0.0 is 0.0.
    """
    cdef Cells values = view(numbers)
    cdef Py_ssize_t row, group
    cdef uint8_t kind
    cdef int64_t cell
    cdef int order
    with nogil:
        for row in range(groups.shape[0]):
            kind, cell, group = values.kinds[row], values.cells[row], groups[row]
            if kind != INT and kind != FLOAT:
                continue
            if kinds[group] != NONE:
                order = sign * compare(kind, cell, kinds[group], cells[group])
                if order < 0 or (order == 0 and kind != INT):
                    continue
            kinds[group] = kind
            cells[group] = as_cell(as_double(cell) + 0.0) if kind == FLOAT else cell
