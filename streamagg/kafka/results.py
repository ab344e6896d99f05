"""Emitting one shard of a table to its results topic."""

import asyncio
import time

import numpy as np

from streamagg.columns._json_rows import json_arrays, json_objects
from streamagg.columns.arrays import Ints
from streamagg.columns.column import Column
from streamagg.engine.combiner import Combiner
from streamagg.errors import UnavailableError
from streamagg.kafka import admin
from streamagg.kafka.cluster import LATEST, Cluster
from streamagg.kafka.lane import Lane
from streamagg.kafka.patience import back_off, patiently, warn_seldom
from streamagg.kafka.sending import Messages, append, repeated
from streamagg.tables.table import Table

_ROWS_AT_ONCE = 10_000  # so that queries and merges get their turn on the lane
_PAUSE_FOR_COST = 10  # times what encoding the last rows took, so that ingest keeps its speed
_LONGEST_PAUSE = 30.0


class Emitter:
    """Sends the rows that changed to the shard's own partition.

    The topic equals the table only while we wrote all of it since we last sent every row. So on
    starting, after a failure, and on finding offsets that are not ours, every row is sent again.
    """

    def __init__(
        self, cluster: Cluster, topic: str, lane: Lane, combiner: Combiner, table: Table
    ) -> None:
        self._cluster, self._topic, self._lane = cluster, topic, lane
        self._combiner, self._table = combiner, table
        self._end: int | None = None  # of the partition, if nobody else has written to it
        self._cost = 0.0

    async def run(self, every: float) -> None:
        limit = await patiently(lambda: admin.message_limit(self._cluster, self._topic))
        while True:
            self._cost = 0
            try:
                await self._emit(limit)
            except UnavailableError as error:
                self._end = None
                await back_off(error)
            await asyncio.sleep(max(every, min(_PAUSE_FOR_COST * self._cost, _LONGEST_PAUSE)))

    async def _emit(self, limit: int) -> None:
        shard, name = self._combiner.shard, self._table.name
        end = await self._cluster.offset(self._topic, shard, LATEST)
        groups = await self._lane(self._combiner.take_changes, name, everything=end != self._end)
        for start in range(0, len(groups), _ROWS_AT_ONCE):
            rows = groups[start : start + _ROWS_AT_ONCE]
            for count, batch in await self._lane(self._encode, rows, limit):
                await append(self._cluster, self._topic, shard, batch)
                end += count
        self._end = end

    def _encode(self, groups: Ints, limit: int) -> list[tuple[int, bytes]]:
        started, name, size = time.thread_time(), self._table.name, len(groups)
        columns = self._combiner.rows(name, groups)
        keys = {column: columns[column] for column in self._table.by}
        position = {"position": repeated(str(self._combiner.position(name)), size)}
        messages = Messages(
            json_arrays([*keys.values()], size), json_objects(columns, size), position
        )
        if len(large := messages.too_large(limit)):
            stubs = {column: values.take(large) for column, values in keys.items()}
            stubs["too_large"] = Column.of([True] * len(large))
            values = messages.values.compact().replace(
                large, json_objects(stubs, len(large)).compact()
            )
            messages = Messages(messages.keys, values, position)
        if len(large := messages.too_large(limit)):
            warn_seldom(
                self._topic, f"a key is too large for {self._topic!r}, so its row is left out"
            )
            messages = messages.take(np.delete(np.arange(size), large))
        batches = [(len(batch), batch.encode()) for batch in messages.batches(limit)]
        self._cost += time.thread_time() - started
        return batches
