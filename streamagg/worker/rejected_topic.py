"""Reading the job's `rejected` topic, from its end backwards."""

import asyncio
from collections import deque

import numpy as np

from streamagg.formats import headers
from streamagg.formats.records import Records, raw
from streamagg.formats.rejected import RejectedPage, RejectedRecord, excerpts, place_in_topic
from streamagg.job.position import EARLIEST, LATEST
from streamagg.worker.context import Context
from streamagg.worker.fetching import offset_of, read_log
from streamagg.worker.interfaces import Log, MissingTopicError

MOST_SCANNED = 10_000  # offsets for one page, since they may all be of other tables


class RejectedTopic:
    """One page is read at a time, on a connection of its own, so that no partial waits for it."""

    def __init__(self, context: Context, input_name: str) -> None:
        self._context, self._input_name = context, input_name
        self._topic, self._turn = context.names.rejected, asyncio.Lock()

    async def page(self, table: str, before: int | None, limit: int) -> RejectedPage:
        """A record that was logged twice, as after a crash, comes once in a page."""
        async with self._turn, self._context.environment.connect() as log:
            try:
                return await self._page(log, table, before, limit)
            except MissingTopicError:  # it is made for the first rejected record
                return RejectedPage([])

    async def _page(self, log: Log, table: str, before: int | None, limit: int) -> RejectedPage:
        first, end = [await offset_of(log, self._topic, 0, when) for when in (EARLIEST, LATEST)]
        end = end if before is None else min(end, before)
        floor, stride = max(first, end - MOST_SCANNED), limit
        found: dict[RejectedRecord, None] = {}
        while end > floor and len(found) < limit:
            start, room = max(floor, end - stride), limit - len(found)
            newest: deque[tuple[int, RejectedRecord]] = deque(maxlen=room)
            async for letters in read_log(log, self._topic, 0, start, end):
                newest += self._of_table(letters, table, room)
            found |= dict.fromkeys(record for _, record in reversed(newest))
            end, stride = newest[0][0] if len(newest) == room else start, 2 * stride
        return RejectedPage([*found], end if end > first else None)

    def _of_table(
        self, letters: Records, table: str, most: int
    ) -> list[tuple[int, RejectedRecord]]:
        """The last few, with their offsets. What another program wrote names no table."""
        tables = _header(letters, "tables")
        letters = letters.take(
            np.flatnonzero([table in each.split(",") for each in tables])[-most:]
        )
        origins = (_header(letters, name) for name in ("topic", "partition", "offset"))
        places = [
            place_in_topic(topic or self._input_name, partition, offset)
            for topic, partition, offset in zip(*origins, strict=True)
        ]
        # One that was cut short to fit the topic is still longer than an excerpt.
        records = excerpts(places, _header(letters, "cause"), letters.keys, letters.values)
        return [*zip(letters.offsets.tolist(), records, strict=True)]


def _header(letters: Records, name: str) -> list[str]:
    if letters.headers is None:
        return [""] * len(letters)
    return [each.decode(errors="replace") for each in raw(headers.last(letters.headers, name))]
