"""Reading a log: one fetch, a range of a partition, or many partitions as they grow."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from typing import TypeAlias

from streamagg.engine.heartbeats import Asked
from streamagg.errors import UnavailableError
from streamagg.formats.records import Records
from streamagg.runtime.retry import back_off, monotonic
from streamagg.worker.interfaces import (
    PARTITION_BYTES,
    Fetched,
    MissingTopicError,
    OutOfRangeError,
    Readable,
    Response,
)

LONG_POLL = 0.5  # seconds
_SCAN_BYTES = 2 << 20
_SCAN_TIMEOUT = 60  # seconds of failures, after which a scan gives up what it has read

Arrived: TypeAlias = list[tuple[Response, Asked]]


async def offset_of(log: Readable, topic: str, partition: int, when: int) -> int:
    return (await log.offsets(topic, when, [partition]))[partition]


async def fetch(
    log: Readable, topic: str, partition: int, offset: int, wait: float = 0, size: int = _SCAN_BYTES
) -> Fetched:
    """About `size` bytes, and at least one batch if there is one within `wait` seconds."""
    while True:  # a quota makes the broker answer with nothing, and hold back the next request
        (broker,) = await log.by_leader(topic, [partition])
        fetched, errors = await log.fetch(broker, topic, {partition: offset}, wait, size)
        if fetched:
            return fetched[0]
        if errors:
            raise errors[0]


async def scan(
    log: Readable, topic: str, partition: int, start: int, end: int
) -> AsyncIterator[Fetched]:
    """A partition from `start` to `end`, and perhaps a little past it. It rides out failures."""
    progressed = monotonic()
    while start < end:
        try:
            fetched = await fetch(log, topic, partition, start, LONG_POLL)
            if fetched.end == start and monotonic() > progressed + _SCAN_TIMEOUT:
                raise OutOfRangeError(topic, partition, start)
        except (MissingTopicError, OutOfRangeError):
            raise
        except UnavailableError as error:
            if monotonic() > progressed + _SCAN_TIMEOUT:
                raise
            await back_off(error)
            continue
        if fetched.end > start:
            yield fetched
            start, progressed = fetched.end, monotonic()


async def read_log(
    log: Readable, topic: str, partition: int, start: int, end: int
) -> AsyncIterator[Records]:
    """A partition's committed records from `start` up to `end`."""
    async for fetched in scan(log, topic, partition, start, end):
        for _, _, records in fetched.slices():
            yield records.before(end)


class Fetcher:
    """Follows many partitions of a topic, with one request open to each of their leaders."""

    def __init__(self, log: Readable, topic: str, threads: int, poll: float) -> None:
        """A response has room for as many full partitions as there are `threads` to fold them."""
        self._log, self._topic, self._size = log, topic, threads * PARTITION_BYTES
        self._poll = poll
        self._open: dict[int, tuple[asyncio.Task[Response], Asked]] = {}

    async def next(
        self, offsets: Mapping[int, int], timeout: float, asked: Asked, *, steady: bool
    ) -> Arrived:
        """Whatever arrives within the timeout, each with the `asked` of the call that sent for it.

        A `steady` caller will go on from where the data ends. So a request may wait for data.
        If there is more, the next one is sent at once, to arrive while the caller works.
        """
        leaders = await self._log.by_leader(self._topic, offsets)
        wanted = {node: {p: offsets[p] for p in led} for node, led in leaders.items()}
        for node in wanted.keys() - self._open.keys():
            self._ask(node, wanted[node], self._poll if steady else 0.005, asked)
        if not (requests := [request for request, _ in self._open.values()]):
            await asyncio.sleep(min(timeout, 0.05))
            return []
        await asyncio.wait(requests, timeout=timeout, return_when="FIRST_COMPLETED")
        arrived = []
        for node in [node for node, (request, _) in self._open.items() if request.done()]:
            request, earlier = self._open.pop(node)
            response = request.result()
            arrived.append((response, earlier))
            on_course = {f.partition: f.offset for f in response.fetched} == wanted.get(node)
            if steady and on_course and any(f.behind for f in response.fetched):
                self._ask(node, {f.partition: f.end for f in response.fetched}, self._poll, asked)
        return arrived

    def _ask(self, node: int, offsets: Mapping[int, int], wait: float, asked: Asked) -> None:
        request = self._log.fetch(node, self._topic, offsets, wait, self._size)
        self._open[node] = asyncio.create_task(request), asked

    def cancel(self) -> None:
        while self._open:
            request, _ = self._open.popitem()[1]
            if not (request.cancel() or request.cancelled()):
                request.exception()  # or asyncio would log it
