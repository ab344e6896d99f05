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
        started, state = time.thread_time(), self._combiner.state(self._table.name)
        large = state.least_bytes(groups) > limit
        tried = np.flatnonzero(~large)
        rows = self._messages(state.rows(groups[tried]), len(tried))
        large[tried[rows.too_large(limit)]] = True
        parts = [rows]
        if size := int(large.sum()):
            marks = {"too_large": Column.of([True] * size)}
            stubs = self._messages(state.keys(groups[large]) | marks, size)
            if len(left_out := stubs.too_large(limit)):
                warn_seldom(
                    self._topic, f"a key is too large for {self._topic!r}, so its row is left out"
                )
            parts = [rows.take(~large[tried]), stubs.take(np.delete(np.arange(size), left_out))]
        batches = [(len(batch), batch.encode()) for part in parts for batch in part.batches(limit)]
        self._cost += time.thread_time() - started
        return batches

    def _messages(self, columns: dict[str, Column], size: int) -> Messages:
        keys = json_arrays([columns[column] for column in self._table.by], size)
        position = repeated(str(self._combiner.position(self._table.name)), size)
        return Messages(keys, json_objects(columns, size), {"position": position})
