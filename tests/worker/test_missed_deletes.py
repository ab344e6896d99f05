"""A compacted topic forgets its tombstones, and a table of upserts must notice."""

import itertools
import json

import pytest

from streamagg.testing.simulation.partitions import Record

TABLES = {"result": {"by": "k", "select": "n=count()"}}
COMPACTED = {"cleanup.policy": "compact", "delete.retention.ms": "20000"}


@pytest.fixture
def job(script):
    job = script(TABLES, reads={"upsert": True}, config=COMPACTED)
    put(job, a="a", b="b")
    job.run(2)
    assert len(job.results()) == 2
    return job


def put(job, **groups):
    (log,) = job.brokers.input
    for key, group in groups.items():
        log.append([Record(log.end, group and json.dumps({"k": group}).encode(), key.encode())])


def clean(job, *, tombstones):
    (log,) = job.brokers.input
    log.compact()
    log.records = [record for record in log.records if record.value or not tombstones]


def build(job):
    return job.processes[0].worker.joined.definition.tables["result"].since


@pytest.mark.parametrize("back", ["wake", "restart"])
def test_a_job_that_was_away_too_long_builds_the_table_again(job, back):
    job.freeze(job.processes[0])
    put(job, a=None, c="c")
    job.run(21)
    clean(job, tombstones=True)
    getattr(job, back)(job.processes[0])
    job.settle()
    job.run(3)
    assert job.table("result").rows == job.results() == [{"k": "b", "n": 1}, {"k": "c", "n": 1}]
    assert (b'["a"]', None) in job.emitted()
    assert (build(job), job.exits) == (2, [])


@pytest.mark.parametrize(("idle", "away", "compacted"), [(60, 10, True), (0, 60, False)])
def test_it_does_not_if_it_was_only_idle_or_nothing_was_cleaned(job, idle, away, compacted):
    job.run(idle)
    job.freeze(job.processes[0])
    put(job, a="x")
    put(job, a=None, c="c")
    job.run(away)
    if compacted:
        clean(job, tombstones=False)
    job.wake(job.processes[0])
    job.settle()
    assert [row["k"] for row in job.table("result")] == ["b", "c"]
    assert build(job) == 1


def test_a_retention_too_short_for_any_build_gives_a_warning_and_no_endless_loop(script):
    job = script(TABLES, reads={"upsert": True}, config=COMPACTED | {"delete.retention.ms": "0"})
    ticks = itertools.count()
    job.now = lambda: next(ticks)
    job.brokers.fetch_size = lambda topic, _, backlog: 2 if topic == "input" else backlog
    for key in range(20):
        put(job, **{str(key): "old"})
        put(job, **{str(key): "new"})
    clean(job, tombstones=False)
    job.run(5)
    assert (job.table("result").rows, build(job)) == ([{"k": "new", "n": 20}], 2)
    assert "Raise the topic's delete.retention.ms" in job.last_warning


def test_time_away_in_the_middle_of_a_build_is_not_taken_for_a_slow_build(job):
    def away(**groups_after_cleaning):
        job.run(21)
        clean(job, tombstones=True)
        put(job, **groups_after_cleaning)
        job.wake(job.processes[0])
        job.run(3)

    def one_at_a_time(topic, _, backlog):
        is_held = build(job) == 2 and backlog <= 3 and job.scheduler.time < 30
        return backlog if topic != "input" else 0 if is_held else 1

    job.brokers.fetch_size = one_at_a_time
    job.freeze(job.processes[0])
    put(job, a=None, c="c")
    away(d="d", b=None, e="e")
    assert (build(job), job.table("result").position) == (2, {0: 4})
    job.freeze(job.processes[0])
    away()
    job.settle()
    assert ([row["k"] for row in job.table("result")], build(job)) == (["c", "d", "e"], 3)


def test_a_topic_that_was_made_again_is_still_noticed(job):
    job.freeze(job.processes[0])
    job.brokers.input[0].records, job.brokers.input[0].end = [], 0
    put(job, x="x", y="y", z="z")
    job.restart(job.processes[0])
    job.run(3)
    assert "re-created or truncated" in str(job.exits[0])


@pytest.mark.parametrize("reads", [{"upsert_key": "k"}, {}])
def test_a_compacted_topic_needs_upserts_by_its_own_keys(script, reads):
    job = script(TABLES, reads=reads, config=COMPACTED, allow_compacted=bool(reads))
    job.run(1)
    assert "ive --upsert" in str(job.exits[0])
