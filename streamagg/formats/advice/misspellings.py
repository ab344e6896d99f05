"""Suggesting the field that was meant."""

import contextlib
import difflib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamagg.columns.batch import Batch
from streamagg.columns.column import BYTES, JSON
from streamagg.columns.fields import KEY, METADATA, RECORD, Field, FieldPath, Root
from streamagg.columns.json import _json
from streamagg.expressions.syntax import unmeant_field
from streamagg.formats import headers
from streamagg.formats.debezium import Debezium, underlying
from streamagg.formats.format import Format, MissingSchemaError
from streamagg.formats.json import Enveloped, Json, JsonBatch, Narrowed
from streamagg.formats.records import Records, raw

_SAMPLE = 50  # records
_DEEPEST = 8
_AFTER = re.compile(r"(payload\.)?after\.").match
_OF_EVENTS = "op", "before", "source", "transaction", "ts_ms", "ts_us", "ts_ns"
_IN_EVENTS = "payload.", "before.", "after.", "source."


def suggest_field(
    name: str, format: Format, records: Records, unnested: Sequence[tuple[str, Field]] = ()
) -> str:
    """For a field that these records lack. `unnested` has each member's name, and its array."""
    if advice := unmeant_field(name):
        return advice
    if name.startswith((f"{KEY}.", f"{KEY}[")):
        return f"for a field of the message's key, write key(){name.removeprefix(str(KEY))}"
    if isinstance(format, Debezium) and (row := _AFTER(name)):
        return f"--envelope debezium reads the row after the change, so write {name[row.end() :]}"
    if isinstance(format, Debezium) and name.partition(".")[0] in _OF_EVENTS:
        return "--envelope debezium reads the row; for the event's fields, give --envelope connect"
    messages = underlying(format)
    of_events = messages.of_events if isinstance(messages, JsonBatch) else messages
    if isinstance(of_events, Enveloped) and name.startswith("payload."):
        return f"--envelope opens the payload, so write {name.removeprefix('payload.')}"
    fields, records = set(METADATA), records.take(slice(_SAMPLE))
    if isinstance(format, Narrowed):
        fields.update(Field((each,)) for each in format.available)
        format = Json()
    with contextlib.suppress(MissingSchemaError):  # a suggestion is not worth a request
        batch = format.read(records, 0, [RECORD]).batch.take(slice(_SAMPLE))
        found = batch.records()
        if not name.startswith(_IN_EVENTS) and any(map(_is_change_event, found)):
            return "the records are Debezium's change events, so give --envelope debezium"
        if not name.startswith(("payload", "schema")) and any(map(_is_envelope, found)):
            return "the records are in Kafka Connect's envelope, so give --envelope connect"
        fields.update(field for record in found for field in _fields(record, ()))
        if name.startswith("key()"):
            fields = {Field(each.path, Root.KEY) for each in _in_keys(batch)}
    if name.startswith("header("):
        packed = [] if records.headers is None else raw(records.headers)
        names = {each for block in packed for each, _ in headers.unpack(block)}
        fields = {Field((each.decode(errors="replace"),), Root.HEADER) for each in names}
        if not fields:
            return "these records have no headers"
    for member, array in unnested:
        fields = {_in_member(field, member, array) for field in fields}
    if name in map(str, fields):
        return "it is only ever null"
    for member, array in unnested:
        if name.startswith(f"{array}."):
            name = member + name.removeprefix(str(array))
    known = {_plain(str(field.path[-1])): field for field in sorted(fields, key=str)}
    known |= {_plain(str(field)): field for field in fields}
    close = difflib.get_close_matches(_plain(name), known, n=1)
    return f"did you mean {str(known[close[0]])!r}?" if close else "is it misspelt?"


def _in_member(field: Field, member: str, array: Field) -> Field:
    """items[1].q becomes item.q, since the first would be the same in every row of a record."""
    depth = len(array.path)
    inside = field.root is array.root and field.path[:depth] == array.path and field.path[depth:]
    return Field((member, *field.path[depth + 1 :])) if inside else field


def _is_envelope(record: dict[str, Any]) -> bool:
    return record.keys() == {"schema", "payload"}


def _is_change_event(record: dict[str, Any]) -> bool:
    event = record["payload"] if _is_envelope(record) else record
    return isinstance(event, dict) and event.keys() >= {"op", "before", "after"}


def _in_keys(batch: Batch) -> Iterator[Field]:
    """Whatever the keys' format, one that has fields is JSON by now."""
    keys = batch.column(KEY)
    (values,), _ = _json.parse(keys.take(np.isin(keys.kinds, [JSON, BYTES])), [()])
    return (field for key in values.to_list() for field in _fields(key, ()))


def _plain(name: str) -> str:
    return name.casefold().replace("_", "")


def _fields(value: Any, path: FieldPath) -> Iterator[Field]:
    if path:
        yield Field(path)
    if isinstance(value, dict | list) and len(path) < _DEEPEST:
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value[:3]):
            yield from _fields(inner, (*path, step))
