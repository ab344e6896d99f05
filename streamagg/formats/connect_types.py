"""The logical types of Kafka Connect and Debezium, and how a schema's values are respelt.

A value that does not fit its logical type stays as it is, so it rejects a record only in a table
that needs it.
"""

import base64
import enum
import functools
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
from msgspec import Raw

from streamagg.columns.arrays import Ints
from streamagg.formats import typed

Respell: TypeAlias = Callable[[bytes | Raw], bytes | Raw]  # from JSON to JSON

_encode = msgspec.json.Encoder().encode
_members = msgspec.json.Decoder(dict[str, Raw]).decode
_elements = msgspec.json.Decoder(list[Raw]).decode
_integer = msgspec.json.Decoder(int).decode
_text_or_number = msgspec.json.Decoder(float_hook=Decimal).decode


class Kind(enum.IntEnum):
    PLAIN = 0  # no logical type, at any depth
    STRUCT = 1
    ARRAY = 2
    FIXED_DECIMAL = 3
    VARIABLE_DECIMAL = 4
    DATE = 5
    TIME = 6
    LOCAL_TIMESTAMP = 7
    TIMESTAMP = 8
    DURATION = 9
    RARE = 10  # which the kernel leaves to a `Respell`


class Count(NamedTuple):
    """A logical type whose value is a number of days, or of some unit."""

    kind: Kind
    unit: typed.Unit = "ms"

    def spell(self, count: int) -> str | float:
        if self.kind is Kind.DATE:
            return typed.spell_date(count)
        if self.kind is Kind.TIME:
            return typed.spell_time(count, self.unit)
        if self.kind is Kind.DURATION:
            return count / int(10 ** typed.PLACES[self.unit])
        return typed.spell_timestamp(count, self.unit, "Z" if self.kind is Kind.TIMESTAMP else "")


DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
# Debezium's timestamps are those of columns with no zone. One with a zone comes as ISO 8601.
COUNTS = {
    "org.apache.kafka.connect.data.Date": Count(Kind.DATE),
    "org.apache.kafka.connect.data.Time": Count(Kind.TIME),
    "org.apache.kafka.connect.data.Timestamp": Count(Kind.TIMESTAMP),
    "io.debezium.time.Date": Count(Kind.DATE),
    "io.debezium.time.Time": Count(Kind.TIME),
    "io.debezium.time.MicroTime": Count(Kind.TIME, "us"),
    "io.debezium.time.NanoTime": Count(Kind.TIME, "ns"),
    "io.debezium.time.Timestamp": Count(Kind.LOCAL_TIMESTAMP),
    "io.debezium.time.MicroTimestamp": Count(Kind.LOCAL_TIMESTAMP, "us"),
    "io.debezium.time.NanoTimestamp": Count(Kind.LOCAL_TIMESTAMP, "ns"),
    "io.debezium.time.MicroDuration": Count(Kind.DURATION, "us"),
    "io.debezium.time.NanoDuration": Count(Kind.DURATION, "ns"),
}


@functools.lru_cache(maxsize=64)
def respeller_of(schema: bytes) -> Respell | None:
    """None if the schema has no logical type, at any depth."""
    try:
        return _respeller(msgspec.json.decode(schema))
    except ValueError:
        return None


def _respeller(schema: Any) -> Respell | None:
    if not isinstance(schema, dict) or (respell := _logical(schema) or _nested(schema)) is None:
        return None

    def tolerant(value: bytes | Raw) -> bytes | Raw:
        try:
            return respell(value)
        except (ValueError, ArithmeticError, LookupError, TypeError):  # which a null is too
            return value

    return tolerant


def _nested(schema: dict[str, Any]) -> Respell | None:
    match schema:
        case {"type": "struct", "fields": list(fields)}:
            named = ((each.get("field"), _respeller(each)) for each in fields if type(each) is dict)
            found = {name: each for name, each in named if each and isinstance(name, str)}
            return functools.partial(_struct, found) if found else None
        case {"type": "array", "items": items} if each := _respeller(items):
            return lambda value: _encode([Raw(each(item)) for item in _elements(value)])
        case {"type": "map", "keys": keys, "values": values}:
            key, value = _respeller(keys), _respeller(values)
            return functools.partial(_map, key or bytes, value or bytes) if key or value else None
    return None


