# Reading one JSON value, in full or by its shape, and keeping the wanted fields.
#
# Most records have the *shape* of the one before: the same bytes, but for the values. Those bytes
# were checked once, and so were the fields that their names lead to. So a record is first compared
# with that shape, and only its values are read. If it differs, it is read in full, and its shape
# replaces the old one.
#
# Functions return as those in scalars.pxd do.

from libc.stdint cimport uint8_t

from streamagg.columns.cells cimport *
from streamagg.columns.json.scalars cimport *
from streamagg.columns.text.decimal cimport is_digit

cdef enum:
    DEEPEST = 256
    MOST_HOLES = 256  # a record with more values has no shape

# The wanted fields form a tree, with a node for each step of their paths.
cdef struct Node:
    Text name
    Py_ssize_t length  # of the name; -1 for a step into an array
    Py_ssize_t index
    Node* child
    Node* sibling
    Cells* column  # where the value goes, if it is wanted for itself
    Py_ssize_t visited  # the last row, of those read in full, that had it

# Room for any value, and the bytes that lead up to it from the hole before.
cdef struct Hole:
    Text prefix
    Py_ssize_t length
    Node* node
    int depth

cdef struct Shape:
    Hole holes[MOST_HOLES + 1]  # the one after the last has the bytes that end the record
    Py_ssize_t count
    Text tail  # where the last hole ends

cdef struct Reader:
    Scanner scanner
    bint records
    Py_ssize_t row
    uint8_t* scratch
    Shape* shape  # NULL if there is none
    Shape* draft
    Shape shapes[2]  # which take turns as those


cdef inline void forget(Node* node, Py_ssize_t row) noexcept nogil:
    """Null all that was kept from a node, its siblings and below."""
    while node:
        if node.column:
            node.column.kinds[row] = NONE
        forget(node.child, row)
        node = node.sibling


cdef inline Text skip(Scanner* scanner, Text p, int depth) noexcept nogil:
    """Check an array or an object that has no wanted field, and no hole, inside it."""
    cdef Text end = scanner.end
    cdef uint8_t kind, closer = p[0] + 2
    if depth > DEEPEST:
        return fail(scanner, TOO_DEEP)
    p = blanks(p + 1, end)
    if p < end and p[0] == closer:
        return p + 1
    while True:
        if closer == c'}':
            p = string(scanner, p + 1) if p < end and p[0] == c'"' else fail(scanner, SYNTAX)
            if not p:
                return NULL
            p = blanks(p, end)
            if p == end or p[0] != c':':
                return fail(scanner, SYNTAX)
            p = blanks(p + 1, end)
        if p < end and p[0] == c'"':
            p = string(scanner, p + 1)
        elif p < end and (is_digit(p[0]) or p[0] == c'-'):
            p = number(scanner, p)
        elif p < end and p[0] | 0x20 == c'{':
            p = skip(scanner, p, depth + 1)
        else:
            p = literal(scanner, p, &kind)
        if not p:
            return NULL
        p = blanks(p, end)
        if p == end or p[0] != c',':
            return p + 1 if p < end and p[0] == closer else fail(scanner, SYNTAX)
        p = blanks(p + 1, end)


cdef inline Text value(Reader* reader, Text start, Node* node, int depth) noexcept nogil:
    cdef uint8_t kind, first = start[0] if start < reader.scanner.end else 0
    cdef Text p
    if node and node.child and depth:
        forget(node.child, reader.row)  # of a name that comes twice, the last counts
    if first == c'"':
        kind, p = TEXT, string(&reader.scanner, start + 1)
    elif is_digit(first) or first == c'-':
        if node and node.column and first != c'-':
            p = natural(&reader.scanner, start, &node.column.cells[reader.row])
            if p:
                node.column.kinds[reader.row] = INT
                return p
            p = fraction(&reader.scanner, start, &node.column.cells[reader.row])
            if p:
                node.column.kinds[reader.row] = FLOAT
                return p
        kind, p = INT, number(&reader.scanner, start)
    elif first == c'[' and not (node and node.child):
        kind, p = JSON, skip(&reader.scanner, start, depth + 1)
    elif first == c'{' or first == c'[':
        kind, p = JSON, container(reader, start, node.child if node else NULL, depth + 1)
    else:
        p = literal(&reader.scanner, start, &kind)
    if p and node and node.column:
        keep(&reader.scanner, node.column, reader.row, kind, start, p)
    return p


