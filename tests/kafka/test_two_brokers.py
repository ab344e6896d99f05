import signal

import broker
import pytest
from aiokafka.protocol.fetch import FetchRequest

from streamagg import Producer, UnavailableError
from streamagg.kafka import fetching
from streamagg.kafka.broker import Broker
from streamagg.kafka.log import KafkaLog
from streamagg.worker.interfaces import OutOfRangeError


@pytest.fixture
def server(java):
    """The first of two brokers. The `second` may be stopped."""
    with broker.cluster(2, brief=True) as (first, second):
        first.second = second
        yield first


def test_leaders_are_followed_when_a_broker_dies(server, kafka, topic, counting):
    def leaders():
        return {partition.leader for partition in kafka.topics()[topic].partitions.values()}

    kafka.create(topic, 4, replicas=2)
    worker = counting("--shards", 2, "--replication-factor", 2)
    records = [{"k": k} for k in range(100)]
    with Producer(kafka.address) as producer:
        position = producer.send(topic, records)
        assert [row["n"] for row in worker.table(at_least=position)] == [1] * 100
        assert leaders() == {1, 2}
        server.second.stop(signal.SIGKILL)
        position = producer.send(topic, records)
    assert [row["n"] for row in worker.table(at_least=position)] == [2] * 100
    assert leaders() == {1}
    assert worker.stop() == 0
    assert [row["n"] for row in counting().table()] == [2] * 100


async def test_only_a_leader_is_believed_about_where_a_log_ends(kafka, topic, monkeypatch):
    async def read(node, offset):
        fetched, errors = await log.fetch(node, topic, {0: offset}, 0, 1000)
        return [each.end for each in fetched] + [type(each) for each in errors]

    kafka.create(topic, 1, replicas=2)
    kafka.send(topic, [b"a"])
    async with KafkaLog(Broker.at(kafka.address)) as log:
        (leader,) = await log.by_leader(topic, [0])
        follower = 3 - leader
        assert [await read(leader, at) for at in (0, 9)] == [[1], [OutOfRangeError]]
        assert [await read(follower, at) for at in (0, 9)] == [[UnavailableError]] * 2
        # Now the follower answers from its own log, as a leader does until it hears it is deposed.
        monkeypatch.setattr(fetching, "LeaderFetchRequest", FetchRequest)
        assert await read(follower, 9) == [UnavailableError]
