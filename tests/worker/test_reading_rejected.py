"""A worker pages through its job's rejected topic."""

import json

import pytest

from streamagg.formats.headers import pack
from streamagg.formats.records import raw
from streamagg.testing.simulation import brokers
from streamagg.testing.simulation.partitions import Record, numbered
from streamagg.worker import rejected_topic

TABLES = {"xs": {"select": "sum(x)"}, "ys": {"select": "sum(y)"}}


@pytest.fixture(autouse=True)
def brokers_keep_headers(monkeypatch):
    def with_headers(messages, offset):
        headers = {name.encode(): raw(values) for name, values in messages.headers.items()}
        return [
            record._replace(headers=pack([(name, each[row]) for name, each in headers.items()]))
            for row, record in enumerate(numbered(messages, offset))
        ]

    monkeypatch.setattr(brokers, "numbered", with_headers)


def pages(cluster, table, limit):
    process, found, before = cluster.processes[0], [], None
    while not found or before is not None:
        reading = process.loop.create_task(process.worker.rejected(table, before, limit))
        cluster.run(1)
        page = reading.result()
        found.append([(each.place, json.loads(each.text)) for each in page.records])
        before = page.next
    return found


def test_each_table_gets_its_own_however_far_apart_they_are(script, monkeypatch):
    monkeypatch.setattr(rejected_topic, "MOST_SCANNED", 16)
    cluster = script(TABLES)
    cluster.run(2)
    assert pages(cluster, "xs", 5) == [[]]
    sent = [{"x": "a"} if n in (0, 1, 2, 50, 58) else {"y": f"b{n}"} for n in range(60)]
    cluster.send(*sent)
    cluster.run(2)
    for table, field in ("xs", "x"), ("ys", "y"):
        own = [(f"input partition 0 offset {n}", r) for n, r in enumerate(sent) if field in r]
        for limit in 1, 4, 100:
            found = pages(cluster, table, limit)
            assert [each for page in found for each in page] == own[::-1]
            assert max(map(len, found)) <= min(limit, 16)


def test_a_record_that_was_logged_again_comes_once_and_a_strangers_not_at_all(script):
    cluster = script(TABLES)
    cluster.send({"x": "a"}, {"x": "b"})
    cluster.run(2)
    (log,) = cluster.brokers.topic(cluster.names.rejected).partitions
    for letter in [*log.records]:
        log.append([letter._replace(offset=log.end)])
    log.append([Record(log.end, b"no headers")])
    assert pages(cluster, "xs", 10) == [
        [("input partition 0 offset 1", {"x": "b"}), ("input partition 0 offset 0", {"x": "a"})]
    ]
