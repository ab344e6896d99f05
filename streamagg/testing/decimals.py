"""A test's Decimals, as the typed decimals that a topic with schemas would have."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import msgspec

from streamagg.columns import frames
from streamagg.columns.batch import PlainBatch
from streamagg.columns.column import Column
from streamagg.columns.decimals import can_write_out, with_decimals
from streamagg.columns.fields import Field
from streamagg.files.in_memory import Message, blocks_of
from streamagg.formats.debezium import ChangeEvents
from streamagg.formats.format import Format
from streamagg.formats.json import Enveloped, Json
from streamagg.formats.named import once_decoded

_NESTED = dict, list, tuple


def typed(value: Any) -> Any:
    """With each Decimal spelt as a typed format spells one in JSON."""
    if isinstance(value, dict):
        return {name: typed(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [*map(typed, value)]
    if not can_write_out(value):
        return value
    digits = format(value or value.copy_abs(), "f")
    return msgspec.Raw(f"{digits}E-0" if "." in digits else digits)


def _number(text: str) -> Decimal | float:
    return Decimal(text) if text.endswith("E-0") else float(text)


def rows_of(frame: Any) -> list[dict[str, Any]]:
    """A table's rows as a topic would have them, in which a typed decimal is a Decimal."""
    decode = msgspec.json.Decoder(float_hook=_number).decode
    blocks = blocks_of(frame, Json())
    return [decode(row) for block in blocks for row in block.records.values.to_list()]


def as_in_topic(records: Iterable[Message], format: Format) -> Iterable[Message]:
    """A topic of plain JSON has no types, so there a Decimal is the text that a producer sends."""
    has_types = isinstance(format, ChangeEvents | Enveloped) or once_decoded(format) is not format
    is_listed = not (
        isinstance(records, Mapping | str | bytes)
        or frames.is_frame(records)
        or frames.is_series(records)
    )
    return map(typed, records) if has_types and is_listed else records


class Samples(PlainBatch):
    """Records for `check_laws`, in which a Decimal is a typed decimal."""

    def __init__(self, records: list[dict[str, Any]], partition: int = 0) -> None:
        super().__init__(records, partition, 0)
        self._given = records

    def _decode(self, field: Field) -> Column:
        if not field.in_value:
            return super()._decode(field)
        values = map(field.pick, self._given)
        return with_decimals([typed(v) if isinstance(v, _NESTED) else v for v in values])

    def exact_records(self) -> list[dict[str, Any]]:
        """As `records`, but each Decimal is still one."""
        return [*map(_restored, self.records(), self._given)]


def _restored(read: Any, given: Any) -> Any:
    if isinstance(given, dict):
        return {name: _restored(inner, given.get(name)) for name, inner in read.items()}
    if isinstance(given, list | tuple):
        return [*map(_restored, read, given)]
    return given if can_write_out(given) else read
