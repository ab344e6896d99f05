"""Debezium's change events, whole or flattened, in any format that Kafka Connect writes."""

import re
from collections.abc import Sequence

import numpy as np

from streamagg.columns.arrays import Bytes, Ints, Mask
from streamagg.columns.batch import Batch, Computed, Expression, Picked
from streamagg.columns.column import BAD, JSON, NULL, TEXT, TRUE, Column
from streamagg.columns.fields import RECORD, Field
from streamagg.columns.needs import Need
from streamagg.columns.unfit import brief
from streamagg.formats import connect, toast
from streamagg.formats._matching import rows_containing, rows_equal_to
from streamagg.formats.format import Decoded, Format, Opened
from streamagg.formats.json import Enveloped
from streamagg.formats.matching import rows_starting_with
from streamagg.formats.records import Records, raw

DELETED = Field(("__deleted",))
_OP, _AFTER = Field(("op",)), Field(("after",))
_NUMBER_OR_BASE64 = re.compile(rb"\+?\d+([eE]\+?\d+)?").fullmatch  # if its length is 4, 8, ...
_FLATTENED = "If the events are flattened, give --envelope connect --upsert"


class ChangeEvents(Format):
    """Events that each hold a row of a database's table, in the format `of_events`."""

    def __init__(self, of_events: Format) -> None:
        self.of_events, self.key_format = of_events, of_events.key_format
        self.deletes_by_key = of_events.deletes_by_key

    def in_event(self, field: Field) -> Field:
        """Where an event has a field of its row."""
        return field

    def open(self, records: Records) -> Opened:
        return self.of_events.open(records)

    def count(self, records: Records) -> int:
        return self.of_events.count(records)

    def parse(self, values: Column, fields: Sequence[Field]) -> tuple[list[Column], Bytes]:
        return self.of_events.parse(values, [*map(self.in_event, fields)])

    def explain(self, fault: int) -> str:
        return self.of_events.explain(fault)

    def check(self, field: Field) -> None:
        self.of_events.check(self.in_event(field))

    def resolve(self, records: Records) -> None:
        self.of_events.resolve(records)

    def _wanted(self, fields: Sequence[Field]) -> list[Field]:
        """With the whole column of each path, since that is where a placeholder would be."""
        fields = [field for field in fields if field.in_value]
        return [*map(self.in_event, dict.fromkeys([*fields, *map(_column_of, fields)]))]


class Flattened(ChangeEvents):
    """Rows as ExtractNewRecordState leaves them. It may mark a deleted one, and keep it."""

    def describe_values(self) -> str:
        return self.of_events.describe_values()

    def read(self, records: Records, partition: int, fields: Sequence[Field]) -> Decoded:
        decoded = self.of_events.read(records, partition, [DELETED, *self._wanted(fields)])
        events = decoded.batch
        deleted = events.column(DELETED, Need.TRUTH).kinds == TRUE
        batch, offsets = _Rows(self, events, np.flatnonzero(~deleted)), events.offsets[deleted]
        if self.deletes_by_key:
            return Decoded(batch, decoded.unread, np.union1d(decoded.deletes, offsets))
        cause = "it is marked __deleted, and only --upsert deletes rows, not --upsert-key"
        causes = (events.with_event_number(row, cause) for row in np.flatnonzero(deleted).tolist())
        return Decoded(batch, _in_order(decoded.unread, offsets, list(causes)))


class Debezium(ChangeEvents):
    """A record's fields are those of its event's `after`."""

    def in_event(self, field: Field) -> Field:
        return Field(("after", *field.path)) if field.in_value else field

    def describe_values(self) -> str:
        return f"Debezium's events in {self.of_events.describe_values()}"

    def read(self, records: Records, partition: int, fields: Sequence[Field]) -> Decoded:
        wanted = self._wanted(fields) or [_AFTER]
        decoded = self.of_events.read(records, partition, [_OP, *wanted])
        events = decoded.batch
        column = events.column(_OP)
        ops = np.zeros(len(events), "S1")
        for op in b"r", b"c", b"u", b"d", b"t", b"m":
            ops[rows_equal_to(op, column)] = op
        puts = np.isin(ops, [b"r", b"c", b"u"])
        ops[puts & ~_have_rows(events, puts, wanted)] = b""
        unread = decoded.unread
        if len(others := np.flatnonzero(ops == b"")):
            found = (events.column(field).take(others).to_list() for field in (_OP, _AFTER))
            unread = _in_order(unread, events.offsets[others], [*map(_why_no_change, *found)])
        messages = records if isinstance(self.of_events, Enveloped) else None
        return Decoded(
            _Rows(self, events, np.flatnonzero(puts & (ops != b"")), messages),
            unread,
            np.union1d(decoded.deletes, events.offsets[ops == b"d"]),
            events.offsets[ops == b"t"],
        )


