"""Starting, changing, checking and removing a job."""

import re
import signal
from datetime import UTC, datetime

import psutil
import pytest
from harness import eventually, http_get

from streamagg.engine import chunks
from streamagg.engine.messages import Envelope, unpack

JOB = """
import os
from streamagg import Fold, Topic

def add(total, record):
    return total + 100 // record["v"] + int(os.environ.get("SKEW", 0))

topic = Topic("{topic}")
topic.table("counts", by="k", select="n=count()")
topic.table("shares", by="k", select={{"total": Fold(0, add, lambda a, b: {comb})}})
"""


@pytest.fixture
def job(kafka, topic, tmp_path):
    kafka.create(topic, 2)
    kafka.send(topic, [{"k": "a", "v": 10}, {"k": "a", "v": 0}, {"k": "b", "v": 50}] * 2)
    (file := tmp_path / "job.py").write_text(JOB.format(topic=topic, comb="a + b"))
    return file


def test_an_added_table_is_filled_in_while_the_others_keep_their_state(kafka, topic, job):
    old = kafka.worker("--job", job, "--table", "counts")
    old.table("counts")
    _, end = kafka.spans(f"streamagg.{topic}._partials")[0]
    new = kafka.worker("--job", job)
    old.says("pausing table 'shares'")
    assert old.table("counts").rows == [{"k": "a", "n": 4}, {"k": "b", "n": 2}]
    done = kafka.run("verify", "--job", job, "--table", "shares", "--url", new.url, status=1)
    assert "paused" in done.stderr
    assert old.stop() == 0
    assert new.table("counts").rows == [{"k": "a", "n": 4}, {"k": "b", "n": 2}]
    shares = new.table("shares")
    assert shares.rows == [{"k": "a", "total": 20}, {"k": "b", "total": 4}]
    assert shares.rejected == 2
    assert "misspelt" not in new.log
    assert re.match(r"ZeroDivisionError: .* \(job.py:6\)", shares.rejects[0].cause)
    later = kafka.read(f"streamagg.{topic}._partials")[end:]
    sent = [unpack(chunks.parse(message.value()).data, Envelope) for message in later]
    assert {partial.table.split("@")[0] for each in sent for partial in each.partials} == {"shares"}


def test_a_changed_table_is_refused_until_it_is_dropped(kafka, topic, job):
    worker = kafka.worker("--job", job)
    worker.table("counts")
    eventually(lambda: kafka.results(f"streamagg.{topic}.counts"))
    worker.stop()

    def refusal(*flags):
        return kafka.run("worker", "--port", 0, "--job", job, *flags, status=2).stderr

    lacking = kafka.worker("--job", job, "--table", "counts")
    lacking.says("lacks the job's table 'shares', which is paused .* --drop-table shares")
    lacking.stop()
    assert "the job has 1 shards, not 2" in refusal("--shards", 2)
    changed = "--table", "shares", "--name", "counts", "--by", "v", "--agg", "n=count()"
    assert "by: was k=k, is now v=v" in refusal(*changed)
    worker = kafka.worker("--job", job, *changed, "--drop-table", "counts")
    rows = {(v,): {"v": v, "n": 2} for v in (0, 10, 50)}
    assert worker.table("counts").rows == list(rows.values())
    eventually(lambda: kafka.results(f"streamagg.{topic}.counts") == rows)


def test_verify_fails_on_a_difference(kafka, job, monkeypatch):
    worker = kafka.worker("--job", job, "--shards", 3)
    worker.table("shares")
    verify = "verify", "--job", job, "--url", worker.url
    assert "shares: equals the log at 0:3,1:3, in 2 rows" in kafka.run(*verify).stdout
    monkeypatch.setenv("SKEW", "1")
    said = kafka.run(*verify, status=1).stdout
    assert "counts: equals" in said
    assert 'it has {"k":"a","total":20}, and the log gives {"k":"a","total":22}' in said


def test_verify_goes_on_past_a_table_whose_input_has_expired(kafka, topic, job):
    old = kafka.worker("--job", job, "--table", "counts")
    old.table("counts")
    assert old.stop() == 0
    kafka.trim(topic, 0, 1)
    worker = kafka.worker("--job", job)
    worker.table("shares")
    done = kafka.run("verify", "--job", job, "--url", worker.url, status=1)
    assert "cannot verify 'counts': partition 0" in done.stderr
    assert "shares: equals the log" in done.stdout


