"""A shard's checkpoints: their layout, which one to restore, and which may be trimmed.

A stalled worker can wake and write an old checkpoint after a newer one, or into the middle of it.
So the order in the log means nothing: the furthest whole checkpoint wins.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from streamagg.engine import chunks
from streamagg.engine.messages import Envelope, Frontier, pack, unpack
from streamagg.engine.stops import Stops
from streamagg.errors import StreamaggError
from streamagg.job.definition import Definition
from streamagg.job.roster import Roster
from streamagg.tables.windows.watermark import Watermark

_LENGTH_BYTES = 8


class StoredTable(NamedTuple):
    frontiers: dict[int, Frontier]
    pieces: list[bytes]
    watermark: Watermark | None = None
    stops: Stops | None = None

    def parts(self, id: str) -> Iterator["TableHead | bytes"]:
        yield TableHead(id, self.frontiers, self.watermark, self.stops or msgspec.UNSET)
        yield from self.pieces


class Carried(msgspec.Struct):
    """What has come for a table since a combiner last had it, and the roster of that time."""

    roster: Roster
    envelopes: list[Envelope]


class Checkpoint(msgspec.Struct):
    """Format 1 stored it whole. Format 2 streams it with no tables, and then each table."""

    consumed: int = msgspec.field(name="place")
    tables: dict[str, StoredTable] = {}
    assembler: chunks.Assembler = msgspec.field(name="chunks", default_factory=chunks.Assembler)
    roster: Roster | msgspec.UnsetType = msgspec.UNSET  # only in a job of several topics
    carried: dict[str, Carried] | msgspec.UnsetType = msgspec.UNSET  # by table


class TableHead(msgspec.Struct, tag="table"):
    """The pieces that follow are this table's. A second head replaces the first, and its pieces."""

    id: str
    frontiers: dict[int, Frontier]
    watermark: Watermark | None
    stops: Stops | msgspec.UnsetType = msgspec.UNSET


_PART: Any = TableHead | bytes


def frames(parts: Iterable[Checkpoint | TableHead | bytes]) -> Iterator[bytes]:
    for data in map(pack, parts):
        yield len(data).to_bytes(_LENGTH_BYTES)
        yield data


def _unframed(data: memoryview) -> Iterator[memoryview]:
    while data:
        end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES])
        yield data[_LENGTH_BYTES:end]
        data = data[end:]


def load(payload: chunks.Payload) -> Checkpoint:
    """Raises ValueError if it is no checkpoint."""
    if payload.version == 1:
        return unpack(payload.data, Checkpoint)
    first, *rest = _unframed(memoryview(payload.data))
    checkpoint, pieces = unpack(first, Checkpoint), list[bytes]()
    for part in (unpack(frame, _PART) for frame in rest):
        if isinstance(part, TableHead):
            pieces, stops = [], part.stops or None
            checkpoint.tables[part.id] = StoredTable(part.frontiers, pieces, part.watermark, stops)
        else:
            pieces.append(part)
    return checkpoint


def _parse(offset: int, message: bytes | None) -> chunks.Chunk | None:
    try:
        return chunks.parse(message)
    except chunks.LaterVersionError as error:
        raise StreamaggError(f"the checkpoint at offset {offset} is too new: {error}") from None
    except ValueError:
        return None


class Furthest:
    """Finds a job's furthest whole checkpoint. Any of format 2 beats all of format 1."""

    def __init__(self, definition: Definition) -> None:
        self._jobs = {definition.id, b""} if definition.upgraded else {definition.id}
        self._chunks = chunks.Assembler()
        self._version, self.consumed = 0, -1
        self.checkpoint: chunks.Payload | None = None

    def add(self, offset: int, message: bytes | None) -> None:
        if (chunk := _parse(offset, message)) is None or chunk.job not in self._jobs:
            return
        further = (chunk.version, chunk.consumed) > (self._version, self.consumed)
        if further and (whole := self._chunks.add(offset, chunk)):
            self._version, self.consumed, self.checkpoint = chunk.version, chunk.consumed, whole


class TrimPoint:
    """Finds the offset below which nothing is needed, after writing a whole checkpoint.

    A further checkpoint is kept even if it is not whole: its writer may be about to finish it,
    and then to trim the partials that lead up to it.
    """

    def __init__(self, job: bytes, consumed: int, first_offset: int) -> None:
        self._job, self._consumed, self.offset = job, consumed, first_offset

    def add(self, offset: int, message: bytes | None) -> None:
        chunk = _parse(offset, message)
        if chunk and chunk.job == self._job and chunk.consumed > self._consumed:
            self.offset = min(self.offset, offset)