def underlying(format: Format) -> Format:
    """The format that reads the bytes."""
    return format.of_events if isinstance(format, ChangeEvents) else format


def _have_rows(events: Batch, puts: Mask, wanted: Sequence[Field]) -> Mask:
    """Whether `after` is an object. A value inside it shows so, and saves decoding it all."""
    shown = np.zeros(len(events), bool)
    for field in wanted:
        if field != _AFTER:
            shown |= events.column(field).kinds != NULL
    if (puts & ~shown).any():
        after = events.column(_AFTER)
        objects = rows_starting_with(b"{", after)
        shown[objects] = after.kinds[objects] == JSON
    return shown


def _why_no_change(op: object, after: object) -> str:
    if op is None:
        return f"it is no change event of Debezium's, since it has no op. {_FLATTENED}"
    if op not in ("r", "c", "u"):
        return f"op is {brief(op)}, which no change event of Debezium's has. {_FLATTENED}"
    if isinstance(after, str):
        return (
            "after is text, as from MongoDB, and not a row. Flatten the events with "
            "ExtractNewDocumentState, and give --envelope connect --upsert"
        )
    return f"op is {op!r}, but after holds no row. {_FLATTENED}"


def _in_order(
    unread: list[tuple[int, str]], offsets: Ints, causes: list[str]
) -> list[tuple[int, str]]:
    return sorted([*unread, *zip(offsets.tolist(), causes, strict=True)], key=lambda pair: pair[0])


def _column_of(field: Field) -> Field:
    return field._replace(path=field.path[:1])


class _Rows(Picked):
    """The rows that some events hold. The `messages` are given if they may lack schemas."""

    def __init__(
        self, format: ChangeEvents, events: Batch, rows: Ints, messages: Records | None = None
    ) -> None:
        super().__init__(events, rows)
        self._in_event, self._messages = format.in_event, messages
        self._unsent: dict[Field, Mask] = {}

    def _decode(self, field: Field) -> Column:
        column = super()._decode(self._in_event(field))
        if field == RECORD:
            return toast.without_unsent(column)
        if field.in_value:
            column.kinds[self._unsent_in(field)] = BAD
        return column

    def _convert(self, field: Expression, need: Need) -> Column:
        if isinstance(field, Computed) or field == RECORD:
            return Batch._convert(self, field, need)
        found = self.column(field)
        column = super()._convert(self._in_event(field), need)
        column.kinds[found.kinds == BAD] = BAD
        if field.in_value and need in (Need.NUMBER, Need.DIGITS):
            column.kinds[self._in_doubt(found, self.offsets)] = BAD
        return column

    def meet(self, need: Need, column: Column, source: Field | None) -> Column:
        return super().meet(need, column, source and self._in_event(source))

    def why_unread(self, field: Expression, row: int) -> str | None:
        if isinstance(field, Computed) or not field.in_value:
            return super().why_unread(field, row)
        if field != RECORD and self._unsent_in(field)[row]:
            return toast.cause(str(_column_of(field)))
        one = self.column(field).take(slice(row, row + 1))
        if len(self._in_doubt(one, self._whole.offsets[self._rows[row : row + 1]])):
            return (
                f"{field} is {brief(one.to_list()[0])}, which with no schema may be a decimal in "
                "base64. Set the converter's schemas.enable to true or, if the connector writes "
                f"decimals as text, read json({field})"
            )
        return super().why_unread(self._in_event(field), row)

    def _unsent_in(self, field: Field) -> Mask:
        if (whole := _column_of(field)) not in self._unsent:
            self._unsent[whole] = np.zeros(len(self), bool)
            self._unsent[whole][toast.unsent(super()._decode(self._in_event(whole)))] = True
        return self._unsent[whole]

    def _in_doubt(self, column: Column, offsets: Ints) -> Ints:
        """The texts that spell one number, and in base64 another: 1234 is also -2658824."""
        rows = np.flatnonzero(column.kinds == TEXT)
        if self._messages is None or not len(rows):
            return rows[:0]
        rows = rows[column.lengths[rows] % 4 == 0]
        rows = np.delete(rows, rows_containing(b".", column.take(rows)))
        rows = rows[np.array([*map(bool, map(_NUMBER_OR_BASE64, raw(column.take(rows))))], bool)]
        places = self._messages.offsets.searchsorted(offsets[rows])
        return np.delete(rows, connect.have_schemas(self._messages.values.take(places)))
