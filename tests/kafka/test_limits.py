"""Real workers under what used to take a job down: large states, hung code and too little memory.

A cap is on the worker's address space, so that a worker which passes it fails at once.
"""

import contextlib
import json
import re
import signal
import socket
import sys
import time
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from harness import eventually

from streamagg import Client, StreamaggError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

CAPPED = """
import resource, runpy
resource.setrlimit(resource.RLIMIT_AS, ({mib} << 20,) * 2)
runpy.run_module("streamagg", run_name="__main__")
"""
JOB = """
import operator, re, sys, time, uuid
from streamagg import Fold, Topic
from streamagg.cli import stopping
from streamagg.runtime import watchdog

watchdog.HUNG_SECONDS = stopping.FROZEN_SECONDS = 3

def seq(state, x):
    {seq}

topic = Topic({topic!r})
topic.table("count", by="k", select="n=count()")
topic.table("own", by="k", select=dict(x=Fold(0, seq, operator.add, {result}, field="x")))
"""


def capped(mib):
    return [sys.executable, "-c", CAPPED.format(mib=mib)]


def peak_mib(worker):
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) >> 10


def cpu_seconds(worker):
    return float(re.search(r"^process_cpu_seconds_total (\S+)", metrics(worker), re.M)[1])


def metrics(worker):
    with urllib.request.urlopen(worker.url + "/metrics", timeout=30) as response:
        return response.read().decode()


def summaries(worker):
    with Client(worker.url) as client:
        return {table.name: table for table in client.tables()}


def ask_and_read_nothing(worker, path):
    url = urlsplit(worker.url)
    connection = socket.create_connection((url.hostname, url.port))
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: {url.netloc}\r\n\r\n".encode())
    return connection


def many_keys(count, start=0):
    return (b'{"k": "key %d", "t": 1700000000}' % n for n in range(start, start + count))


def send_many(kafka, topic, values):
    kafka.send(topic, values, producer=kafka.producer(queue_buffering_max_messages=0))


@pytest.fixture
def own(kafka, topic, tmp_path):
    """Starts a worker with a table `count`, and a table `own` whose `seq` has this body."""
    kafka.create(topic)

    def start(seq, *flags, result=None):
        (file := tmp_path / "job.py").write_text(JOB.format(topic=topic, seq=seq, result=result))
        return kafka.worker("--job", file, *flags)

    return start


@pytest.mark.parametrize("fault", ["sys.exit(0)", "uuid.uuid4()"])
def test_a_stopped_table_is_named_everywhere_and_goes_on_once_mended(kafka, topic, own, fault):
    ratio = "lambda total: 12 // total"
    worker = own(f"return state + x if x != 3 else {fault}", result=ratio)
    kafka.send(topic, [{"k": "a", "x": 1}, {"k": "z", "x": 0}])
    assert worker.table("own").rows == [{"k": "a", "x": 12}, {"k": "z", "x": None}]
    worker.says(r"in table 'own', column 'x' has a null: .*ZeroDivisionError.* k='z'")
    assert re.search(r'failed_results_total\{column="x",table="own".*\} [1-9]', metrics(worker))

    kafka.send(topic, [{"k": "a", "x": 3}])
    with pytest.raises(StreamaggError, match=r"'own' has stopped.*k='a', at offset 2 of") as caught:
        worker.table("own")
    cause = str(caught.value)
    assert cause in kafka.run("status", "--url", worker.url).stdout
    assert f'streamagg_stopped_info{{cause="{cause}"' in metrics(worker)
    assert re.search(r'streamagg_stopped\{shard="0",table="own".*\} 1', metrics(worker))
    worker.says(re.escape(cause))
    kafka.send(topic, [{"k": "a", "x": 2}])
    assert worker.table("count")["a"]["n"] == 3
    assert worker.get("/readyz")[0] == 200

    assert worker.stop() == 0
    mended = own("return state + x", result=ratio)
    mended.says("shard 0 is live")
    eventually(lambda: summaries(mended)["own"].status == "live")
    assert mended.table("own")["a"]["x"] == 2


