"""Messages that name their schema in a registry, as Confluent's serializers write them.

A message is read by the schema that wrote it and no other, so it means the same whenever it is
read. A rejection is for ever, so:

- That the registry lacks an id is remembered only for the records that it was asked about. Garbage
  may have used the id before a real schema did.
- Nothing is rejected on the word of a registry until it is known to be the topic's own: it has the
  topic's subject, or a schema that fitted a message. Until then, reading waits.

`read` does no I/O: it raises MissingSchemaError, and `resolve` asks the registry. A schema is kept
once it has been fetched, so a field that is read later needs no registry.
"""

import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from streamagg.columns.arrays import Bytes, Ints, Rows
from streamagg.columns.column import BIG, Column
from streamagg.columns.fields import FieldPath
from streamagg.errors import UnavailableError, UsageError
from streamagg.formats.binary.format import BinaryFormat
from streamagg.formats.binary.reader import Reader
from streamagg.formats.format import MissingSchemaError, Opened
from streamagg.formats.records import Records, raw
from streamagg.formats.registry import frames
from streamagg.formats.registry.client import Registry, Schema
from streamagg.formats.registry.frames import UNFRAMED, Cut, Frame, Id
from streamagg.formats.registry.readers import JsonReader, Readers, Refusal

_MOST_MISSES = 5  # in a batch, before the registry is asked for its greatest id
_MOST_SCHEMALESS = 1 << 18  # records of earlier batches that are remembered to have no schema
_NO_FRAME, _NO_SCHEMA = 255, 254  # faults that no reader gives


