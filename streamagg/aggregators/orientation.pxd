# Which way three points turn, exactly, for all finite floats.

from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport fabs
from libc.stdint cimport int64_t

from streamagg.columns.cells cimport as_cell
from streamagg.columns.intrinsics cimport int128

cdef enum:
    DECISIVE_BITS = 110  # a term is under 2**106, so up to 16 of them together are under 2**110

cdef struct Point:
    double x
    double y

cdef struct Term:  # digits * 2**exponent, in a unit that no sign depends on
    int128 digits
    int exponent


cdef inline int turn(Point a, Point b, Point c) noexcept nogil:
    """1 if a, b, c turn left, -1 if they turn right, and 0 if they are on one line."""
    cdef double left = (b.x - a.x) * (c.y - a.y), right = (b.y - a.y) * (c.x - a.x)
    # Shewchuk's bound on rounding, plus what underflow can lose. Overflow fails the comparison.
    if fabs(left - right) > 2 * DBL_EPSILON * (fabs(left) + fabs(right)) + DBL_MIN:
        return 1 if left > right else -1
    return exact_turn(a, b, c)


cdef inline int exact_turn(Point a, Point b, Point c) noexcept nogil:
    cdef Term terms[6]
    terms[0], terms[1] = product(a.x, b.y), product(-a.y, b.x)
    terms[2], terms[3] = product(b.x, c.y), product(-b.y, c.x)
    terms[4], terms[5] = product(c.x, a.y), product(-c.y, a.x)
    return sign_of_sum(terms, 6)


cdef inline Term product(double a, double b) noexcept nogil:
    cdef Term first = as_term(a), second = as_term(b)
    return Term(first.digits * second.digits, first.exponent + second.exponent)


cdef inline Term as_term(double value) noexcept nogil:
    cdef int64_t bits = as_cell(value)
    cdef int exponent = bits >> 52 & 0x7FF
    cdef int64_t digits = bits & ((1LL << 52) - 1) | <int64_t>(exponent > 0) << 52
    return Term(-digits if bits < 0 else digits, max(exponent, 1))


cdef inline int sign_of_sum(Term* terms, int count) noexcept nogil:
    """Adds from the greatest exponent down, until what is left cannot change the sign."""
    cdef int i, j, gap
    for i in range(1, count):
        for j in range(i, 0, -1):
            if terms[j - 1].exponent >= terms[j].exponent:
                break
            terms[j - 1], terms[j] = terms[j], terms[j - 1]
    cdef int128 total = terms[0].digits
    for i in range(1, count):
        if total:
            gap = min(terms[i - 1].exponent - terms[i].exponent, <int>DECISIVE_BITS)
            if (total if total > 0 else -total) >> (DECISIVE_BITS - gap):
                break
            total *= <int128>1 << gap
        total += terms[i].digits
    return (total > 0) - (total < 0)
