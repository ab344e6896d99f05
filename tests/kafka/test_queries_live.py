"""The manual's alert from end to end, and roll-ups over the shards of two workers."""

import json
import random
import shlex
import signal
import subprocess
import sys
import threading

import duckdb
import pyarrow as pa
from harness import Process, eventually
from manual import ROOT, blocks

ALERTS = ROOT / "docs/guides/alerts.md"


def test_the_manuals_alert_fires_and_clears_when_traffic_stops(kafka, topic, tmp_path):
    """Only the topic's name and the span are changed."""
    source = blocks(ALERTS, "python")[0].replace('"5m", every="10s"', '"15s", every="1s"')
    (job := tmp_path / "errors.py").write_text(source.replace('"requests"', repr(topic)))
    start, write, produce, watch = blocks(ALERTS, "sh")[0].replace("requests", topic).splitlines()
    assert start == "streamagg worker --job errors.py &"
    kafka.create(topic, 3)
    worker, results = kafka.worker("--job", job), f"streamagg.{topic}.errors"
    worker.table("errors")
    subprocess.run(write, shell=True, cwd=tmp_path, check=True)
    watcher = Process(*shlex.split(watch)[1:], "--url", worker.url)
    try:
        eventually(lambda: worker.get("/readyz")[0] == 200)
        kafka.run(*shlex.split(produce)[1:], cwd=tmp_path)
        watcher.says("null")
        assert watcher.log == blocks(ALERTS, "json")[0]
    finally:
        watcher.discard()
    eventually(lambda: kafka.results(results) == {})
    values = [each.value() and json.loads(each.value()) for each in kafka.read(results)]
    assert values == [{"route": "/pay", "n": 3, "rate": 1.0}, None]

    program = blocks(ALERTS, "py")[0].replace("requests", topic)
    command = [sys.executable, "-c", program.replace("localhost:9092", kafka.address)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        (timer := threading.Timer(60, follower.kill)).start()
        lines = [follower.stdout.readline() for _ in range(2)]
        timer.cancel()
        follower.kill()
    assert lines == ['fired {"route":"/pay","n":3,"rate":1.0}\n', 'cleared ["/pay"]\n']


def test_an_alert_that_clears_while_its_worker_is_dead_gets_its_tombstone(kafka, topic):
    flags = "--topic", topic, "--by", "k", "--agg", "total=sum(x)", "--having", "total > 0"
    kafka.create(topic)
    kafka.send(topic, [{"k": "a", "x": 1}, {"k": "b", "x": 1}, {"k": "c", "x": 0}])
    worker, results = kafka.worker(*flags, "--emit-every", "0.1"), f"streamagg.{topic}.result"
    worker.table()
    eventually(lambda: results in kafka.topics() and len(kafka.results(results)) == 2)
    worker.stop(signal.SIGKILL)
    kafka.send(topic, [{"k": "a", "x": -1}])
    worker = kafka.worker(*flags)
    assert worker.table().rows == [{"k": "b", "total": 1}]
    eventually(lambda: list(kafka.results(results)) == [("b",)])
    assert b'["c"]' not in [each.key() for each in kafka.read(results)]
    assert "3 rows" in kafka.run("verify", *flags, "--url", worker.url).stdout


def test_any_worker_rolls_up_the_shards_of_all(kafka, topic):
    choose = random.Random(0)
    log = [
        {
            "country": f"c{city % 7}",
            "city": f"t{city}",
            "user": choose.randrange(900),
            "t": 100 + n // 50,
        }
        for n, city in enumerate(choose.choices(range(300), k=6000))
    ]
    kafka.create(topic, 4)
    kafka.send(topic, log)
    flags = "--topic", topic, "--shards", 4, "--by", "country", "--by", "city", "--time", "t"
    flags += "--window", "1m", "--every", "20s", "--agg", "users=distinct(user)"
    workers = [kafka.worker(*flags, "--agg", "each=count() / users") for _ in range(2)]
    for worker in workers:
        worker.says(r"and shards \[\d, \d]")
    database = duckdb.connect()
    database.register("log", pa.Table.from_pylist(log))
    expected = database.sql(
        """SELECT country, count(DISTINCT "user") AS users, count(*) / users AS each
        FROM log WHERE city != 't7' GROUP BY ALL HAVING users > 550 ORDER BY country"""
    ).fetchall()
    assert 0 < len(expected) < 7
    for worker in workers:
        answer = worker.table(rollup="country", filter=["city != 't7'", "users > 550"])
        assert [tuple(row.values()) for row in answer] == expected
        assert answer.shards.keys() == {0, 1, 2, 3}
    flags = "c3", "--rollup", "", "--output", "csv", "--url", workers[0].url
    users = len({record["user"] for record in log if record["country"] == "c3"})
    assert kafka.run("query", "result", *flags).stdout.splitlines()[1].startswith(f"{users},")
