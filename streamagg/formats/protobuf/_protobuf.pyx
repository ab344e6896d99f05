"""Protobuf messages to columns. Each is scanned, and then only the wanted values are decoded."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from streamagg.columns.cells cimport *
from streamagg.formats.binary._output cimport *
from streamagg.formats.binary.clock cimport give_timestamp
from streamagg.formats.binary.numerals cimport magnitude, quotient
from streamagg.formats.binary.values cimport *
from streamagg.formats.protobuf.scanning cimport *
from streamagg.formats.protobuf.schema cimport *

import numpy as np

cdef enum:
    MOST_VALUES = 1 << 22  # in one message, with those that are not set
    SECOND = 1_000_000_000

# In seconds, as timestamp.proto and duration.proto bound them.
cdef int64_t YEAR_1 = -62_135_596_800, YEAR_10000 = 253_402_300_800
cdef uint64_t LONGEST_DURATION = 315_576_000_000

cdef enum:
    STOP = 0
    TO_FIELD
    TO_INDEX
    TO_KEY

cdef struct Step:
    int kind
    int place
    Text key
    Py_ssize_t length

FAULTS = {
    DAMAGED: "it is damaged",
    NOT_UTF8: "it has a string that is not UTF-8",
    TOO_DEEP: f"it nests more than {DEEPEST} deep",
    TOO_MANY: f"it has more than {MOST_VALUES:,} values, counting the fields that are not set",
}

cdef dict WIRE_TYPES = {  # any other type is a varint
    **dict.fromkeys([DOUBLE, FIXED64, SFIXED64], EIGHT_BYTES),
    **dict.fromkeys([FLOAT32, FIXED32, SFIXED32], FOUR_BYTES),
    **dict.fromkeys([STRING, BINARY, MESSAGE], DELIMITED),
    GROUP: START_GROUP,
}


cdef inline void give_value(Output* out, int to, const Field* field, const Slot* slot) noexcept nogil:
    cdef uint64_t bits = slot.bits
    cdef uint8_t type = field.type
    cdef float single
    if type == STRING and field.strict:
        give_text(out, to, <Text>slot.at, bits)
    elif type == INT64 or type == SFIXED64:
        give_integer(out, to, <int64_t>bits)
    elif type == INT32 or type == SFIXED32:
        give_integer(out, to, <int32_t>bits)
    elif type == UINT64 or type == FIXED64:
        give_unsigned(out, to, bits)
    elif type == UINT32 or type == FIXED32:
        give_integer(out, to, <uint32_t>bits)
    elif type == SINT32 or type == SINT64:
        bits = <uint32_t>bits if type == SINT32 else bits
        give_integer(out, to, <int64_t>(bits >> 1 ^ (0 - (bits & 1))))
    elif type == DOUBLE:
        give_float(out, to, as_double(<int64_t>bits))
    elif type == FLOAT32:
        memcpy(&single, &bits, 4)
        give_float(out, to, single)
    elif type == BOOL:
        give_truth(out, to, bits != 0)
    elif type == ENUM:
        give_symbol(out, to, symbol_of(field, <int32_t>bits), <int32_t>bits)
    elif type == STRING or type == BINARY:
        give_bytes(out, to, <Text>slot.at, bits)
    else:
        give_message(out, to, field.message, <const Slot*>slot.at)


cdef inline void give_symbol(Output* out, int to, const Symbol* symbol, int number) noexcept nogil:
    if not symbol:
        give_integer(out, to, number)
    elif symbol.length < 0:
        give_null(out, to)
    else:
        give_text(out, to, symbol.name, symbol.length)


cdef inline void give_field(Output* out, int to, const Field* field, const Slot* slot) noexcept nogil:
    if not slot:
        give_null(out, to)
    elif field.repeated:
        give_list(out, to, field, <const Slot*>slot.at)
    else:
        give_value(out, to, field, slot)


cdef void give_list(Output* out, int to, const Field* field, const Slot* slot) noexcept nogil:
    cdef bint is_map = field.message and field.message.shape == MAP_ENTRY, first = True
    begin(out, to)
    append_byte(out, c'{' if is_map else c'[')
    while slot and not out.too_long:
        if slot.at:
            if not first:
                append_byte(out, c',')
            give_value(out, IN_JSON, field, slot)
            first = False
        slot = slot.next
    append_byte(out, c'}' if is_map else c']')
    end(out, to, JSON)


cdef void give_entry(Output* out, const Message* entry, const Slot* slots) noexcept nogil:
    """JSON's names are text, so a number or a boolean gets quotes."""
    cdef bint quoted = entry.fields[0].type != STRING
    append(out, b'"', quoted)
    give_field(out, IN_JSON, &entry.fields[0], value_of(entry, slots, 0))
    append(out, b'"', quoted)
    append_byte(out, c':')
    give_field(out, IN_JSON, &entry.fields[1], value_of(entry, slots, 1))


