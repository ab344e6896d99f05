"""Producing, querying and dumping, by command and from Python."""

import asyncio
import json

import pytest
from harness import eventually

from streamagg import (
    AsyncClient,
    AsyncProducer,
    Client,
    Position,
    Producer,
    StreamaggError,
    UnavailableError,
    UsageError,
)

SPEND = ["--by", "user", "--agg", "orders=count()", "--agg", "total=sum(amount)", "--name", "spend"]
ORDERS = [{"user": "ann", "amount": 40}, {"user": 7, "amount": 1.5}, {"user": "ann", "amount": 2}]


def test_plain_twins_read_their_own_writes(kafka, topic):
    worker = kafka.worker("--topic", topic, *SPEND)
    with Producer(kafka.address) as producer, Client(worker.url) as client:
        for times in range(1, 20):
            position = producer.send(topic, ORDERS, partitions=2)
            spend = client.table("spend", at_least=position)
            assert spend["ann"] == {"user": "ann", "orders": 2 * times, "total": 42 * times}
            assert spend.position.covers(position)
        assert client.table("spend", 7).row["orders"] == 19
        assert client.table("spend", "7").rows == []
        assert [(t.name, t.rows, t.lag) for t in client.tables()] == [("spend", 2, 0)]
        with pytest.raises(UsageError, match="did you mean 'spend'"):
            client.table("spent")
        with pytest.raises(TimeoutError, match="waiting for 0:999"):
            client.table("spend", at_least="0:999", timeout=0.1)


async def test_concurrent_sends_each_arrive_once(kafka, topic):
    worker = kafka.worker("--topic", topic, *SPEND)
    async with AsyncProducer(kafka.address) as producer, AsyncClient(worker.url) as client:
        sends = (producer.send(topic, ORDERS, key="user", partitions=3) for _ in range(50))
        position = Position()
        for each in await asyncio.gather(*sends):
            position |= each
        top = await client.table("spend", top=1, at_least=position)
    assert top.rows == [{"user": "ann", "orders": 100, "total": 2100}]
    assert sum(position.values()) == 150


def test_a_batch_sent_again_after_a_lost_answer_is_logged_once(kafka, topic, monkeypatch):
    from streamagg.kafka import sending, writer

    answers = iter([False, True, False, False, True])

    async def forgetful(*arguments):
        offset = await sending.append(*arguments)
        if not next(answers):
            raise UnavailableError("the answer was lost")
        return offset

    monkeypatch.setattr(writer, "append", forgetful)
    with Producer(kafka.address) as producer:
        assert producer.send(topic, ["a", "b"], partitions=1) == {0: 2}
        assert producer.send(topic, ["c"]) == {0: 3}
    assert [message.value() for message in kafka.read(topic)] == [b"a", b"b", b"c"]


def test_the_producer_refuses_what_cannot_be_sent(kafka, topic):
    with Producer(kafka.address) as producer:
        with pytest.raises(StreamaggError, match=r"record:2: it is over the topic's limit"):
            producer.send(topic, ["small", "x" * 2_000_000])
        with pytest.raises(UsageError, match="list of records"):
            producer.send(topic, {"user": "ann"})
    assert kafka.read(topic) == []


def test_produce_keys_messages_and_reports_what_it_rejects(kafka, topic, tmp_path):
    (jsonl := tmp_path / "a.jsonl").write_text('{"id": "x" }\n{"id":\n{"id":12}\n{}\n{"id":[]}\n')
    (csv := tmp_path / "b.csv").write_text("id;note\n007;\n")
    done = kafka.run("produce", topic, jsonl, csv, "--key", "id", "--partitions", 1, status=3)
    assert done.stdout == "0:4\n"
    assert "a.jsonl:2: it is not valid JSON" in done.stderr
    assert "a.jsonl:5: id is []" in done.stderr
    assert [(m.key(), m.value()) for m in kafka.read(topic)] == [
        (b"x", b'{"id": "x" }'),
        (b"12", b'{"id":12}'),
        (None, b"{}"),
        (b"007", b'{"id":"007","note":null}'),
    ]


def test_a_dump_replays_and_produces_as_the_log_it_came_from(kafka, topic, tmp_path):
    kafka.create(topic, 3)
    kafka.send(topic, [{"v": n} for n in range(7)] + [None, b"\xff"], key=b"k\xc3\xa9")
    (dump := tmp_path / "log.dump").write_text(kafka.run("dump", topic).stdout)
    kafka.run("produce", f"{topic}-copy", dump)

    def log(name):
        return sorted(
            (m.partition(), m.offset(), m.timestamp(), m.key(), m.value()) for m in kafka.read(name)
        )

    assert log(f"{topic}-copy") == log(topic)
    replayed = kafka.run(
        "replay", dump, "--by", "_key", "--agg", "v=collect(v)", "--output", "jsonl", status=3
    )
    assert json.loads(replayed.stdout) == {"_key": "ké", "v": [0, 3, 6, 1, 4, 2, 5]}
    assert len(kafka.run("dump", topic, "--limit", 4).stdout.splitlines()) == 1 + 4


def test_nothing_but_produce_creates_a_topic(kafka, topic):
    assert f"there is no topic '{topic}'" in kafka.run("dump", topic, status=1).stderr
    assert topic not in kafka.topics()


def test_the_results_topic_ends_equal_to_the_table(kafka, topic):
    kafka.create(topic, 2)
    worker = kafka.worker(
        "--topic", topic, "--by", "k", "--agg", "v=collect(v)", "--emit-every", "50ms"
    )
    results = f"streamagg.{topic}.result"
    kafka.send(topic, [{"k": "big", "v": "x" * 600_000}] * 2 + [{"k": 1, "v": 1}, {"v": 2}])
    many = b'{"k": "many", "v": 0}\n' * 530_000  # known to be too large before it is made
    kafka.run("produce", topic, "-", input=many.decode())
    position = worker.table("result", 1).position
    expected = {
        ("many",): {"k": "many", "too_large": True},
        ("big",): {"k": "big", "too_large": True},
        (1,): {"k": 1, "v": [1]},
        (None,): {"k": None, "v": [2]},
    }
    eventually(lambda: kafka.results(results) == expected)
    assert dict(kafka.read(results)[-1].headers())["position"].decode() == str(position)

    kafka.send(results, [{"k": 1, "v": "from a stalled worker"}], key=b"[1]")
    eventually(lambda: kafka.results(results) == expected)
