"""Cutting text into records, and CSV records into cells, with quoting as in RFC 4180.

Records are cut first, so that a row of a file and a message on a topic are read by the same code,
and one that cannot be read is rejected alone, by its line.
"""

from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr

from streamagg.columns.cells cimport *
from streamagg.columns.intrinsics cimport trailing_zeros
from streamagg.columns.text.simd cimport *
from streamagg.columns.text.swar cimport equal, first_hit
from streamagg.columns.text.utf8 cimport is_utf8
from streamagg.columns.text.escapes cimport ESCAPED, unescaped

import numpy as np

from streamagg.columns.column import Column

ctypedef const uint8_t* Text

cpdef enum Fault:
    NOT_UTF8 = 1
    BAD_QUOTES
    TOO_FEW
    TOO_MANY


cdef inline Text find(Text p, Text end, uint8_t byte) noexcept nogil:
    p = <Text>memchr(p, byte, end - p)
    if p:
        return p
    return end


cdef inline Text closing_quote(Text p, Text end) noexcept nogil:
    """The quote that closes the one at p, or `end`."""
    p = find(p + 1, end, c'"')
    while end - p >= 2 and p[1] == c'"':
        p = find(p + 2, end, c'"')
    return p


cdef inline bint is_break(uint8_t byte) noexcept nogil:
    return byte == c'\n' or byte == c'\r'


cdef inline Text opening(Text p, Text end, uint8_t delimiter) noexcept nogil:
    """The quote that opens the cell at p, after any spaces, or NULL."""
    while p < end and p[0] == c' ' and delimiter != c' ':
        p += 1
    return p if p < end and p[0] == c'"' else <Text>NULL


cdef Text quoted_record_end(Text p, Text end, uint8_t delimiter, bint last) noexcept nogil:
    """Where a record with quotes ends; `end` if more must be read; NULL if they are wrong."""
    cdef Text quote
    while p < end and not is_break(p[0]):
        quote = opening(p, end, delimiter)
        if quote:
            p = closing_quote(quote, end)
            if p == end:
                return <Text>NULL if last else end
            p += 1
            if p < end and p[0] != delimiter and not is_break(p[0]):
                return NULL
        while p < end and p[0] != delimiter and not is_break(p[0]):
            p += 1
        p += p < end and p[0] == delimiter
    return p


cdef inline bint is_blank(Text p, Text end, int delimiter) noexcept nogil:
    while p < end and (p[0] == c' ' or p[0] == c'\t' or p[0] == delimiter):
        p += 1
    return p == end


cdef Py_ssize_t count_breaks(Text p, Text end) noexcept nogil:
    cdef Py_ssize_t i, breaks = 0
    for i in range(end - p):
        breaks += p[i] == c'\n' or (p[i] == c'\r' and (p + i + 1 == end or p[i + 1] != c'\n'))
    return breaks


cdef Py_ssize_t count_break_bytes(Text p, Text end) noexcept nogil:
    """In runs that a byte can count, so that the compiler uses vectors."""
    cdef Py_ssize_t i, total = 0
    cdef uint8_t count
    while p < end:
        count = 0
        for i in range(min(end - p, 240)):
            count += (p[i] == c'\n') | (p[i] == c'\r')
        total, p = total + count, p + 240
    return total


cdef inline uint64_t mask_of_64(Text p, uint8_t byte) noexcept nogil:
    cdef uint64_t mask = 0
    cdef int i
    for i in range(4):
        mask |= <uint64_t>mask_equal(p + 16 * i, byte) << 16 * i
    return mask


cdef struct Cuts:
    int64_t* spans
    int64_t* lines
    Py_ssize_t count, line


cdef inline Text cut_plain(Text first, Text p, Text end, int delimiter, Cuts* cuts) noexcept nogil:
    """Cut most of the lines of text that has no CR and no quote. Returns where the rest begins."""
    cdef Cuts at = cuts[0]
    cdef Text block = p, stop
    cdef uint64_t breaks
    while end - block >= 64:
        breaks = mask_of_64(block, c'\n')
        while breaks:
            stop = block + trailing_zeros(breaks)
            at.spans[at.count], at.lines[at.count] = span(p - first, stop - p), at.line
            at.count += not is_blank(p, stop, delimiter)
            at.line += 1
            p, breaks = stop + 1, breaks & breaks - 1
        block += 64
    cuts[0] = at
    return p


def cut(const uint8_t[::1] data, int delimiter, bint last, bint quotes=True):
    """The whole records in `data` that are not blank; `last` if no more data follows.

    Records end at LF, CRLF or CR: outside any `quotes`, if the delimiter is not -1.
    A record whose quotes are wrong ends with its first line, and so takes no others with it.
    Returns the records, the line that each starts on, and the bytes and lines that were used.
    """
    cdef Text first = &data[0], p = first, end = first + data.shape[0], stop, quoted
    cdef Text next_lf = NULL, next_cr = NULL, next_quote = end
    if quotes and delimiter >= 0:
        next_quote = NULL
    cdef Py_ssize_t lines, most
    with nogil:
        most = 1 + count_break_bytes(p, end)
    cdef int64_t[:, ::1] out = np.empty((2, most), np.int64)
    cdef Cuts cuts = Cuts(&out[0, 0], &out[1, 0], 0, 0)
    with nogil:
        while p < end:
            next_cr = find(p, end, c'\r') if next_cr < p else next_cr
            next_quote = find(p, end, c'"') if next_quote < p else next_quote
            if min(next_cr, next_quote) - p >= 256:
                p = cut_plain(first, p, min(next_cr, next_quote) - 1, delimiter, &cuts)
            next_lf = find(p, end, c'\n') if next_lf < p else next_lf
            stop, lines = min(next_lf, next_cr), 1
            if next_quote < stop:
                quoted = quoted_record_end(p, end, delimiter, last)
                if quoted:
                    stop, lines = quoted, 1 + count_breaks(stop, quoted)
            if not last and (stop == end or (stop + 1 == end and stop[0] == c'\r')):
                break
            if not is_blank(p, stop, delimiter):
                cuts.spans[cuts.count] = span(p - first, stop - p)
                cuts.lines[cuts.count] = cuts.line
                cuts.count += 1
            cuts.line += lines
            p = min(end, stop + 1 + (end - stop >= 2 and stop[0] == c'\r' and stop[1] == c'\n'))
    cells, starts = out.base[:, :cuts.count]
    records = Column(np.full(cuts.count, BYTES, np.uint8), cells, np.asarray(data))
    return records, starts, p - first, cuts.line


