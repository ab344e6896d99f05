"""Kafka Connect's JSON envelope, `{"schema": ..., "payload": ...}`."""

import functools
from collections.abc import Iterator

import msgspec
import numpy as np

from streamagg.columns._json_rows import json_objects
from streamagg.columns.arrays import Ints, Mask
from streamagg.columns.column import BIG, BYTES, JSON, NULL, Column
from streamagg.columns.json import _json
from streamagg.columns.keys._index import KeyIndex
from streamagg.formats import _connect, connect_types
from streamagg.formats._matching import rows_containing
from streamagg.formats.records import FRAME, raw

_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def payloads(messages: Column) -> Column:
    """Each message's payload as JSON, or null. A message with no `payload` stays as it is."""
    parts = list(_usual_payloads(messages))
    done = np.zeros(len(messages), bool)
    for rows, _ in parts:
        done[rows] = True
    rest = np.flatnonzero(~done)
    wrapped = rest[rows_containing(b'"payload"', messages.take(rest))]
    if len(wrapped):
        parts.append((wrapped, payloads_of_any_layout(messages.take(wrapped))))
        done[wrapped] = True
    if not parts:
        return messages
    bare = np.flatnonzero(~done)
    return Column.of_parts(len(messages), [*parts, (bare, messages.take(bare))])


def _usual_payloads(messages: Column) -> Iterator[tuple[Ints, Column]]:
    """A schema is most of a message, and is the same in nearly all, so it is only compared."""
    heads = _connect.heads(messages)
    rows = np.flatnonzero(heads.kinds)
    _, firsts, runs = np.unique(heads.cells[rows], return_index=True, return_inverse=True)
    distinct = heads.take(rows[firsts])
    ids = KeyIndex().add(distinct)
    groups = ids[runs]
    for group, head in enumerate(raw(distinct.take(np.unique(ids, return_index=True)[1]))):
        if plan := _plan_of(head):
            some = rows[groups == group]
            found = _connect.payloads(messages.take(some), len(head), *plan)
            yield some[found.kinds != NULL], found.take(found.kinds != NULL)


@functools.lru_cache(maxsize=64)
def _plan_of(head: bytes) -> tuple[Ints, bytes] | None:
    (schema,), faults = _json.parse(Column.of([head + b"0}"]), [("schema",)])
    try:
        return None if faults[0] else connect_types.plan_of(schema.to_list()[0])
    except ValueError:  # a name with half of a surrogate pair
        return None


def payloads_of_any_layout(messages: Column) -> Column:
    """As `payloads`, which must agree with it, but with Python's objects for each message."""
    (schemas, found), faults = _json.parse(messages, [("schema",), ("payload",)])
    nested = found.kinds == JSON
    found = Column(nested * np.uint8(BYTES), found.cells, found.heap)
    if len(rows := np.flatnonzero(~nested & (messages.kinds >= BIG))):
        others = zip(raw(messages.take(rows)), faults[rows].tolist(), strict=True)
        scalars = [message if fault else _scalar(message) for message, fault in others]
        found = found.compact().replace(rows, Column.of(scalars))
    described = np.flatnonzero((schemas.kinds == JSON) & (found.kinds != NULL))
    return _respelt(found, described, schemas.take(described))


def have_schemas(messages: Column) -> Mask:
    (schemas,), _ = _json.parse(messages, [("schema",)])
    return np.equal(schemas.kinds, JSON)


def without_schemas(keys: Column) -> Column:
    """Each payload as it was written, as bytes. A key or a value with no schema stays as it is."""
    (schemas, found), _ = _json.parse(keys, [("schema",), ("payload",)])
    if not (described := schemas.kinds == JSON).any():
        return keys
    scalar = described & (found.kinds != JSON) & (found.kinds != NULL)
    nested = described & (found.kinds == JSON)
    spelt = json_objects({"": found.take(scalar)}, int(scalar.sum()))
    parts = [(~described, keys.take(~described)), (nested, found.take(nested)), (scalar, spelt)]
    whole = Column.of_parts(len(keys), parts)
    return Column((whole.kinds != NULL) * np.uint8(BYTES), whole.cells, whole.heap)


def _scalar(message: bytes) -> bytes | None:
    """The payload that is no object or array, which a key's may well be."""
    try:
        payload = bytes(
            _members(message if message[0] else message[FRAME:]).get("payload", message)
        )
    except ValueError:  # a name with half of a surrogate pair
        return message
    return None if payload == b"null" else payload


def _respelt(found: Column, rows: Ints, schemas: Column) -> Column:
    """Only the payloads whose schemas have a logical type are touched."""
    groups = KeyIndex().add(schemas)
    firsts = np.unique(groups, return_index=True)[1]
    respellers = [*map(connect_types.respeller_of, raw(schemas.take(firsts)))]
    logical = np.array([each is not None for each in respellers], bool)[groups]
    if not logical.any():
        return found
    pairs = zip(groups[logical].tolist(), raw(found.take(rows[logical])), strict=True)
    spelt = [bytes((respellers[group] or bytes)(payload)) for group, payload in pairs]
    return found.compact().replace(rows[logical], Column.of(spelt))
