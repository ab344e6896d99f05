"""Records that a program hands over, as the messages that they would be on a topic."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import msgspec
import numpy as np

from streamagg.columns import frames
from streamagg.columns._json_rows import json_objects
from streamagg.columns.column import BYTES, JSON, Column
from streamagg.errors import UsageError
from streamagg.files.reader import Block
from streamagg.formats.format import Format
from streamagg.formats.json import Json
from streamagg.formats.named import once_decoded
from streamagg.formats.records import Records

Message: TypeAlias = Mapping[str, Any] | str | bytes | None
Sendable: TypeAlias = Iterable[Message] | frames.Frame
_BLOCK_RECORDS = 10_000


def blocks_of(messages: Sendable, format: Format) -> Iterator[Block]:
    """Text and bytes go as they are, None as a null value, and anything else as JSON.

    A table's rows are what a Parquet file of them would give.
    """
    count, of_frame = 0, frames.is_frame(messages)
    for each, values in _rows(messages) if of_frame else _listed(messages, format):
        numbers = count + 1 + np.arange(len(values))
        yield Block("record", each, Records.of(values), numbers, of_frame=of_frame)
        count += len(values)


def _listed(messages: Any, format: Format) -> Iterator[tuple[Format, Column]]:
    one_record = "expected a list of records, not one record: put it in [brackets]"
    if isinstance(messages, Mapping):
        raise UsageError(f"{one_record}. If it is a dict of columns, give pyarrow.table(columns)")
    if isinstance(messages, str | bytes):
        raise UsageError(one_record)
    remaining = iter(_of_series(messages) if frames.is_series(messages) else messages)
    twin = once_decoded(format)
    while some := list(itertools.islice(remaining, _BLOCK_RECORDS)):
        decoded = twin is not format and any(isinstance(each, Mapping) for each in some)
        yield twin if decoded else format, Column.of([*map(_encode, some)])


def _of_series(series: Any) -> list[Any]:
    """Its values, if each is a message. One that has labels may be a single row."""
    labelled = False
    if hasattr(series, "isna"):
        listed = [None if no else each for each, no in zip(series, series.isna(), strict=True)]
        labelled = getattr(series, "index", series).inferred_type == "string"
    else:
        listed = series.to_pylist() if hasattr(series, "to_pylist") else series.to_list()
    kinds = dict if labelled else dict | str | bytes | None
    if not all(isinstance(each, kinds) for each in listed):
        raise UsageError(
            "expected records or a table, not one column or one row of it: give the table, such "
            "as series.to_frame() or, for a row of pandas, [row.to_dict()]"
        )
    return listed


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if (plain := frames.plain(value)) is not value:
        return plain
    if frames.is_frame(value):
        raise UsageError("a table is not one record: give each table by itself, not in a list")
    raise TypeError(f"a {type(value).__name__} is not plain data")


_encode_json = msgspec.json.Encoder(enc_hook=_plain).encode


def _encode(message: Message) -> bytes | None:
    if message is None or isinstance(message, bytes):
        return message
    return message.encode() if isinstance(message, str) else _encode_json(message)


def _rows(frame: Any) -> Iterator[tuple[Format, Column]]:
    for size, columns in frames.pieces(frame):
        for start in range(0, size, _BLOCK_RECORDS):
            stop = min(start + _BLOCK_RECORDS, size)
            some = {name: _column(name, values[start:stop]) for name, values in columns.items()}
            yield Json(), json_objects(some, stop - start).with_kind(BYTES).compact()


def _column(name: str, values: frames.Values) -> Column:
    import pyarrow as pa

    from streamagg.files import parquet

    try:
        if not isinstance(values, list):
            return parquet.to_column(values, instants=False)
        spelt = Column.of([*map(_encode_json, values)])
    except MemoryError:  # Arrow's is an ArrowException too
        raise
    except (pa.ArrowException, TypeError) as error:
        raise UsageError(f"the column {name!r} cannot be sent as JSON: {error}") from None
    spelt.kinds[:] = JSON  # which is written as it stands
    return spelt
