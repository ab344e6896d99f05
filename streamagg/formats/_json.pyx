"""A JSON reader that checks all of each record, as RFC 8259 has it, and keeps only some fields.

Every function takes a pointer into the record and returns the place after what it read, or NULL
with the reason in `reader.fault`.
"""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp

from streamagg.columns.cells cimport *
from streamagg.columns.decimal cimport LONGEST_NUMBER, is_digit, read_number
from streamagg.columns.utf8 cimport read_char, write_char

import numpy as np

from streamagg.columns.column import Column

cdef extern from * nogil:
    int trailing_zeros "__builtin_ctzll"(unsigned long long)

ctypedef const uint8_t* Text

cdef enum:
    DEEPEST = 256

cdef enum:
    SYNTAX = 1
    NOT_UTF8
    TOO_DEEP
    TOO_LONG
    NOT_AN_OBJECT
    TRAILING
    EMPTY

FAULTS = {
    SYNTAX: "it is not valid JSON",
    NOT_UTF8: "it is not UTF-8",
    TOO_DEEP: f"it nests more than {DEEPEST} deep",
    TOO_LONG: f"it has a number of more than {LONGEST_NUMBER} characters",
    NOT_AN_OBJECT: "it is not a JSON object",
    TRAILING: "it has more after its JSON object",
    EMPTY: "it is empty",
}


# The wanted fields form a tree, with a node for each step of their paths.
cdef struct Node:
    Text name
    Py_ssize_t length  # of the name; -1 for a step into an array
    Py_ssize_t index
    Node* child
    Node* sibling
    Cells* column  # where the value goes, if it is wanted for itself
    uint8_t* free  # the unused part of that column's heap


cdef struct Reader:
    Text end
    Py_ssize_t row
    uint8_t* scratch
    bint escaped  # whether the last string had an escape
    uint8_t fault


cdef inline Text fail(Reader* reader, uint8_t fault) noexcept nogil:
    reader.fault = fault
    return NULL


cdef inline Text blanks(Text p, Text end) noexcept nogil:
    while p < end and p[0] <= 32 and (p[0] == 32 or p[0] == 10 or p[0] == 13 or p[0] == 9):
        p += 1
    return p


cdef inline Text digits(Text p, Text end) noexcept nogil:
    """One digit or more."""
    if p == end or not is_digit(p[0]):
        return NULL
    while p < end and is_digit(p[0]):
        p += 1
    return p


cdef inline Text number(Reader* reader, Text start) noexcept nogil:
    cdef Text end = reader.end, p = start + (start[0] == c'-')
    p = p + 1 if p < end and p[0] == c'0' else digits(p, end)
    if p and p < end and p[0] == c'.':
        p = digits(p + 1, end)
    if p and p < end and p[0] | 0x20 == c'e':
        p = digits(p + 1 + (p + 1 < end and (p[1] == c'+' or p[1] == c'-')), end)
    if not p:
        return fail(reader, SYNTAX)
    return p if p - start <= LONGEST_NUMBER else fail(reader, TOO_LONG)


cdef inline Text literal(Reader* reader, Text p, const char* word, int n) noexcept nogil:
    return p + n if reader.end - p >= n and memcmp(p, word, n) == 0 else fail(reader, SYNTAX)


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


cdef Text escape(Text p, Text end, uint32_t* code) noexcept nogil:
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


cdef inline uint64_t special(uint64_t word) noexcept nogil:
    """Its lowest bit marks the first of eight bytes that is a quote, a backslash, or not plain."""
    cdef uint64_t ones = 0x0101010101010101ULL
    return (
        ((word ^ ones * c'"') - ones) | ((word ^ ones * c'\\') - ones) | (word - ones * 32) | word
    ) & ones * 128


cdef inline Text string(Reader* reader, Text p) noexcept nogil:
    """From after the opening quote."""
    cdef Text end = reader.end
    cdef uint64_t marks
    cdef uint32_t code
    cdef int width
    reader.escaped = False
    while p < end:
        if end - p >= 8:
            marks = special(load8(p))
            if not marks:
                p += 8
                continue
            p += trailing_zeros(marks) >> 3
        if p[0] == c'"':
            return p + 1
        if p[0] == c'\\':
            reader.escaped = True
            p = escape(p, end, &code)
            if not p:
                break
        elif p[0] < 32:
            break
        else:
            width = read_char(p, end, &code)
            if not width:
                return fail(reader, NOT_UTF8)
            p += width
    return fail(reader, SYNTAX)


cdef Py_ssize_t unescape(uint8_t* out, Text p, Text end) noexcept nogil:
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


cdef inline void keep(Reader* reader, Node* node, uint8_t kind, Text p, Text end) noexcept nogil:
    cdef int64_t* cell = &node.column.cells[reader.row]
    cdef Py_ssize_t n = end - p
    if kind == INT:
        kind = read_number(p, end, cell)
    node.column.kinds[reader.row] = kind
    if kind < BIG:
        return
    if kind == TEXT and reader.escaped:
        n = unescape(node.free, p + 1, end - 1)
    elif kind == TEXT:
        n -= 2
        copy(node.free, p + 1, n)
    else:
        copy(node.free, p, n)
    cell[0] = span(node.free - node.column.heap, n)
    node.free += n