def test_a_collection_of_300_megabytes_is_emitted_as_too_large(kafka, topic):
    kafka.create(topic)
    producer = kafka.producer(compression_type="zstd")
    kafka.send(topic, ({"x": f"{n:10000}"} for n in range(30_000)), producer=producer)
    select = "--agg", "all=collect(x)", "--agg", "n=count()"
    worker = kafka.worker("--topic", topic, *select, command=capped(4000))
    worker.says("shard 0 is live")
    eventually(lambda: summaries(worker)["result"].position[0] == 30_000)
    results = f"streamagg.{topic}.result"
    eventually(lambda: kafka.results(results) == {(): {"too_large": True}})
    assert worker.table().row == {"all": None, "n": 30_000}
    worker.says(r"column 'all' has a null: .*over the limit of 256 MiB")
    assert worker.stop() == 0


def test_dead_letters_take_little_memory(kafka, topic, counting):
    kafka.create(topic)
    kafka.create(rejected := f"streamagg.{topic}.rejected", compression_type="zstd")
    producer = kafka.producer(compression_type="zstd", linger_ms=100)
    kafka.send(topic, [b"x" * 50_000] * 15_000, producer=producer)
    worker = counting()
    assert worker.table().rejected == kafka.spans(rejected)[0][1] == 15_000
    assert peak_mib(worker) < 400


def test_clients_that_do_not_read_take_bounded_memory(kafka, topic, counting):
    kafka.create(topic)
    send_many(kafka, topic, many_keys(200_000))
    worker = counting("--query-memory", "200MB")
    worker.table("result", "key 1")
    before, slowest = peak_mib(worker), 0
    with contextlib.ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(ask_and_read_nothing(worker, "/tables/result?limit=100000"))
        for _ in range(20):
            began = time.monotonic()
            assert worker.get("/healthz")[0] == 200
            slowest = max(slowest, time.monotonic() - began)
            time.sleep(0.5)
    assert peak_mib(worker) - before < 400
    assert slowest < 5


def test_a_query_whose_caller_has_gone_stops_and_holds_up_no_other(kafka, topic, counting):
    kafka.create(topic)
    send_many(kafka, topic, many_keys(100_000))
    worker = counting("--time", "t", "--window", "1h", "--every", "1s", "--no-emit")
    worker.table("result", "key 1")
    with ask_and_read_nothing(worker, "/tables/result?top=1"):
        time.sleep(0.5)
        assert len(worker.table("result", "key 2", timeout=2)) == 3600
    time.sleep(0.5)
    before = cpu_seconds(worker)
    time.sleep(3)
    assert cpu_seconds(worker) - before < 1


def test_a_batch_that_unpacks_past_the_limit_waits_for_a_higher_one(
    kafka, topic, counting, monkeypatch
):
    kafka.create(topic)
    kafka.send(topic, [{"k": "a"}])
    large = {"message_max_bytes": 10**9, "batch_size": 10**9, "linger_ms": 10_000}
    producer = kafka.producer(compression_type="zstd", **large)
    value = json.dumps({"k": "a", "padding": " " * 10**6}).encode()
    kafka.send(topic, [value] * 800, producer=producer)
    worker = counting()
    worker.says(r"has stopped: the batch at offsets 1 to 800 .* more than 256 MiB.*_MIB=1024")
    assert peak_mib(worker) < 600
    assert worker.stop() == 0
    monkeypatch.setenv("STREAMAGG_BATCH_MIB", "1024")
    (worker := counting()).says("shard 0 is live")
    eventually(lambda: summaries(worker)["result"].status == "live")
    assert worker.table().rows == [{"k": "a", "n": 801}]


def test_a_users_large_state_is_counted(kafka, topic, own):
    worker = own("return [str(n) for n in range(x)]", "--no-emit", result="len")
    kafka.send(topic, [{"k": "a", "x": 800_000}])
    assert worker.table("own")["a"]["x"] == 800_000
    assert 40e6 < summaries(worker)["own"].state_bytes < 60e6


