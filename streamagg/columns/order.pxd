# Comparing integers and floats by their exact values.

from libc.stdint cimport int64_t, uint8_t

from streamagg.columns.cells cimport FLOAT, INT, as_double


cdef inline int compare_mixed(int64_t whole, double real) noexcept nogil:
    if <double>whole != real:
        return 1 if <double>whole > real else -1
    if real >= 2.0 ** 63:
        return -1
    return (whole > <int64_t>real) - (whole < <int64_t>real)


cdef inline int compare(uint8_t kind_a, int64_t a, uint8_t kind_b, int64_t b) noexcept nogil:
    """The sign of a - b, where each is the cell of an INT or of a finite FLOAT."""
    if kind_a == INT:
        return (a > b) - (a < b) if kind_b == INT else compare_mixed(a, as_double(b))
    if kind_b == INT:
        return -compare_mixed(b, as_double(a))
    return (as_double(a) > as_double(b)) - (as_double(a) < as_double(b))
