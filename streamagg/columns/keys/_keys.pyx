"""Keys: the values of some columns, as one string of bytes for each row. See layout.pxd."""

from cpython.mem cimport PyMem_Free
from libc.math cimport fabs, floor, isfinite
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcpy

from streamagg.columns.cells cimport *
from streamagg.columns.intrinsics cimport byte_swap, int128
from streamagg.columns.keys.layout cimport *
from streamagg.columns.text.decimal cimport read_number as read_digits
from streamagg.columns.text.swar cimport equal, first_bytes
from streamagg.columns.text.utf8 cimport is_utf8

from streamagg.columns import decimals
from streamagg.columns.column import Column

cdef enum:
    SHORT = 16
    FLOAT_DIGITS = 15  # a float gives back any decimal of so many
    PREFIX = 7
    DIGITS_A_BYTE = 32  # a number's key has 10 bytes or more, and its digits are under 320

cdef uint64_t SIGN = 1ULL << 63
cdef double TWO_TO_63 = 2.0 ** 63
cdef object BEYOND_FLOATS = (<object>1 << 1024) - (<object>1 << 970)  # it rounds to infinity


cdef inline uint8_t* write_float(uint8_t* out, double value) noexcept nogil:
    cdef uint64_t bits = as_cell(value + 0.0)  # -0.0 is 0.0
    bits = byte_swap(~bits if bits & SIGN else bits | SIGN)
    out[0] = NUMBER_TAG
    memcpy(out + 1, &bits, 8)
    out[9] = EXACT
    return out + 10


cdef uint8_t* write_wide(uint8_t* out, const Cells* column, Py_ssize_t row) except NULL with gil:
    if column.kinds[row] != BIG:
        raise ValueError("a key must be null, a boolean, a number or text")
    return write_integer(out, int(bytes_at(column, row)[:length_at(column, row)]))


cdef uint8_t* write_integer(uint8_t* out, number) except NULL:
    difference = number - int(float(number))
    cdef int n = (abs(difference).bit_length() + 7) // 8
    cdef bytes tail = (difference + (difference < 0) * all_ones(n)).to_bytes(n, "big")
    write_float(out, float(number))
    out[9] = EXACT + n if difference >= 0 else EXACT - n
    memcpy(out + 10, <const char*>tail, n)
    return out + 10 + n


cdef inline uint8_t* write_decimal(uint8_t* out, const uint8_t* p, Py_ssize_t n) except NULL nogil:
    cdef int64_t cell = 0
    if n > FLOAT_DIGITS:
        return write_long_decimal(out, p, n)
    if read_digits(p, p + n, &cell) == INT:
        return write_float(out, <double>cell)
    return write_float(out, as_double(cell))


cdef uint8_t* write_long_decimal(uint8_t* out, const uint8_t* p, Py_ssize_t n) except NULL with gil:
    below, digits = decimals.take_apart(p[:n].decode())
    out = write_integer(out, below) if isinstance(below, int) else write_float(out, below)
    cdef bytes rest = b"\xff" + digits.encode() + b"\0" if digits else b""
    memcpy(out, <const char*>rest, len(rest))
    return out + len(rest)


cdef object all_ones(object n):
    return (1 << 8 * n) - 1


cdef inline uint8_t* write_text(
    uint8_t* out, const uint8_t* text, Py_ssize_t n, const uint8_t* heap_end
) noexcept nogil:
    if n <= SHORT and heap_end - text >= SHORT:  # no branch on its length
        memcpy(out, text, SHORT)
    else:
        copy(out, text, n)
    return out + n


cdef Py_ssize_t write_texts(Cells column, Cells keys, uint8_t** after) noexcept nogil:
    """The commonest keys, one text each, for as long as they last. Returns how many."""
    cdef uint8_t* out = keys.heap
    cdef Py_ssize_t n, row = 0
    while row < keys.size and column.kinds[row] == TEXT:
        prefetch_ahead(&column, row)
        n = length_at(&column, row)
        keys.kinds[row], keys.cells[row] = BYTES, span(out - keys.heap, n + 1)
        out[0] = TEXT_TAG
        out = write_text(out + 1, bytes_at(&column, row), n, column.heap_end)
        row += 1
    after[0] = out
    return row