def _struct(respellers: dict[str, Respell], value: bytes | Raw) -> bytes:
    members = _members(value)
    for name, respell in respellers.items():
        if name in members:
            members[name] = Raw(respell(members[name]))
    return _encode(members)


def _map(key: Respell, value: Respell, entries: bytes | Raw) -> bytes:
    """An object if its keys are text, and otherwise an array of pairs."""
    if bytes(entries).startswith(b"{"):
        return _encode({name: Raw(value(each)) for name, each in _members(entries).items()})
    return _encode([(Raw(key(k)), Raw(value(v))) for k, v in map(_elements, _elements(entries))])


def _logical(schema: dict[str, Any]) -> Respell | None:
    match schema:
        case {"name": name, "parameters": {"scale": scale}} if name == DECIMAL:
            return lambda value: _decimal(value, int(scale))
        case {"name": name} if name == VARIABLE_DECIMAL:
            return _variable_decimal
        case {"name": str(name)} if name in COUNTS:
            return lambda value: _encode(COUNTS[name].spell(_integer(value)))
    return None


def _decimal(value: bytes | Raw, scale: int) -> bytes:
    """Its unscaled bytes in base64 or, under Connect's `decimal.format=NUMERIC`, a number."""
    found = _text_or_number(value)
    if isinstance(found, str) and found:
        unscaled = int.from_bytes(base64.b64decode(found, validate=True), signed=True)
        return typed.spell_decimal(unscaled, scale).encode()
    if type(found) not in (int, Decimal):
        raise TypeError("it is not a decimal")
    sign, digits, exponent = Decimal(found).as_tuple()
    unscaled, places = int(Decimal((sign, digits, 0))), -int(exponent)
    padding = min(max(scale - places, 0), typed.MOST_DIGITS)
    return typed.spell_decimal(unscaled * 10**padding, places + padding).encode()


def _variable_decimal(value: bytes | Raw) -> bytes:
    members = _members(value)
    return _decimal(members["value"], _integer(members["scale"]))


def plan_of(schema: Any) -> tuple[Ints, bytes]:
    """For the kernel: a `Node` for each part of the schema, parents first, and their names."""
    nodes: list[list[int]] = []
    names = bytearray(b" ")

    def add(part: Any, name: bytes) -> None:
        kind, places = _kind_of(part)
        first = len(nodes)
        nodes.append([kind, places, len(names), len(name)])
        names.extend(name)
        if kind is Kind.ARRAY:
            add(part["items"], b"")
        for index, field in enumerate(part["fields"] if kind is Kind.STRUCT else ()):
            add(field, (b"," if index else b"{") + _encode(field["field"]) + b":")
        nodes[first].append(len(nodes) - first)

    add(schema, b"")
    return np.array(nodes, np.int64), bytes(names)


def _kind_of(schema: Any) -> tuple[Kind, int]:
    """Also gives its decimal places."""
    if _respeller(schema) is None:
        return Kind.PLAIN, 0
    if _logical(schema) is None:
        if schema["type"] == "struct":
            names = [each.get("field") if type(each) is dict else None for each in schema["fields"]]
            usual = all(type(name) is str for name in names) and len({*names}) == len(names)
            return Kind.STRUCT if usual else Kind.RARE, 0
        return Kind.ARRAY if schema["type"] == "array" else Kind.RARE, 0
    if count := COUNTS.get(schema["name"]):
        return count.kind, typed.PLACES[count.unit]
    if schema["name"] == VARIABLE_DECIMAL:
        return Kind.VARIABLE_DECIMAL, 0
    scale = str(schema["parameters"]["scale"])
    if scale.isdecimal() and len(scale) < 3:
        return Kind.FIXED_DECIMAL, int(scale)
    return Kind.RARE, 0
