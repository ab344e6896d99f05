"""Rows and values as JSON, in which a decimal is a number with all its digits."""

from collections.abc import Collection
from decimal import Decimal
from typing import Any

import msgspec

from streamagg.columns._json_rows import json_arrays
from streamagg.columns.column import LENGTH_BITS, TEXT, Column


def as_number(number: Decimal) -> msgspec.Raw:
    return msgspec.Raw(format(number, "f"))


ENCODER = msgspec.json.Encoder(enc_hook=str, decimal_format=as_number)  # a position goes as text
_decode_exactly = msgspec.json.Decoder(float_hook=Decimal).decode


def json_texts(values: Column) -> Column:
    """Each value as the text of its JSON."""
    arrays = json_arrays([values], len(values))
    arrays.cells[:] += (1 << LENGTH_BITS) - 2  # which leaves out the brackets
    return arrays.with_kind(TEXT)


def decode_row(text: bytes, decimals: Collection[str]) -> dict[str, Any]:
    """A number is a Decimal in some columns, and in any other if a float would change it."""
    row: dict[str, Any] = msgspec.json.decode(text)
    for name, exact in _decode_exactly(text).items():
        if isinstance(exact, Decimal) and (name in decimals or exact != Decimal(repr(row[name]))):
            row[name] = exact
    return row
