"""Standbys and planned stops, under a group that notices nothing by itself."""

import asyncio
import gc
import weakref

import pytest

from streamagg import UnavailableError, Window
from streamagg.engine.combiner import Combiner
from streamagg.job.position import EARLIEST
from streamagg.tables import state

COUNT = {"result": {"by": "k", "select": "n=count()"}}


def pair(script, tables=COUNT, **settings):
    """The first owns the partition and the shard."""
    job = script(tables, **settings)
    job.owners = lambda members, count: members[:1] * count
    job.start(tables, **settings)
    job.run(1)
    return job, *job.processes


def test_a_standby_answers_and_folds_for_a_silent_owner_but_emits_only_as_the_owner(script):
    job, owner, standby = pair(script, standbys=1)
    job.send({"k": "a"})
    job.run(2)
    owner.kill()
    assert job.ask(standby, timeout=0) == [{"k": "a", "n": 1}]
    job.send({"k": "a"})
    assert job.ask(standby, timeout=1.2) == [{"k": "a", "n": 2}]
    job.run(5)
    assert job.results() == [{"k": "a", "n": 1}]
    job.rebalance()
    job.run(2)
    assert job.results() == [{"k": "a", "n": 2}]


def test_with_no_standby_the_same_queries_fail(script):
    job, owner, other = pair(script)
    owner.kill()
    with pytest.raises(UnavailableError):
        job.ask(other, timeout=1.2)


def test_nobody_seems_silent_while_the_brokers_are_away_or_to_a_worker_that_stalls(script):
    job, owner, standby = pair(script, standbys=1)
    job.brokers.away = True
    job.run(30)
    job.brokers.away, standby.loop.stalled = False, True
    job.run(0.6)
    standby.loop.stalled = False
    for _ in range(10):
        job.send({"k": "a"})
        job.run(0.2)
    assert [each.worker._duties.processing.records for each in (owner, standby)] == [10, 0]
    assert [each.worker.shards[0].role.reports for each in (owner, standby)] == [True, False]


def slow_restores(monkeypatch, job):
    """Returns a set of the processes that are held. Until it is emptied, no restore begins."""
    held, real = set(), job.brokers.offsets

    def offsets(topic, when, partitions):
        if held and topic == job.names.checkpoints and when == EARLIEST:
            raise UnavailableError("not now")
        return real(topic, when, partitions)

    monkeypatch.setattr(job.brokers, "offsets", offsets)
    return held


def test_a_worker_that_is_stopped_answers_until_its_successor_has_restored(script, monkeypatch):
    job, leaver, successor = pair(script)
    (held := slow_restores(monkeypatch, job)).add(successor)
    job.stop(leaver)
    for n in range(1, 6):
        job.send({"k": "a"})
        assert job.ask(successor, timeout=0.3) == [{"k": "a", "n": n}]
        job.run(2)
    assert leaver.alive
    held.clear()
    job.run(1)
    assert not leaver.alive
    assert job.ask(successor, timeout=0) == [{"k": "a", "n": 5}]


def test_an_old_owner_answers_until_the_new_one_has_restored_and_then_lets_go(script, monkeypatch):
    job, old, new = pair(script)
    (held := slow_restores(monkeypatch, job)).add(new)
    job.owners = lambda members, count: members[1:] * count
    job.rebalance()
    job.run(10)
    job.send({"k": "a"})
    assert job.ask(new, timeout=0.3) == [{"k": "a", "n": 1}]
    held.clear()
    job.run(1)
    assert (list(old.worker.shards), list(new.worker.shards)) == ([], [0])


@pytest.mark.parametrize("trouble", ["alone", "all at once", "no brokers", "a dead peer"])
def test_a_stop_does_not_wait_for_what_cannot_come(script, trouble):
    job, leaver, other = pair(script)
    if trouble in ("alone", "all at once"):
        job.stop(other)
        job.run(1 if trouble == "alone" else 0)
    elif trouble == "a dead peer":
        other.kill()
    job.brokers.away = trouble == "no brokers"
    job.stop(leaver)
    job.run({"a dead peer": 9, "no brokers": 3.1}.get(trouble, 0.1))
    assert not leaver.alive


def test_a_worker_that_has_left_leaves_nothing_in_the_control_topic(script):
    job, leaver, other = pair(script)
    job.stop(leaver)
    job.run(2)
    latest = {r.key: r.value for r in job.brokers.partition(job.names.control, 0).records}
    present = [key for key, value in latest.items() if value and "presence" in str(key)]
    assert [other.url in str(key) for key in present] == [True]


def test_a_standby_frees_old_windows_but_not_before_they_are_emitted(script):
    window = Window("1s", grace="0s", keep="0s")
    tables = {"result": {"select": "n=count()", "time": "t", "window": window}}
    job, owner, standby = pair(script, tables, standbys=1, emit_final=True)
    job.send(*({"t": t} for t in range(100)))
    job.run(8)
    assert len(standby.worker.shards[0].live.merged("result").state) == 1
    owner.kill()
    job.send(*({"t": t} for t in range(100, 200)))
    job.run(8)
    job.rebalance()
    job.run(3)
    assert len({key for key, row in job.emitted() if row and row["final"]}) == 199


