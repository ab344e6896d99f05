"""Decompressing record batches, in no more memory than a limit.

A few kilobytes may unpack to gigabytes, and few codecs say so in advance. So a batch is unpacked
into a room of a known size, which grows only as far as the limit.
"""

import os
from collections.abc import Callable

import cramjam
import numpy as np

from streamagg.errors import UsageError

VARIABLE = "STREAMAGG_BATCH_MIB"
_MOST_MIB = 256
_XERIAL, _XERIAL_HEADER = b"\x82SNAPPY\0", 16  # Java's framing of Snappy's blocks
_NO_ROOM = "failed to write whole buffer", "smaller than required"  # all that cramjam tells


class TooLargeError(Exception):
    """Its argument is the limit, in MiB."""


def _copy(data: memoryview, room: memoryview) -> int:
    if len(data) > len(room):
        raise cramjam.DecompressionError(_NO_ROOM[0])
    room[: len(data)] = data
    return len(data)


def _snappy(data: memoryview, room: memoryview) -> int:
    if data[: len(_XERIAL)] != _XERIAL:
        return cramjam.snappy.decompress_raw_into(data, room)
    at, size = _XERIAL_HEADER, 0
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4])
        size += cramjam.snappy.decompress_raw_into(data[at + 4 : end], room[size:])
        at = end
    return size


_CODECS: list[Callable[[memoryview, memoryview], int]] = [
    _copy,
    cramjam.gzip.decompress_into,
    _snappy,
    cramjam.lz4.decompress_into,
    cramjam.zstd.decompress_into,
]


def _most_mib() -> int:
    if not (text := os.environ.get(VARIABLE, str(_MOST_MIB))).isdecimal():
        raise UsageError(f"{VARIABLE} is {text!r}, and must be a whole number of MiB")
    return int(text)


class Room:
    """Holds unpacked batches, one after another. Pages that are never written take no memory."""

    def __init__(self, size: int, shared: int) -> None:
        """It starts at `size`, and grows past `shared` bytes only for a batch that is alone."""
        self._shared = shared
        self._room, self.used = np.empty(size, np.uint8).data, 0

    def add(self, codec: int, data: memoryview) -> bool:
        """Returns False if it does not fit beside the others."""
        while True:
            try:
                self.used += _CODECS[codec](data, self._room[self.used :])
                return True
            except cramjam.DecompressionError as error:
                if not any(words in str(error) for words in _NO_ROOM):
                    raise
            most = _most_mib()
            if self.used and len(self._room) >= min(self._shared, most << 20):
                return False
            if len(self._room) >= most << 20:
                raise TooLargeError(most)
            kept = self._room[: self.used]
            self._room = np.empty(min(4 * len(self._room), most << 20), np.uint8).data
            self._room[: self.used] = kept

    def data(self) -> bytes | memoryview:
        """The records keep it alive, so it is not much larger than they are."""
        used = self._room[: self.used]
        return used.toreadonly() if 2 * self.used > len(self._room) else bytes(used)
