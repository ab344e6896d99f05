"""A slip that would give a plausible answer is pointed out."""

import pytest
from harness import Process, eventually

from streamagg import Producer


def test_a_misspelt_field_shows_with_the_first_record(kafka, topic):
    kafka.create(topic)
    kafka.send(topic, [{"user": "ann", "amount": 1}])
    worker = kafka.worker("--topic", topic, "--by", "user", "--agg", "total=sum(amont)")
    said = kafka.run("query", "result", "--fresh", "--url", worker.url).stderr
    assert "'total' is null in every row" in said
    assert "no record so far has the field 'amont'" in worker.log
    assert "'user'" not in said + worker.log


def test_a_misspelt_key(kafka, topic):
    said = kafka.run("produce", topic, "-", "--key", "usr", input='{"user":1}\n' * 2).stderr
    assert "2 records have no 'usr'" in said
    with Producer(kafka.address) as producer, pytest.warns(match="no record has the key 'usr'"):
        producer.send(topic, [{"user": 1}], key="usr")


def test_flags_that_do_nothing_to_an_existing_job(kafka, topic, counting):
    kafka.create(topic)
    kafka.send(topic, [{"k": 1}] * 3)
    first = counting("--from", "latest")
    first.table()
    second = counting("--from", "earliest", "--drop-table", "result", "--drop-table", "nope")
    second.says("--from does nothing: .* began at 0:3")
    second.says("--drop-table result does nothing to job .*: the table is unchanged")
    second.says("--drop-table nope does nothing to job .*: it has no such table")
    assert "does nothing" not in first.log


def test_a_worker_whose_topics_vanish_stops_and_says_so(kafka, topic, counting):
    kafka.create(topic)
    kafka.send(topic, [{"k": 1}])
    worker = counting()
    worker.table()
    eventually(lambda: kafka.results(f"streamagg.{topic}.result"))
    for name in sorted(name for name in kafka.topics() if topic in name):
        kafka.delete(name)
    assert worker.ends() == 1
    assert "the job's definition is lost" in worker.log
    assert "Traceback" not in worker.log


def test_a_query_says_what_it_is_waiting_for_and_that_a_key_is_absent(kafka, topic, counting):
    kafka.workers.append(query := Process("query", "result", "bern", "--url", counting().url))
    query.says(f"Waiting: there is no topic '{topic}'")
    kafka.create(topic)
    assert query.ends() == 0
    assert "No row has that key" in query.log
