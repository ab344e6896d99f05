"""A JSON reader that checks all of each record, as RFC 8259 has it, and keeps only some fields."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int64_t, uint8_t, uint32_t

from streamagg.columns.cells cimport *
from streamagg.columns.text.decimal cimport LONGEST_NUMBER
from streamagg.columns.text.escapes cimport unescaped
from streamagg.columns.json.scalars cimport *
from streamagg.columns.json.shapes cimport *

import numpy as np

from streamagg.columns import causes
from streamagg.columns.column import Column

cdef enum:
    FRAME = 5  # a zero and a schema's id, which Confluent's serializers put before a message

FAULTS = {
    SYNTAX: causes.NOT_JSON,
    NOT_UTF8: causes.NOT_UTF8,
    TOO_DEEP: f"it nests more than {DEEPEST} deep",
    TOO_LONG: f"it has a number of more than {LONGEST_NUMBER} characters",
    NOT_AN_OBJECT: "it is not a JSON object",
    TRAILING: "it has more after its JSON object",
    EMPTY: "it is empty",
    FRAMED: "it is not JSON, but starts as a Schema Registry's messages do. Give "
    "--format avro or --format protobuf, and --schema-registry",
}


cdef uint8_t read_in_full(Reader* reader, Text p, Node* root) noexcept nogil:
    """The record's fault, or 0."""
    cdef Text end = reader.scanner.end, start = blanks(p, end)
    if start == end:
        return EMPTY
    reader.draft.count, reader.draft.tail = 0, p
    p = drafted_value(reader, p, root, 0)
    if not p:
        return reader.scanner.fault
    if reader.records and start[0] != c'{':
        return NOT_AN_OBJECT
    return TRAILING if p != end else 0


cdef void read_all(Reader* reader, const Cells* texts, Node* root, uint8_t* faults) noexcept nogil:
    cdef Py_ssize_t row
    cdef Text p, end
    cdef bint framed
    for row in range(texts.size):
        if texts.kinds[row] < BIG:
            continue
        p = bytes_at(texts, row)
        end = p + length_at(texts, row)
        framed = reader.records and end - p >= FRAME and p[0] == 0
        if framed:
            p += FRAME
        reader.row, reader.scanner.end = row, end
        if reader.shape:
            if read_by_shape(reader, p) == end:
                continue
            forget(root, row)
        faults[row] = read_in_full(reader, p, root)
        if faults[row]:
            forget(root, row)
            if framed and (p == end or p[0] != c'{'):
                faults[row] = FRAMED
        elif not root.column:
            adopt_draft(reader, end)


cdef inline Text read_member(Reader* reader, Text start, Node* root) noexcept nogil:
    """The objects in arrays mostly have one shape too."""
    cdef Text p = read_by_shape(reader, start) if reader.shape else NULL
    if not p:
        forget(root, reader.row)
        reader.draft.count, reader.draft.tail = 0, start
        p = value(reader, start, root, 0)
        if p and start[0] == c'{':
            adopt_draft(reader, p)
    else:
        keep(&reader.scanner, root.column, reader.row, JSON, start, p)
    return p


cdef void read_members(
    Reader* reader, const Cells* arrays, Node* root, int64_t* origins
) noexcept nogil:
    cdef Py_ssize_t row, first, member
    cdef Text p, end = NULL
    cdef bint closed
    reader.row = 0
    for row in range(arrays.size):
        first, p = reader.row, NULL
        if arrays.kinds[row] == JSON or arrays.kinds[row] == BYTES:
            end = reader.scanner.end = bytes_at(arrays, row) + length_at(arrays, row)
            p = blanks(bytes_at(arrays, row), end)
            p = blanks(p + 1, end) if p < end and p[0] == c'[' else NULL
        while p and p < end and (p[0] != c']' or reader.row > first):
            p, origins[reader.row] = read_member(reader, p, root), row
            reader.row += 1
            p = blanks(p, end) if p else NULL
            if not p or p == end or p[0] != c',':
                break
            p = blanks(p + 1, end)
        closed = p != NULL and p < end and p[0] == c']' and blanks(p + 1, end) == end
        if arrays.kinds[row] != NONE and not closed:
            for member in range(first, reader.row):
                forget(root, member)
            root.column.kinds[first], origins[first], reader.row = BAD, row, first + 1


