"""What processors and combiners tell each other. All of it is stored in Kafka."""

import zlib
from typing import Any, NamedTuple, TypeVar

import msgspec

from streamagg.formats.records import Records
from streamagg.job.roster import Roster
from streamagg.runtime.encoding import encoded

_Message = TypeVar("_Message")
_ENCODER = msgspec.msgpack.Encoder()


class Frontier(NamedTuple):
    """How far a partition has been folded."""

    offset: int
    crc: int | None = None  # the CRC of the batch that ends there, to notice another log
    # With a grace, the greatest event time before it. With upserts, the time on a worker's clock
    # when it last had all of the partition, or else when it began to read it.
    time: int | None = None


class Slice(NamedTuple):
    """Every committed record of one partition from `start` up to `end`. There may be none."""

    start: int
    end: Frontier
    records: Records


class Partial(msgspec.Struct):
    """One shard's part of a table's state of the offsets [start, end) of a partition.

    One with a `failure` is empty, and says why no state can be made from `start` on.
    """

    table: str
    partition: int
    start: int
    end: Frontier
    state: bytes
    active: bool = True  # False if each record was rejected, so that the partition may stay idle
    failure: str | msgspec.UnsetType = msgspec.UNSET
    since: int | msgspec.UnsetType = msgspec.UNSET  # with upserts, the time of its start's frontier


class Heartbeat(msgspec.Struct):
    """A worker found that some partitions had nothing past these `ends`.

    It did so between two times on its clock, and after it had heard that each table's event time
    had reached its `leads`. That stays true however late the heartbeat arrives.
    """

    asked: int
    answered: int
    ends: dict[int, int]
    leads: dict[str, int]


class Envelope(msgspec.Struct, omit_defaults=True):
    """All that a processor had ready for one shard, which takes it in this order."""

    inputs: list[int] = []  # partitions that the shard may not know of yet
    partials: list[Partial] = []
    heartbeat: Heartbeat | None = None
    roster: Roster | None = None  # of several topics; it is taken together with the `inputs`
    lost: dict[str, str] = {}  # tables whose state an owner of the shard has lost, and why


class Stopped(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a processor must know of a table that has stopped in a shard."""

    partitions: list[int] | None = None  # whose next partial failed; None if it takes no partials
    unlogged: str = ""  # why its state is lost, until an envelope has said so to every owner

    def holds(self, partition: int, *, tried: bool) -> bool:
        """Whether to send it no more, given whether the processor has tried from the frontier."""
        return self.partitions is None or (tried and partition in self.partitions)


class Report(msgspec.Struct, frozen=True, tag="report"):
    """A shard's frontiers, by table and partition, once it has `consumed` so many offsets."""

    shard: int
    consumed: int = msgspec.field(name="place")
    frontiers: dict[str, dict[int, Frontier]] = {}
    revision: int | msgspec.UnsetType = msgspec.UNSET  # of its roster, in a job of several topics
    stopped: dict[str, Stopped] | msgspec.UnsetType = msgspec.UNSET  # by table
    # For standbys: each table's first window that the results topic may still have, and the
    # offset and size of the last checkpoint.
    floors: dict[str, int] | msgspec.UnsetType = msgspec.UNSET
    checkpoint: tuple[int, int] | msgspec.UnsetType = msgspec.UNSET


def pack(message: Any) -> bytes:
    """MessagePack, then its CRC-32. Stored arrays are narrow, so compressing gains little."""
    data = encoded(_ENCODER, message)
    return b"".join([data, zlib.crc32(data).to_bytes(4)])


def unpack(data: bytes | memoryview, type: type[_Message]) -> _Message:
    """Raises ValueError if the data is not such a message."""
    message = memoryview(data)[:-4]
    if zlib.crc32(message).to_bytes(4) != data[-4:]:
        raise ValueError("it fails its CRC check")
    try:
        return msgspec.msgpack.decode(message, type=type)
    except RecursionError as error:
        raise ValueError(str(error)) from None
