"""The consumer group, which shares a job's input partitions and shards among its workers."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.structs import OffsetAndMetadata

from streamagg.errors import StreamaggError, UnavailableError
from streamagg.job.names import Names
from streamagg.kafka import codes
from streamagg.kafka.broker import Broker
from streamagg.kafka.client.connection import REQUEST_SECONDS
from streamagg.kafka.client.pool import Pool
from streamagg.kafka.security.refusals import ExplainedError
from streamagg.runtime.retry import retry_forever, warn_of
from streamagg.worker.interfaces import Assignment, MergedOffsets, Share

_COMMIT_SECONDS = 1
_LOOK_EVERY, _LOOK_FOR_EACH = 2000, 10  # milliseconds between looks for added partitions, at least


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, assigned: Callable[[Iterable[Any]], None]) -> None:
        self._assigned = assigned

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        """Two owners at once do no harm, so work goes on until the next assignment."""

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        self._assigned(assigned)


class Group:
    """A member that fetches nothing: its partitions are paused, and read by the worker itself."""

    def __init__(self, broker: Broker, names: Names, assignor: Any) -> None:
        self._broker, self._names, self._assignor = broker, names, assignor

    @property
    def url(self) -> str:
        return str(self._assignor._url).rstrip("/")

    async def run(self, assigned: Callable[[Assignment], None], merged: MergedOffsets) -> None:
        await retry_forever(lambda: self._stay(assigned, merged))

    async def _stay(self, assigned: Callable[[Assignment], None], merged: MergedOffsets) -> None:
        consumer = AIOKafkaConsumer(
            request_timeout_ms=REQUEST_SECONDS * 1000,
            group_id=self._names.group,
            partition_assignment_strategy=[self._assignor],
            enable_auto_commit=False,
            session_timeout_ms=self._broker.session_ms,
            heartbeat_interval_ms=500,
            max_poll_interval_ms=2**31 - 1,
            consumer_timeout_ms=60_000,
        )
        consumer._client = Pool(
            self._broker,
            warn_of,
            # A request to join is held for up to a session, until the other members have joined.
            timeout=max(REQUEST_SECONDS, self._broker.session_ms / 1000 + 5),
            metadata_max_age_ms=_LOOK_EVERY,
        )
        names = self._names
        topics = [names.partials] if names.several else [names.input, names.partials]
        consumer.subscribe(
            topics, listener=_Listener(lambda tps: assigned(self._pause(consumer, tps)))
        )
        try:
            await consumer.start()
            committed: Mapping[tuple[str, int], int] = {}
            while True:
                await consumer.getmany(timeout_ms=_COMMIT_SECONDS * 1000)  # raises group errors
                offsets = merged()
                if offsets and offsets != committed and await self._commit(consumer, offsets):
                    committed = offsets
        except ExplainedError as explained:
            raise explained.error from None
        except KafkaError as error:
            raise self._explain(error) from None
        finally:
            # Stopping may hang, or raise, even CancelledError, and none of that matters now.
            stopping = asyncio.gather(consumer.stop(), return_exceptions=True)
            await asyncio.wait([stopping], timeout=2)

    def _pause(self, consumer: Any, assigned: Iterable[Any]) -> Assignment:
        consumer.pause(*assigned)
        own: dict[str, list[int]] = {}
        for each in assigned:
            own.setdefault(each.topic, []).append(each.partition)
        members = self._assignor.external_topics_metadata() | {str(self._assignor._url): own}
        listed = sum(len(each) for topics in members.values() for each in topics.values())
        consumer._client._metadata_max_age_ms = max(_LOOK_EVERY, _LOOK_FOR_EACH * listed)
        names = self._names.input, self._names.partials
        return {
            url.rstrip("/"): Share(*(sorted(topics.get(name, ())) for name in names))
            for url, topics in members.items()
        }

    def _explain(self, error: KafkaError) -> StreamaggError:
        failure = f"cannot join group {self._names.group!r}"
        if (number := getattr(error, "errno", None)) is None:
            return UnavailableError(f"{failure}: {error}")
        if number == codes.INVALID_SESSION_TIMEOUT:
            return StreamaggError(
                f"{failure}: the broker does not allow a session of {self._broker.session_ms} ms. "
                "Set session.timeout.ms in the client properties, to no less than the broker's "
                "group.min.session.timeout.ms and no more than its group.max.session.timeout.ms"
            )
        code = codes.code(number)
        return code.kind(f"{failure}: {code}")

    async def _commit(self, consumer: Any, offsets: Mapping[tuple[str, int], int]) -> bool:
        """Commits are for lag tools. Nothing reads them back, so a failure is harmless."""
        wanted = {
            TopicPartition(*place): OffsetAndMetadata(at, "") for place, at in offsets.items()
        }
        try:
            if not self._names.several:
                await consumer.commit(wanted)
            elif assignment := consumer._subscription.subscription.assignment:
                # `commit` takes only assigned partitions, and tries a deleted topic's for ever.
                await consumer._coordinator._do_commit_offsets(assignment, wanted)
            else:
                return False
        except KafkaError:
            return False
        return True
