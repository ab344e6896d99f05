"""Large payloads travel in chunks, and count only when they are whole."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

VERSION = 1  # of a chunk and all that is inside it: partials, checkpoints and states
CHUNK_BYTES = 900_000
_MAGIC = b"SAGG"
_HEADER = struct.Struct(">4sB16sIIq")
_PATIENCE = 4096  # messages after which an unfinished attempt is given up


class LaterVersionError(ValueError):
    """Data was written by a later streamagg."""


class Chunk(NamedTuple):
    attempt: bytes
    number: int
    total: int
    place: int  # a checkpoint's; 0 for partials
    data: bytes


def split(
    payload: bytes, attempt: bytes, place: int = 0, size: int = CHUNK_BYTES
) -> Iterator[bytes]:
    """`attempt` is 16 bytes that no other send has."""
    starts = range(0, len(payload), size)
    for number, start in enumerate(starts):
        header = _HEADER.pack(_MAGIC, VERSION, attempt, number, len(starts), place)
        yield header + payload[start : start + size]


def parse(message: bytes | None) -> Chunk:
    """Raises ValueError if the message is not a chunk."""
    if message is None or len(message) < _HEADER.size or not message.startswith(_MAGIC):
        raise ValueError("streamagg did not write it")
    _, version, attempt, number, total, place = _HEADER.unpack_from(message)
    if version != VERSION:
        raise LaterVersionError(f"it has format {version}, and this streamagg reads {VERSION}")
    if number >= total:
        raise ValueError("its header is damaged")
    return Chunk(attempt, number, total, place, message[_HEADER.size :])


class Attempt(msgspec.Struct):
    total: int
    last_offset: int
    pieces: dict[int, bytes]


class Assembler(msgspec.Struct):
    """Puts payloads together. What it holds depends on the log alone, as a shard must."""

    unfinished: dict[bytes, Attempt] = {}

    def add(self, offset: int, chunk: Chunk) -> bytes | None:
        """The payload, if this chunk completes one."""
        attempt = self.unfinished.pop(chunk.attempt, None) or Attempt(chunk.total, offset, {})
        for name, other in list(self.unfinished.items()):
            if other.last_offset < offset - _PATIENCE:
                del self.unfinished[name]
        if chunk.total == attempt.total:
            attempt.pieces[chunk.number], attempt.last_offset = chunk.data, offset
        if len(attempt.pieces) == attempt.total:
            return b"".join(attempt.pieces[number] for number in range(attempt.total))
        self.unfinished[chunk.attempt] = attempt
        return None
