"""Avro values as JSON, by fastavro, a value at a time. Stored tables were built from this JSON.

fastavro believes the counts in a value, and follows its nesting on the C stack. So it is given a
copy of the schema under which no value can ask for more than its bytes pay for.
"""

import functools
import io
import json
import math
import re
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import fastavro
import fastavro.read
import msgspec

from streamagg.formats import connect_types, typed

DEEPEST = 100
MOST_FREE_VALUES = 1000  # in a record that takes no bytes, such as one of nulls
_INVALID_DECIMAL = "invalid-decimal"

_encode = msgspec.json.Encoder().encode
_LIKE_A_NUMBER = re.compile(rb"[-+.eE \t]*\d[-+.eE \t\d]*").fullmatch


class AvroError(ValueError):
    """A schema or a value cannot be read."""


class Decoder:
    def __init__(
        self, schema: str | bytes, references: Sequence[str] = (), *, of_connect: bool = False
    ) -> None:
        """The `references` define the types that it names. Each comes after those that it uses."""
        named: dict[str, Any] = {}
        try:
            for text in [*references, schema]:
                # A default is for readers of other schemas. Java accepts many that are invalid.
                given = json.loads(text, object_hook=_without_invalid_decimal)
                parsed = fastavro.parse_schema(
                    given, named, _write_hint=False, _ignore_default_error=True
                )
            self._schema = fastavro.parse_schema(_Copier(named, of_connect).copy(parsed, 0).schema)
        except (AvroError, MemoryError):
            raise
        except Exception as error:  # fastavro lets out whatever a malformed schema causes
            raise AvroError(f"it is not valid ({type(error).__name__}: {error!s:.100})") from None

    def decode(self, stream: io.BytesIO) -> bytes:
        """The next value."""
        try:
            return _encode(fastavro.schemaless_reader(stream, self._schema, None))
        except MemoryError:
            raise
        except Exception:
            raise AvroError(f"it is damaged, or nests more than {DEEPEST} deep") from None


class _Copy(NamedTuple):
    schema: Any
    free: int = 0  # how many values it yields if it takes no bytes; 0 if it takes some


class _Copier:
    """A record is copied for each depth that it occurs at, so that recursion comes to an end."""

    def __init__(self, named: dict[str, Any], of_connect: bool) -> None:
        self._named, self._of_connect = named, of_connect
        self._copied: dict[tuple[str, int], _Copy] = {}

    def copy(self, schema: Any, depth: int) -> _Copy:
        if isinstance(schema, list):
            if any(isinstance(branch, list) for branch in schema):
                raise AvroError("it has a union directly inside a union")
            return _Copy([self.copy(branch, depth).schema for branch in schema])
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        if depth > DEEPEST:
            schema = {"type": "enum", "name": "", "symbols": []}  # which no value can be
        if schema["type"] not in ("record", "error", "enum", "fixed"):
            return self._unnamed(schema, depth)
        key = schema["name"], depth
        if key in self._copied:
            return self._copied[key]
        name = f"type{len(self._copied)}"
        self._copied[key] = _Copy(name)
        copy, free = self._definition(schema, depth)
        self._copied[key] = _Copy(name, free)
        return _Copy({**copy, "name": name}, free)

    def _unnamed(self, schema: dict[str, Any], depth: int) -> _Copy:
        kind = schema["type"]
        if kind == "map":
            return _Copy({"type": kind, "values": self.copy(schema["values"], depth + 1).schema})
        if kind == "array":
            items, free = self.copy(schema["items"], depth + 1)
            if free:
                raise AvroError("it has an array of values that take no bytes")
            return _Copy({"type": kind, "items": items})
        spelling = (self._of_connect and _connect_spelling(schema)) or _spelling(schema)
        return _Copy({"type": kind, **spelling} if spelling else kind, int(kind == "null"))

    def _definition(self, schema: dict[str, Any], depth: int) -> _Copy:
        if schema["type"] == "enum":
            return _Copy({"type": "enum", "symbols": schema["symbols"]})
        if schema["type"] == "fixed":
            copy = {"type": "fixed", "size": schema["size"], **_spelling(schema)}
            return _Copy(copy, int(schema["size"] <= 0))
        if self._of_connect and _is_variable_decimal(schema):
            return _Copy(_VARIABLE_DECIMAL)
        copies = [
            (field["name"], self.copy(field["type"], depth + 1)) for field in schema["fields"]
        ]
        free = 1 + sum(copy.free for _, copy in copies)
        if not all(copy.free for _, copy in copies):
            free = 0
        elif free > MOST_FREE_VALUES:
            raise AvroError(f"it has a record of over {MOST_FREE_VALUES} values that take no bytes")
        fields = [{"name": name, "type": copy.schema} for name, copy in copies]
        return _Copy({"type": "record", "fields": fields}, free)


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
            return schema
    return {**schema, "logicalType": _INVALID_DECIMAL}


