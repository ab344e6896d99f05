"""Rejected records, as someone who looks for their cause reads them."""

import codecs

import msgspec
import numpy as np

from streamagg.columns.column import LONGEST_VALUE, NULL, Column
from streamagg.formats.records import raw

LONGEST_TEXT = 2000  # bytes of a record, and characters of a cause


class RejectedRecord(msgspec.Struct, frozen=True):
    place: str
    cause: str
    text: str | None  # None for a tombstone
    whole: bool  # whether the text is all of it


class RejectedPage(msgspec.Struct):
    """The newest come first. Each has a number, and `next` is where the older ones end."""

    records: list[RejectedRecord]
    next: int | None = None


def place_in_topic(topic: str, partition: int | str, offset: int | str) -> str:
    return f"{topic} partition {partition} offset {offset}"


def excerpts(places: list[str], causes: list[str], values: Column) -> list[RejectedRecord]:
    """The start of each value, with escapes for the bytes that are not UTF-8."""
    lengths = np.minimum(values.lengths, LONGEST_TEXT)
    starts = raw(Column(values.kinds, values.cells & ~LONGEST_VALUE | lengths, values.heap))
    nulls, wholes = (values.kinds == NULL).tolist(), (lengths == values.lengths).tolist()
    return [
        RejectedRecord(place, _brief(cause), None if null else _text(start, whole=whole), whole)
        for place, cause, start, null, whole in zip(
            places, causes, starts, nulls, wholes, strict=True
        )
    ]


def _brief(cause: str) -> str:
    return str(cause) if len(cause) <= LONGEST_TEXT else f"{cause[: LONGEST_TEXT - 1]}…"


def _text(data: bytes, *, whole: bool) -> str:
    """A character that the cut splits is left out."""
    return codecs.utf_8_decode(data, "backslashreplace", whole)[0]