cdef Py_ssize_t most_members(const Cells* arrays) noexcept nogil:
    cdef Py_ssize_t row, i, total = arrays.size
    cdef uint32_t commas
    cdef Text p
    for row in range(arrays.size):
        if arrays.kinds[row] == JSON or arrays.kinds[row] == BYTES:
            p, commas = bytes_at(arrays, row), 0
            for i in range(length_at(arrays, row)):
                commas += p[i] == c','
            total += commas
    return total


cdef Py_ssize_t longest(const Cells* texts) noexcept nogil:
    cdef Py_ssize_t row, most = 0
    for row in range(texts.size):
        most = max(most, length_at(texts, row) if texts.kinds[row] >= BIG else 0)
    return most


def parse(values, list paths, bint digits=False, bint records=True):
    """A column for each of some distinct paths, and each value's fault. Nulls are passed over.

    With `digits`, a float is kept as its text. Only `records` have to be objects.
    """
    faults = np.zeros(len(values), np.uint8)
    return read(values, paths, digits, records, faults, None), faults


def members(arrays, list paths=[], bint digits=False):
    """The members of each array, the values at some paths in them, and the row of each.

    Null has no members. Any other value that is no array has one, which is BAD.
    """
    cdef Cells rows = view(arrays)
    origins = np.empty(most_members(&rows), np.int64)
    found, *inside = read(arrays, [(), *paths], digits, False, None, origins)
    return found, inside, origins[:len(found)]


cdef list read(
    values, list paths, bint digits, bint records, uint8_t[::1] faults, int64_t[::1] origins
):
    """It reads whole values if it is given `faults`, and otherwise their members."""
    cdef Cells texts = view(values)
    cdef bint whole = faults is not None
    columns = [Column.over(values.heap, texts.size if whole else len(origins)) for _ in paths]
    cdef uint8_t[::1] scratch = np.empty(longest(&texts) + 8, np.uint8)
    steps = sorted({(), *(path[:i + 1] for path in paths for i in range(len(path)))}, key=len)
    names = [str(step[len(step) - 1] if step else "").encode() for step in steps]
    cdef Reader reader
    reader.scanner.heap_end, reader.scratch, reader.shape = texts.heap_end, &scratch[0], NULL
    reader.scanner.digits, reader.records, reader.draft = digits, records, reader.shapes
    reader.draft.count, reader.draft.tail = 0, texts.heap
    cdef Cells* outputs = views(columns)
    cdef Node* nodes = <Node*>PyMem_Malloc(len(steps) * sizeof(Node))
    try:
        if not nodes:
            raise MemoryError
        build_tree(nodes, steps, names, paths, outputs)
        with nogil:
            if whole:
                read_all(&reader, &texts, nodes, &faults[0])
            else:
                read_members(&reader, &texts, nodes, &origins[0])
    finally:
        PyMem_Free(nodes)
        PyMem_Free(outputs)
    return [unescaped(c if whole else c.take(slice(reader.row)), unescape) for c in columns]


cdef build_tree(Node* nodes, list steps, list names, list paths, Cells* outputs):
    """Link a node for each of `steps`: the root, then every start of a path, parents first."""
    cdef Py_ssize_t i, parent, depth
    cdef bytes name
    for i, (step, name) in enumerate(zip(steps, names)):
        nodes[i] = Node(name, len(name), -1, NULL, NULL, NULL, -1)
        if step in paths:
            nodes[i].column = &outputs[<Py_ssize_t>paths.index(step)]
        depth = len(step)
        if depth:
            if isinstance(step[depth - 1], int):
                nodes[i].length, nodes[i].index = -1, min(step[depth - 1], 1 << LENGTH_BITS)
            parent = steps.index(step[:depth - 1])
            nodes[i].sibling, nodes[parent].child = nodes[parent].child, &nodes[i]
