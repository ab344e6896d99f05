"""Fetching raw record batches, read-committed."""

import asyncio
import random
from collections.abc import Mapping
from typing import Any, TypeAlias

from aiokafka.protocol.fetch import FetchRequest

from streamagg.errors import UnavailableError
from streamagg.job.position import EARLIEST
from streamagg.kafka import codes
from streamagg.kafka.cluster import READ_COMMITTED, Cluster
from streamagg.kafka.wire.batches import Fetched
from streamagg.worker.interfaces import PARTITION_BYTES, OutOfRangeError, Response

_REMOTE_WAIT = 5.0  # seconds
_LEAST_BYTES = 1 << 14
_LEAST_THROTTLE = 0.05  # seconds
_TO_STEP_DOWN = 1.0  # seconds in which a broker that wakes from a stall hears of its successor
_LAST_LEADER_ONLY = 10  # the version of a fetch

_Offsets: TypeAlias = Mapping[tuple[str, int], int]  # by topic and partition


class LeaderFetchRequest(FetchRequest):  # type: ignore[misc]
    """A follower answers later versions too, from a log that may be behind, or be shorter."""


LeaderFetchRequest._CLASSES = tuple(
    each for each in FetchRequest._CLASSES if each.API_VERSION <= _LAST_LEADER_ONLY
)


class Fetching:
    """Fits each request to what earlier ones have shown of the broker.

    Before Kafka 3.8, a fetch's wait is also the timeout of a read from tiered storage. So a request
    for records that are known to exist allows a long wait, which costs nothing if they are at hand.

    A broker withholds a whole response that would exceed a quota, and a large one may never fit
    beside the client's other reading. So requests shrink when that happens, and grow back slowly.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._ends: dict[tuple[str, int], int] = {}  # the last stable offsets seen
        self._most_bytes: dict[int, int] = {}  # by broker, while a quota limits it

    async def fetch(self, node: int, offsets: _Offsets, wait: float, size: int) -> Response:
        if self._has_records(offsets):
            wait = max(wait, _REMOTE_WAIT)
        allowed = min(size, self._most_bytes.get(node, size))
        wanted: dict[str, list[tuple[int, int, int]]] = {}
        # A full response starves the last partitions.
        for topic, partition in random.sample([*offsets], len(offsets)):
            place = partition, offsets[topic, partition], min(allowed, PARTITION_BYTES)
            wanted.setdefault(topic, []).append(place)
        request = LeaderFetchRequest(
            int(wait * 1000), 1, allowed, READ_COMMITTED, [*wanted.items()]
        )
        try:
            reply = await self._cluster.send(request, node)
            self._cluster.check(getattr(reply, "error_code", 0), "read", min(wanted))
        except UnavailableError as error:
            return Response([], [error])
        partitions = [(name, *each) for name, of_topic in reply.topics for each in of_topic]
        received = sum(len(data or b"") for *_, data in partitions)
        response = self._response(offsets, partitions)
        if not partitions:
            self._most_bytes[node] = max(allowed // 2, _LEAST_BYTES)
            await asyncio.sleep(_LEAST_THROTTLE)  # in case the broker has not said for how long
        elif allowed < size and received > allowed // 2:
            self._most_bytes[node] = allowed + allowed // 4
        elif not received and wait < _REMOTE_WAIT and self._has_records(offsets):
            return await self.fetch(node, offsets, wait, size)
        try:
            await self._confirm(
                node, [e for e in response.errors if isinstance(e, OutOfRangeError)]
            )
        except UnavailableError as error:
            return Response([], [error])
        return response

    async def _confirm(self, node: int, errors: list[OutOfRangeError]) -> None:
        """An offset past the end stops a job, so raise if a deposed leader may have said that."""
        cluster, past_the_end = self._cluster, []
        for error in errors:
            starts = await cluster.offsets(error.topic, EARLIEST, [error.partition])
            if error.offset >= starts[error.partition]:
                past_the_end.append(error)
        if past_the_end:
            await asyncio.sleep(_TO_STEP_DOWN)
        for topic in {error.topic for error in past_the_end}:
            await cluster.partitions(topic)
        for error in past_the_end:
            if node not in await cluster.by_leader(error.topic, [error.partition]):
                raise UnavailableError(f"{error.topic!r} partition {error.partition} has moved")

    def _has_records(self, offsets: _Offsets) -> bool:
        return any(offset < self._ends.get(place, 0) for place, offset in offsets.items())

    def _response(self, offsets: _Offsets, partitions: list[Any]) -> Response:
        response = Response([], [])
        for topic, partition, code, _, stable, _, aborted, *_, data in partitions:
            offset, self._ends[topic, partition] = offsets[topic, partition], 0 if code else stable
            try:
                if code == codes.OFFSET_OUT_OF_RANGE:
                    raise OutOfRangeError(topic, partition, offset)
                self._cluster.check(code, "read", topic)
            except UnavailableError as error:
                response.errors.append(error)
            else:
                response.fetched.append(
                    Fetched(topic, partition, offset, data or b"", aborted or [], stable)
                )
        return response
