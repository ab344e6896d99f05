"""How values that Avro and Parquet have, and JSON lacks, are spelt in JSON."""

import math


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
