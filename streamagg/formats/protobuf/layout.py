"""A message's descriptor, boiled down to what the kernel needs."""

import enum
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2
from google.protobuf.descriptor import FieldDescriptor

_Descriptor = Any  # its class depends on the implementation of Protobuf that is in use


class Shape(enum.IntEnum):
    """How a message reads."""

    OBJECT = 0
    WRAPPER = 1  # as the one field that it has set
    TIMESTAMP = 2
    DURATION = 3
    DECIMAL = 4
    MAP_ENTRY = 5


class Field(NamedTuple):
    name: str
    number: int
    type: int
    repeated: bool
    strict: bool  # a string must be UTF-8; an enum is closed
    oneof: int | None
    message: int | None  # its place in the layout
    symbols: dict[int, bytes | None] | None
    default: int | bytes | None  # as it would be on the wire; None if an unset field is null


class Message(NamedTuple):
    fields: list[Field]  # by number
    oneofs: int
    shape: Shape


class Step(NamedTuple):
    """Of a path: to a field by its place, to a member of a list, or to a value of a map."""

    field: int = -1
    position: int = -1
    key: bytes = b""


_SECONDS = [FieldDescriptor.TYPE_INT64, FieldDescriptor.TYPE_INT32]
_DECIMAL = [FieldDescriptor.TYPE_BYTES, FieldDescriptor.TYPE_UINT32, FieldDescriptor.TYPE_INT32]
_KNOWN = {  # the kernel relies on the types of these fields
    "google.protobuf.Timestamp": (Shape.TIMESTAMP, _SECONDS),
    "google.protobuf.Duration": (Shape.DURATION, _SECONDS),
    "confluent.type.Decimal": (Shape.DECIMAL, _DECIMAL),
}
_NO_KEYS = {
    getattr(FieldDescriptor, f"TYPE_{name}")
    for name in ("DOUBLE", "FLOAT", "BYTES", "ENUM", "MESSAGE", "GROUP")
}
_STRUCT = "google.protobuf.Struct"
_WRAPPED = ["Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"]
_WRAPPERS = {_STRUCT, *(f"google.protobuf.{kind}Value" for kind in [*_WRAPPED, "List", ""])}


def layout(root: _Descriptor, *, as_record: bool) -> list[Message]:
    """The root, and every message that it leads to. `as_record` keeps the root an object."""
    return _Layout(root, as_record).messages


class _Layout:
    def __init__(self, root: _Descriptor, as_record: bool) -> None:
        plain = as_record and root.full_name != _STRUCT
        self._wanted = [(root, Shape.OBJECT if plain else _shape(root))]
        self._places = {self._wanted[0]: 0}
        self._symbols: dict[str, dict[int, bytes | None]] = {}
        self._checked: dict[str, set[str]] = {}  # by file
        self.messages: list[Message] = []
        for message, shape in self._wanted:  # which grows meanwhile
            fields = [self._field(each, shape) for each in _by_number(message)]
            self.messages.append(Message(fields, len(message.oneofs), shape))

    def _field(self, field: _Descriptor, inside: Shape) -> Field:
        repeated, oneof = _is_repeated(field), field.containing_oneof
        if oneof and len(oneof.fields) == 1 and not field.has_default_value:
            oneof = None  # which is how proto3 spells `optional`
        defaults = inside is Shape.MAP_ENTRY or field.has_default_value or not field.has_presence
        return Field(
            field.name,
            field.number,
            field.type,
            repeated,
            field.enum_type.is_closed if field.enum_type else self._must_be_utf8(field),
            oneof.index if oneof else None,
            self._place(field.message_type, repeated) if field.message_type else None,
            self._symbols_of(field.enum_type) if field.enum_type else None,
            _default(field) if defaults and not repeated else None,
        )

    def _place(self, message: _Descriptor, repeated: bool) -> int:
        key = message, Shape.MAP_ENTRY if repeated and _is_entry(message) else _shape(message)
        if key not in self._places:
            self._places[key] = len(self._wanted)
            self._wanted.append(key)
        return self._places[key]

    def _symbols_of(self, enum: _Descriptor) -> dict[int, bytes | None]:
        """Of aliases, the first."""
        if enum.full_name not in self._symbols:
            null = enum.full_name == "google.protobuf.NullValue"
            self._symbols[enum.full_name] = {
                each.number: None if null else each.name.encode() for each in enum.values[::-1]
            }
        return self._symbols[enum.full_name]

    def _must_be_utf8(self, field: _Descriptor) -> bool:
        if field.type != FieldDescriptor.TYPE_STRING:
            return False
        if (name := field.file.name) not in self._checked:
            self._checked[name] = set(_checked_in(field.file))
        return field.full_name in self._checked[name]


def _checked_in(descriptor: _Descriptor) -> Iterator[str]:
    """A file's fields that must be UTF-8. Their own descriptors hide the feature that says so."""
    file = descriptor_pb2.FileDescriptorProto()
    descriptor.CopyToProto(file)
    usual, modern = file.options.features.utf8_validation, file.syntax in ("proto3", "editions")
    waiting = [(file.package, message) for message in file.message_type if modern]
    for scope, message in waiting:
        name = f"{scope}.{message.name}".removeprefix(".")
        waiting += ((name, nested) for nested in message.nested_type)
        for field in message.field:
            if (field.options.features.utf8_validation or usual) != descriptor_pb2.FeatureSet.NONE:
                yield f"{name}.{field.name}"


def _by_number(message: _Descriptor) -> list[_Descriptor]:
    return sorted(message.fields, key=lambda field: field.number)


def _is_repeated(field: _Descriptor) -> bool:
    """Releases differ in which of `label` and `is_repeated` they have."""
    return isinstance(field.default_value, list)


def _is_entry(message: _Descriptor) -> bool:
    """Of a map whose keys can be names in JSON. protoc has not checked every descriptor."""
    fields = _by_number(message)
    if not message.GetOptions().map_entry or len(fields) != 2 or message.oneofs:
        return False
    return fields[0].type not in _NO_KEYS and not any(map(_is_repeated, fields))


def _shape(message: _Descriptor) -> Shape:
    if message.full_name in _WRAPPERS:
        return Shape.WRAPPER
    shape, types = _KNOWN.get(message.full_name, (Shape.OBJECT, None))
    plain = not message.oneofs and not any(map(_is_repeated, message.fields))
    return shape if plain and [each.type for each in _by_number(message)] == types else Shape.OBJECT


def _default(field: _Descriptor) -> int | bytes:
    value: Any = field.default_value
    if isinstance(value, str | bytes):
        return value.encode() if isinstance(value, str) else value
    if field.type in (FieldDescriptor.TYPE_DOUBLE, FieldDescriptor.TYPE_FLOAT):
        width = "<d" if field.type == FieldDescriptor.TYPE_DOUBLE else "<f"
        return int.from_bytes(struct.pack(width, value), "little")
    number = int(value or 0)  # a message has none
    if field.type in (FieldDescriptor.TYPE_SINT32, FieldDescriptor.TYPE_SINT64):
        number = number << 1 ^ number >> 63
    return number & (1 << 64) - 1
