"""Large payloads travel in chunks, and count only when they are whole."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

VERSION = 2  # of a chunk and all that is inside it: partials, checkpoints and states
CHUNK_BYTES = 900_000
_MAGIC = b"SAGG"
_HEADERS = {  # the magic, the version, and then the fields of a `Chunk`
    1: struct.Struct(">4sB0s16sIIq"),
    2: struct.Struct(">4sB16s16sIIq"),
}
_GIVE_UP_AFTER = 4096  # messages after which an unfinished attempt is given up


class LaterVersionError(ValueError):
    """Data was written by a later streamagg."""


class Chunk(NamedTuple):
    version: int
    job: bytes  # its id, which is empty in format 1
    attempt: bytes
    number: int
    total: int  # or 0, if its writer did not know that yet
    consumed: int  # of a checkpoint, the offset of the first partial that it lacks; otherwise 0
    data: bytes


class Payload(NamedTuple):
    version: int
    data: bytes


def split(
    pieces: Iterable[bytes], job: bytes, attempt: bytes, consumed: int = 0, size: int = CHUNK_BYTES
) -> Iterator[bytes]:
    """The chunks of a payload that comes in pieces. `attempt` is 16 bytes that no other has."""

    def header(total: int) -> bytes:
        return _HEADERS[2].pack(_MAGIC, 2, job, attempt, number, total, consumed)

    number, held, room = 0, list[memoryview](), size
    for piece in (memoryview(each) for each in pieces):
        while len(piece) > room:
            yield b"".join([header(0), *held, piece[:room]])
            number, held, piece, room = number + 1, [], piece[room:], size
        held.append(piece)
        room -= len(piece)
    yield b"".join([header(number + 1), *held])


def parse(message: bytes | None) -> Chunk:
    """Raises ValueError if the message is not a chunk."""
    if message is None or len(message) < _HEADERS[1].size or not message.startswith(_MAGIC):
        raise ValueError("streamagg did not write it")
    if (version := message[len(_MAGIC)]) > VERSION:
        raise LaterVersionError(f"it has format {version}, and this streamagg reads {VERSION}")
    if (header := _HEADERS.get(version)) is None or len(message) < header.size:
        raise ValueError("its header is damaged")
    chunk = Chunk._make((*header.unpack_from(message)[1:], message[header.size :]))
    if 0 < chunk.total <= chunk.number:
        raise ValueError("its header is damaged")
    return chunk


class Attempt(msgspec.Struct):
    total: int
    last_offset: int
    pieces: dict[int, bytes]


class Assembler(msgspec.Struct):
    """Puts payloads together. What it holds depends on the log alone, as a shard must."""

    unfinished: dict[bytes, Attempt] = {}

    def add(self, offset: int, chunk: Chunk) -> Payload | None:
        """The payload, if this chunk completes one."""
        attempt = self.unfinished.pop(chunk.attempt, None) or Attempt(0, offset, {})
        for name, other in list(self.unfinished.items()):
            if other.last_offset < offset - _GIVE_UP_AFTER:
                del self.unfinished[name]
        attempt.total, attempt.last_offset = attempt.total or chunk.total, offset
        attempt.pieces[chunk.number] = chunk.data
        if len(attempt.pieces) == attempt.total > max(attempt.pieces):
            data = b"".join(attempt.pieces[number] for number in range(attempt.total))
            return Payload(chunk.version, data)
        self.unfinished[chunk.attempt] = attempt
        return None
