"""Rejected records, on their way to the job's `rejected` topic."""

from collections import deque

import numpy as np

from streamagg.columns.column import LONGEST_VALUE, Column
from streamagg.formats.events import rejected_values
from streamagg.formats.records import Records
from streamagg.tables.rejects import Reject
from streamagg.worker.context import Context
from streamagg.worker.control import LEASE
from streamagg.worker.interfaces import MissingTopicError
from streamagg.worker.messages import Messages, repeated

MOST_BYTES = 64 << 20  # that waiting letters may keep alive, past which folding waits for them
_BYTES_OF_REJECT = 400


class DeadLetters:
    """An outbox. Whatever fails, its letters stay in it until they are logged."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._waiting: deque[tuple[Records, dict[Reject, list[str]]]] = deque()
        self._batches: deque[Messages] = deque()
        self._limit: int | None = None  # of a batch, once the topic is known to be there
        self._nbytes = 0

    @property
    def is_full(self) -> bool:
        return self._nbytes > MOST_BYTES

    def add(self, records: Records, rejects: dict[Reject, list[str]]) -> None:
        if rejects:
            self._waiting.append((records, rejects))
            self._nbytes += len(records.values.heap) + _BYTES_OF_REJECT * len(rejects)

    async def send(self) -> None:
        context = self._context
        while self._waiting or self._batches:
            await context.control.confirm(LEASE)
            if self._limit is None:
                self._limit = await context.topics.ensure_rejected()
            if not self._batches:
                letters = _letters(*self._waiting.popleft(), self._limit)
                self._batches += letters.batches(self._limit)
            try:
                await context.log.append(context.names.rejected, 0, self._batches[0])
            except MissingTopicError:
                self._limit = None
                raise
            self._batches.popleft()
        self._nbytes = 0


def _letters(records: Records, rejects: dict[Reject, list[str]], limit: int) -> Messages:
    """Each record's own key and value, with its offset, its cause and the tables in headers.

    One that the headers would push over the limit is cut short, and says so.
    """
    rejects = dict(sorted(rejects.items(), key=lambda pair: pair[0].offset))
    raw = records.take(np.searchsorted(records.offsets, [reject.offset for reject in rejects]))
    assert records.origin
    topic, partition, one_of_several, _ = records.origin
    headers = {
        **({"topic": repeated(topic, len(raw))} if one_of_several else {}),
        "partition": repeated(str(partition), len(raw)),
        "offset": Column.of([str(reject.offset) for reject in rejects]),
        "cause": Column.of([reject.cause for reject in rejects]),
        "tables": Column.of([",".join(tables) for tables in rejects.values()]),
        "whole": repeated("true", len(raw)),
    }
    values = rejected_values(raw.values, [reject.cause for reject in rejects])
    messages = Messages(raw.keys, values, headers)
    if len(large := messages.too_large(limit)):
        for column in raw.keys, values:
            kept = np.minimum(column.lengths[large], limit // 4)
            column.cells[large] = column.cells[large] & ~LONGEST_VALUE | kept
        headers["whole"] = headers["whole"].replace(large, repeated("false", len(large)))
    return messages
