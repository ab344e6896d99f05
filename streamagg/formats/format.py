"""A format turns records into a batch, and says which of them it could not read."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamagg.columns._json_rows import json_objects
from streamagg.columns.arrays import Bytes, Ints
from streamagg.columns.batch import Batch, Expression
from streamagg.columns.column import BAD, JSON, NULL, Column
from streamagg.columns.fields import (
    KEY,
    OFFSET,
    PARTITION,
    RECORD,
    TIMESTAMP,
    TOPIC,
    Field,
    FieldPath,
    Root,
)
from streamagg.columns.needs import Need, meet
from streamagg.columns.unfit import brief
from streamagg.errors import InternalError, StreamaggError, UnavailableError
from streamagg.formats import headers
from streamagg.formats.events import Events
from streamagg.formats.keys import KeyFormat
from streamagg.formats.records import Records, raw


class MissingSchemaError(UnavailableError):
    """Some records can be read only once their format has been asked to `resolve` them."""


NULL_VALUE = "the value is null"
_NO_OFFSETS: Ints = np.zeros(0, np.int64)


class Decoded(NamedTuple):
    """A record is in at most one of these. One that changes no row is in none."""

    batch: Batch  # of the readable records
    unread: list[tuple[int, str]]  # the offset and the cause of each unreadable one
    deletes: Ints = _NO_OFFSETS  # the offsets of those that delete their key's row
    truncates: Ints = _NO_OFFSETS  # and of those that delete every row
    # A replay fills this in, since only the format that read a file can tell its keys apart.
    identities: Column | None = None

    @property
    def causes(self) -> dict[int, str]:
        """By offset, and so only one for a message of several events."""
        return dict(self.unread)


class Opened(NamedTuple):
    """A row for each record, whose value is what `parse` takes."""

    records: Records
    causes: Mapping[int, str] = {}  # by row, for those that are known to be unreadable
    events: Events | None = None  # if a message may hold several records


class Format(ABC):
    key_format = KeyFormat()
    deletes_by_key = False  # a record replaces the one with its message key; a tombstone deletes

    def open(self, records: Records) -> Opened:
        """Take the values out of whatever wraps them. It may raise MissingSchemaError."""
        return Opened(records)

    def count(self, records: Records) -> int:
        """How many records these messages hold."""
        return len(records)

    @abstractmethod
    def parse(self, values: Column, fields: Sequence[Field]) -> tuple[list[Column], Bytes]:
        """A column for each field, and for each value a fault: 0, or a code for `explain`."""

    @abstractmethod
    def explain(self, fault: int) -> str: ...

    def diagnose(self, fault: int, value: bytes) -> str:
        """As `explain`, and with the flag that would read this value, if one would."""
        return self.explain(fault)

    @abstractmethod
    def describe_values(self) -> str: ...

    def describe(self) -> str:
        """Everything about the format that can change a table."""
        upserts = ", upserted by key" if self.deletes_by_key else ""
        return self.describe_values() + self.key_format.describe() + upserts

    def identities(self, records: Records) -> Column:
        """For each record, the bytes that tell its key from others, or null if it has no key."""
        return self.key_format.identities(records)

    def check(self, field: Field) -> None:
        """Raise UsageError if no record can have this field."""
        if field.root is Root.KEY:
            self.key_format.check(field.path)

    def resolve(self, records: Records) -> None:
        """Fetch what `read` lacked for these records. No other method does any I/O.

        It makes one attempt, and raises UnavailableError if that fails. Once it returns, `read`
        takes these records or any of them. Other records may need another call.
        """
        self.key_format.resolve(records)

    def numbers(self, field: Field, column: Column) -> Column:
        """A field's column where numbers are needed."""
        return meet(Need.NUMBER, column)

    def digits(self, field: Field, column: Column, values: Column) -> Column:
        """The column of a field of some `values`, with each number's every digit."""
        return column

    def read(self, records: Records, partition: int, fields: Sequence[Field]) -> Decoded:
        """The `fields` are decoded in one pass. Any other costs a pass of its own.

        Raises MissingSchemaError if the records need `resolve` first.
        """
        fields, opened = [field for field in fields if field.in_value], self.open(records)
        values = opened.records.values
        columns, faults = self.parse(values, fields)
        batch = _Parsed(self, opened, partition, dict(zip(fields, columns, strict=True)))
        unread = (faults != 0) | (values.kinds == NULL)
        unread[list(opened.causes)] = True
        if not len(rows := np.flatnonzero(unread)):
            return Decoded(batch, [])
        deletes = _NO_OFFSETS
        if self.deletes_by_key:
            tombstones = (values.kinds[rows] == NULL) & ~np.isin(rows, list(opened.causes))
            rows, deletes = rows[~tombstones], opened.records.offsets[rows[tombstones]]
        found = zip(rows.tolist(), faults[rows].tolist(), raw(values.take(rows)), strict=True)
        causes = (
            batch.with_event_number(row, opened.causes.get(row) or self._cause(fault, value))
            for row, fault, value in found
        )
        offsets = opened.records.offsets[rows].tolist()
        return Decoded(batch.take(~unread), list(zip(offsets, causes, strict=True)), deletes)

    def _cause(self, fault: int, value: bytes) -> str:
        return self.diagnose(fault, value) if fault else NULL_VALUE


