"""Subscriptions, tokens and metrics across real workers."""

import signal
import urllib.request
from collections import Counter

from harness import eventually
from prometheus_client.parser import text_string_to_metric_families

from streamagg import Client


def metrics(worker):
    request = urllib.request.Request(f"{worker.url}/metrics", None, {"Authorization": "Bearer s3"})
    with urllib.request.urlopen(request) as response:
        families = text_string_to_metric_families(response.read().decode())
    return [sample for family in families for sample in family.samples]


def total(name, *workers):
    return sum(s.value for w in workers for s in metrics(w) if s.name == f"streamagg_{name}")


def test_a_subscriber_stays_exact_when_another_workers_shard_moves(kafka, topic, counting):
    kafka.create(topic, 2)
    ours, other = (counting("--shards", 2, "--token", "s3") for _ in "ab")
    for worker in ours, other:
        worker.says(r"and shards \[\d\]")
    expected, copy = Counter(), {}

    with Client(ours.url, token="s3") as client:
        feed = client.changes("result")

        def send_and_follow(keys):
            kafka.send(topic, [{"k": key} for key in keys])
            expected.update(keys)
            for event in feed:
                copy.update((row["k"], row["n"]) for row in event)
                if sum(event.position.values()) == expected.total() and not event.more:
                    break
            assert copy == expected

        send_and_follow(range(6000))
        send_and_follow([7, 7, 8])
        assert eventually(lambda: total("rows", ours, other) == 6000)
        assert 0 < total("rows", ours) < 6000
        assert total("records_total", ours, other) >= 6003
        assert total("checkpoint_age_seconds", ours) > 0
        assert ours.get("/tables")[0] == 401

        other.stop(signal.SIGKILL)
        send_and_follow(range(5000, 7000))
    assert "s3" not in ours.log + other.log
