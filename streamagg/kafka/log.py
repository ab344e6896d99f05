"""The worker's log, on Kafka."""

from collections.abc import Mapping

from streamagg.kafka import admin, sending
from streamagg.kafka.broker import Broker
from streamagg.kafka.cluster import Cluster
from streamagg.kafka.fetching import Fetching
from streamagg.runtime.blocking import Blocking
from streamagg.worker.interfaces import Response
from streamagg.worker.messages import Messages


class KafkaLog(Cluster):
    def __init__(self, broker: Broker) -> None:
        super().__init__(broker)
        self._fetching = Fetching(self)

    async def fetch(
        self, broker: int, topic: str, offsets: Mapping[int, int], wait: float, size: int
    ) -> Response:
        wanted = {(topic, partition): offset for partition, offset in offsets.items()}
        return await self.fetch_topics(broker, wanted, wait, size)

    async def fetch_topics(
        self, broker: int, offsets: Mapping[tuple[str, int], int], wait: float, size: int
    ) -> Response:
        return await self._fetching.fetch(broker, offsets, wait, size)

    async def append(self, topic: str, partition: int, messages: Messages) -> int:
        return await sending.append(self, topic, partition, sending.encode(messages))

    async def trim(self, topic: str, partition: int, before: int) -> None:
        await admin.trim(self, topic, partition, before)

    async def ensure_topic(
        self, topic: str, partitions: int, replicas: int | None, config: Mapping[str, str]
    ) -> int:
        return await admin.ensure_topic(self, topic, partitions, replicas, config)

    async def add_partitions(self, topic: str, total: int) -> None:
        await admin.add_partitions(self, topic, total)

    async def topic_config(self, topic: str) -> Mapping[str, str]:
        return await admin.topic_config(self, topic)

    async def delete_topic(self, topic: str) -> None:
        await admin.delete_topic(self, topic)


class BlockingCluster(Blocking):
    """The base of plain code that talks to a cluster."""

    def __init__(self, broker: Broker) -> None:
        async def connect() -> KafkaLog:
            return KafkaLog(broker)  # which needs a running loop

        super().__init__(lambda: self._cluster.close())
        self._cluster: KafkaLog = self._wait(connect())