def test_running_out_of_memory_is_said_plainly_and_loses_nothing(kafka, topic, counting):
    kafka.create(topic)
    flags = "--topic", topic, "--by", "k", "--agg", "n=count()", "--agg", "collect(k)", "--no-emit"
    (worker := kafka.worker(*flags)).table()
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    idle = int(re.search(r"VmPeak:\s+(\d+)", status)[1]) >> 10
    worker.stop()
    (worker := kafka.worker(*flags, command=capped(idle + 150))).table()
    send_many(kafka, topic, many_keys(3_000_000))
    assert worker.ends() == 1
    assert "out of memory. Nothing is lost" in worker.log
    assert not re.search("ignoring|has stopped|rejected", worker.log)
    (worker := kafka.worker(*flags)).table("result", "key 1")
    summary = summaries(worker)["result"]
    assert (summary.rows, summary.rejected) == (3_000_000, 0)


def test_near_its_memory_a_worker_stops_taking_input_and_goes_on_answering(kafka, topic, own):
    seq = "return b'x' * x"
    worker = own(seq, "--memory", "500MB", "--no-emit", result="len")
    kafka.send(topic, [{"k": -1, "x": 7}])
    worker.table("own")
    for start in range(0, 8000, 200):
        kafka.send(topic, ({"k": k, "x": 100_000} for k in range(start, start + 200)))
    worker.says(r"near its --memory of \d+ MiB, so it takes no input.* largest table is 'own'")

    def stands_still():
        """At first it goes on now and then, as the allocator hands memory back."""
        before = summaries(worker)["own"].position
        time.sleep(8)
        return summaries(worker)["own"].position == before

    eventually(stands_still, 120)
    assert worker.table("own", -1, fresh=False).row["x"] == 7
    assert summaries(worker)["own"].lag > 0
    assert re.search(r"streamagg_memory_full\{.*\} 1", metrics(worker))
    assert worker.get("/readyz")[0] == 200
    assert peak_mib(worker) < 500
    assert worker.stop() == 0
    assert len(own(seq, "--no-emit", result="len").table("own")) == 8001


@pytest.mark.parametrize("hanging", ["seq", "result"])
def test_hung_code_shows_in_the_probes_and_the_log_and_sigterm_ends_it(kafka, topic, own, hanging):
    if hanging == "seq":
        worker = own("time.sleep(1e6)")
    else:
        worker = own("return x", result="lambda x: time.sleep(1e6)")
    worker.table("count")
    assert worker.get("/healthz")[0] == worker.get("/readyz")[0] == 200
    kafka.send(topic, [{"k": "a", "x": 1}])
    worker.says(r'has not returned in \d+ s.*\n  File ".*job.py", line \d+.*\n.*time.sleep\(1e6\)')
    for probe in "/healthz", "/readyz":
        status, body = worker.get(probe)
        assert (status, "has not returned" in body["error"]) == (503, True)
    worker.send(signal.SIGTERM)
    assert worker.process.wait(15) == 0


def test_code_that_hangs_with_the_interpreter_ends_the_worker_with_its_stack(kafka, topic, own):
    worker = own("return re.match('(a+)+b', 'a' * 99)")
    worker.table("count")
    kafka.send(topic, [{"k": "a", "x": 1}])
    assert worker.ends() == -signal.SIGVTALRM
    assert re.search(r'job.py", line \d+ in seq', worker.log)


def test_slow_code_moves_the_position_within_seconds(kafka, topic, own):
    kafka.send(topic, [{"k": "a", "x": 1}] * 50_000)
    worker = own("return time.sleep(0.002) or state + x")
    worker.says("shard 0 is live")
    for _ in range(2):
        at = worker.table("own", fresh=False).position.get(0, 0)
        answer = worker.table("own", fresh=False, at_least=f"0:{at + 1}", timeout=10)
        assert answer["a"]["x"] == answer.position[0] < 50_000
    assert worker.get("/healthz")[0] == 200


def test_a_deleted_topic_of_dead_letters_is_made_again(kafka, topic, counting):
    kafka.create(topic)
    kafka.send(topic, [b"bad"])
    (worker := counting()).table()
    kafka.delete(rejected := f"streamagg.{topic}.rejected")
    kafka.send(topic, [b"worse", {"k": "a"}])
    assert (worker.table().rows, worker.table().rejected) == ([{"k": "a", "n": 1}], 2)
    assert [message.value() for message in kafka.read(rejected)] == [b"worse"]
