"""How values that Avro, Parquet and Kafka Connect have, and JSON lacks, are spelt in JSON."""

import math
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

if TYPE_CHECKING:
    import pyarrow

MOST_DIGITS = 900  # of a decimal, which leaves it within the JSON reader's limit
_EXACT = "E-0"  # changes no number's value, and tells the JSON reader to keep every digit

Unit: TypeAlias = Literal["ms", "us", "ns"]
PLACES = {"ms": 3, "us": 6, "ns": 9}


def spell_decimal(unscaled: int, scale: int) -> str:
    """1010 at a scale of 2 is 10.10E-0. One with no places is an integer.

    Raises OverflowError if it is too long.
    """
    if abs(scale) > MOST_DIGITS or unscaled.bit_length() > 3 * (MOST_DIGITS + min(scale, 0)):
        raise OverflowError(f"a decimal may have {MOST_DIGITS} digits")
    if scale <= 0:
        return str(unscaled * 10**-scale)
    digits, sign = str(abs(unscaled)).zfill(scale + 1), "-" if unscaled < 0 else ""
    return f"{sign}{digits[:-scale]}.{digits[-scale:]}{_EXACT}"


def spell_decimals(array: "pyarrow.Array") -> "pyarrow.Array":
    """`spell_decimal` for each of an Arrow array. Arrow's own spelling may have an exponent."""
    import pyarrow as pa
    import pyarrow.compute as pc

    scale, whole = array.type.scale, getattr(pa, f"decimal{array.type.bit_width}")
    unscaled = array.view(whole(array.type.precision, 0)).cast(pa.string())
    if scale <= 0:
        return pc.replace_substring_regex(unscaled, "^(.*[1-9].*)$", r"\1" + "0" * -scale)
    digits = pc.ascii_lpad(pc.ascii_ltrim(unscaled, "-"), scale + 1, "0")
    signs = pc.if_else(pc.starts_with(unscaled, "-"), "-", "")
    pointed = pc.binary_replace_slice(digits, -scale, -scale, ".")
    return pc.binary_join_element_wise(signs, pointed, _EXACT, "")


def spell_date(days: int) -> str:
    return str(np.datetime64(days, "D"))


def spell_timestamp(count: int, unit: Unit, zone: str) -> str:
    """With no zeros at the end of a fraction, so that a moment has one spelling in any unit."""
    return str(np.datetime64(count, unit)).rstrip("0").rstrip(".") + zone


def spell_time(count: int, unit: Unit) -> str:
    """A time of day. MySQL's may be negative, or past 24 hours."""
    seconds, fraction = divmod(abs(count), 10 ** PLACES[unit])
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    sign = "-" if count < 0 else ""
    return f"{sign}{clock}.{fraction:0{PLACES[unit]}}".rstrip("0").rstrip(".")


def spell_bytes(data: bytes) -> str:
    """As text if they are, so that a field may change between string and bytes."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return "0x" + data.hex()


def spell_float(number: float) -> float | str:
    """As text, NaN and infinity reject a record where a number is needed. Null would hide them."""
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