cdef void forget(Node* node, Py_ssize_t row) noexcept nogil:
    """Null all that was kept from a node, its siblings and below."""
    while node:
        if node.column:
            node.column.kinds[row] = NONE
        forget(node.child, row)
        node = node.sibling


cdef inline Text value(Reader* reader, Text p, Node* node, int depth) noexcept nogil:
    cdef Text start = blanks(p, reader.end)
    cdef uint8_t kind, first = start[0] if start < reader.end else 0
    if node and node.child and depth:
        forget(node.child, reader.row)  # of a name that comes twice, the last counts
    if first == c'"':
        kind, p = TEXT, string(reader, start + 1)
    elif is_digit(first) or first == c'-':
        kind, p = INT, number(reader, start)
    elif first == c'{' or first == c'[':
        kind, p = JSON, container(reader, start, node.child if node else NULL, depth + 1)
    elif first == c't':
        kind, p = TRUE, literal(reader, start, b"true", 4)
    elif first == c'f':
        kind, p = FALSE, literal(reader, start, b"false", 5)
    else:
        kind, p = NONE, literal(reader, start, b"null", 4)
    if not p:
        return NULL
    if node and node.column:
        keep(reader, node, kind, start, p)
    return blanks(p, reader.end)


cdef inline Text member_name(Reader* reader, Text p, Node** node) noexcept nogil:
    """Read a name and its colon, and move `node` along its siblings to the one so named."""
    p = blanks(p, reader.end)
    if p == reader.end or p[0] != c'"':
        return fail(reader, SYNTAX)
    cdef Text name = p + 1
    p = string(reader, name)
    if not p:
        return NULL
    cdef Py_ssize_t n = p - 1 - name
    if reader.escaped and node[0]:
        n, name = unescape(reader.scratch, name, p - 1), reader.scratch
    while node[0] and not (node[0].length == n and same(node[0].name, name, n)):
        node[0] = node[0].sibling
    p = blanks(p, reader.end)
    return p + 1 if p < reader.end and p[0] == c':' else fail(reader, SYNTAX)


cdef Text container(Reader* reader, Text p, Node* children, int depth) noexcept nogil:
    cdef uint8_t closer = p[0] + 2
    cdef Py_ssize_t index = 0
    cdef Node* node
    if depth > DEEPEST:
        return fail(reader, TOO_DEEP)
    p = blanks(p + 1, reader.end)
    if p < reader.end and p[0] == closer:
        return p + 1
    while True:
        node = children
        if closer == c'}':
            p = member_name(reader, p, &node)
        else:
            while node and node.index != index:
                node = node.sibling
            index += 1
        p = value(reader, p, node, depth) if p else NULL
        if not p:
            return NULL
        if p == reader.end or p[0] != c',':
            return p + 1 if p < reader.end and p[0] == closer else fail(reader, SYNTAX)
        p += 1


cdef inline uint8_t record(Reader* reader, Text p, Node* root) noexcept nogil:
    cdef Text start = blanks(p, reader.end)
    if start == reader.end:
        return EMPTY
    p = value(reader, start, root, 0)
    if not p:
        return reader.fault
    if start[0] != c'{':
        return NOT_AN_OBJECT
    return TRAILING if p != reader.end else 0


def parse(values, list paths):
    """A column for each of some distinct paths, and each value's fault. Nulls are passed over."""
    cdef Cells texts = view(values)
    cdef Py_ssize_t row, room = total_length(&texts)
    columns = [Column.blank(texts.size, room) for _ in paths]
    cdef uint8_t[::1] faults = np.zeros(texts.size, np.uint8), scratch = np.empty(room, np.uint8)
    steps = sorted({(), *(path[:i + 1] for path in paths for i in range(len(path)))}, key=len)
    names = [str(step[len(step) - 1] if step else "").encode() for step in steps]
    cdef Reader reader = Reader(NULL, 0, &scratch[0], False, 0)
    cdef Cells* outputs = views(columns)
    cdef Node* nodes = <Node*>PyMem_Malloc(len(steps) * sizeof(Node))
    try:
        if not nodes:
            raise MemoryError
        plant(nodes, steps, names, paths, outputs)
        with nogil:
            for row in range(texts.size):
                if texts.kinds[row] < BIG:
                    continue
                reader.row, reader.end = row, bytes_at(&texts, row) + length_at(&texts, row)
                faults[row] = record(&reader, bytes_at(&texts, row), nodes)
                if faults[row]:
                    forget(nodes, row)
    finally:
        PyMem_Free(nodes)
        PyMem_Free(outputs)
    return columns, faults.base


cdef plant(Node* nodes, list steps, list names, list paths, Cells* outputs):
    """Link a node for each of `steps`: the root, then every start of a path, parents first."""
    cdef Py_ssize_t i, parent, depth
    cdef bytes name
    for i, (step, name) in enumerate(zip(steps, names)):
        nodes[i] = Node(name, len(name), -1, NULL, NULL, NULL, NULL)
        if step in paths:
            nodes[i].column = &outputs[<Py_ssize_t>paths.index(step)]
            nodes[i].free = nodes[i].column.heap
        depth = len(step)
        if depth:
            if isinstance(step[depth - 1], int):
                nodes[i].length, nodes[i].index = -1, min(step[depth - 1], 1 << LENGTH_BITS)
            parent = steps.index(step[:depth - 1])
            nodes[i].sibling, nodes[parent].child = nodes[parent].child, &nodes[i]
