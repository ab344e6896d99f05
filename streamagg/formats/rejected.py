"""Rejected records, as someone who looks for their cause reads them."""

import codecs

import msgspec
import numpy as np

from streamagg.columns.column import LONGEST_VALUE, NULL, Column
from streamagg.formats import connect
from streamagg.formats.records import raw

LONGEST_TEXT = 2000  # bytes of a record, and characters of a cause


class RejectedRecord(msgspec.Struct, frozen=True):
    place: str
    cause: str
    text: str | None  # None for a tombstone
    whole: bool  # whether the text is all of it
    key: str | None  # the start of the message's


class RejectedPage(msgspec.Struct):
    """The newest come first. Each has a number, and `next` is where the older ones end."""

    records: list[RejectedRecord]
    next: int | None = None


def place_in_topic(topic: str, partition: int | str, offset: int | str) -> str:
    return f"{topic} partition {partition} offset {offset}"


def excerpts(
    places: list[str], causes: list[str], keys: Column, values: Column
) -> list[RejectedRecord]:
    parts = zip(places, causes, _starts(keys), _starts(values), strict=True)
    return [
        RejectedRecord(place, _brief(cause), text, whole, key)
        for place, cause, (key, _), (text, whole) in parts
    ]


def _starts(values: Column) -> list[tuple[str | None, bool]]:
    """Each as text, and whether that is all of it. A Connect schema would fill the excerpt."""
    values = connect.without_schemas(values)
    lengths = np.minimum(values.lengths, LONGEST_TEXT)
    starts = raw(Column(values.kinds, values.cells & ~LONGEST_VALUE | lengths, values.heap))
    nulls, wholes = (values.kinds == NULL).tolist(), (lengths == values.lengths).tolist()
    return [
        (None if null else _text(start, whole=whole), whole)
        for start, null, whole in zip(starts, nulls, wholes, strict=True)
    ]


def _brief(cause: str) -> str:
    return str(cause) if len(cause) <= LONGEST_TEXT else f"{cause[: LONGEST_TEXT - 1]}…"


def _text(data: bytes, *, whole: bool) -> str:
    """Bytes that are not UTF-8 are escaped. A character that the cut splits is left out."""
    return codecs.utf_8_decode(data, "backslashreplace", whole)[0]