def test_a_standby_is_not_trimmed_away_and_does_not_checkpoint_as_it_takes_over(
    script, monkeypatch
):
    job, owner, standby = pair(script, standbys=1, least_between_checkpoints=2000)
    copy, partials = standby.worker.shards[0].live, job.brokers.partition(job.names.partials, 0)
    for _ in range(3):
        standby.loop.stalled = True
        for _ in range(2):
            job.send({"k": "a"})
            job.run(0.1)
        job.request_checkpoints()
        job.run(0.1)
        standby.loop.stalled = False
        job.run(1)
    assert partials.start > 0
    for _ in range(40):
        job.send({"k": "a"})
        job.run(0.1)
    job.request_checkpoints()
    job.run(7)
    assert standby.worker.shards[0].live is copy
    monkeypatch.setattr(Combiner, "checkpoint", lambda _: pytest.fail("it checkpoints"))
    job.crash(owner)
    job.run(3)
    assert standby.worker.shards[0].role.owns
    assert not job.exits


def test_a_copy_that_is_behind_an_earlier_answer_is_passed_over(script, monkeypatch):
    job, owner, standby = pair(script, standbys=1)
    monkeypatch.setattr(standby.worker.shards[0], "_receive", lambda *_: asyncio.sleep(0))
    job.send({"k": "a"})
    assert job.ask(owner) == [{"k": "a", "n": 1}]
    assert job.ask(standby, fresh=False) == []
    assert job.ask(standby, fresh=False, seen=owner.gatherer.seen) == [{"k": "a", "n": 1}]
    assert job.ask(standby, fresh=False) == [{"k": "a", "n": 1}]


def test_a_standby_follows_an_owner_that_has_lost_the_checkpoint(script):
    job, owner, standby = pair(script, standbys=1)
    for _ in range(3):
        job.send({"k": "a"}, {"k": "a"})
        job.run(0.2)
        job.request_checkpoints()
        job.run(0.2)
    log = job.brokers.partition(job.names.checkpoints, 0)
    log.trim(log.end)
    job.send({"k": "a"})
    job.brokers.unread = {0}
    job.processes[0] = new = job.new_process(COUNT, standbys=1)
    job.crash(owner)
    job.run(2)
    job.brokers.unread = set()
    job.run(5)
    for process in new, standby:
        assert process.worker.shards[0].live.positions() == {"result": {0: 7}}


def test_an_idle_owner_replaces_a_lost_checkpoint_for_a_new_standby(script):
    job = script(COUNT, standbys=1)
    job.owners = lambda members, count: members[:1] * count
    for _ in range(3):
        job.send({"k": "a"})
        job.run(1)
        job.request_checkpoints()
        job.run(1)
    log = job.brokers.partition(job.names.checkpoints, 0)
    log.trim(log.end)
    job.start(COUNT, standbys=1)
    job.run(5)
    assert job.processes[1].worker.shards[0].live.positions() == {"result": {0: 3}}
    written = log.end
    job.run(30)
    assert log.end == written


def test_a_shard_that_restores_does_not_hold_up_its_workers_other_shards(script, monkeypatch):
    monkeypatch.setattr(state, "PIECE_ROWS", 1)
    job = script(COUNT, shards=2)
    job.owners = lambda members, count: [members[0], members[-1]][:count]
    job.start(COUNT)
    job.send(*({"k": n} for n in range(100)))
    job.settle()
    job.request_checkpoints()
    job.run(1)
    first, second = job.processes
    executor = first.worker.shards[0].executor

    async def slowly(self, function, *args, **named):
        async with self._turn:
            await asyncio.sleep(0.05)
            return function(*args, **named)

    monkeypatch.setattr(type(executor), "__call__", slowly)
    job.crash(second)
    job.run(0.5)
    job.send(*({"k": n} for n in range(100)))
    assert {row["n"] for row in job.ask(first, timeout=1.5)} == {2}
    assert (first.worker.shards[1].executor, first.worker.shards[1].live) == (executor, None)


def test_a_read_passes_from_a_copy_that_is_stuck_to_one_that_is_not(script, monkeypatch):
    job, _, standby = pair(script, standbys=1)
    monkeypatch.setattr(standby.worker.shards[0], "_receive", lambda *_: asyncio.sleep(0))
    job.send({"k": "a"})
    assert job.ask(standby, timeout=0.4) == [{"k": "a", "n": 1}]


@pytest.mark.parametrize("both_run", [True, False])
def test_two_workers_with_one_url_are_told_so(script, both_run):
    job = script(COUNT)
    job.run(3)
    job._urls = iter([job.processes[0].url])
    if not both_run:
        job.processes[0].kill()
    job.start(COUNT)
    job.run(10)
    assert ("Give each its own with --advertise" in job.last_warning) == both_run


def test_workers_with_and_without_standbys_do_not_take_each_other_for_silent(script):
    job = script(COUNT)
    job.start(COUNT, standbys=1)
    for _ in range(100):
        job.run(0.07)
        assert [len(p.worker._context.control.presences.present) for p in job.processes] == [2, 2]


def test_a_copy_that_is_let_go_is_freed(script):
    job, old, _ = pair(script)
    old.collect_garbage = gc.collect
    job.send({"k": "a"})
    job.settle()
    copy = weakref.ref(old.worker.shards[0].live.merged("result").state)
    job.owners = lambda members, count: members[1:] * count
    job.rebalance()
    job.run(7)
    assert copy() is None
