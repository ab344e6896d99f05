"""Workers whose tables differ, side by side."""

import weakref

import pytest

from streamagg import UsageError, Window
from streamagg.job.position import EARLIEST, LATEST, BehindError, Position

OLD = {"old": {"select": "n=count()"}}
NEW = {**OLD, "new": {"by": "k", "select": "n=count()"}}


def status(process, name):
    return process.worker.joined.status(name, Position({0: 1 << 30}))


def replace(job, process, tables, **settings):
    job.start(tables, **settings)
    job.stop(process)
    job.run(2)
    assert not process.alive
    return job.processes[-1]


def test_an_added_table_is_paused_until_every_worker_has_it(script):
    job = script(OLD)
    job.send(*[{"k": "a"}] * 3)
    job.start(NEW)
    old, new = job.processes
    assert job.ask(old, "old") == job.ask(new, "old") == [{"n": 3}]
    with pytest.raises(
        BehindError, match=f"'new' is paused until every .* lack it now: {old.url}$"
    ):
        job.ask(new, "new", fresh=False)
    job.stop(old)
    assert job.ask(new, "new", fresh=False, timeout=3) == [{"k": "a", "n": 3}]
    assert not job.exits


def test_a_table_that_is_building_is_not_served(script):
    job = script(OLD)
    job.send(*[{"k": "a"}] * 3)
    job.settle()
    job.brokers.unread = {0}
    new = replace(job, job.processes[0], NEW)
    assert job.ask(new, "old") == [{"n": 3}]
    with pytest.raises(BehindError, match="'new' is still building, and has 3 offsets to go"):
        job.ask(new, "new", fresh=False)


def test_a_table_that_is_rolled_back_is_carried_and_needs_no_input_again(script):
    job = script(NEW, standbys=1)
    job.send({"k": "stored"})
    job.run(1)
    job.request_checkpoints()
    job.run(1)
    job.send({"k": "only in a partial"})
    job.settle()
    job.brokers.input[0].trim(2)
    old = job.processes[0]
    for _ in range(3):
        old = replace(job, old, OLD)
        job.send({"k": "meanwhile"})
        job.run(1)
        job.request_checkpoints()
        job.run(1)
    assert job.brokers.partition(job.names.partials, 0).records == []
    new = replace(job, old, NEW)
    rows = {row["k"]: row["n"] for row in job.ask(new, "new", fresh=False)}
    assert rows == {"stored": 1, "only in a partial": 1, "meanwhile": 3}
    assert {row["k"]: row["n"] for row in job.results("new")} == rows
    assert not job.exits


def test_records_that_expire_during_a_pause_are_missing_from_that_table_alone(script):
    job = script(NEW)
    job.send({"k": "a"})
    job.settle()
    old = replace(job, job.processes[0], OLD)
    job.send(*[{"k": "a"}] * 4)
    job.settle()
    job.brokers.input[0].trim(3)
    replace(job, old, NEW)
    assert [(t.rows[0]["n"], t.missing) for t in map(job.table, NEW)] == [(5, 0), (3, 2)]
    assert "table 'new' may need were deleted" in job.last_warning
    assert not job.exits


def test_a_paused_table_closes_no_window(script):
    window = Window("1s", grace="0s", idle="1s")
    tables = {**OLD, "new": {"select": "n=count()", "time": "t", "window": window}}
    job = script(tables)
    job.start(OLD)
    job.send({"t": 1})
    job.run(30)
    job.send({"t": 1})
    job.stop(job.processes[1])
    job.run(10)
    assert [row["n"] for key, row in job.emitted("new") if row["final"]] == [2]


def test_workers_go_on_when_another_drops_one_of_their_tables(script):
    job = script(NEW)
    job.send({"k": "a"})
    job.run(3)
    first, copy = job.processes[0], job.processes[0].worker.shards[0].live
    job.owners = lambda members, count: members[:1] * count
    job.start(OLD, drop_tables=("new",))
    job.send({"k": "a"})
    assert job.ask(first, "old") == [{"n": 2}]
    with pytest.raises(UsageError, match="'new' was dropped or changed by another worker"):
        job.ask(first, "new")
    job.run(5)
    assert first.worker.shards[0].live is copy
    assert job.names.results("new") not in job.brokers.topics
    assert [row["n"] for _, row in job.emitted("old")] == [0, 1, 2]
    replace(job, job.processes[1], NEW)
    assert job.ask(first, "new") == [{"k": "a", "n": 2}]
    assert not job.exits


def test_a_worker_with_none_of_the_tables_is_refused(script):
    job = script(OLD)
    job.run(1)
    job.start({"new": NEW["new"]})
    (error,) = job.exits
    assert "has a table 'old' that this worker lacks" in str(error)
    assert status(job.processes[0], "old") == "live"


@pytest.mark.parametrize(("when", "n"), [(None, 2), (EARLIEST, 5), (LATEST, 1)])
def test_an_added_table_starts_where_it_is_told(script, when, n):
    job = script(OLD, start=LATEST)
    job.send(*[{"k": "a"}] * 3)
    job.run(1)
    job.send({"k": "a"})
    new = replace(job, job.processes[0], NEW, table_start=when)
    job.send({"k": "a"})
    assert (job.ask(new, "old"), job.ask(new, "new")) == ([{"n": 2}], [{"k": "a", "n": n}])


@pytest.mark.parametrize("restart", [False, True])
def test_a_dropped_table_leaves_memory_and_the_log_at_once(script, restart):
    job = script(NEW)
    job.send(*({"k": "large" * 100 + str(n)} for n in range(100)))
    job.settle()
    job.request_checkpoints()
    job.run(1)
    job.send({"k": "large"})
    job.settle()
    job.owners = lambda members, count: members[:1] * count
    state = weakref.ref(job.processes[0].worker.shards[0].live.merged("new").state)
    if restart:
        job.crash(job.processes[0])
    job.start(OLD, drop_tables=("new",))
    job.run(2)
    for topic in job.names.checkpoints, job.names.partials:
        assert not any(b"large" in each.value for each in job.brokers.partition(topic, 0).records)
    assert restart or state() is None
    assert job.table("old").row == {"n": 101}


def test_a_start_for_added_tables_does_not_apply_to_one_that_is_rebuilt(script):
    job = script(NEW)
    job.send({"k": "a"})
    job.settle()
    changed = {**OLD, "new": {"select": "n=count()"}}
    new = replace(job, job.processes[0], changed, drop_tables=("new",), table_start=LATEST)
    assert job.ask(new, "new") == [{"n": 1}]