cdef bint give_known(Output* out, int to, int shape, const Slot* slots) noexcept nogil:
    """False for a value that its type forbids. It stays an object, which no table can misread."""
    if shape == EXACT_DECIMAL:
        return give_decimal(out, to, <Text>slots[0].at, slots[0].bits, <int32_t>slots[2].bits)
    cdef int64_t seconds = <int64_t>slots[0].bits, nanos = <int32_t>slots[1].bits
    if shape == DURATION:
        if magnitude(seconds) > LONGEST_DURATION or magnitude(nanos) >= SECOND:
            return False
        if seconds < 0 < nanos or nanos < 0 < seconds:
            return False
        if magnitude(seconds) >> 33:  # the nanoseconds would not fit 64 bits
            give_float(out, to, seconds + nanos / 1e9)
        else:
            give_float(out, to, quotient(seconds * SECOND + nanos, 9))
        return True
    if not (YEAR_1 <= seconds < YEAR_10000 and 0 <= nanos < SECOND):
        return False
    give_timestamp(out, to, seconds, nanos, True)
    return True


cdef void give_message(Output* out, int to, const Message* message, const Slot* slots) noexcept nogil:
    cdef const Field* field
    cdef uint32_t i
    if message.shape == MAP_ENTRY:
        give_entry(out, message, slots)
    elif message.shape == WRAPPER:
        for i in range(message.count):
            if value_of(message, slots, i):
                give_field(out, to, &message.fields[i], value_of(message, slots, i))
                return
        give_null(out, to)
    elif message.shape == OBJECT or not give_known(out, to, message.shape, slots):
        begin(out, to)
        append_byte(out, c'{')
        for i in range(message.count):
            field = &message.fields[i]
            append(out, field.label + (i == 0), field.label_length - (i == 0))
            give_field(out, IN_JSON, field, value_of(message, slots, i))
        append_byte(out, c'}')
        end(out, to, JSON)


cdef inline const Slot* entry_for(const Message* entry, const Slot* slot, const Step* step) noexcept nogil:
    """The slots of the last entry that has a key."""
    cdef const Slot* key
    cdef const Slot* found = NULL
    while slot:
        key = value_of(entry, <const Slot*>slot.at, 0) if slot.at else NULL
        if key and key.bits == <uint64_t>step.length and same(<Text>key.at, step.key, step.length):
            found = <const Slot*>slot.at
        slot = slot.next
    return found


cdef inline void give_path(
    Output* out, int column, const Message* message, const Slot* slots, const Step* step
) noexcept nogil:
    cdef const Field* field = NULL
    cdef const Slot* slot = NULL
    cdef int i
    if step.kind == STOP:
        give_message(out, column, message, slots)
    while step.kind != STOP:
        if step.kind == TO_FIELD:
            field, slot = &message.fields[step.place], value_of(message, slots, step.place)
        elif step.kind == TO_KEY:
            field, slots = &message.fields[1], entry_for(message, slots, step)
            slot = value_of(message, slots, 1) if slots else NULL
        else:
            slot = slots
            for i in range(step.place):
                if not slot:
                    break
                slot = slot.next
        if not slot:
            return
        if step[1].kind == STOP and field.repeated and step.kind == TO_FIELD:
            give_list(out, column, field, <const Slot*>slot.at)
        elif step[1].kind == STOP:
            give_value(out, column, field, slot)
        message, slots, step = field.message, <const Slot*>slot.at, step + 1


