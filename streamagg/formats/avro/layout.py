"""An Avro schema, boiled down to what the kernel needs. fastavro checks it first.

The kernel follows a value's nesting on the C stack, and believes no count. So it is given types
under which no value can nest without end, or ask for more than its bytes pay for.
"""

import enum
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import fastavro
import msgspec

from streamagg.formats import connect_types, typed

DEEPEST = 100
MOST_FREE_VALUES = 1000  # in a record that takes no bytes, such as one of nulls
NOWHERE = -1  # the column of a value that is not wanted
_INVALID_DECIMAL = "invalid-decimal"
_EMPTY = "streamagg.empty"  # marks a fixed type whose size is really 0


class AvroError(ValueError):
    """A schema cannot be read."""


class Kind(enum.IntEnum):
    NOTHING = 0  # which no value can be
    NULL = enum.auto()
    BOOLEAN = enum.auto()
    LONG = enum.auto()
    FLOAT = enum.auto()
    DOUBLE = enum.auto()
    STRING = enum.auto()
    BYTES = enum.auto()
    FIXED = enum.auto()
    ENUM = enum.auto()
    VARIABLE_DECIMAL = enum.auto()  # Debezium's record of a scale and some bytes
    UNION = enum.auto()
    RECORD = enum.auto()
    ARRAY = enum.auto()
    MAP = enum.auto()


class Logical(enum.IntEnum):
    PLAIN = 0
    DATE = enum.auto()
    TIME = enum.auto()
    LOCAL_TIMESTAMP = enum.auto()
    TIMESTAMP = enum.auto()
    DURATION = enum.auto()
    DECIMAL = enum.auto()
    INVALID_DECIMAL = enum.auto()
    UUID = enum.auto()


class Member(NamedTuple):
    """A field, a branch of a union, a symbol, or what an array or a map holds.

    After that first member, an array or a map has one for each index or key that is wanted.
    """

    type: "Type | None"
    name: str = ""
    spelt: bytes = b""  # a symbol, a key, or a field's name as it stands in JSON
    position: int = -1  # in an array
    column: int = NOWHERE


@dataclass(frozen=True, eq=False, repr=False)
class Type:
    kind: Kind
    members: Sequence[Member] = ()
    size: int = 0  # of a fixed type
    logical: Logical = Logical.PLAIN
    scale: int = 0  # of a decimal, or the places of a time
    free: int = 0  # how many values it yields if it takes no bytes; 0 if it takes some


_PLACES = {"millis": 3, "micros": 6, "nanos": 9}
_COUNTS = {
    ("int", "date"): (Logical.DATE, 0),
    ("int", "time-millis"): (Logical.TIME, 3),
    ("long", "time-micros"): (Logical.TIME, 6),
    **{
        ("long", f"{prefix}timestamp-{unit}"): (logical, places)
        for prefix, logical in (("", Logical.TIMESTAMP), ("local-", Logical.LOCAL_TIMESTAMP))
        for unit, places in _PLACES.items()
    },
}
_CONNECT_COUNTS = {
    connect_types.Kind.DATE: Logical.DATE,
    connect_types.Kind.TIME: Logical.TIME,
    connect_types.Kind.LOCAL_TIMESTAMP: Logical.LOCAL_TIMESTAMP,
    connect_types.Kind.TIMESTAMP: Logical.TIMESTAMP,
    connect_types.Kind.DURATION: Logical.DURATION,
}


def layout(
    schema: str | bytes, references: Sequence[str] = (), *, of_connect: bool = False
) -> Type:
    """The `references` define the types that it names. Each comes after those that it uses."""
    named: dict[str, Any] = {}
    try:
        for text in [*references, schema]:
            # A default is for readers of other schemas. Java accepts many that are invalid.
            given = json.loads(text, object_hook=_for_fastavro)
            parsed = fastavro.parse_schema(
                given, named, _write_hint=False, _ignore_default_error=True
            )
        return _Types(named, of_connect).of(parsed, 0)
    except (AvroError, MemoryError):
        raise
    except Exception as error:  # fastavro lets out whatever a malformed schema causes
        raise AvroError(f"it is not valid ({type(error).__name__}: {error!s:.100})") from None


