# JSON's strings, numbers and literals, as RFC 8259 has them.
#
# Each function takes a pointer into the record and returns the byte after what it read, or NULL
# with the reason in `scanner.fault`.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp

from streamagg.columns.cells cimport *
from streamagg.columns.intrinsics cimport trailing_zeros
from streamagg.columns.text.decimal cimport LONGEST_NUMBER, is_digit, read_number
from streamagg.columns.text.escapes cimport ESCAPED
from streamagg.columns.text.simd cimport *
from streamagg.columns.text.swar cimport *
from streamagg.columns.text.utf8 cimport read_char, write_char

cdef extern from * nogil:
    """
    static const uint32_t TENS[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000};
    """
    const uint32_t TENS[8]

ctypedef const uint8_t* Text

cdef enum:
    SYNTAX = 1
    NOT_UTF8
    TOO_DEEP
    TOO_LONG
    NOT_AN_OBJECT
    TRAILING
    EMPTY
    FRAMED

cdef struct Scanner:
    Text end  # of the record
    Text heap_end
    bint escaped  # whether the last string had an escape
    bint digits  # whether to keep a float as its text, which may say more
    uint8_t fault


cdef inline Text fail(Scanner* scanner, uint8_t fault) noexcept nogil:
    scanner.fault = fault
    return NULL


cdef inline Text blanks(Text p, Text end) noexcept nogil:
    while p < end and p[0] <= 32 and (p[0] == 32 or p[0] == 10 or p[0] == 13 or p[0] == 9):
        p += 1
    return p


cdef inline Text digits(Scanner* scanner, Text start) noexcept nogil:
    """One digit or more."""
    cdef Text p = start, end = scanner.end
    cdef uint64_t hits
    while p < end and scanner.heap_end - p >= 8:
        hits = not_digits(load8(p))
        if hits:
            p += first_hit(hits)
            break
        p += 8
    else:
        while p < end and is_digit(p[0]):
            p += 1
    p = min(p, end)
    return p if p > start else <Text>NULL


cdef inline Text number(Scanner* scanner, Text start) noexcept nogil:
    """Most are short, with no sign and no exponent, and one mask shows where their digits end."""
    cdef uint32_t others
    cdef Text p
    if scanner.heap_end - start > 16:
        others = mask_outside(start, c'0', c'9') | 3 << 16
        p = start + trailing_zeros(others)
        if p > start and (start[0] != c'0' or p == start + 1):
            if p[0] == c'.' and p < start + 15 and is_digit(p[1]):
                p = start + trailing_zeros(others & others - 1)
            if p < start + 16 and p < scanner.end and p[0] != c'.' and p[0] | 0x20 != c'e':
                return p
    return any_number(scanner, start)


cdef inline Text any_number(Scanner* scanner, Text start) noexcept nogil:
    cdef Text end = scanner.end, p = start + (start[0] == c'-')
    p = p + 1 if p < end and p[0] == c'0' else digits(scanner, p)
    if p and p < end and p[0] == c'.':
        p = digits(scanner, p + 1)
    if p and p < end and p[0] | 0x20 == c'e':
        p = digits(scanner, p + 1 + (p + 1 < end and (p[1] == c'+' or p[1] == c'-')))
    if not p:
        return fail(scanner, SYNTAX)
    return p if p - start <= LONGEST_NUMBER else fail(scanner, TOO_LONG)


cdef inline Text natural(Scanner* scanner, Text start, int64_t* cell) noexcept nogil:
    """The commonest numbers, read as they are checked: up to 15 digits, and nothing else.

    `start` is at a digit. NULL is no fault, and leaves the number to `number`.
    """
    cdef Text p = start
    cdef uint64_t word, high = 0
    cdef int count
    if scanner.heap_end - p < 16:
        return NULL
    word = load8(p)
    if not not_digits(word):
        high, word, p = eight_digits(word), load8(p + 8), p + 8
        if not not_digits(word):
            return NULL
    count = first_hit(not_digits(word))
    p += count
    if p >= scanner.end or p[0] == c'.' or p[0] | 0x20 == c'e' or start[0] == c'0' and p > start + 1:
        return NULL
    cell[0] = high * TENS[count] + first_digits(word, count)
    return p


cdef inline Text fraction(Scanner* scanner, Text start, int64_t* cell) noexcept nogil:
    """As `natural`, for up to 7 digits on each side of a point. Only the division rounds."""
    if scanner.heap_end - start < 16 or scanner.digits:
        return NULL
    cdef uint64_t whole = load8(start)
    cdef int before = first_hit(not_digits(whole) | 1ULL << 63)
    cdef uint64_t part = load8(start + before + 1)
    cdef int after = first_hit(not_digits(part) | 1ULL << 63)
    cdef Text p = start + before + 1 + after
    if start[before] != c'.' or not after or start[0] == c'0' and before > 1:
        return NULL
    if p >= scanner.end or is_digit(p[0]) or p[0] | 0x20 == c'e':
        return NULL
    cdef int64_t units = first_digits(whole, before) * TENS[after] + first_digits(part, after)
    cell[0] = as_cell(<double>units / TENS[after])
    return p