cdef class Kernel:
    cdef list owned  # whatever the structs point into
    cdef Message* messages
    cdef const Slot* unset  # enough slots for any message
    cdef int widest

    def __cinit__(self, list messages):
        """`layout.py` describes the messages. The first is the one that is read."""
        cdef Py_ssize_t i, j
        cdef Field* fields
        cdef Message* made
        self.owned = [messages]
        self.widest = max(len(each.fields) + each.oneofs for each in messages)
        self.unset = <Slot*>self.allocate(self.widest * sizeof(Slot))
        self.messages = <Message*>self.allocate(len(messages) * sizeof(Message))
        enums = {}
        for i, message in enumerate(messages):
            count = len(message.fields)
            fields = <Field*>self.allocate(count * sizeof(Field))
            made = &self.messages[i]
            made.fields, made.count, made.shape = fields, count, message.shape
            made.slots = count + message.oneofs
            for j, field in enumerate(message.fields):
                self.describe(&fields[j], field, count, enums)
                if is_simple(&fields[j]):
                    made.simple[fields[j].number << 3 | fields[j].wire_type] = 2 * j + 2 + field.strict

    cdef void* allocate(self, size_t size) except NULL:
        """Zeros, which last as long as the kernel."""
        cdef uint64_t[::1] memory = np.zeros(size // 8 + 1, np.uint64)
        self.owned.append(memory.base)
        return &memory[0]

    cdef describe(self, Field* field, given, int siblings, dict enums):
        cdef bytes text = f',"{given.name}":'.encode()
        self.owned.append(text)
        field.label, field.label_length = text, len(text)
        field.number, field.type = given.number, given.type
        field.repeated, field.strict = given.repeated, given.strict
        field.wire_type = WIRE_TYPES.get(given.type, VARINT)
        if given.oneof is not None:
            field.oneof = siblings + given.oneof
        if given.message is not None:
            field.message = &self.messages[<Py_ssize_t>given.message]
        if given.symbols:
            if id(given.symbols) not in enums:
                enums[id(given.symbols)] = <size_t>self.symbols(given.symbols)
            field.symbols = <Symbol*><size_t>enums[id(given.symbols)]
            field.symbol_count = len(given.symbols)
        if isinstance(given.default, bytes):
            text = given.default
            field.default = Slot(len(text), <Text>text, NULL)
        elif given.default is not None:
            field.default = Slot(given.default, self.unset, NULL)

    cdef Symbol* symbols(self, dict names) except NULL:
        cdef Symbol* symbols = <Symbol*>self.allocate(len(names) * sizeof(Symbol))
        cdef Py_ssize_t i
        cdef bytes name
        for i, (number, name) in enumerate(sorted(names.items())):
            symbols[i] = Symbol(number, -1, NULL) if name is None else Symbol(number, len(name), name)
        return symbols

    def pick(self, values, list paths):
        """A column for each path, and each value's fault."""
        cdef Cells rows = view(values)
        cdef Columns columns = Columns(values.heap, rows.size, len(paths))
        cdef uint8_t[::1] faults = np.zeros(rows.size, np.uint8)
        cdef Py_ssize_t stride = 1 + max(map(len, paths), default=0)
        cdef uint64_t[::1] steps = np.zeros(len(paths) * stride * sizeof(Step) // 8, np.uint64)
        plan(<Step*>&steps[0], paths, stride)
        # No byte of a message calls for more slots than this. What is never written costs nothing.
        cdef Py_ssize_t room = min((longest(&rows) + 1) * (self.widest + 1), <Py_ssize_t>MOST_VALUES)
        cdef uint64_t[::1] memory = np.empty(room * sizeof(Slot) // 8, np.uint64)
        cdef Slot* slots = <Slot*>&memory[0]
        cdef Scan scan = Scan(slots, slots + room, DAMAGED, False)
        cdef const Message* root = self.messages
        cdef Output* out = &columns.out
        cdef Py_ssize_t row, column
        cdef Text p
        with nogil:
            for row in range(rows.size):
                if rows.kinds[row] < BIG:
                    continue
                prefetch_ahead(&rows, row)
                out.row, p, scan.free, scan.fault = row, bytes_at(&rows, row), slots, DAMAGED
                if not new_slots(&scan, root.slots):
                    faults[row] = scan.fault
                elif not scan_message(&scan, root, slots, p, p + length_at(&rows, row), 0, 0):
                    faults[row] = scan.fault
                else:
                    for column in range(out.width):
                        give_path(out, column, root, slots, <Step*>&steps[0] + column * stride)
        return columns.finished(), faults.base


cdef bint is_simple(const Field* field) noexcept:
    closed = field.type == ENUM and field.strict
    return field.number < 16 and not (field.repeated or field.oneof or field.message != NULL or closed)


cdef plan(Step* steps, list paths, Py_ssize_t stride):
    cdef Py_ssize_t column, i
    cdef bytes key
    for column, path in enumerate(paths):
        for i, (field, position, key) in enumerate(path):
            kind = TO_FIELD if field >= 0 else TO_INDEX if position >= 0 else TO_KEY
            steps[column * stride + i] = Step(kind, max(field, position), key, len(key))


cdef Py_ssize_t longest(const Cells* rows) noexcept nogil:
    """An upper bound on the longest row's length, which is at most twice the true one."""
    cdef Py_ssize_t row, bits = 0
    for row in range(rows.size):
        bits |= length_at(rows, row) if rows.kinds[row] >= BIG else 0
    return bits
