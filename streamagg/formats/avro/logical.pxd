# Avro's logical types, and plain bytes.

from libc.stdint cimport INT64_MIN, int64_t, uint8_t, uint32_t
from libc.string cimport memchr

from streamagg.columns.cells cimport *
from streamagg.columns.text.decimal cimport is_digit
from streamagg.formats.binary._output cimport *
from streamagg.formats.binary.clock cimport *
from streamagg.formats.binary.numerals cimport magnitude, quotient
from streamagg.formats.binary.values cimport *

cdef enum:  # as in layout.py
    PLAIN = 0
    DATE
    TIME
    LOCAL_TIMESTAMP
    TIMESTAMP
    DURATION
    EXACT_DECIMAL
    INVALID_DECIMAL
    UUID


cdef inline void give_count(Output* out, int to, int logical, int places, int64_t count) noexcept nogil:
    """Days, or parts of a second with 3, 6 or 9 places."""
    cdef uint8_t text[LONGEST_TIMESTAMP]
    cdef uint8_t* last
    cdef uint32_t nanos = 0
    cdef int64_t seconds
    if logical == DURATION:
        give_float(out, to, quotient(count, places))
    elif logical == TIME:
        seconds, text[0] = seconds_in(count, places, &nanos), c'-'
        if count < 0 and nanos:
            seconds, nanos = seconds + 1, 1_000_000_000 - nanos
        last = write_clock(text + (count < 0), magnitude(seconds), nanos)
        give_spelt(out, to, TEXT, text, last)
    elif count == INT64_MIN and logical == TIMESTAMP:  # NumPy's "not a time"
        give_word(out, to, b"NaTZ")
    elif count == INT64_MIN:
        give_word(out, to, b"NaT")
    elif logical == DATE:
        give_spelt(out, to, TEXT, text, write_date(text, count))
    else:
        seconds = seconds_in(count, places, &nanos)
        give_timestamp(out, to, seconds, nanos, logical == TIMESTAMP)


cdef inline int64_t seconds_in(int64_t count, int places, uint32_t* nanos) noexcept nogil:
    """Each case has its own division, since one by a constant is several times faster."""
    cdef int64_t seconds, rest = 0
    if places == 3:
        seconds = floor_divide(count, 1000, &rest)
    elif places == 6:
        seconds = floor_divide(count, 1_000_000, &rest)
    else:
        seconds = floor_divide(count, 1_000_000_000, &rest)
    nanos[0] = rest * (1_000_000 if places == 3 else 1000 if places == 6 else 1)
    return seconds


cdef inline bint give_run(
    Output* out, int to, int logical, int64_t scale, Text p, Py_ssize_t n
) noexcept nogil:
    """False for a decimal that is too long."""
    if logical == EXACT_DECIMAL:
        return give_decimal(out, to, p, n, scale)
    if to == NOWHERE:
        return True
    if logical == UUID:
        give_uuid(out, to, p)
    elif logical == INVALID_DECIMAL and is_like_a_number(p, n):  # the byte 55 is not 7
        give_hex(out, to, p, n)
    else:
        give_bytes(out, to, p, n)
    return True


cdef inline void give_uuid(Output* out, int to, Text p) noexcept nogil:
    cdef uint8_t text[37]
    cdef uint8_t* last = text
    cdef int i
    for i in range(16):
        last = write_hex(last, p[i])
        last[0] = c'-'
        last += i == 3 or i == 5 or i == 7 or i == 9
    give_spelt(out, to, TEXT, text, last)


cdef inline bint is_like_a_number(Text p, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef bint has_digit = False
    for i in range(n):
        if not is_digit(p[i]) and not memchr(b"-+.eE \t", p[i], 7):
            return False
        has_digit |= is_digit(p[i])
    return has_digit