class _Types:
    """A record has a type for each depth that it occurs at, so that recursion comes to an end."""

    def __init__(self, named: dict[str, Any], of_connect: bool) -> None:
        self._named, self._of_connect = named, of_connect
        self._made: dict[tuple[str, int], Type] = {}

    def of(self, schema: Any, depth: int) -> Type:
        if isinstance(schema, list):
            if any(isinstance(branch, list) for branch in schema):
                raise AvroError("it has a union directly inside a union")
            return Type(Kind.UNION, [Member(self.of(branch, depth)) for branch in schema])
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        if depth > DEEPEST:
            return Type(Kind.NOTHING)
        if schema["type"] not in ("record", "error", "enum", "fixed"):
            return self._unnamed(schema, depth)
        if (key := (schema["name"], depth)) not in self._made:
            self._made[key] = self._definition(schema, depth)
        return self._made[key]

    def _unnamed(self, schema: dict[str, Any], depth: int) -> Type:
        if self._of_connect and (known := _of_connect(schema)):
            return known
        match kind := schema["type"]:
            case "map":
                return Type(Kind.MAP, [Member(self.of(schema["values"], depth + 1))])
            case "array":
                if (items := self.of(schema["items"], depth + 1)).free:
                    raise AvroError("it has an array of values that take no bytes")
                return Type(Kind.ARRAY, [Member(items)])
            case "int" | "long":
                return _count(schema)
            case "bytes":
                return _run(schema, Kind.BYTES, 0)
        return Type(Kind[kind.upper()], free=int(kind == "null"))

    def _definition(self, schema: dict[str, Any], depth: int) -> Type:
        if schema["type"] == "enum":
            return Type(
                Kind.ENUM, [Member(None, spelt=each.encode()) for each in schema["symbols"]]
            )
        if schema["type"] == "fixed":
            size = 0 if _EMPTY in schema else schema["size"]
            if isinstance(size, int) and 0 <= size < 1 << 31:
                return _run(schema, Kind.FIXED, size)
            return Type(Kind.NOTHING, free=int(size <= 0))
        if self._of_connect and _is_variable_decimal(schema):
            return Type(Kind.VARIABLE_DECIMAL)
        types = [self.of(field["type"], depth + 1) for field in schema["fields"]]
        free = 1 + sum(each.free for each in types)
        if not all(each.free for each in types):
            free = 0
        elif free > MOST_FREE_VALUES:
            raise AvroError(f"it has a record of over {MOST_FREE_VALUES} values that take no bytes")
        names = [str(field["name"]) for field in schema["fields"]]
        members = [
            Member(type, name, b",%b:" % msgspec.json.encode(name))
            for type, name in zip(types, names, strict=True)
        ]
        return Type(Kind.RECORD, members, free=free)


def _count(schema: dict[str, Any]) -> Type:
    """As in Avro, a logical type that does not suit is ignored."""
    key = schema["type"], str(schema.get("logicalType"))
    logical, places = _COUNTS.get(key, (Logical.PLAIN, 0))
    return Type(Kind.LONG, logical=logical, scale=places)


def _run(schema: dict[str, Any], kind: Kind, size: int) -> Type:
    logical, scale = Logical.PLAIN, 0
    if (name := schema.get("logicalType")) == "decimal":
        logical, scale = Logical.DECIMAL, schema.get("scale", 0)
    elif name == _INVALID_DECIMAL:
        logical = Logical.INVALID_DECIMAL
    elif name == "uuid" and size == 16:
        logical = Logical.UUID
    return Type(kind, (), size, logical, scale, int(kind is Kind.FIXED and not size))


def _of_connect(schema: dict[str, Any]) -> Type | None:
    """Debezium's times have only a `connect.name`. So has a decimal that Avro holds invalid."""
    match schema:
        case {"type": "int" | "long", "connect.name": str(name)} if name in connect_types.COUNTS:
            kind, unit = connect_types.COUNTS[name]
            return Type(Kind.LONG, logical=_CONNECT_COUNTS[kind], scale=typed.PLACES[unit])
        case {
            "type": "bytes",
            "connect.name": connect_types.DECIMAL,
            "connect.parameters": {"scale": str(scale)},
        } if re.fullmatch(r"-?\d{1,3}", scale):
            return Type(Kind.BYTES, logical=Logical.DECIMAL, scale=int(scale))
    return None


def _is_variable_decimal(schema: dict[str, Any]) -> bool:
    fields = [(field["name"], field["type"]) for field in schema["fields"]]
    named = schema.get("connect.name") == connect_types.VARIABLE_DECIMAL
    return named and fields == [("scale", "int"), ("value", "bytes")]


def _for_fastavro(schema: dict[str, Any]) -> dict[str, Any]:
    """What is read must not depend on its release, and later ones refuse more than Java does."""
    schema = _without_invalid_decimal(schema)
    if schema.get("type") == "fixed" and schema.get("size") == 0:
        return {**schema, "size": 1, _EMPTY: True}
    return schema


def _without_invalid_decimal(schema: dict[str, Any]) -> dict[str, Any]:
    """Avro's specification says to ignore one, where fastavro refuses the whole schema."""
    if schema.get("logicalType") != "decimal":
        return schema
    scale, size, most = schema.get("scale", 0), schema.get("size"), math.inf
    if schema.get("type") == "fixed" and isinstance(size, int):
        most = (8 * size - 1) * math.log10(2)
    if type(scale) is int and 0 <= scale <= typed.MOST_DIGITS:
        precision = schema.get("precision", max(scale, 1))  # which some writers leave out
        if type(precision) is int and max(scale, 1) <= precision <= most:
            return {**schema, "precision": precision}
    return {**schema, "logicalType": _INVALID_DECIMAL}