def _spelling(schema: dict[str, Any]) -> dict[str, Any]:
    """What makes fastavro call one of `_SPELLERS`. As in Avro, a bad logical type is ignored."""
    kind, logical = schema["type"], schema.get("logicalType")
    if not isinstance(logical, str) or (kind, logical) not in _SPELLERS:
        logical = "plain"
    if (kind, logical) == ("fixed", "uuid") and schema["size"] != 16:
        logical = "plain"
    ours = {"logicalType": f"streamagg-{logical}", "scale": schema.get("scale", 0)}
    return ours if (kind, logical) in _SPELLERS else {}


def _connect_spelling(schema: dict[str, Any]) -> dict[str, Any]:
    """Debezium's times have only a `connect.name`. So has a decimal that Avro holds invalid."""
    match schema:
        case {"type": "int" | "long", "connect.name": str(name)} if name in connect_types.COUNTS:
            return {"logicalType": f"streamagg-{name}"}
        case {
            "type": "bytes",
            "connect.name": connect_types.DECIMAL,
            "connect.parameters": {"scale": str(scale)},
        } if re.fullmatch(r"-?\d{1,3}", scale):
            return {"logicalType": "streamagg-decimal", "scale": int(scale)}
    return {}


def _is_variable_decimal(schema: dict[str, Any]) -> bool:
    fields = [(field["name"], field["type"]) for field in schema["fields"]]
    named = schema.get("connect.name") == connect_types.VARIABLE_DECIMAL
    return named and fields == [("scale", "int"), ("value", "bytes")]


def _variable_decimal(record: dict[str, Any], *_: Any) -> object:
    """One that is too long stays an object, and so rejects its record only where it is needed."""
    try:
        return _decimal(record["value"], record, None)
    except OverflowError:
        return record


def _count(type: connect_types.Count, count: int, *_: Any) -> object:
    return type.spell(count)


def _moment(unit: typed.Unit, zone: str, count: int, *_: Any) -> str:
    return typed.spell_timestamp(count, unit, zone)


def _decimal(data: bytes, schema: dict[str, Any], _: Any) -> msgspec.Raw:
    return msgspec.Raw(typed.spell_decimal(int.from_bytes(data, signed=True), schema["scale"]))


def _invalid_decimal(data: bytes, *_: Any) -> str:
    """Plain bytes, but never text that spells another number: the byte 55 is not 7."""
    return "0x" + data.hex() if _LIKE_A_NUMBER(data) else typed.spell_bytes(data)


_UNITS: dict[str, typed.Unit] = {"millis": "ms", "micros": "us", "nanos": "ns"}
_SPELLERS: dict[tuple[str, str], Callable[..., Any]] = {
    **{
        (kind, "plain"): lambda number, *_: typed.spell_float(number)
        for kind in ("float", "double")
    },
    **{(kind, "plain"): lambda data, *_: typed.spell_bytes(data) for kind in ("bytes", "fixed")},
    **{(kind, "decimal"): _decimal for kind in ("bytes", "fixed")},
    **{(kind, _INVALID_DECIMAL): _invalid_decimal for kind in ("bytes", "fixed")},
    **{
        ("long", f"{prefix}timestamp-{name}"): functools.partial(_moment, unit, zone)
        for prefix, zone in (("", "Z"), ("local-", ""))
        for name, unit in _UNITS.items()
    },
    ("int", "time-millis"): lambda count, *_: typed.spell_time(count, "ms"),
    ("long", "time-micros"): lambda count, *_: typed.spell_time(count, "us"),
    ("int", "date"): lambda days, *_: typed.spell_date(days),
    ("fixed", "uuid"): lambda data, *_: uuid.UUID(bytes=data),
    **{
        (kind, name): functools.partial(_count, type)
        for kind in ("int", "long")
        for name, type in connect_types.COUNTS.items()
    },
    ("record", connect_types.VARIABLE_DECIMAL): _variable_decimal,
}
_VARIABLE_DECIMAL = {
    "type": "record",
    "logicalType": f"streamagg-{connect_types.VARIABLE_DECIMAL}",
    "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}],
}

# Under names of our own, so that other users of fastavro in the process see no change.
fastavro.read.LOGICAL_READERS.update(
    {f"{kind}-streamagg-{logical}": spell for (kind, logical), spell in _SPELLERS.items()}
)
