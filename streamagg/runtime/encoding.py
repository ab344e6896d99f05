"""Encoding what may be large.

If memory runs out, msgspec's `encode` crashes the process. Its `encode_into` raises MemoryError.
"""

from typing import Any

import msgspec


def encoded(encoder: msgspec.msgpack.Encoder | msgspec.json.Encoder, value: Any) -> bytearray:
    data = bytearray()
    encoder.encode_into(value, data)
    return data
