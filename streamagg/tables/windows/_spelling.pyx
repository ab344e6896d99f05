"""Writing times as ISO 8601. Every session has bounds of its own, so there is one for each row."""

from libc.stdint cimport int64_t, uint8_t

from streamagg.columns.cells cimport *
from streamagg.columns.text.dates cimport *

from streamagg.columns.column import Column

cdef enum:
    LONGEST = 35  # as in 1890-01-01T00:00:00.000001+00:53:28
    SECOND = 1_000_000


cdef inline uint8_t* write(uint8_t* out, uint8_t mark, unsigned number, int digits) noexcept nogil:
    cdef int i
    out[0] = mark
    for i in range(digits, 0, -1):
        out[i] = c'0' + number % 10
        number //= 10
    return out + 1 + digits


cdef inline uint8_t* write_date(uint8_t* out, unsigned days) noexcept nogil:
    cdef Date date = date_of(days)
    out = write(out, c'0' + date.year // 1000, date.year, 3)
    return write(write(out, c'-', date.month, 2), c'-', date.day, 2)


def spelt(const int64_t[::1] times, const int64_t[::1] offsets):
    """Each instant of the years 1 to 9999 at its offset, with 0, 3 or 6 decimals as it needs."""
    result = Column.blank(times.shape[0], LONGEST * times.shape[0])
    cdef Cells texts = view(result)
    cdef uint8_t* out = texts.heap
    cdef uint8_t* start
    cdef Py_ssize_t row
    cdef int64_t clock
    cdef unsigned seconds, fraction
    with nogil:
        for row in range(texts.size):
            start = out
            clock = times[row] + offsets[row] + <int64_t>DAYS_BEFORE_1970 * 86_400 * SECOND
            seconds, fraction = clock // SECOND % 86_400, clock % SECOND
            out = write_date(out, clock // SECOND // 86_400)
            out = write(out, c'T', seconds // 3600, 2)
            out = write(out, c':', seconds // 60 % 60, 2)
            out = write(out, c':', seconds % 60, 2)
            if fraction % 1000:
                out = write(out, c'.', fraction, 6)
            elif fraction:
                out = write(out, c'.', fraction // 1000, 3)
            seconds = max(offsets[row], -offsets[row]) // SECOND
            out = write(out, c'-' if offsets[row] < 0 else c'+', seconds // 3600, 2)
            out = write(out, c':', seconds // 60 % 60, 2)
            if seconds % 60:
                out = write(out, c':', seconds % 60, 2)
            texts.kinds[row], texts.cells[row] = TEXT, span(start - texts.heap, out - start)
    return result
