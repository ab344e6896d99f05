"""Opening envelopes that are laid out as Connect's converter writes them, with no spaces.

Whatever is unusual is left to connect.py, which reads any layout. A value that is copied is not
checked, since the JSON reader checks it later.
"""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

from streamagg.columns.cells cimport *
from streamagg.columns.intrinsics cimport uint128
from streamagg.columns.text.swar cimport equal, first_hit
from streamagg.formats.typed_text cimport *

import numpy as np

from streamagg.columns.column import Column

ctypedef const uint8_t* Text

cdef enum:  # as `connect_types.Kind`
    PLAIN
    STRUCT
    ARRAY
    FIXED_DECIMAL
    VARIABLE_DECIMAL
    DATE
    TIME
    LOCAL_TIMESTAMP
    TIMESTAMP
    DURATION
    RARE

cdef struct Node:  # a row of a plan
    int64_t kind
    int64_t places
    int64_t name  # where `"name":` is among the names
    int64_t name_length
    int64_t size  # of the nodes from this one to its last descendant

cdef struct Writer:
    Text end  # of the message
    Text copied  # what is before this has been written
    uint8_t* out
    uint8_t* out_end
    Text names

_LETTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
cdef uint8_t[256] BASE64 = [_LETTERS.find(byte) & 255 for byte in range(256)]  # 255 for no letter


cdef inline Text after(Text p, Text end, const char* text, Py_ssize_t length) noexcept nogil:
    """Past the text, or NULL if that is not what is at p."""
    return p + length if p and end - p >= length and same(p, <Text>text, length) else <Text>NULL


cdef inline Text past_string(Text p, Text end) noexcept nogil:
    """From after its opening quote."""
    cdef uint64_t hits
    while p < end:
        if end - p >= 8:
            hits = equal(load8(p), c'"') | equal(load8(p), c'\\')
            if not hits:
                p += 8
                continue
            p += first_hit(hits)
        if p[0] == c'"':
            return p + 1
        p += 1 + (p[0] == c'\\' and p + 1 < end)
    return end


cdef inline Text past_value(Text p, Text end) noexcept nogil:
    """The comma or closing bracket after it, or NULL."""
    cdef Py_ssize_t depth = 0
    while p < end:
        if p[0] == c'"':
            p = past_string(p + 1, end)
            continue
        if p[0] | 0x20 == c'{':
            depth += 1
        elif p[0] | 0x20 == c'}':
            if not depth:
                return p
            depth -= 1
        elif p[0] == c',' and not depth:
            return p
        p += 1
    return NULL


cdef inline Text integer(Text p, Text end, int64_t* number) noexcept nogil:
    cdef bint negative = p < end and p[0] == c'-'
    cdef Text first = p + negative
    cdef uint64_t size = 0
    p = first
    while p < end and c'0' <= p[0] <= c'9':
        size = 10 * size + (p[0] - c'0')
        p += 1
    if not 0 < p - first < 20 or size >> 63 or first[0] == c'0' and p - first > 1:
        return NULL
    number[0] = -<int64_t>size if negative else <int64_t>size
    return p


cdef inline Text base64(Writer* w, Text p, int64_t scale) noexcept nogil:
    """Write a decimal of up to 15 bytes, from its opening quote."""
    cdef Text first = after(p, w.end, b'"', 1)
    cdef uint128 bits = 0
    if not first or not 0 <= scale <= MOST_PLACES:
        return NULL
    p = first
    while p < w.end and BASE64[p[0]] < 64:
        bits = bits << 6 | BASE64[p[0]]
        p += 1
    cdef Py_ssize_t letters = p - first
    if not 0 < letters <= 20 or letters % 4 == 1:
        return NULL
    cdef int width = 6 * letters // 8 * 8, padding = -letters & 3
    bits >>= 6 * letters - width
    cdef bint negative = BASE64[first[0]] >= 32
    w.out = write_decimal(w.out, negative, (<uint128>1 << width) - bits if negative else bits, scale)
    return after(p, w.end, <const char*>b'=="' + 2 - padding, padding + 1)


cdef inline Text numeric(Writer* w, Text start, int64_t scale) noexcept nogil:
    """Write a decimal that came as a number, with all its places."""
    cdef int64_t whole
    cdef Text point = integer(start, w.end, &whole), p = point
    if not p or not 0 <= scale <= MOST_PLACES:
        return NULL
    cdef uint128 size = -whole if whole < 0 else whole
    if scale:
        p = after(p, w.end, b".", 1)
        if not p or scale > 18:
            return NULL
        while p < w.end and c'0' <= p[0] <= c'9':
            size = 10 * size + (p[0] - c'0')
            p += 1
        if p - point - 1 != scale:
            return NULL
    w.out = write_decimal(w.out, start[0] == c'-' and size, size, scale)
    return p


