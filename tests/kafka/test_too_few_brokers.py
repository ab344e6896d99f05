"""Making topics while too few brokers are up for their replicas.

With ZooKeeper, Kafka refuses for as long as a broker is away. Without it, Kafka refuses only while
the broker is shutting down, which is too short a time to aim at.
"""

import signal

import broker
import pytest
from harness import eventually

from streamagg import UnavailableError
from streamagg.kafka.broker import Broker
from streamagg.kafka.log import KafkaLog


@pytest.fixture
def server(java):
    with broker.cluster(2, zookeeper=True, brief=True) as (first, second):
        first.second = second
        yield first


@pytest.mark.parametrize("flags", [[], ["--replication-factor", 2]], ids=["default", "given"])
def test_a_worker_waits_for_a_stopped_broker_to_make_a_topic(server, kafka, topic, counting, flags):
    kafka.create(topic, replicas=2)
    kafka.send(topic, [{"k": "a"}])
    server.second.stop(signal.SIGTERM)
    worker = counting(*flags)
    worker.says("INVALID_REPLICATION_FACTOR", 60)
    server.second.start()
    assert worker.table(timeout=120).rows == [{"k": "a", "n": 1}]
    assert len(kafka.topics()[f"streamagg.{topic}._control"].partitions[0].replicas) == 2


async def test_partitions_are_added_once_a_stopped_broker_is_back(server, kafka, topic):
    kafka.create(topic, 1, replicas=2)
    server.second.stop(signal.SIGTERM)
    async with KafkaLog(Broker(server.address)) as log:
        with pytest.raises(UnavailableError, match="INVALID_REPLICATION_FACTOR"):
            await log.add_partitions(topic, 2)
        server.second.start()
        await log.add_partitions(topic, 2)
    eventually(lambda: len(kafka.topics()[topic].partitions) == 2)


def test_a_worker_does_not_wait_for_more_replicas_than_any_topic_has(kafka, topic, counting):
    kafka.create(topic, replicas=2)
    worker = counting("--replication-factor", 3)
    assert worker.ends() == 1
    assert "INVALID_REPLICATION_FACTOR" in worker.log
    assert "no topic has 3 replicas" in worker.log
