# Decimal text to numbers, correctly rounded.

from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod

from streamagg.columns.cells cimport BAD, BIG, FLOAT, INT, as_cell, as_double, load8
from streamagg.columns.intrinsics cimport leading_zeros, uint128
from streamagg.columns.text.swar cimport eight_digits, not_digits

cdef enum:
    LONGEST_NUMBER = 1000  # characters


cdef inline bint is_digit(uint8_t c) noexcept nogil:
    return <uint8_t>(c - c'0') < 10


cdef inline double divide(uint64_t digits, int scale) noexcept nogil:
    """digits / 10**scale, for 0 < digits and scale <= 27."""
    cdef uint64_t quotient, fives = (
        (5 if scale & 1 else 1) * (25 if scale & 2 else 1) * (625 if scale & 4 else 1)
        * (390625ULL if scale & 8 else 1) * (152587890625ULL if scale & 16 else 1)
    )
    cdef int up, down
    cdef uint128 wide
    if digits >> 53 == 0 and scale <= 22:  # both sides are exact, so there is one rounding
        return <double>digits / (<double>fives * (1 << scale))
    up, down = leading_zeros(digits), leading_zeros(fives)
    wide = <uint128>(digits << up) << 63
    fives <<= down
    quotient = <uint64_t>(wide // fives)  # with `/`, Cython would first cut `wide` to 64 bits
    quotient |= <uint128>quotient * fives != wide  # a remainder breaks what would be a tie
    return <double>quotient * power_of_two(down - up - 63 - scale)


cdef inline double power_of_two(int64_t exponent) noexcept nogil:
    return as_double((1023 + exponent) << 52)


cdef inline double by_strtod(const uint8_t* p, const uint8_t* end, int64_t exponent) noexcept nogil:
    # The point is left out because strtod expects the locale's.
    cdef char text[LONGEST_NUMBER + 32]
    cdef int n = 0
    while p < end:
        text[n] = p[0]
        n += p[0] != c'.'
        p += 1
    snprintf(text + n, 32, "e%lld", <long long>exponent)
    return strtod(text, NULL)


cdef inline const uint8_t* add_digits(
    const uint8_t* p, const uint8_t* end, uint64_t* digits
) noexcept nogil:
    """Append a run of digits to a number, which may overflow."""
    cdef uint64_t number = digits[0]
    while end - p >= 8 and not not_digits(load8(p)):
        number, p = number * 100000000 + eight_digits(load8(p)), p + 8
    while p < end and is_digit(p[0]):
        number, p = number * 10 + (p[0] - c'0'), p + 1
    digits[0] = number
    return p


cdef inline uint8_t read_number(const uint8_t* p, const uint8_t* end, int64_t* cell) noexcept nogil:
    """The kind of number that [p, end) spells, or BAD. Sets the cell of an INT or a FLOAT."""
    cdef uint64_t digits = 0
    if 0 < end - p < 8 and add_digits(p, end, &digits) == end:
        cell[0] = digits
        return INT
    return read_any_number(p, end, cell)


cdef inline uint8_t read_any_number(
    const uint8_t* p, const uint8_t* end, int64_t* cell
) noexcept nogil:
    cdef bint negative = p < end and p[0] == c'-', point, lowered
    cdef uint64_t digits = 0
    cdef int64_t significant, scale = 0, exponent = 0
    cdef const uint8_t* first = p + (negative or (p < end and p[0] == c'+'))
    cdef const uint8_t* last
    cdef double value
    if end - p > LONGEST_NUMBER:
        return BAD
    last = p = add_digits(first, end, &digits)
    point = p < end and p[0] == c'.'
    if point:
        last = add_digits(p + 1, end, &digits)
        scale = last - p - 1
    significant, p = last - first - point, first
    if not significant:
        return BAD
    while significant > 19 and (p[0] == c'0' or p[0] == c'.'):
        significant -= p[0] == c'0'
        p += 1
    p = last
    if p == end and not point:
        if significant <= 19 and digits <= <uint64_t>INT64_MAX + negative:
            cell[0] = <int64_t>(0 - digits if negative else digits)
            return INT
        return BIG
    if p < end:
        if p[0] | 0x20 != c'e':
            return BAD
        p += 1
        lowered = p < end and p[0] == c'-'
        p += lowered or (p < end and p[0] == c'+')
        if p == end:
            return BAD
        while p < end:
            if not is_digit(p[0]):
                return BAD
            exponent = min(exponent * 10 + (p[0] - c'0'), 100000)
            p += 1
        scale += exponent if lowered else -exponent
    if significant <= 19 and not digits:
        value = 0
    elif significant <= 19 and 0 <= scale <= 27:
        value = divide(digits, scale)
    else:
        value = by_strtod(first, last, -scale)
    cell[0] = as_cell(-value if negative else value)
    return FLOAT
