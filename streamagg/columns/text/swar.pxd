# Looking at eight bytes at once, in one little-endian word.
#
# A test gives *hits*: the high bit of each byte that passes. A carry may flag a later byte
# wrongly, so only the first hit means anything.

from libc.stdint cimport int64_t, uint8_t, uint64_t

from streamagg.columns.intrinsics cimport trailing_zeros

cdef extern from * nogil:
    const uint64_t EACH "0x0101010101010101ULL"
    const uint64_t HIGH "0x8080808080808080ULL"


cdef inline uint64_t below(uint64_t word, uint8_t limit) noexcept nogil:
    return (word - EACH * limit) & ~word & HIGH


cdef inline uint64_t equal(uint64_t word, uint8_t byte) noexcept nogil:
    return below(word ^ EACH * byte, 1)


cdef inline uint64_t outside(uint64_t word, uint8_t first, uint8_t last) noexcept nogil:
    """The bytes that are not in a range of ASCII."""
    return (word - EACH * first | word + EACH * (0x7F - last) | word) & HIGH


cdef inline uint64_t not_digits(uint64_t word) noexcept nogil:
    return outside(word, c'0', c'9')


cdef inline int first_hit(uint64_t hits) noexcept nogil:
    return trailing_zeros(hits) >> 3


cdef inline uint64_t eight_digits(uint64_t word) noexcept nogil:
    """The number that they spell, by joining pairs, then fours, then the halves."""
    word -= EACH * c'0'
    word = (word * 10 + (word >> 8)) & <uint64_t>0x00FF00FF00FF00FFULL
    word = (word * 100 + (word >> 16)) & <uint64_t>0x0000FFFF0000FFFFULL
    return (word * 10000 + (word >> 32)) & <uint64_t>0xFFFFFFFFULL


cdef inline uint64_t first_digits(uint64_t word, int count) noexcept nogil:
    """The number that the first 0 to 7 bytes spell."""
    return eight_digits(word << 8 * (7 - count) << 8 | (EACH * c'0') >> 8 * count)


cdef inline uint64_t digits_of(uint64_t number) noexcept nogil:
    """The reverse of `eight_digits`, with each digit as its value and not as its character."""
    cdef uint64_t word = number // 10000 | number % 10000 << 32
    cdef uint64_t high = word * 10486 >> 20 & <uint64_t>0x0000007F0000007FULL
    word = high | word - 100 * high << 16
    high = word * 103 >> 10 & <uint64_t>0x000F000F000F000FULL
    return high | word - 10 * high << 8


cdef inline uint64_t first_bytes(int count) noexcept nogil:
    """A mask of the first 0 to 7."""
    return (1ULL << 8 * count) - 1


cdef inline bint short_decimal(
    uint64_t word, int length, int64_t* units, int* scale
) noexcept nogil:
    """Whether its first bytes, up to 8, are digits around a point, and if so what they say."""
    cdef int point = first_hit(not_digits(word) | 1ULL << 63)
    if point >= length - 1 or word >> 8 * point & 0xFF != c'.':
        return False
    word = word & first_bytes(point) | word >> 8 & ~first_bytes(point)
    units[0], scale[0] = first_digits(word, length - 1), length - 1 - point
    return not not_digits(word) & first_bytes(length - 1)
