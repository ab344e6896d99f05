"""A process's connection to the brokers, which may delay, fail or lose any request."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from streamagg.errors import StreamaggError, UnavailableError
from streamagg.job.inputs import Listed
from streamagg.job.position import Position
from streamagg.testing.simulation.brokers import Brokers
from streamagg.testing.simulation.partitions import Record
from streamagg.worker.interfaces import MissingTopicError, Response
from streamagg.worker.messages import Messages

_Result = TypeVar("_Result")

_BROKERS = 2
_LATEST_ARRIVAL = 2.0  # seconds, of a request whose sender has given up on it
_THROTTLE = 0.1


class SimulatedLog:
    """`before_write` may stall or kill the process, just as it has decided to write."""

    def __init__(self, brokers: Brokers, writer: object, before_write: Callable[[], bool]) -> None:
        self._brokers, self._writer, self._before_write = brokers, writer, before_write

    async def _request(self, serve: Callable[[], _Result]) -> _Result:
        brokers = self._brokers
        if brokers.away:
            raise UnavailableError("cannot reach the brokers")
        if not brokers.unlucky(0.3):
            return serve()
        response: asyncio.Future[_Result] = asyncio.get_running_loop().create_future()
        if brokers.unlucky(0.1):
            if brokers.unlucky(0.5):
                delay = _LATEST_ARRIVAL * brokers.random.random() ** 3
                brokers.scheduler.after(delay, partial(self._arrive, serve, None))
            raise UnavailableError("a request timed out")
        brokers.scheduler.after(self._latency(), partial(self._arrive, serve, response))
        return await response

    def _latency(self) -> float:
        return 0.002 + 0.2 * self._brokers.random.random() ** 8

    def _arrive(self, serve: Callable[[], Any], response: asyncio.Future[Any] | None) -> None:
        """A request is served even if its sender has died meanwhile."""
        outcome: tuple[Any, StreamaggError | None]
        try:
            outcome = serve(), None
        except StreamaggError as error:
            outcome = None, error
        if response:
            self._brokers.scheduler.after(self._latency(), partial(_answer, response, *outcome))

    async def _write(self, serve: Callable[..., _Result], *args: Any) -> _Result:
        if self._before_write():
            await asyncio.sleep(0)
        return await self._request(partial(serve, self._writer, *args))

    async def partitions(self, topic: str) -> list[int]:
        return await self._request(lambda: [*range(len(self._brokers.topic(topic).partitions))])

    async def topics(
        self, names: Iterable[str] | None, broker: int | None = None
    ) -> dict[str, Listed]:
        return await self._request(partial(self._brokers.listed, names))

    async def offsets(
        self, topic: str, when: int, partitions: Iterable[int] | None = None
    ) -> Position:
        while topic in self._brokers.held:
            await asyncio.sleep(_THROTTLE)
        return await self._request(partial(self._brokers.offsets, topic, when, partitions))

    async def by_leader(self, topic: str, partitions: Iterable[int]) -> dict[int, list[int]]:
        leaders: dict[int, list[int]] = {}
        for partition in partitions:
            leaders.setdefault(partition % _BROKERS, []).append(partition)
        return leaders

    async def fetch(
        self, broker: int, topic: str, offsets: Mapping[int, int], wait: float, size: int
    ) -> Response:
        wanted = {(topic, partition): offset for partition, offset in offsets.items()}
        return await self.fetch_topics(broker, wanted, wait, size)

    async def fetch_topics(
        self, broker: int, offsets: Mapping[tuple[str, int], int], wait: float, size: int
    ) -> Response:
        if wait:
            with contextlib.suppress(MissingTopicError):
                await self._wait_for_records(offsets, wait)
        response = await self._request(partial(self._serve_fetch, offsets, size))
        if len(response.fetched) + len(response.errors) < len(offsets):
            await asyncio.sleep(_THROTTLE)
        return response

    def _serve_fetch(self, offsets: Mapping[tuple[str, int], int], size: int) -> Response:
        response = Response([], [])
        for (topic, partition), offset in offsets.items():
            try:
                fetched, errors = self._brokers.fetch(topic, {partition: offset}, size)
            except MissingTopicError as error:
                fetched, errors = [], [error]
            response = Response(response.fetched + fetched, response.errors + errors)
        return response

    async def _wait_for_records(self, offsets: Mapping[tuple[str, int], int], wait: float) -> None:
        logs = [self._brokers.partition(*place) for place in offsets]
        if any(log.end != offset for log, offset in zip(logs, offsets.values(), strict=True)):
            return
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._brokers.scheduler.after(wait, partial(_answer, waiter, None, None))
        for log in logs:
            log.waiting.append(waiter)
        try:
            await waiter
        finally:
            for log in logs:
                log.waiting.remove(waiter)

    async def append(self, topic: str, partition: int, messages: Messages) -> int:
        if topic.endswith("._partials") and self._brokers.unlucky(0.02):
            return self._lose(topic, partition, messages)
        return await self._write(self._brokers.append, topic, partition, messages)

    def _lose(self, topic: str, partition: int, messages: Messages) -> int:
        """Kafka should never lose what it has acknowledged, but partials can do without that."""
        log = self._brokers.partition(topic, partition)
        log.append([Record(offset := log.end, None, committed=False)])
        return offset

    async def trim(self, topic: str, partition: int, before: int) -> None:
        await self._write(self._brokers.trim, topic, partition, before)

    async def ensure_topic(
        self, topic: str, partitions: int, replicas: int | None, config: Mapping[str, str]
    ) -> int:
        return await self._write(self._brokers.ensure_topic, topic, partitions, config)

    async def add_partitions(self, topic: str, total: int) -> None:
        await self._write(self._brokers.add_partitions, topic, total)

    async def topic_config(self, topic: str) -> Mapping[str, str]:
        return await self._request(lambda: self._brokers.topic(topic).config)

    async def delete_topic(self, topic: str) -> None:
        await self._write(self._brokers.delete_topic, topic)


def _answer(response: asyncio.Future[Any], result: Any, error: BaseException | None) -> None:
    with contextlib.suppress(asyncio.InvalidStateError):  # its caller has gone, or was answered
        if error:
            response.set_exception(error)
        else:
            response.set_result(result)
