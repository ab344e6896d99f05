# A Protobuf schema as the kernel sees it, and the index that it makes of a message.

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from streamagg.formats.binary._output cimport Text

cdef enum:  # the types of fields, as descriptor.proto numbers them
    DOUBLE = 1
    FLOAT32
    INT64
    UINT64
    INT32
    FIXED64
    FIXED32
    BOOL
    STRING
    GROUP
    MESSAGE
    BINARY
    UINT32
    ENUM
    SFIXED32
    SFIXED64
    SINT32
    SINT64

cdef enum:  # the wire types
    VARINT = 0
    EIGHT_BYTES
    DELIMITED
    START_GROUP
    END_GROUP
    FOUR_BYTES

cdef enum:  # how a message reads, as in layout.py
    OBJECT = 0
    WRAPPER
    TIMESTAMP
    DURATION
    EXACT_DECIMAL
    MAP_ENTRY

# Where a field's value is. A message has a slot for each field, and then one for each oneof,
# whose `bits` are the number of the member that is set. The slot of a repeated field leads to a
# list of slots, and its `next` is the last of them.
cdef struct Slot:
    uint64_t bits  # a number as it was on the wire, or the length of a text
    const void* at  # the text, or a message's slots. NULL if the field is not set
    Slot* next

cdef struct Symbol:
    int32_t number
    int length  # negative for the symbol that means null
    Text name

cdef struct Field:
    uint32_t number
    uint8_t type
    uint8_t wire_type
    uint8_t repeated
    uint8_t strict  # a string must be UTF-8; an enum is closed
    int oneof  # the place of its slot, or 0
    int symbol_count
    const Symbol* symbols  # by number
    const Message* message
    Text label  # its name in JSON, between a comma and a colon
    Py_ssize_t label_length
    Slot default

cdef struct Message:
    const Field* fields  # by number
    uint32_t count
    int slots
    int shape
    # By tag, for a scalar that is only stored: twice its place, from 1, plus 1 if it must be UTF-8.
    uint8_t simple[128]


# `field_of` repeats this search, because a fused function for both is slower.
cdef inline const Symbol* symbol_of(const Field* field, int32_t number) noexcept nogil:
    cdef int low = 0, high = field.symbol_count, middle
    if 0 <= number < high and field.symbols[number].number == number:
        return &field.symbols[number]
    while low < high:
        middle = (low + high) // 2
        if field.symbols[middle].number == number:
            return &field.symbols[middle]
        if field.symbols[middle].number < number:
            low = middle + 1
        else:
            high = middle
    return NULL


cdef inline const Field* field_of(const Message* message, uint32_t number) noexcept nogil:
    cdef uint32_t low = 0, high = message.count, middle
    if number - 1u < high and message.fields[number - 1].number == number:
        return &message.fields[number - 1]
    while low < high:
        middle = (low + high) // 2
        if message.fields[middle].number == number:
            return &message.fields[middle]
        if message.fields[middle].number < number:
            low = middle + 1
        else:
            high = middle
    return NULL


cdef inline const Slot* value_of(const Message* message, const Slot* slots, int i) noexcept nogil:
    """The slot of the field at a place, or of its default. NULL if it is null."""
    cdef const Field* field = &message.fields[i]
    if field.oneof:
        return &slots[i] if slots[field.oneof].bits == field.number else NULL
    if slots[i].at or field.repeated:
        return &slots[i]
    return &field.default if field.default.at else NULL