cdef inline Text copy_temporal(Writer* w, Text p, const Node* node) noexcept nogil:
    """Write a date, a time or a duration."""
    cdef int64_t count
    cdef uint8_t* out = w.out + 1
    p = integer(p, w.end, &count)
    if not p:
        return NULL
    if node.kind == DURATION:
        out = write_decimal(w.out, count < 0, -count if count < 0 else count, node.places)
        w.out = out - 3  # with no E-0, it is a float
        return p
    if node.kind == DATE:
        out = write_date(out, count)
    elif node.kind == TIME:
        out = write_time(out, count, node.places)
    else:
        out = write_timestamp(out, count, node.places)
    if not out:
        return NULL
    out[0] = c'Z'
    out += node.kind == TIMESTAMP
    w.out[0] = out[0] = c'"'
    w.out = out + 1
    return p


cdef inline bint copy_until(Writer* w, Text p) noexcept nogil:
    """Whether there was room, and is for a spelling too."""
    if w.out_end - w.out < p - w.copied + LONGEST_SPELLING:
        return False
    memcpy(w.out, w.copied, p - w.copied)
    w.out += p - w.copied
    return True


cdef Text respelt(Writer* w, Text p, const Node* node) noexcept nogil:
    """Past a value, or NULL to give up. The caller checks what follows it."""
    cdef const Node* member = node + 1
    cdef int64_t scale
    if not p or node.kind == PLAIN:
        return past_value(p, w.end) if p else p
    if after(p, w.end, b"null", 4):
        return p + 4
    if node.kind == STRUCT:  # each name comes with the brace or the comma before it
        while p and member < node + node.size:
            p = after(p, w.end, <const char*>w.names + member.name, member.name_length)
            p = respelt(w, p, member)
            member += member.size
        return after(p, w.end, b"}", 1)
    if node.kind == ARRAY:
        if after(p, w.end, b"[]", 2):
            return p + 2
        p = respelt(w, after(p, w.end, b"[", 1), member)
        while after(p, w.end, b",", 1):
            p = respelt(w, p + 1, member)
        return after(p, w.end, b"]", 1)
    if node.kind == RARE or not copy_until(w, p):
        return NULL
    if node.kind == FIXED_DECIMAL:
        p = base64(w, p, node.places) if after(p, w.end, b'"', 1) else numeric(w, p, node.places)
    elif node.kind == VARIABLE_DECIMAL:
        p = after(p, w.end, b'{"scale":', 9)
        p = after(integer(p, w.end, &scale) if p else p, w.end, b',"value":', 9)
        p = after(base64(w, p, scale) if p else p, w.end, b"}", 1)
    else:
        p = copy_temporal(w, p, node)
    w.copied = p
    return p


def heads(messages):
    """What comes before each payload, or null. Neighbours that are equal have the same cell."""
    found = Column.over(messages.heap, len(messages))
    cdef Cells texts = view(messages), out = view(found)
    cdef Py_ssize_t row, last = -1
    cdef Text start, end, p
    with nogil:
        for row in range(texts.size):
            if texts.kinds[row] < BIG:
                continue
            start = bytes_at(&texts, row)
            end = start + length_at(&texts, row)
            if last >= 0 and after(
                start, end, <const char*>bytes_at(&out, last), length_at(&out, last)
            ):
                out.kinds[row], out.cells[row] = BYTES, out.cells[last]
                continue
            p = after(start, end, b'{"schema":', 10)
            p = after(past_value(p, end) if p else p, end, b',"payload":', 11)
            if p:
                out.kinds[row], out.cells[row], last = BYTES, span(start - out.heap, p - start), row
    return found


def payloads(messages, Py_ssize_t head, const int64_t[:, ::1] plan, const uint8_t[::1] names):
    """The object after each one's first `head` bytes, respelt, or null where it is unusual."""
    cdef Cells texts = view(messages)
    found = Column.blank(texts.size, 3 * (total_length(&texts) - head * texts.size) + 4096)
    cdef Cells out = view(found)
    cdef Writer w = Writer(NULL, NULL, out.heap, <uint8_t*>out.heap_end, &names[0])
    cdef uint8_t* start
    cdef Text p
    cdef Py_ssize_t row
    with nogil:
        for row in range(texts.size):
            start, w.copied = w.out, bytes_at(&texts, row) + head
            w.end = bytes_at(&texts, row) + length_at(&texts, row)
            if not after(w.copied, w.end, b"{", 1):
                continue
            p = respelt(&w, w.copied, <const Node*>&plan[0, 0])
            if after(p, w.end, b"}", 1) == w.end and copy_until(&w, p) and w.out - start < 1 << 27:
                out.kinds[row], out.cells[row] = BYTES, span(start - out.heap, w.out - start)
            else:
                w.out = start
    return Column(found.kinds, found.cells, found.heap[:w.out - out.heap])
