"""Windows on a real broker. They last hours, so that no idle clock closes one during a test."""

import json
import time
from urllib.parse import quote

from harness import eventually
from manual import typed
from window_oracle import Spans, brute_force, spelt

HOUR = 3600
SPANS = Spans(size=2 * HOUR, every=HOUR, grace=HOUR // 2)
JOB = """
from streamagg import Topic, Window

topic = Topic("{topic}")
for name, more in {tables}.items():
    window = Window("2h", every="1h", grace="30m", **more)
    topic.table(name, by="k", select=["total=sum(x)", "all=collect(x)"], time="t", window=window)
"""
# A fetch brings one batch, and each is sent on at once, so that a short log is a long backlog.
CRAWLING = """
from streamagg.worker.processor import processing
from streamagg.worker import fetching

fetching._RESPONSE_BYTES = 1
processing._PAUSE = processing._PAUSE_FOR_COST = 0
"""


class Log:
    """A topic, and what has been sent to each of its partitions."""

    def __init__(self, kafka, topic, partitions):
        self._kafka, self._topic, self.records = kafka, topic, [[] for _ in range(partitions)]
        self._producer = kafka.producer(batch_num_messages=1)
        kafka.create(topic, partitions)

    def send(self, partition, *hours):
        sent = sum(map(len, self.records))
        new = [
            {"t": round(hour * HOUR), "k": "abcd"[n % 4], "x": n}
            for n, hour in enumerate(hours, sent)
        ]
        self._kafka.send(self._topic, new, partition=partition, producer=self._producer)
        self.records[partition] += new


def job_file(folder, topic, **tables):
    (file := folder / "job.py").write_text(JOB.format(topic=topic, tables=tables))
    return file


def rows_of(answer):
    return answer.rows, answer.late


def printed(*arguments, status=0):
    done = typed(*arguments, "--output=jsonl")
    assert done.exit_code == status, done.output
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_windows_close_and_every_way_of_reading_them_agrees(kafka, topic, tmp_path):
    log, job = Log(kafka, topic, 3), job_file(tmp_path, topic, held={}, idle={"idle": "200ms"})
    log.send(0, 0.1, 1.2, 0.9, 5.1, 1.5, 4.6)  # 1.5 is late
    log.send(1, 0.2, 2.7)
    worker = kafka.worker("--job", job, "--shards", 2)

    # An empty partition holds every window open, unless it may be idle, as may a quiet one.
    rows, late = brute_force(SPANS, log.records)
    assert (late, any(row["final"] for row in rows)) == (1, False)
    assert rows_of(worker.table("held")) == (rows, late)
    excused = [row | {"final": row["window_end"] <= spelt(4 * HOUR)} for row in rows]
    eventually(lambda: worker.table("idle").rows == excused)
    log.send(2, 3.6)
    rows, late = brute_force(SPANS, log.records)
    assert {row["window_end"] for row in rows if row["final"]} == {spelt(HOUR), spelt(2 * HOUR)}
    assert rows_of(worker.table("held")) == (rows, late)

    # A new worker knows how far each partition's time had come, and a far time moves none.
    assert worker.stop() == 0
    worker = kafka.worker("--job", job)
    worker.table("held")
    log.send(0, 2.2)
    kafka.send(topic, [{"t": time.time() + 2 * HOUR, "k": "a", "x": 1}] * 3)
    log.send(1, 2.8)
    rows, late = brute_force(SPANS, log.records)
    answer = worker.table("held")
    assert (answer.rows, answer.late, late, answer.rejected) == (rows, 2, 2, 3)
    assert "--max-ahead" in answer.rejects[0].cause
    eventually(
        lambda: [r for _, r in sorted(kafka.results(f"streamagg.{topic}.held").items())] == rows
    )

    def starting(*hours):
        return [row for row in rows if row["window_start"] in [spelt(h * HOUR) for h in hours]]

    query = "query", "held", "--url", worker.url
    assert printed(*query, "--since", spelt(HOUR), "--until=1970-01-01T03:00") == starting(1, 2)
    assert printed(*query, "--latest") == starting(4)
    for since in "1970-01-01T05:00:00+01:00", quote("1970-01-01T05:00:00+01:00"):
        assert worker.get(f"/tables/held?since={since}")[1]["rows"] == starting(4, 5)
    verdicts = typed("verify", "--job", job, "--url", worker.url, "--broker", kafka.address)
    assert (verdicts.exit_code, verdicts.stdout.count("equals the log")) == (0, 2)

    (dump := tmp_path / "t.dump").write_text(typed("dump", topic, "--broker", kafka.address).stdout)
    assert printed("replay", dump, "--job", job, "--table=held", status=3) == rows


def test_replaying_a_topic_leaves_nothing_behind(kafka, topic, tmp_path):
    def everything():
        groups = kafka.admin.list_consumer_groups().result()
        assert not groups.errors
        return {*kafka.topics(), *(group.group_id for group in groups.valid)}

    log, job = Log(kafka, topic, 2), job_file(tmp_path, topic, t={})
    log.send(0, 0.5, 4.5, 0.6)
    log.send(1, 1.5, 3.5)
    before, spans = everything(), kafka.spans(topic)
    replay = "replay", "--job", job, "--broker", kafka.address, "--topic"
    assert printed(*replay, topic) == brute_force(SPANS, log.records)[0]
    assert "there is no topic" in typed(*replay, f"{topic}-misspelt").stderr
    assert (everything() - before, kafka.spans(topic)) == (set(), spans)


def test_final_rows_are_emitted_alone_and_then_dropped(kafka, topic, tmp_path):
    """Partition 0 is far ahead at once. Were 1 idle with its backlog, its records would be late."""
    log, results = Log(kafka, topic, 2), f"streamagg.{topic}.t"
    log.send(0, 20.2)
    log.send(1, *(n / 4 for n in range(81)))
    job = job_file(tmp_path, topic, t={"idle": "0s", "keep": "3h"})
    (crawling := tmp_path / "crawling.py").write_text(job.read_text() + CRAWLING)
    worker = kafka.worker("--job", crawling, "--emit-final", "--emit-every=50ms")
    kept, _ = brute_force(SPANS._replace(keep=3 * HOUR), log.records)
    assert rows_of(worker.table("t")) == (kept, 0)

    def by_key(rows):
        return {(row["window_start"], row["k"]): row for row in rows if row["final"]}

    ever = by_key(brute_force(SPANS, log.records)[0])
    assert 0 < len(by_key(kept)) < min(len(kept), len(ever))
    eventually(lambda: kafka.results(results) == by_key(kept))
    values = [json.loads(each.value()) for each in kafka.read(results) if each.value()]
    assert [row for row in values if not row["final"]] == []
    assert by_key(values) == ever

    # As from a stalled worker that wakes: a row of a window that the table has forgotten.
    kafka.send(results, [{"total": 1}], key=json.dumps([spelt(0), "stray"]).encode())
    eventually(lambda: kafka.results(results) == by_key(kept))
    verdict = typed("verify", "--job", job, "--url", worker.url, "--broker", kafka.address)
    assert (verdict.exit_code, "equals the log" in verdict.stdout) == (0, True)