def test_reset_removes_the_job_and_nothing_else(kafka, topic, job):
    worker = kafka.worker("--job", job)
    worker.table("counts")
    assert re.search(
        r"shares +\w+ +2 +[\d.]+ kB +0 +2 +0", kafka.run("status", "--url", worker.url).stdout
    )
    assert "still has workers" in kafka.run("reset", "--job", job, "--yes", status=1).stderr
    worker.stop()
    kafka.create(f"streamagg.{topic}.mine")
    before = {name for name in kafka.topics() if topic in name}
    kafka.run("reset", "--topic", topic, input="n\n", status=1)
    assert before <= kafka.topics().keys()
    kafka.run("reset", "--topic", topic, input="y\n")
    eventually(lambda: before & kafka.topics().keys() == {topic, f"streamagg.{topic}.mine"})


def test_a_new_job_starts_where_it_is_told(kafka, topic, counting):
    kafka.create(topic)
    now = int(datetime.now(UTC).timestamp())
    for name, age in ("old", 7200), ("recent", 60):
        kafka.send(topic, [{"k": name}], timestamp=(now - age) * 1000)
    hour_ago = datetime.fromtimestamp(now - 3600, UTC).isoformat()
    latest, timed = (
        counting("--app", "a", "--from", "latest"),
        counting("--app", "b", "--from", hour_ago),
    )
    assert latest.table().rows == []
    kafka.send(topic, [{"k": "new"}])
    assert [row["k"] for row in latest.table()] == ["new"]
    assert [row["k"] for row in timed.table()] == ["new", "recent"]


def test_unsafe_topics_are_refused(kafka, topic, counting):
    kafka.create(topic, cleanup_policy="compact")
    kafka.create(f"streamagg.{topic}._partials")
    compacted = counting()
    assert compacted.ends() == 1
    assert "--allow-compacted" in compacted.log
    expiring = counting("--allow-compacted")
    assert expiring.ends() == 1
    assert "holds the job's state, so it needs retention.ms=-1" in expiring.log


def test_a_comb_that_raises_stops_its_table_alone(kafka, topic, job):
    job.write_text(JOB.format(topic=topic, comb="1 // 0"))
    worker = kafka.worker("--job", job)
    worker.says("'shares' has stopped.*ZeroDivisionError")
    assert worker.table("counts").rows == [{"k": "a", "n": 4}, {"k": "b", "n": 2}]


def test_an_old_worker_says_that_a_table_was_dropped(kafka, job):
    old = kafka.worker("--job", job)
    old.table("shares")
    kafka.worker("--job", job, "--table", "counts", "--drop-table", "shares").table("counts")
    for route in "", "/changes", "/rows.csv", "/rows.arrow", "/metrics":
        status, body = old.get(f"/tables/shares{route}")
        assert (status, "was dropped or changed by another" in body["error"]) == (404, True)
    assert [table["name"] for table in old.get("/tables")[1]["tables"]] == ["counts"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_processes_share_the_work_and_end_together(kafka, job, how):
    parent = kafka.worker("--job", job, "--shards", 2, "--processes", 2)
    parent.says(r"(?s)(partitions \[\d] and shards \[\d].*){2}")
    for url in re.findall(r"serving at (\S+)", parent.log):
        assert http_get(f"{url}/tables/counts?fresh=true&top=1")[1]["rows"] == [{"k": "a", "n": 4}]
    children = psutil.Process(parent.process.pid).children()
    assert len(children) == 2
    assert parent.stop(how) == (0 if how == signal.SIGTERM else -how)
    eventually(
        lambda: not any(c.is_running() and c.status() != psutil.STATUS_ZOMBIE for c in children)
    )


def test_a_missing_topic_does_not_hold_up_the_tables_of_another(kafka, job):
    job.write_text(job.read_text() + 'other = Topic("absent")\nother.table("n", select="count()")')
    worker = kafka.worker("--job", job)
    assert worker.table("counts")["b"]["n"] == 2
    assert worker.get("/tables/n?timeout=0")[0] == worker.get("/readyz")[0] == 503


def test_a_recreated_partials_topic_stops_the_worker(kafka, topic, job):
    worker = kafka.worker("--job", job)
    worker.table("counts")
    eventually(lambda: len(kafka.read(f"streamagg.{topic}._control")) > 2)  # its second report
    worker.stop()
    kafka.delete(f"streamagg.{topic}._partials")
    worker = kafka.worker("--job", job)
    assert worker.ends() == 1
    assert "_partials' was re-created or truncated" in worker.log
