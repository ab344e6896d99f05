"""Writing to a topic exactly once and in order."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np
from aiokafka.protocol.transaction import InitProducerIdRequest

from streamagg.errors import StreamaggError, UnavailableError
from streamagg.job.position import Position
from streamagg.job.topic import check_name
from streamagg.kafka import admin
from streamagg.kafka.cluster import Cluster
from streamagg.kafka.sending import append, encode
from streamagg.kafka.wire import _encode
from streamagg.runtime.retry import monotonic, retry_for
from streamagg.worker.messages import Messages

_RETRY_SECONDS = 60
_RECOUNT_SECONDS = 10  # how soon added partitions are used


@dataclass
class _Stream:
    """What the broker needs to tell a batch sent again from a new one."""

    producer: tuple[int, int] | None = None  # its id and epoch
    sequence: int = 0


class TopicWriter:
    """An idempotent producer for one topic. Each partition has one batch in flight."""

    def __init__(self, cluster: Cluster, topic: str, partitions: int, limit: int) -> None:
        self._cluster, self._topic = cluster, topic
        self.partitions, self.limit = partitions, limit
        self._streams: dict[int, _Stream] = {}
        self._turns: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._dealt = 0
        self._counted_at, self._counting = monotonic(), asyncio.Lock()

    @classmethod
    async def open(cls, cluster: Cluster, topic: str, partitions: int | None) -> Self:
        """`partitions` is for a topic that does not exist yet."""
        count = await admin.ensure_topic(cluster, check_name("topic", topic), partitions)
        limit = await retry_for(5, lambda: admin.message_limit(cluster, topic))
        return cls(cluster, topic, count, limit)

    async def write(self, messages: Messages, partition: int | None = None) -> Position:
        """A key picks a partition as it does in Kafka's own producer. Other messages take turns."""
        await self._recount()
        if partition is not None and partition >= self.partitions:
            raise StreamaggError(f"topic {self._topic!r} has no partition {partition}")
        owners = _encode.partitions_of(messages.keys, self.partitions)
        keyless = np.flatnonzero(owners < 0)
        owners[keyless] = (self._dealt + np.arange(len(keyless))) % self.partitions
        self._dealt += len(keyless)
        if partition is not None:
            owners[:] = partition
        used = np.flatnonzero(np.bincount(owners)).tolist()
        writes = (self._write(p, messages.take(np.flatnonzero(owners == p))) for p in used)
        ends = {}
        for p, end in zip(used, await asyncio.gather(*writes, return_exceptions=True), strict=True):
            if isinstance(end, BaseException):
                raise end
            ends[p] = end
        return Position(ends)

    async def _recount(self) -> None:
        async with self._counting:  # so that no later write overtakes the one that waits here
            if monotonic() >= self._counted_at + _RECOUNT_SECONDS:
                found = await retry_for(
                    _RETRY_SECONDS, lambda: self._cluster.partitions(self._topic)
                )
                self.partitions, self._counted_at = len(found), monotonic()

    async def _write(self, partition: int, messages: Messages) -> int:
        async with self._turns[partition]:
            # After a failure the sequence is in doubt, so the stream is kept only on success.
            stream = self._streams.pop(partition, _Stream())
            if stream.producer is None:
                stream.producer = await retry_for(_RETRY_SECONDS, self._new_id)
            producer = stream.producer
            for batch in messages.batches(self.limit):
                first = await self._append(partition, encode(batch, (*producer, stream.sequence)))
                end = first + len(batch)
                stream.sequence = (stream.sequence + len(batch)) % 2**31
            self._streams[partition] = stream
            return end

    async def _append(self, partition: int, batch: bytes) -> int:
        try:
            return await retry_for(
                _RETRY_SECONDS, lambda: append(self._cluster, self._topic, partition, batch)
            )
        except UnavailableError as error:
            raise UnavailableError(
                f"{error}; only some of the records may have been written"
            ) from None

    async def _new_id(self) -> tuple[int, int]:
        response = await self._cluster.send(InitProducerIdRequest(None, 0))
        self._cluster.check(response.error_code, "start writing to", self._topic)
        return response.producer_id, response.producer_epoch