cdef inline uint8_t* write_value(
    uint8_t* out, const Cells* column, Py_ssize_t row, bint last
) except NULL nogil:
    cdef uint8_t kind = column.kinds[row]
    cdef int64_t cell = column.cells[row]
    cdef const uint8_t* text
    cdef Py_ssize_t i, n = length_at(column, row)
    if kind == TEXT:
        prefetch_ahead(column, row)
        text = bytes_at(column, row)
        out[0] = TEXT_TAG
        out += 1
        if last:
            return write_text(out, text, n, column.heap_end)
        if n < 8 and column.heap_end - text >= 8 and not equal(load8(text), 0) & first_bytes(n):
            memcpy(out, text, 8)
            out += n
        else:
            for i in range(n):
                out[0], out[1] = text[i], 0xFF
                out += 1 + (text[i] == 0)
        out[0] = out[1] = 0
        return out + 2
    if kind == FLOAT:
        return write_float(out, as_double(cell))
    if kind == INT and <int128><double>cell == cell:
        return write_float(out, <double>cell)
    if kind == INT:
        return write_near(out, cell)
    if kind <= TRUE:
        out[0] = kind
        return out + 1
    if kind == DECIMAL:
        return write_decimal(out, bytes_at(column, row), n)
    return write_wide(out, column, row)


cdef inline uint8_t* write_near(uint8_t* out, int64_t number) noexcept nogil:
    """A 64-bit integer that no float equals. It is within 512 of one."""
    cdef int difference = <int>(number - <int128><double>number)
    cdef int n = 1 + (abs(difference) > 0xFF)
    cdef int tail = difference if difference > 0 else (1 << 8 * n) - 1 + difference
    out = write_float(out, <double>number)
    (out - 1)[0] = EXACT + n if difference > 0 else EXACT - n
    out[0] = tail >> 8
    out[n - 1] = tail & 0xFF
    return out + n


def encode(list columns, Py_ssize_t size):
    """One key for each of `size` rows of scalars."""
    cdef Py_ssize_t row, i, width = len(columns), room = SHORT
    cdef Cells* parts = views(columns)
    cdef Cells keys
    cdef uint8_t* start
    cdef uint8_t* out
    try:
        for i in range(width):
            room += 12 * size + 2 * total_length(&parts[i])
        result = Column.blank(size, room)
        keys = view(result)
        out = keys.heap
        with nogil:
            for row in range(write_texts(parts[0], keys, &out) if width == 1 else 0, size):
                start = out
                for i in range(width):
                    out = write_value(out, &parts[i], row, i == width - 1)
                keys.kinds[row], keys.cells[row] = BYTES, span(start - keys.heap, out - start)
    finally:
        PyMem_Free(parts)
    return result


def prefixed(const int64_t[::1] numbers, encoded):
    """Each key after a number of up to 55 bits and a sign, so that they sort by that first."""
    cdef Cells keys = view(encoded)
    result = Column.blank(keys.size, total_length(&keys) + PREFIX * keys.size + SHORT + 1)
    cdef Cells joined = view(result)
    cdef uint8_t* out = joined.heap
    cdef Py_ssize_t row, n
    cdef uint64_t prefix
    with nogil:
        for row in range(keys.size):
            n, prefix = length_at(&keys, row), byte_swap(<uint64_t>numbers[row] << 8 ^ SIGN)
            joined.kinds[row], joined.cells[row] = BYTES, span(out - joined.heap, PREFIX + n)
            memcpy(out, &prefix, 8)
            out = write_text(out + PREFIX, bytes_at(&keys, row), n, keys.heap_end)
    return result


def unprefixed(encoded):
    """The numbers and the keys that `prefixed` joined. Raises ValueError on shorter bytes."""
    cdef Cells joined = view(encoded)
    result, rest = Column.blank(joined.size), Column.over(encoded.heap, joined.size)
    cdef Cells numbers = view(result), keys = view(rest)
    cdef Py_ssize_t row
    cdef uint64_t prefix = 0
    with nogil:
        for row in range(joined.size):
            if joined.kinds[row] != BYTES or length_at(&joined, row) < PREFIX:
                damaged()
            memcpy(&prefix, bytes_at(&joined, row), PREFIX)
            numbers.cells[row] = <int64_t>(byte_swap(prefix) ^ SIGN) >> 8
            keys.kinds[row], keys.cells[row] = BYTES, joined.cells[row] + span(PREFIX, 0) - PREFIX
    return result.cells, rest


cdef int damaged() except -1 with gil:
    raise ValueError("a stored key is damaged")


cdef int read_number(
    const uint8_t* p, Cells* column, Py_ssize_t row, uint8_t** out
) except -1 nogil:
    cdef uint64_t bits = byte_swap(load8(p))
    cdef double value = as_double(bits ^ SIGN if bits & SIGN else ~bits)
    cdef int i, n = abs(p[8] - EXACT)
    cdef int64_t tail = 0
    cdef uint8_t again[10 + EXACT]
    if not isfinite(value):
        damaged()
    if n == 0 and (value != floor(value) or fabs(value) > 1e40):
        column.kinds[row], column.cells[row] = FLOAT, as_cell(value)
    elif n <= 2 and fabs(value) < TWO_TO_63:
        for i in range(n):
            tail = tail << 8 | p[9 + i]
        tail -= (1 << 8 * n) - 1 if p[8] < EXACT else 0
        column.kinds[row], column.cells[row] = INT, <int64_t>(<uint64_t><int64_t>value + tail)
    else:
        read_wide(p, value, column, row, out)
    if n or value == 0:  # only these could be spelt in a second way, which would be a second key
        if write_value(again, column, row, True) != again + 10 + n or not same(again + 1, p, 9 + n):
            damaged()
    return 0


