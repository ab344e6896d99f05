"""What processors and combiners tell each other. All of it is stored in Kafka."""

from typing import Any, NamedTuple, TypeVar

import cramjam
import msgspec

from streamagg.formats.records import Records

_Message = TypeVar("_Message")


class Frontier(NamedTuple):
    """How far a partition has been folded."""

    offset: int
    mark: int | None = None  # the CRC of the batch that ends there, to notice another log


class Slice(NamedTuple):
    """Every committed record of one partition from `start` up to `end`. There may be none."""

    start: int
    end: Frontier
    records: Records


class Partial(msgspec.Struct):
    """One shard's part of a table's state of the offsets [start, end) of a partition."""

    table: str
    partition: int
    start: int
    end: Frontier
    state: bytes


class Report(msgspec.Struct, frozen=True, tag="report"):
    """A shard's frontiers, by table and partition, once it has read its partials up to `place`."""

    shard: int
    place: int
    frontiers: dict[str, dict[int, Frontier]]


def pack(message: Any) -> bytes:
    """MessagePack in an LZ4 frame, which has a checksum."""
    return bytes(cramjam.lz4.compress(msgspec.msgpack.encode(message), level=1))


def unpack(data: bytes, type: type[_Message]) -> _Message:
    """Raises ValueError if the data is not such a message."""
    try:
        return msgspec.msgpack.decode(memoryview(cramjam.lz4.decompress(data)), type=type)
    except (cramjam.DecompressionError, RecursionError) as error:
        raise ValueError(str(error)) from None
