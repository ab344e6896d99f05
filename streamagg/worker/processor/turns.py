"""How much a processor folds in one turn, before it sends what it has.

One fetch may be minutes of work for a user's slow code, or gigabytes once it is unpacked. So a turn
ends after a while, or when it holds too much. Whatever it leaves is fetched again.
"""

import itertools
from collections.abc import Callable, Iterator

from streamagg.engine.messages import Frontier, Slice
from streamagg.engine.processor import Processor
from streamagg.worker.interfaces import Fetched, LargeBatchError
from streamagg.worker.processor.dead_letters import DeadLetters

_TURN, _PIECE = 2_000_000, 500_000  # microseconds, for a user's code
_FIRST_RECORDS, _GROWTH = 64, 8  # of a piece
_FLUSHES = 4  # of states that a turn may make, in units of what makes a flush due


class Turns:
    def __init__(
        self,
        processor: Processor,
        letters: DeadLetters,
        flush_bytes: int,
        now: Callable[[], int] | None,
    ) -> None:
        """It is given a clock if the job has a user's code."""
        self._processor, self._letters, self._now = processor, letters, now
        self._flush_bytes = flush_bytes
        self._sizes: dict[frozenset[str], int] = {}  # of a piece, by the tables that fold it
        self._order, self._folded_at = itertools.count(), dict[int, int]()

    def fold(self, fetched: list[Fetched], feed: Callable[[int, Slice], None]) -> list[int]:
        """Returns the partitions of which some is left. Those that have waited longest go first."""
        now, room = self._now, _FLUSHES * self._flush_bytes
        deadline = now() + _TURN if now else 0
        waiting = [each for each in fetched if each.end > each.offset]
        waiting.sort(key=lambda each: self._folded_at.get(each.partition, -1))
        for index, each in enumerate(waiting):
            number, held = each.partition, 0
            self._folded_at[number] = next(self._order)
            for piece in self._pieces(each):
                feed(number, piece)
                left = waiting[index:] if piece.end.offset < each.end else waiting[index + 1 :]
                if not left:
                    continue
                held = self._processor.nbytes_of(number)
                if held > room or self._letters.is_full or (now and now() > deadline):
                    return [each.partition for each in left]
            room -= held
        return []

    def _pieces(self, fetched: Fetched) -> Iterator[Slice]:
        try:
            for slice in fetched.slices():
                yield from self._cut(fetched.partition, slice, self._now) if self._now else [slice]
        except LargeBatchError as error:
            self._processor.refuse(fetched.partition, error.offsets, str(error))

    def _cut(self, number: int, whole: Slice, now: Callable[[], int]) -> Iterator[Slice]:
        """Code that is fast and makes small states soon gets whole slices.

        Each piece is measured until the next is asked for.
        """
        processor = self._processor
        while starts := processor.starts(number, range(whole.start, whole.end.offset)):
            records, tables = whole.records.since(min(starts.values())), frozenset(starts)
            size = self._sizes.get(tables, _FIRST_RECORDS)
            began, held = now(), processor.nbytes_of(number)
            try:
                if len(records) <= size:
                    yield whole
                else:
                    end = int(records.offsets[size])
                    yield Slice(whole.start, Frontier(end), records.before(end))
            finally:  # the turn may end with this piece
                grown = (processor.nbytes_of(number) - held) / (2 * self._flush_bytes)
                share = max((now() - began) / _PIECE, grown, 1 / _GROWTH)
                if share > 1 or len(records) > size:
                    self._sizes[tables] = max(int(min(len(records), size) / share), 1)
