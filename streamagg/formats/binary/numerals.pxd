# Writing numbers in decimal digits. Each function returns the byte after those that it wrote,
# and may spoil the seven after that.

from libc.float cimport DBL_MIN
from libc.math cimport fabs, signbit
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport atoi, strtod
from libc.string cimport memcpy, memmove, memset

from streamagg.columns.cells cimport as_cell, load8
from streamagg.columns.intrinsics cimport leading_zeros, uint128
from streamagg.columns.text.decimal cimport divide, is_digit
from streamagg.columns.text.swar cimport EACH, digits_of, first_hit

cdef enum:
    MOST_DIGITS = 900  # of a decimal, as in typed.py
    LONGEST_DECIMAL = MOST_DIGITS + 24  # characters
    LIMBS = 86  # of 32 bits, which hold 3 bits for each of those digits
    GROUPS = 100  # of nine digits


cdef inline void store8(uint8_t* out, uint64_t word) noexcept nogil:
    memcpy(out, &word, 8)


cdef inline uint8_t* write_digits(uint8_t* out, uint64_t number, int least) noexcept nogil:
    """With zeros before it, if it has fewer digits than `least`."""
    cdef int i, count = 1
    cdef uint64_t bound = 10, word
    if number < 100_000_000 and least <= 8:
        word = digits_of(number)
        count = max(8 - first_hit(word | 1ULL << 56), least)
        store8(out, word + EACH * c'0' >> 8 * (8 - count))
        return out + count
    while count < 20 and number >= bound:
        count, bound = count + 1, bound * 10
    count = max(count, least)
    for i in range(count - 1, -1, -1):
        out[i] = c'0' + number % 10
        number //= 10
    return out + count


cdef inline uint64_t magnitude(int64_t number) noexcept nogil:
    return 0 - <uint64_t>number if number < 0 else <uint64_t>number


cdef inline double quotient(int64_t count, int places) noexcept nogil:
    """The float that is nearest to count / 10**places."""
    cdef double size = divide(magnitude(count), places) if count else 0
    return -size if count < 0 else size


cdef inline uint8_t* write_integer(uint8_t* out, int64_t number) noexcept nogil:
    out[0] = c'-'
    return write_digits(out + (number < 0), magnitude(number), 1)


cdef inline void copy_up(uint8_t* p, int n) noexcept nogil:
    """By one byte."""
    if n <= 8:
        store8(p + 1, load8(p))
    else:
        memmove(p + 1, p, n)


cdef inline uint8_t* with_point(uint8_t* first, uint8_t* last, int places) noexcept nogil:
    """Put a point before the last `places` of some digits, and zeros where they are too few."""
    cdef Py_ssize_t zeros = max(places + 1 - (last - first), 0)
    if zeros:
        memmove(first + zeros, first, last - first)
        memset(first, c'0', zeros)
        last += zeros
    copy_up(last - places, places)
    (last - places)[0] = c'.'
    return last + 1


cdef inline uint64_t without_zeros(uint64_t digits, int power, int* exponent) noexcept nogil:
    while digits % 10 == 0:
        digits, power = digits // 10, power + 1
    exponent[0] = power
    return digits


cdef inline uint64_t shortest(double number, int* exponent) noexcept nogil:
    """The fewest digits that give back a positive number, and of those the nearest to it.

    It scales the number, and the points halfway to its neighbours, to 18 digits or more, exactly.
    Then it drops digits while some integer still lies between those two points.
    """
    cdef int64_t bits = as_cell(number)
    cdef uint64_t mantissa = bits & (1ULL << 52) - 1 | 1ULL << 52, fives = 1, unit = 1
    cdef int i, twos = (bits >> 52) - 1023
    cdef int places = 17 - (twos * 78913 >> 18), shift = 54 - twos - places  # 78913 / 2**18 = log 2
    if -10 < twos < 20 and number == <double><int64_t>(number * 1e4 + 0.5) / 1e4:  # as prices are
        return without_zeros(<uint64_t>(number * 1e4 + 0.5), -4, exponent)
    if twos > 52 or places > 27:
        return shortest_by_trial(number, exponent)
    for i in range(places):
        fives *= 5
    cdef uint128 exact = <uint128>(4 * mantissa) * fives
    cdef uint128 below = exact - (<uint128>fives << (mantissa != 1ULL << 52))
    cdef uint128 above = exact + (<uint128>fives << 1)
    cdef bint even = not mantissa & 1  # in which case it wins a tie
    cdef uint64_t low = <uint64_t>((below - even) >> shift) + 1
    cdef uint64_t high = <uint64_t>((above - (not even)) >> shift)
    exponent[0] = -places
    while (low + 9) // 10 <= high // 10:
        low, high, unit = (low + 9) // 10, high // 10, unit * 10
        exponent[0] += 1
    cdef uint64_t whole = <uint64_t>(exact >> shift)
    cdef uint64_t digits = whole // unit, twice = whole % unit * 2
    if twice > unit or twice == unit and (digits & 1 or <uint128>whole << shift != exact):
        digits += 1
    return min(max(digits, low), high)