class Registered(BinaryFormat):
    indexed = False  # whether a frame has Protobuf's indexes

    def __init__(self, registry_url: str | None, topic: str, *, of_keys: bool = False) -> None:
        url = registry_url or os.environ.get("STREAMAGG_SCHEMA_REGISTRY")
        self._registry = Registry(url, compiled=self.indexed) if url else None
        self._part, self.of_keys = "key" if of_keys else "value", of_keys
        self._subject = f"{topic}-{self._part}"
        self._schemas: dict[Id, Readers] = {}
        self._trusted = False  # the registry has been shown to be the topic's
        self._schemaless: Ints = np.zeros(0, np.int64)  # digests of records, the newest last

    def __getstate__(self) -> dict[str, object]:
        """A copy, such as Spark sends, fetches its own schemas: kernels cannot be pickled."""
        return vars(self) | {"_schemas": {}}

    @abstractmethod
    def readers_of(self, id: Id, schema: Schema) -> Readers:
        """It may ask the registry for the schema's references, and raise ValueError."""

    @abstractmethod
    def advice(self) -> str:
        """What to do if there is no registry."""

    def registry(self) -> Registry:
        if self._registry is None:
            raise UsageError(f"{self.name.title()} messages need their schemas: {self.advice()}")
        return self._registry

    def open(self, records: Records) -> Opened:
        values, causes = self._framed(records)
        records, groups = replace(records, values=values), values.groups
        if unknown := [frame for frame in groups if frame.id not in self._schemas]:
            lacking = _having(records, (groups[frame] for frame in unknown))
            if not np.isin(_digests(lacking), self._schemaless).all():
                raise MissingSchemaError(f"schema {unknown[0].id} has not been fetched")
        if not self._trusted and (blamed := self._blamed(values)):
            raise MissingSchemaError(f"the registry is not known to be the topic's ({blamed})")
        return Opened(records, causes)

    def read_paths(
        self, values: Column, paths: Sequence[FieldPath], digits: bool = False
    ) -> tuple[list[Column], Bytes]:
        cut = Cut.up(values, indexed=self.indexed)
        faults = (values.kinds >= BIG) * np.uint8(_NO_FRAME)
        parts: list[tuple[Rows, list[Column]]] = []
        for frame, rows in cut.groups.items():
            if frame.id not in self._schemas:
                faults[rows] = (values.kinds[rows] >= BIG) * _NO_SCHEMA
                continue
            columns, found = self._reader(frame).parse(cut.payloads.take(rows), paths, digits)
            if isinstance(rows, slice):
                return columns, found
            faults[rows] = found
            parts.append((rows, columns))
        return [
            _gathered(values, [(rows, columns[place]) for rows, columns in parts])
            for place in range(len(paths))
        ], faults

    def explain(self, fault: int) -> str:
        return UNFRAMED if fault == _NO_FRAME else "it does not fit its schema"

    def diagnose(self, fault: int, value: bytes) -> str:
        if fault == _NO_FRAME:
            return UNFRAMED
        frame = frames.frame_of(value, indexed=self.indexed)
        if fault == _NO_SCHEMA:
            return f"the registry has no schema {frame.id}"
        return self._reader(frame).explain(fault)

    def resolve(self, records: Records) -> None:
        super().resolve(records)
        if records.origin and records.origin.one_of_several:
            self._subject = f"{records.origin.topic}-{self._part}"
        values, _ = self._framed(records)
        records, groups = replace(records, values=values), values.groups
        new = Counter[Id]()
        for frame, rows in groups.items():
            if frame.id not in self._schemas:
                new[frame.id] += len(records.offsets[rows])
        if missing := self._look_up(sorted(new, key=lambda id: (-new[id], int(id)))):
            lacking = _having(records, (groups[each] for each in groups if each.id in missing))
            if self.registry().wait_for_replicas(lacking.timestamps):
                self._look_up(list(missing))
            earlier = self._schemaless[-_MOST_SCHEMALESS:]
            self._schemaless = np.concatenate([earlier, _digests(lacking)])
        if not self._trusted and (blamed := self._blamed(values)):
            self._trust(blamed)

    def _framed(self, records: Records) -> tuple[Cut, dict[int, str]]:
        return frames.framed(records, frames.header_of(self._part), indexed=self.indexed)

    def _reader(self, frame: Frame) -> Reader:
        return self._schemas[frame.id](frame.indexes)

    def _blamed(self, values: Column) -> str | None:
        """A cause that rests on the registry's word, unless some message vouches for it."""
        faults = self.read_paths(values, [])[1]
        if ((faults == 0) & (values.kinds >= BIG)).any():
            self._trusted = True
        elif len(rows := np.flatnonzero((faults != 0) & (faults != _NO_FRAME))[-1:]):
            return self.diagnose(int(faults[rows[0]]), raw(values.take(rows))[0])
        return None

    def _look_up(self, ids: list[Id]) -> dict[Id, None]:
        """Those that the registry lacks, in order."""
        missing: dict[Id, None] = {}
        greatest = None
        for id in ids:
            possible = greatest is None or not isinstance(id, int) or id <= greatest
            if possible and (schema := self.registry().schema(id)):
                self._schemas[id] = self._usable(id, schema)
                continue
            missing[id] = None
            if len(missing) == _MOST_MISSES:
                known = next((each for each in self._schemas if isinstance(each, int)), None)
                known = known or self._trust(f"it has no schema {id}")
                greatest = self.registry().greatest_id(known) if known else None
        return missing

    def _trust(self, evidence: str) -> int | None:
        """The id of the subject's latest schema, if it has one."""
        latest = self.registry().latest_id(self._subject)
        if latest is None and not self._trusted:
            raise UnavailableError(
                f"{self.registry()} has no subject {self._subject!r}, and no message has fitted "
                f"its schemas ({evidence}); is it the one that the producers use?"
            )
        self._trusted = True
        return latest

    def _usable(self, id: Id, schema: Schema) -> Readers:
        kind = (schema.schema_type or "AVRO").lower()
        reader: Reader
        if kind == self.name:
            try:
                return self.readers_of(id, schema)
            except ValueError as error:
                reader = Refusal(f"schema {id} cannot be used: {error}")
        elif kind == "json" and not self.indexed:
            reader = JsonReader(id, records=not self.of_keys)
        else:
            cause = f"schema {id} is {kind.title()}, which is not supported as {self.name.title()}"
            if kind in ("avro", "json", "protobuf"):
                cause += f"; give {'--key-format' if self.of_keys else '--format'} {kind}"
            reader = Refusal(cause)
        return lambda _: reader


def _having(records: Records, groups: Iterable[Rows]) -> Records:
    return records.take(frames.among(groups, records.values))


def _gathered(values: Column, parts: list[tuple[Rows, Column]]) -> Column:
    """As `Column.of_parts`, but text that is still in its message is not copied."""
    if any(part.heap is not values.heap for _, part in parts):
        return Column.of_parts(len(values), parts)
    whole = Column.over(values.heap, len(values))
    for rows, part in parts:
        whole.kinds[rows], whole.cells[rows] = part.kinds, part.cells
    return whole


def _digests(records: Records) -> Ints:
    """What tells each record from a later one with the same id."""
    parts = records.offsets.tolist(), records.timestamps.tolist(), records.values.to_list()
    return np.array([*map(hash, zip(*parts, strict=True))], np.int64)
