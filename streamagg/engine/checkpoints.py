"""Reading a shard's checkpoints back: which one to restore, and which may be trimmed.

A stalled worker can wake and write an old checkpoint after a newer one, or into the middle of it.
So the order in the log means nothing: the furthest whole checkpoint wins.
"""

from streamagg.engine import chunks
from streamagg.errors import StreamaggError


def _parse(offset: int, message: bytes | None) -> chunks.Chunk | None:
    try:
        return chunks.parse(message)
    except chunks.LaterVersionError as error:
        raise StreamaggError(f"the checkpoint at offset {offset} is too new: {error}") from None
    except ValueError:
        return None


class Furthest:
    """Finds the furthest whole checkpoint."""

    def __init__(self) -> None:
        self._chunks = chunks.Assembler()
        self.place = -1
        self.checkpoint: bytes | None = None

    def add(self, offset: int, message: bytes | None) -> None:
        chunk = _parse(offset, message)
        if chunk and chunk.place > self.place and (whole := self._chunks.add(offset, chunk)):
            self.place, self.checkpoint = chunk.place, whole


class TrimPoint:
    """Finds the offset below which nothing is needed, after writing a whole checkpoint.

    A further checkpoint is kept even if it is not whole: its writer may be about to finish it,
    and then to trim the partials that lead up to it.
    """

    def __init__(self, place: int, first_offset: int) -> None:
        self._place, self.offset = place, first_offset

    def add(self, offset: int, message: bytes | None) -> None:
        chunk = _parse(offset, message)
        if chunk and chunk.place > self._place:
            self.offset = min(self.offset, offset)
