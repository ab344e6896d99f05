# Spelling decimals and times as typed.py does, for the values that are common.
#
# Each function writes at most LONGEST_SPELLING bytes, and returns the byte after them.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from streamagg.columns.intrinsics cimport uint128
from streamagg.columns.text.dates cimport *

cdef enum:
    LONGEST_SPELLING = 64
    MOST_PLACES = 38


cdef inline uint8_t* write_digits(uint8_t* out, uint64_t number, int count) noexcept nogil:
    """Its last `count` digits."""
    cdef int i
    for i in range(count - 1, -1, -1):
        out[i], number = c'0' + number % 10, number // 10
    return out + count


cdef inline uint8_t* write_decimal(
    uint8_t* out, bint negative, uint128 size, int scale
) noexcept nogil:
    """The scale is from 0 to MOST_PLACES."""
    cdef uint8_t digits[40]
    cdef int count = 0
    cdef uint64_t rest
    while size >> 64:
        digits[count], size = c'0' + size % 10, size // 10
        count += 1
    rest = size
    while rest or count <= scale:
        digits[count], rest = c'0' + rest % 10, rest // 10
        count += 1
    out[0] = c'-'
    out += negative
    while count:
        if count == scale:
            out[0] = c'.'
            out += 1
        count -= 1
        out[0] = digits[count]
        out += 1
    memcpy(out, b"E-0", 3)
    return out + 3 if scale else out


cdef inline uint8_t* write_date(uint8_t* out, int64_t days) noexcept nogil:
    """NULL outside the years 1 to 9999."""
    if not -719162 <= days <= 2932896:
        return NULL
    cdef Date date = date_of(days + DAYS_BEFORE_1970)
    write_digits(out, date.year, 4)
    write_digits(out + 5, date.month, 2)
    out[4] = out[7] = c'-'
    return write_digits(out + 8, date.day, 2)


cdef inline int64_t per_second(int places) noexcept nogil:
    return 1000 if places == 3 else 1000_000 if places == 6 else 1000_000_000


cdef inline uint8_t* write_time(uint8_t* out, int64_t count, int places) noexcept nogil:
    """NULL unless it is within a day. The count has 3, 6 or 9 places of a second."""
    cdef int64_t seconds = count // per_second(places)
    if count < 0 or seconds >= 86400:
        return NULL
    write_digits(out, seconds // 3600, 2)
    write_digits(out + 3, seconds // 60 % 60, 2)
    write_digits(out + 6, seconds % 60, 2)
    out[2], out[5], out[8] = c':', c':', c'.'
    out = write_digits(out + 9, count % per_second(places), places) - 1
    while out[0] == c'0':
        out -= 1
    return out + (out[0] != c'.')


cdef inline uint8_t* write_timestamp(uint8_t* out, int64_t count, int places) noexcept nogil:
    """With no zone. NULL where `write_date` gives that."""
    cdef int64_t day = 86400 * per_second(places), rest = count % day
    out = write_date(out, count // day - (rest < 0))
    if not out:
        return NULL
    out[0] = c'T'
    return write_time(out + 1, rest + day * (rest < 0), places)