cdef int read_wide(
    const uint8_t* p, double nearest, Cells* column, Py_ssize_t row, uint8_t** out
) except -1 with gil:
    cdef int n = abs(p[8] - EXACT)
    number = int(nearest) + int.from_bytes(p[9:9 + n], "big") - (p[8] < EXACT) * all_ones(n)
    if INT64_MIN <= number <= INT64_MAX:
        column.kinds[row], column.cells[row] = INT, number
        return 0
    if abs(number) >= BEYOND_FLOATS:
        damaged()
    cdef bytes digits = b"%d" % number
    memcpy(out[0], <const char*>digits, len(digits))
    column.kinds[row], column.cells[row] = BIG, span(out[0] - column.heap, len(digits))
    out[0] += len(digits)
    return 0


cdef const uint8_t* read_long_decimal(
    const uint8_t* p, const uint8_t* end, Cells* column, Py_ssize_t row, uint8_t** out
) except NULL with gil:
    """Add what is left over to the number that the row has."""
    cdef const uint8_t* stop = <const uint8_t*>memchr(p, 0, end - p)
    cdef object below
    if not stop:
        damaged()
    if column.kinds[row] == BIG:
        below = int(bytes_at(column, row)[:length_at(column, row)])
    elif column.kinds[row] == INT:
        below = column.cells[row]
    else:
        below = as_double(column.cells[row])
    cdef bytes digits = decimals.put_together(below, p[:stop - p].decode()).encode()
    memcpy(out[0], <const char*>digits, len(digits))
    column.kinds[row], column.cells[row] = DECIMAL, span(out[0] - column.heap, len(digits))
    out[0] += len(digits)
    return stop + 1


cdef const uint8_t* read_value(
    const uint8_t* p, const uint8_t* end, Cells* column, Py_ssize_t row, uint8_t** out, bint last
) except NULL nogil:
    cdef uint8_t* start = out[0]
    cdef uint8_t* to = start
    if p < end and p[0] <= TRUE:
        column.kinds[row] = p[0]
        return p + 1
    if end - p >= 10 and p[0] == NUMBER_TAG and end - p >= 10 + abs(p[9] - EXACT):
        read_number(p + 1, column, row, out)
        p += 10 + abs(p[9] - EXACT)
        if p < end and p[0] == LEFT_OVER:
            out[0] = start
            return read_long_decimal(p + 1, end, column, row, out)
        return p
    if p < end and p[0] == TEXT_TAG:
        p += 1
        if last:
            copy(to, p, end - p)
            to += end - p
            p = end
        else:
            while end - p >= 2 and (p[0] or p[1] == 0xFF):
                to[0] = p[0]
                to += 1
                p += 1 + (p[0] == 0)
            if end - p < 2 or p[1]:
                damaged()
            p += 2
        if is_utf8(start, to):
            column.kinds[row], column.cells[row] = TEXT, span(start - column.heap, to - start)
            out[0] = to
            return p
    damaged()
    return NULL


cdef Py_ssize_t room_to_decode(const Cells* keys) noexcept nogil:
    """Text takes no more room than its key. The digits of a wide integer do."""
    cdef Py_ssize_t row, n, room = 0
    for row in range(keys.size):
        n = length_at(keys, row) if keys.kinds[row] == BYTES else 0
        room += n * DIGITS_A_BYTE if n and memchr(bytes_at(keys, row), NUMBER_TAG, n) else n
    return room


def decode(encoded, Py_ssize_t width):
    """The `width` columns that the keys were made from. Raises ValueError on any other bytes."""
    cdef Cells keys = view(encoded)
    cdef Py_ssize_t row, i
    cdef const uint8_t* p
    cdef const uint8_t* end
    shared = Column.blank(0, room_to_decode(&keys))
    cdef uint8_t* out = view(shared).heap
    columns = [Column.over(shared.heap, keys.size) for _ in range(width)]
    cdef Cells* parts = views(columns)
    try:
        with nogil:
            for row in range(keys.size):
                if keys.kinds[row] != BYTES:
                    damaged()
                p = bytes_at(&keys, row)
                end = p + length_at(&keys, row)
                for i in range(width):
                    p = read_value(p, end, &parts[i], row, &out, i == width - 1)
                if p != end:
                    damaged()
    finally:
        PyMem_Free(parts)
    return columns