cdef inline uint64_t shortest_by_trial(double number, int* exponent) noexcept nogil:
    """For the very large and the very small. Just above a power of two, the next may be the one."""
    cdef char text[48]
    cdef char* p
    cdef uint64_t nearest, digits
    cdef int places
    for places in range(14 if number >= DBL_MIN else 0, 17):
        snprintf(text, 48, "%.*e", places, number)
        p, nearest = text, 0
        while p[0] != c'e':
            nearest = nearest * 10 + (p[0] - c'0') if is_digit(p[0]) else nearest
            p += 1
        exponent[0] = atoi(p + 1) - places
        for digits in range(nearest, nearest + 2):
            snprintf(text, 48, "%llue%d", <unsigned long long>digits, exponent[0])
            if strtod(text, NULL) == number:
                return without_zeros(digits, exponent[0], exponent)
    return nearest


cdef inline uint8_t* write_float(uint8_t* out, double number) noexcept nogil:
    """A finite one, as msgspec spells it: 12.5, 3.0, 0.00001, 1.5e-6 or 1e16."""
    cdef int exponent = 0
    cdef uint64_t digits = shortest(fabs(number), &exponent) if number else 0
    out[0] = c'-'
    out += signbit(number) != 0
    cdef uint8_t* last = write_digits(out, digits, 1)
    cdef int count = last - out
    if not -5 < count + exponent <= 16:
        last = with_point(out, last, count - 1) if count > 1 else last
        last[0] = c'e'
        return write_integer(last + 1, count + exponent - 1)
    if exponent < 0:
        return with_point(out, last, -exponent)
    memset(last, c'0', exponent + 1)
    return with_point(out, last + exponent + 1, 1)


cdef inline uint8_t* write_decimal(
    uint8_t* out, const uint8_t* p, Py_ssize_t n, int64_t scale
) noexcept nogil:
    """Of n big-endian bytes in two's complement. NULL if `typed.spell_decimal` would refuse it."""
    cdef bint negative = n and p[0] >= 0x80
    cdef uint64_t units = 0 - <uint64_t>negative
    cdef Py_ssize_t i
    cdef uint8_t* last
    if not -MOST_DIGITS <= scale <= MOST_DIGITS:
        return NULL
    out[0] = c'-'
    out += negative
    if n <= 8 and scale > 22 - MOST_DIGITS:
        for i in range(n):
            units = units << 8 | p[i]
        last = write_digits(out, magnitude(<int64_t>units), 1)
    else:
        last = write_wide(out, p, n, negative, 3 * (MOST_DIGITS + min(scale, 0)))
    if last and scale > 0:
        return with_point(out, last, scale)
    if last and out[0] != c'0':
        memset(last, c'0', -scale)
        last -= scale
    return last


cdef inline uint8_t* write_wide(
    uint8_t* out, const uint8_t* p, Py_ssize_t n, bint negative, int most_bits
) noexcept nogil:
    """The magnitude, or NULL if it has too many bits."""
    cdef uint32_t limbs[LIMBS]  # the least first
    cdef uint32_t groups[GROUPS]
    cdef uint8_t sign = 0xFF if negative else 0
    cdef uint64_t carry = negative
    cdef int i, size, count = 0
    while n and p[0] == sign:
        p, n = p + 1, n - 1
    if n >= 4 * LIMBS:
        return NULL
    size = n // 4 + 1
    memset(limbs, 0, 4 * size)
    for i in range(n + 1):
        carry += p[n - 1 - i] ^ sign if i < n else 0
        limbs[i // 4] |= (carry & 0xFF) << i % 4 * 8
        carry >>= 8
    while size and not limbs[size - 1]:
        size -= 1
    if size and 32 * size + 32 - leading_zeros(limbs[size - 1]) > most_bits:
        return NULL
    while size:
        for i in range(size - 1, -1, -1):
            carry = carry << 32 | limbs[i]
            limbs[i], carry = carry // 1_000_000_000ULL, carry % 1_000_000_000ULL
        groups[count], count, carry = carry, count + 1, 0
        size -= not limbs[size - 1]
    out = write_digits(out, groups[count - 1] if count else 0, 1)
    for i in range(count - 2, -1, -1):
        out = write_digits(out, groups[i], 9)
    return out
