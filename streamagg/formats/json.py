"""JSON: each record is one object."""

from collections.abc import Sequence

from streamagg.columns.arrays import Bytes
from streamagg.columns.column import Column
from streamagg.columns.fields import Field
from streamagg.formats import _json
from streamagg.formats.format import Format


class Json(Format):
    def parse(self, values: Column, fields: Sequence[Field]) -> tuple[list[Column], Bytes]:
        paths = list(dict.fromkeys(field.path for field in fields))
        columns, faults = _json.parse(values, paths)
        return [columns[paths.index(field.path)] for field in fields], faults

    def explain(self, fault: int) -> str:
        return _json.FAULTS[fault]

    def describe(self) -> str:
        return "json"