cdef inline Text drafted_value(Reader* reader, Text p, Node* node, int depth) noexcept nogil:
    """A value and the blanks around it. It is a hole, unless it is an object and has holes in it.

    An object is one hole too if it is wanted whole, or replaces an earlier one of its name.
    """
    cdef Shape* draft = reader.draft
    cdef Text start = blanks(p, reader.scanner.end), tail = draft.tail
    cdef Py_ssize_t count = draft.count
    cdef bint whole = start == reader.scanner.end or start[0] != c'{'
    if node:
        whole |= node.column != NULL or node.visited == reader.row
        node.visited = reader.row
    p = value(reader, start, node, depth)
    if not p:
        return NULL
    if whole:
        draft.holes[min(count, <Py_ssize_t>MOST_HOLES)] = Hole(tail, start - tail, node, depth)
        draft.count, draft.tail = count + 1, p
    return blanks(p, reader.scanner.end)


cdef inline Text member_name(Reader* reader, Text p, Node** node) noexcept nogil:
    """Read a name and its colon, and move `node` along its siblings to the one so named."""
    cdef Scanner* scanner = &reader.scanner
    p = blanks(p, scanner.end)
    if p == scanner.end or p[0] != c'"':
        return fail(scanner, SYNTAX)
    cdef Text name = p + 1
    p = string(scanner, name)
    if not p:
        return NULL
    cdef Py_ssize_t n = p - 1 - name
    if scanner.escaped and node[0]:
        n, name = unescape(reader.scratch, name, p - 1), reader.scratch
    while node[0] and not (node[0].length == n and same(node[0].name, name, n)):
        node[0] = node[0].sibling
    p = blanks(p, scanner.end)
    return p + 1 if p < scanner.end and p[0] == c':' else fail(scanner, SYNTAX)


cdef inline Text container(Reader* reader, Text p, Node* children, int depth) noexcept nogil:
    cdef Text end = reader.scanner.end
    cdef uint8_t closer = p[0] + 2
    cdef Py_ssize_t index = 0
    cdef Node* node
    if depth > DEEPEST:
        return fail(&reader.scanner, TOO_DEEP)
    p = blanks(p + 1, end)
    if p < end and p[0] == closer:
        return p + 1
    while True:
        node = children
        if closer == c'}':
            p = member_name(reader, p, &node)
        else:
            while node and node.index != index:
                node = node.sibling
            index += 1
        p = drafted_value(reader, p, node, depth) if p else NULL
        if not p:
            return NULL
        if p == end or p[0] != c',':
            return p + 1 if p < end and p[0] == closer else fail(&reader.scanner, SYNTAX)
        p += 1


cdef inline Text read_by_shape(Reader* reader, Text p) noexcept nogil:
    cdef Text end = reader.scanner.end
    cdef const Hole* hole = reader.shape.holes
    cdef const Hole* last = hole + reader.shape.count
    while end - p >= hole.length and same(p, hole.prefix, hole.length):
        p += hole.length
        if hole == last:
            return p
        p = value(reader, p, hole.node, hole.depth)
        if not p:
            break
        hole += 1
    return NULL


cdef inline void adopt_draft(Reader* reader, Text end) noexcept nogil:
    cdef Shape* draft = reader.draft
    if draft.count <= MOST_HOLES:
        draft.holes[draft.count] = Hole(draft.tail, end - draft.tail, NULL, 0)
        reader.shape, reader.draft = draft, reader.shapes + (draft == reader.shapes)
        reader.draft.count, reader.draft.tail = 0, end