cdef inline Text literal(Scanner* scanner, Text p, uint8_t* kind) noexcept nogil:
    cdef Py_ssize_t room = scanner.end - p
    if room >= 4 and memcmp(p, b"true", 4) == 0:
        kind[0] = TRUE
    elif room >= 5 and memcmp(p, b"false", 5) == 0:
        kind[0] = FALSE
    elif room >= 4 and memcmp(p, b"null", 4) == 0:
        kind[0] = NONE
    else:
        return fail(scanner, SYNTAX)
    return p + 4 + (kind[0] == FALSE)


cdef inline int64_t code_unit(Text p, Text end) noexcept nogil:
    r"""The value of a \uXXXX, or -1."""
    cdef int64_t unit = 0
    cdef int i
    if end - p < 6 or p[0] != c'\\' or p[1] != c'u':
        return -1
    for i in range(2, 6):
        if is_digit(p[i]):
            unit = unit * 16 + p[i] - c'0'
        elif c'a' <= p[i] | 0x20 <= c'f':
            unit = unit * 16 + (p[i] | 0x20) - c'a' + 10
        else:
            return -1
    return unit


cdef inline Text escape(Text p, Text end, uint32_t* code) noexcept nogil:
    cdef const char* letters = b'"\\/bfnrt'
    cdef const char* meanings = b'"\\/\b\f\n\r\t'
    cdef int64_t high, low
    cdef int i
    for i in range(8):
        if end - p >= 2 and p[1] == letters[i]:
            code[0] = meanings[i]
            return p + 2
    high = code_unit(p, end)
    if high >> 11 != 0xD800 >> 11:
        code[0] = high
        return p + 6 if high >= 0 else NULL
    low = code_unit(p + 6, end)
    code[0] = 0x10000 + ((high & 0x3FF) << 10 | low & 0x3FF)
    return p + 12 if high < 0xDC00 and low >> 10 == 0xDC00 >> 10 else NULL


cdef inline Text plain(Scanner* scanner, Text p) noexcept nogil:
    """Pass over most printable ASCII that is not a quote or a backslash."""
    cdef uint32_t others
    while p < scanner.end and scanner.heap_end - p >= 16:
        others = mask_not_plain(p)
        if others:
            return p + trailing_zeros(others)
        p += 16
    return p


cdef inline Text string(Scanner* scanner, Text p) noexcept nogil:
    """From after the opening quote."""
    p = plain(scanner, p)
    scanner.escaped = False
    return p + 1 if p < scanner.end and p[0] == c'"' else rest_of_string(scanner, p)


cdef inline Text rest_of_string(Scanner* scanner, Text p) noexcept nogil:
    cdef Text end = scanner.end
    cdef uint32_t code
    cdef int width
    while p < end and p[0] >= 32:
        if p[0] == c'"':
            return p + 1
        if p[0] == c'\\':
            scanner.escaped = True
            p = escape(p, end, &code)
            if not p:
                break
        else:
            width = read_char(p, end, &code)
            if not width:
                return fail(scanner, NOT_UTF8)
            p += width
        p = plain(scanner, p)
    return fail(scanner, SYNTAX)


cdef inline Py_ssize_t unescape(uint8_t* out, Text p, Text end) noexcept nogil:
    cdef uint8_t* start = out
    cdef uint32_t code = 0
    while p < end:
        if p[0] == c'\\':
            p = escape(p, end, &code)
            out = write_char(out, code)
        else:
            out[0] = p[0]
            out += 1
            p += 1
    return out - start


cdef inline void keep(
    const Scanner* scanner, Cells* column, Py_ssize_t row, uint8_t kind, Text p, Text end
) noexcept nogil:
    """Put the value that was just read in a column. Any number comes as an INT.

    One that ends in E-0, which no other writer spells, is a decimal of a typed format.
    """
    if kind == TEXT:
        kind, p, end = ESCAPED if scanner.escaped else <uint8_t>TEXT, p + 1, end - 1
    elif kind == INT:
        if end - p > 3 and memcmp(end - 3, b"E-0", 3) == 0:
            kind, end = DECIMAL, end - 3
        else:
            kind = read_number(p, end, &column.cells[row])
        if kind == FLOAT and scanner.digits:
            kind = TEXT
    if kind >= BIG:
        column.cells[row] = span(p - column.heap, end - p)
    column.kinds[row] = kind
