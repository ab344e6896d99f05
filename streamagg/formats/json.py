"""JSON: each record is one object."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from streamagg.columns.arrays import Bytes
from streamagg.columns.causes import code_of
from streamagg.columns.column import FLOAT, Column
from streamagg.columns.fields import Field
from streamagg.columns.json import _json
from streamagg.errors import StreamaggError
from streamagg.formats import connect, events
from streamagg.formats.format import Format, Opened
from streamagg.formats.records import Records

_BATCHES = {
    "an array": re.compile(rb'\s*\[\s*("?\{|])').match,
    "JSON inside a JSON text": re.compile(rb'\s*"(\s|\\[nrt])*[{\[]').match,
    "JSON Lines": re.compile(rb"\s*\{.*?}\s*\{", re.DOTALL).match,
}


class Json(Format):
    def parse(self, values: Column, fields: Sequence[Field]) -> tuple[list[Column], Bytes]:
        paths = list(dict.fromkeys(field.path for field in fields))
        columns, faults = _json.parse(values, paths)
        return [columns[paths.index(field.path)] for field in fields], faults

    def digits(self, field: Field, column: Column, values: Column) -> Column:
        return _json.parse(values, [field.path], True)[0][0] if FLOAT in column.kinds else column

    def explain(self, fault: int) -> str:
        return _json.FAULTS[fault]

    def diagnose(self, fault: int, value: bytes) -> str:
        cause = self.explain(fault)
        if code_of(cause):
            return cause
        for what, matches in _BATCHES.items():
            if matches(value):
                return f"{cause}; to read {what}, give --format json-batch"
        return cause

    def describe_values(self) -> str:
        return "json"


class Enveloped(Json):
    """The payloads of Kafka Connect's envelopes."""

    def open(self, records: Records) -> Opened:
        payloads = events.unquoted(connect.payloads(records.values))
        return Opened(replace(records, values=payloads))

    def describe_values(self) -> str:
        return "json in Connect's envelope"


class JsonBatch(Json):
    """Messages of any number of events, each of which is a record in the format `of_events`."""

    def __init__(self, of_events: Json) -> None:
        self.of_events = of_events

    def open(self, records: Records) -> Opened:
        found = events.cut(records)
        return Opened(self.of_events.open(found.records).records, found.causes, found)

    def count(self, records: Records) -> int:
        return len(events.cut(records).origins)

    def diagnose(self, fault: int, value: bytes) -> str:
        return self.explain(fault)

    def describe_values(self) -> str:
        return f"batches of {self.of_events.describe_values()}"


class Narrowed(Json):
    """Objects that were made with only some of their members. Another must not pass for null."""

    def __init__(self, names: Collection[object], available: Sequence[str]) -> None:
        self._names, self.available = names, available

    def has(self, field: Field) -> bool:
        return bool(field.path) and field.path[0] in self._names

    def parse(self, values: Column, fields: Sequence[Field]) -> tuple[list[Column], Bytes]:
        for field in fields:
            if not self.has(field):
                raise StreamaggError(f"{str(field)!r} is read, but is not among the job's fields")
        return super().parse(values, fields)
