"""Walks over plain data, which are made for every state that is stored or shown."""

import builtins

from msgspec import msgpack

cdef extern from "Python.h":
    int Py_EnterRecursiveCall(const char* where) except *
    void Py_LeaveRecursiveCall()
    long long PyLong_AsLongLongAndOverflow(object, int* overflow) except? -1

cdef enum:
    TUPLE = 4  # its extension

cdef object Ext = msgpack.Ext, MemoryView = builtins.memoryview
cdef object encode_into = msgpack.Encoder().encode_into  # as `runtime.encoding` explains


cdef inline bint is_native(value) except -1:
    cdef int overflow = 0
    kind = type(value)
    if kind is int:
        PyLong_AsLongLongAndOverflow(value, &overflow)
        return not overflow or 0 < value < 0x1_0000_0000_0000_0000
    return kind is float or kind is str or value is None or kind is bool or kind is bytes


cdef bint are_native(values) except -1:
    for value in values:
        if not is_native(value):
            return False
    return True


cdef bint are_texts(values) except -1:
    for value in values:
        if type(value) is not str:
            return False
    return True


cpdef object tagged(value, extension):
    """In a form that MessagePack keeps exactly. It tags tuples, and `extension` does the rest."""
    if is_native(value) or type(value) is MemoryView:
        return value
    Py_EnterRecursiveCall(" in a state")
    try:
        if type(value) is list or type(value) is tuple:
            items = value if are_native(value) else [tagged(item, extension) for item in value]
            if type(value) is list:
                return items
            data = bytearray()
            encode_into(items, data)
            return Ext(TUPLE, data)
        if type(value) is dict and are_texts(value):
            if are_native(value.values()):
                return value
            return {key: tagged(item, extension) for key, item in (<dict>value).items()}
        return extension(value)
    finally:
        Py_LeaveRecursiveCall()


def decoder(put_together):
    """A decoder for what `tagged` made. `put_together` reverses `extension`."""

    def untagged(int code, data):
        return tuple(decode(data)) if code == TUPLE else put_together(code, decode(data))

    decode = msgpack.Decoder(ext_hook=untagged).decode
    return decode


cpdef object in_order(value):
    """Equal sets may list their members in different orders."""
    if is_native(value):
        return value
    Py_EnterRecursiveCall(" in a result")
    try:
        if type(value) is list or type(value) is tuple:
            return [in_order(item) for item in value]
        if isinstance(value, (set, frozenset)):
            return sorted([in_order(item) for item in value], key=_rank)
        if isinstance(value, dict):
            return {key: in_order(item) for key, item in value.items()}
        return value
    finally:
        Py_LeaveRecursiveCall()


def _rank(member):
    if isinstance(member, (int, float)):
        return 0, member
    return (1, member) if isinstance(member, str) else (2, repr(member))