class FlatFormat(Format):
    """A format whose records all have the same fields, none of them nested."""

    names: Sequence[str]

    @abstractmethod
    def split(self, values: Column, indexes: Sequence[int]) -> tuple[list[Column], Bytes]:
        """As `parse`, for the fields at some indexes of `names`, none twice."""

    @abstractmethod
    def index_of(self, field: Field) -> int:
        """Where the field is in `names`. Raises UsageError if it is not there."""

    def check(self, field: Field) -> None:
        super().check(field)
        if field.in_value:
            self.index_of(field)

    def parse(self, values: Column, fields: Sequence[Field]) -> tuple[list[Column], Bytes]:
        everything = RECORD in fields
        indexes = range(len(self.names)) if everything else sorted({*map(self.index_of, fields)})
        columns, faults = self.split(values, indexes)
        found = dict(zip(indexes, columns, strict=True))
        return [
            json_objects(dict(zip(self.names, columns, strict=True)), len(values))
            if field == RECORD
            else found[self.index_of(field)]
            for field in fields
        ], faults


class _Parsed(Batch):
    def __init__(
        self, format: Format, opened: Opened, partition: int, parsed: dict[Field, Column]
    ) -> None:
        super().__init__(len(opened.records))
        self._format, self._records, self._partition = format, opened.records, partition
        self._parsed, self._events = parsed, opened.events
        self._keys = format.key_format.open(opened.records)

    def column(self, field: Expression, need: Need | None = None) -> Column:
        """A user's code may be the caller. Decoding has no exception for a bad value."""
        try:
            return super().column(field, need)
        except (StreamaggError, InternalError, MemoryError):
            raise
        except Exception as error:
            raise InternalError(f"reading {field} failed with {error!r}") from error

    def meet(self, need: Need, column: Column, source: Field | None) -> Column:
        if source is None or not source.in_value or need not in (Need.NUMBER, Need.DIGITS):
            return meet(need, column)
        if need is Need.NUMBER:
            result = self._format.numbers(source, column)
        else:
            result = self._format.digits(source, column, self._records.values)
        if BAD in column.kinds:
            result = result.with_kind(BAD, column.kinds == BAD)
        return result

    @property
    def input(self) -> int:
        return self._partition

    @property
    def rival_topic(self) -> str | None:
        origin = self._records.origin
        if not (origin and origin.one_of_several):
            return None
        return origin.topic if origin.life == 1 else f"{origin.topic} {origin.life:09}"

    def with_event_number(self, row: int, cause: str) -> str:
        return self._events.with_event_number(row, cause) if self._events else cause

    def why_unread(self, field: Expression, row: int) -> str | None:
        if not isinstance(field, Field) or field.in_value:
            return None
        one, path = slice(row, row + 1), _path_in_key(field)
        kind = meet(Need.VALUE, self.column(field).take(one)).kinds[0]
        if kind == BAD and field.root is Root.HEADER and self._records.headers is not None:
            (value,) = raw(headers.last(self._records.headers.take(one), str(field.path[0])))
            return f"{field} is {brief(value)}, not UTF-8"
        if kind == BAD and path is not None:
            (key,) = raw(self._records.keys.take(one))
            return self._keys.causes.get(row) or self._format.key_format.explain(key, path)
        if kind == JSON and path == ():
            (found,) = self.column(field).take(one).to_list()
            return f"the key is {brief(found)}; name a field of it, as in key().id"
        return None

    def _decode(self, field: Field) -> Column:
        records = self._records
        if field in self._parsed:
            return self._parsed[field]
        if field.in_value:
            return self._format.parse(records.values, [field])[0][0]
        if (path := _path_in_key(field)) is not None:
            return self._format.key_format.decode(self._keys.data, path)
        if field.root is Root.HEADER and records.headers is not None:
            return meet(Need.TEXT, headers.last(records.headers, str(field.path[0])))
        if field == OFFSET:
            return Column.of_numbers(records.offsets)
        if field == PARTITION:
            partition = records.origin.partition if records.origin else self._partition
            return Column.of_numbers(np.full(len(self), partition))
        if field == TIMESTAMP:
            return Column.of_numbers(records.timestamps, records.timestamps >= 0)
        if field == TOPIC and records.origin:
            return Column.of([records.origin.topic]).take(np.zeros(len(self), np.int64))
        return Column.blank(len(self))


def _path_in_key(field: Field) -> FieldPath | None:
    if field == KEY:
        return ()
    return field.path if field.root is Root.KEY else None
