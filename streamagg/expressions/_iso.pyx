"""Reading dates and times that start with the year, as ISO 8601's do."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcmp

from streamagg.columns.cells cimport *

import numpy as np

from streamagg.columns.column import Column

cdef int[13] DAYS_BEFORE = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]

cdef struct Text:
    const uint8_t* p
    const uint8_t* end
    bint wrong


cdef inline bint take(Text* text, uint8_t sign) noexcept nogil:
    cdef bint found = text.p < text.end and text.p[0] == sign
    text.p += found
    return found


cdef inline bint at_digit(const Text* text) noexcept nogil:
    return text.p < text.end and c'0' <= text.p[0] <= c'9'


cdef inline bint spaces(Text* text) noexcept nogil:
    cdef const uint8_t* start = text.p
    while take(text, c' '):
        pass
    return text.p > start


cdef inline int number(Text* text, int fewest, int most, int greatest) noexcept nogil:
    cdef int value = 0, digits = 0
    while digits < most and at_digit(text):
        value = 10 * value + text.p[0] - c'0'
        text.p += 1
        digits += 1
    text.wrong |= digits < fewest or value > greatest
    return value


cdef inline int64_t days(Text* text, bint* dense) noexcept nogil:
    """Since the epoch. A `dense` date has no separators."""
    cdef int year = number(text, 4, 4, 9999), month, day
    cdef uint8_t sign = text.p[0] if text.p < text.end else 0
    dense[0] = not (take(text, c'-') or take(text, c'/') or take(text, c'.'))
    month = number(text, 1 + dense[0], 2, 12)
    text.wrong |= not (dense[0] or take(text, sign))
    day = number(text, 1 + dense[0], 2, 31)
    if text.wrong or not (year and month and day):
        text.wrong = True
        return 0
    cdef bint leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    text.wrong |= day > DAYS_BEFORE[month] - DAYS_BEFORE[month - 1] + (leap and month == 2)
    year -= 1
    day += DAYS_BEFORE[month - 1] + (leap and month > 2)
    return 365 * year + year // 4 - year // 100 + year // 400 + day - 719163


cdef inline int64_t microseconds(Text* text, bint dense) noexcept nogil:
    """Since midnight. A leap second counts as the one before it."""
    cdef int64_t seconds = 3600 * number(text, 1 + dense, 2, 23), fraction = 0, unit = 100000
    text.wrong |= not (dense or take(text, c':'))
    seconds += 60 * number(text, 2, 2, 59)
    if at_digit(text) if dense else take(text, c':'):
        seconds += min(number(text, 2, 2, 60), 59)
        if take(text, c'.') or take(text, c','):
            text.wrong |= not at_digit(text)
            while at_digit(text):
                fraction += unit * number(text, 1, 1, 9)
                unit //= 10
    return seconds * 1000000 + fraction


cdef inline bint offset(Text* text, int64_t* time) noexcept nogil:
    """Take any zone's offset off the time. Returns whether there was one."""
    cdef int64_t sign, minutes
    spaces(text)
    if take(text, c'Z') or take(text, c'z'):
        return True
    cdef bint named = text.end - text.p >= 3 and not (
        memcmp(text.p, b"UTC", 3) and memcmp(text.p, b"GMT", 3)
    )
    text.p += 3 * named
    sign = 1 if take(text, c'+') else -1 if take(text, c'-') else 0
    if sign:
        minutes = 60 * number(text, 2, 2, 23)
        if take(text, c':') or at_digit(text):
            minutes += number(text, 2, 2, 59)
        time[0] -= sign * minutes * 60000000
    return named or sign != 0


def read(values):
    """Microseconds for each text that is such a time, else null; and which of them had no zone."""
    cdef Cells texts = view(values)
    result, mask = Column.blank(texts.size), np.zeros(texts.size, np.bool_)
    cdef Cells out = view(result)
    cdef uint8_t[::1] local = mask.view(np.uint8)
    cdef Py_ssize_t row
    cdef Text text
    cdef int64_t time
    cdef bint dense, zoned
    with nogil:
        for row in range(texts.size):
            if texts.kinds[row] != TEXT:
                continue
            text.p, text.wrong = bytes_at(&texts, row), False
            text.end = text.p + length_at(&texts, row)
            spaces(&text)
            time, zoned = days(&text, &dense) * 86400 * 1000000, False
            if take(&text, c'T') or take(&text, c't') or (spaces(&text) and at_digit(&text)):
                time += microseconds(&text, dense)
                zoned = offset(&text, &time)
            elif dense:  # digits alone are a number
                continue
            spaces(&text)
            if not text.wrong and text.p == text.end:
                out.kinds[row], out.cells[row], local[row] = INT, time, not zoned
    return result, mask