cdef struct Layout:
    uint8_t delimiter
    bint padded, quotes
    Py_ssize_t width, widest
    const int64_t* wanted  # for each index, which of `columns` its cell goes to, or -1
    Cells* columns
    Text heap_end


cdef inline Text cell_end(const Layout* layout, Text p, Text end) noexcept nogil:
    cdef uint64_t hits
    while p < end and layout.heap_end - p >= 8:
        hits = equal(load8(p), layout.delimiter)
        if hits:
            return min(p + first_hit(hits), end)
        p += 8
    return find(p, end, layout.delimiter) if p < end else end


cdef Py_ssize_t unescape_quotes(uint8_t* out, Text p, Text end) noexcept nogil:
    cdef Py_ssize_t length = 0
    while p < end:
        out[length] = p[0]
        p += 1 + (p[0] == c'"')
        length += 1
    return length


cdef inline uint8_t split_record(
    const Layout* layout, Text p, Text end, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t index = 0
    cdef Text quote, start
    cdef Cells* column
    cdef uint8_t kind
    while end > p and is_break((end - 1)[0]):
        end -= 1
    if not is_utf8(p, end):
        return NOT_UTF8
    while True:
        start, kind = p, TEXT
        quote = opening(p, end, layout.delimiter) if layout.quotes else <Text>NULL
        if quote:
            p = closing_quote(quote, end)
            if p == end or (p + 1 < end and p[1] != layout.delimiter):
                return BAD_QUOTES
        else:
            p = cell_end(layout, p, end)
        if index >= layout.width:
            if index >= layout.widest or not is_blank(start, p, layout.delimiter):
                return TOO_MANY
        elif layout.wanted[index] >= 0:
            if quote:
                start = quote + 1
                kind = ESCAPED if find(start, p, c'"') < p else <uint8_t>TEXT
            while layout.padded and not quote and start < p and start[0] == c' ':
                start += 1
            column = &layout.columns[layout.wanted[index]]
            column.kinds[row] = kind if start < p else <uint8_t>NONE
            column.cells[row] = span(start - column.heap, p - start)
        p += quote != NULL
        index += 1
        if p == end:
            return TOO_FEW if index < layout.width else 0
        p += 1


cdef inline void put(
    const Layout* layout, Py_ssize_t index, Py_ssize_t row, Text start, Text end
) noexcept nogil:
    cdef Cells* column
    if layout.wanted[index] >= 0:
        column = &layout.columns[layout.wanted[index]]
        column.kinds[row] = TEXT if start < end else <uint8_t>NONE
        column.cells[row] = span(start - column.heap, end - start)


cdef inline bint split_plain(const Layout* layout, Text p, Text end, Py_ssize_t row) noexcept nogil:
    """The commonest records: ASCII, with no quote and just the right cells. False for any other."""
    cdef Text start = p, stop
    cdef Py_ssize_t index = 0
    cdef uint32_t within, gaps
    if layout.padded or layout.heap_end - end < 32 or p == end or is_break((end - 1)[0]):
        return False
    while p < end:
        within = (1ULL << min(end - p, 32)) - 1
        if within & (unusual(p) | unusual(p + 16) << 16):
            return False
        gaps = mask_equal(p, layout.delimiter) | mask_equal(p + 16, layout.delimiter) << 16
        gaps &= within
        while gaps:
            if index + 1 == layout.width:
                return False
            stop = p + trailing_zeros(gaps)
            put(layout, index, row, start, stop)
            index, start, gaps = index + 1, stop + 1, gaps & gaps - 1
        p += 32
    put(layout, index, row, start, end)
    return index + 1 == layout.width


cdef inline uint32_t unusual(Text p) noexcept nogil:
    return mask_equal(p, c'"') | mask_outside(p, 0, 0x7F)


def split(
    values, uint8_t delimiter, bint padded, Py_ssize_t width, Py_ssize_t widest, indexes,
    bint quotes=True,
):
    """The cells at some indexes of records with `width` cells, and each record's fault.

    Empty cells may follow, up to `widest` in all.
    """
    cdef Cells texts = view(values)
    columns = [Column.over(values.heap, texts.size) for _ in indexes]
    cdef int64_t[::1] wanted = np.full(width, -1)
    wanted.base[list(indexes)] = range(len(indexes))
    cdef uint8_t[::1] faults = np.zeros(texts.size, np.uint8)
    cdef Cells* out = views(columns)
    cdef Layout layout = Layout(
        delimiter, padded, quotes, width, widest, &wanted[0], out, texts.heap_end
    )
    cdef Text p, end
    cdef Py_ssize_t row
    with nogil:
        for row in range(texts.size):
            if texts.kinds[row] >= BIG:
                p = bytes_at(&texts, row)
                end = p + length_at(&texts, row)
                if not split_plain(&layout, p, end, row):
                    faults[row] = split_record(&layout, p, end, row)
    PyMem_Free(out)
    return [unescaped(column, unescape_quotes) for column in columns], faults.base
