# Writing dates and times as typed.py spells them. A `write` returns the byte after its last.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from streamagg.columns.cells cimport TEXT
from streamagg.columns.intrinsics cimport leading_zeros
from streamagg.columns.text.dates cimport *
from streamagg.columns.text.swar cimport EACH, digits_of
from streamagg.formats.binary._output cimport *
from streamagg.formats.binary.numerals cimport magnitude, store8, write_digits

cdef enum:
    LONGEST_TIMESTAMP = 64  # bytes, with those that numerals.pxd may spoil


cdef inline int64_t floor_divide(int64_t number, int64_t by, int64_t* remainder) noexcept nogil:
    cdef int64_t left = number % by
    remainder[0] = left + by if left < 0 else left
    return number // by - (left < 0)


cdef inline uint8_t* write_pair(uint8_t* out, unsigned number) noexcept nogil:
    out[0], out[1] = c'0' + number // 10u, c'0' + number % 10u
    return out + 2


cdef inline uint8_t* write_part(uint8_t* out, uint8_t mark, unsigned number) noexcept nogil:
    out[0] = mark
    return write_pair(out + 1, number)


cdef inline uint8_t* write_date(uint8_t* out, int64_t since_1970) noexcept nogil:
    cdef int64_t left = 0, era = 0
    if not 0 <= since_1970 < 1_000_000:
        era = floor_divide(since_1970, DAYS_IN_400_YEARS, &left)
        since_1970 = left
    cdef Date date = date_of(since_1970 + DAYS_BEFORE_1970)
    cdef int64_t year = 400 * era + date.year
    out[0] = c'-'
    out = write_digits(out + (year < 0), magnitude(year), 4 - (year < 0))
    return write_part(write_part(out, c'-', date.month), c'-', date.day)


cdef inline uint8_t* write_clock(uint8_t* out, uint64_t seconds, uint32_t nanos) noexcept nogil:
    """With no zeros at the end of its fraction."""
    cdef uint64_t hours = seconds // 3600u, digits = digits_of(nanos % 100_000_000u)
    cdef uint32_t rest = seconds % 3600u
    out = write_pair(out, hours) if hours < 100 else write_digits(out, hours, 2)
    out = write_part(write_part(out, c':', rest // 60u), c':', rest % 60u)
    if not nanos:
        return out
    out[0], out[1] = c'.', c'0' + nanos // 100_000_000u
    store8(out + 2, digits + EACH * c'0')
    return out + 10 - (leading_zeros(digits) >> 3 if digits else 8)


cdef inline void give_timestamp(
    Output* out, int to, int64_t seconds, uint32_t nanos, bint zoned
) noexcept nogil:
    """Most have the day of the one before, whose spelling is kept."""
    cdef int64_t day = floor_divide(seconds, 86_400, &seconds)
    if day != out.day or not out.date_length:
        out.day, out.date_length = day, write_date(out.date, day) - out.date
    begin(out, to)
    cdef uint8_t* p = room(out, LONGEST_TIMESTAMP)
    if p:
        p[0] = c'"'
        p += to == IN_JSON
        memcpy(p, out.date, sizeof(out.date))
        p[out.date_length] = c'T'
        p = write_clock(p + out.date_length + 1, seconds, nanos)
        p[0] = c'Z'
        p[zoned] = c'"'
        out.used = p + zoned + (to == IN_JSON) - out.text
    end(out, to, TEXT)
