# Where a reader's values go. Each `give` function takes a destination, `to`: the number of a
# column, IN_JSON for a part of the array or object that is being written, or NOWHERE.
#
# Text stays where it is in its message. Whatever has to be spelt is appended to `text`.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport realloc

from streamagg.columns.cells cimport *

ctypedef const uint8_t* Text

cdef enum:
    NOWHERE = -1
    IN_JSON = -2
    SPELT = 0x80  # is added to the kind of a value in `text`, until the columns are finished
    LONGEST_VALUE = (1 << LENGTH_BITS) - 1

cdef struct Output:
    Cells* columns
    Py_ssize_t width
    Py_ssize_t row
    Text heap  # of the messages
    Text heap_end
    uint8_t* text
    Py_ssize_t used
    Py_ssize_t capacity
    Py_ssize_t start  # of the value that is being spelt
    bint too_long  # that value has passed LONGEST_VALUE
    bint out_of_memory
    int64_t day  # the last that was spelt
    uint8_t date[32]
    Py_ssize_t date_length


cdef class Columns:
    cdef Output out
    cdef list columns

    cdef list finished(self)


cdef inline bint grow(Output* out, Py_ssize_t more) noexcept nogil:
    cdef Py_ssize_t capacity = 2 * (out.used + more) + 65536
    cdef void* text = NULL
    if out.used + more - out.start <= LONGEST_VALUE and not out.out_of_memory:
        text = realloc(out.text, capacity)
        out.out_of_memory = not text
    if text:
        out.text, out.capacity = <uint8_t*>text, capacity
    else:
        out.too_long = True
    return text != NULL


cdef inline uint8_t* room(Output* out, Py_ssize_t n) noexcept nogil:
    """Where to write up to so many bytes, which the caller adds to `used`. NULL if too many."""
    return out.text + out.used if out.capacity - out.used >= n or grow(out, n) else NULL


cdef inline void append(Output* out, const void* text, Py_ssize_t n) noexcept nogil:
    if out.capacity - out.used >= n or grow(out, n):
        copy(out.text + out.used, <Text>text, n)
        out.used += n


cdef inline void append_byte(Output* out, uint8_t byte) noexcept nogil:
    append(out, &byte, 1)


cdef inline void begin(Output* out, int to) noexcept nogil:
    """What is appended until `end` is one value."""
    if to >= 0:
        out.start = out.used


cdef inline void end(Output* out, int to, uint8_t kind) noexcept nogil:
    if to < 0:
        return
    if out.too_long or out.used - out.start > LONGEST_VALUE:
        out.columns[to].kinds[out.row], out.used, out.too_long = BAD, out.start, False
    else:
        put(out, to, kind | SPELT, span(out.start, out.used - out.start))


cdef inline void put(Output* out, int column, uint8_t kind, int64_t cell) noexcept nogil:
    cdef Cells* cells = &out.columns[column]
    cdef Py_ssize_t row = out.row
    cells.cells[row] = cell
    cells.kinds[row] = kind


cdef inline void forget_row(Output* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(out.width):
        out.columns[i].kinds[out.row] = NONE
