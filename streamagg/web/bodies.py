"""The bodies of answers: JSON for anyone, and columns in MessagePack between our own programs."""

import dataclasses
from decimal import Decimal
from typing import Any, TypeVar

import msgspec
import numpy as np

from streamagg.columns._json_rows import json_objects
from streamagg.columns._values import decode_json, encode_json
from streamagg.columns.column import BYTES, FLOAT, NULL, Column
from streamagg.columns.json.exact import ENCODER
from streamagg.columns.types import Type
from streamagg.engine.answer import Answer, as_columns, with_columns
from streamagg.runtime.encoding import encoded
from streamagg.runtime.steps import Steps, Stride, Work
from streamagg.tables.query.rollup import RolledUp
from streamagg.tables.result_set import ResultSet

_Body = TypeVar("_Body")
JSON, COLUMNS = "application/json", "application/vnd.streamagg.columns"
_decode_exactly = msgspec.json.Decoder(float_hook=Decimal).decode


def encode(body: Any) -> bytes:
    return bytes(encoded(ENCODER, body))


def encoding(answer: Answer, work: Work) -> Steps[bytes]:
    """As JSON, with no object for a value."""
    rows, pieces = as_columns(answer).map(_as_in_json), []
    for span in Stride(work).spans(len(rows)):
        texts = json_objects(rows.take(span).columns, span.stop - span.start)
        texts.kinds[:] = BYTES
        pieces.append(b",".join(texts.to_list()))
        work.held += len(pieces[-1])
        yield
    written: Any = msgspec.Raw(b"[%b]" % b",".join(pieces))
    return encode(dataclasses.replace(answer, rows=written))


def decode(data: bytes, type: type[_Body], content_type: str = JSON) -> _Body:
    if content_type != COLUMNS:
        body = msgspec.json.decode(data, type=type, dec_hook=_from_plain)
        if isinstance(body, Answer) and Type.DECIMAL in body.types.values():
            _restore_decimals(body, _decode_exactly(data))
        return body
    if not issubclass(type, Answer):
        return msgspec.msgpack.decode(data, type=type, dec_hook=_from_plain)
    head, rows = msgspec.msgpack.decode(data, type=tuple[bytes, memoryview])
    return with_columns(decode(head, type), ResultSet.load(rows))


def _restore_decimals(answer: Answer, exact: dict[str, Any]) -> None:
    """JSON has one kind of number, so columns of decimals are read again."""
    for column in (name for name, each in answer.types.items() if each is Type.DECIMAL):
        for part in "rows", "removed":
            for row, digits in zip(getattr(answer, part, ()), exact.get(part, ()), strict=True):
                if type(row.get(column)) in (int, float):
                    row[column] = Decimal(digits[column])


def packing(answer: Answer, work: Work) -> Steps[bytes]:
    rows = as_columns(answer).map(_as_in_json)
    yield
    return pack([encode(dataclasses.replace(answer, rows=[])), rows])


def pack(body: Any) -> bytes:
    return bytes(encoded(msgspec.msgpack.Encoder(enc_hook=_to_plain), body))


def _to_plain(value: object) -> object:
    if isinstance(value, RolledUp):
        return list(value.pieces())
    return value.dump() if isinstance(value, ResultSet) else str(value)


def _from_plain(type: Any, plain: Any) -> Any:
    if type is RolledUp:
        return RolledUp(msgspec.convert(plain, list[bytes]))
    return ResultSet.load(plain) if type is ResultSet else type(str(plain))


def _as_in_json(column: Column) -> Column:
    """A user's result may be bytes, NaN or infinite. Every client gets what JSON makes of those."""
    if FLOAT in column.kinds:
        odd = (column.kinds == FLOAT) & ~np.isfinite(column.cells.view(np.float64))
        column = column.with_kind(NULL, odd)
    if len(raw := np.flatnonzero(column.kinds == BYTES)):
        texts = decode_json(encode_json(column.take(raw).to_list()))
        column = column.replace(raw, Column.of(texts))
    return column
