"""A reshard that is interrupted, raced, outlived or refused must leave every table as it was."""

import contextlib
import dataclasses
import gc
import tracemalloc

import pytest
from reshard_steps import (
    COUNT,
    SUMS,
    everything,
    expire,
    in_step,
    reshard,
    restart_workers,
    start,
    stop_workers,
)

from streamagg import Position, UsageError
from streamagg.engine.combining import shards_to_read
from streamagg.errors import UnavailableError
from streamagg.tables.query.query import Query
from streamagg.testing.simulation.partitions import Record
from streamagg.worker.control import LEASE, ReshardedError
from streamagg.worker.interfaces import ShardRequest
from streamagg.worker.resharding import OvertakenError

# Interruptions and rivals


def counted(script, **settings):
    job = script(COUNT, **settings)
    in_step([job], *({"k": k} for k in "abcdefgh"))
    expire(job)
    return job


def hold_at_write(job, process, number):
    writes = iter(range(1, 10**6))

    def before_write(writer):
        if writer is process and next(writes) == number:
            process.loop.stalled = True

    job.before_write = before_write


@pytest.mark.parametrize("then", ["run again", "start workers", "wake after a rival"])
def test_it_may_stop_before_any_write(script, then):
    ends = set()
    for write in range(1, 100):
        job = counted(script)
        before = everything(job)
        stop_workers(job)
        hold_at_write(job, command := start(job, 2), write)
        job.run(2 * LEASE)
        if command.done:
            break
        committed = command.control.definition.shards == 2
        ends.add(committed)
        if then == "start workers":
            restart_workers(job, 2 if committed else 1)
        else:
            reshard(job, 2 if then == "run again" else 4)
        if then != "run again":
            command.loop.stalled = False
            job.run(3 * LEASE)
        if then == "start workers" and not committed and command.done:  # it had yet to fence
            assert isinstance(job.exits.pop(), ReshardedError)
            restart_workers(job, 2)
        command.kill()
        assert everything(job) == before, write
        assert all(isinstance(error, OvertakenError) for error in job.exits), write
        restart_workers(job, job.job.shards)
        assert everything(job) == before, write
    assert ends == {True, False}


def test_a_second_run_makes_the_results_topic_that_the_first_had_deleted(script):
    job = counted(script)
    results = job.names.results("result")
    stop_workers(job)
    first = start(job, 4)
    job.before_write = lambda _: setattr(first.loop, "stalled", results not in job.brokers.topics)
    job.run(2 * LEASE)
    first.kill()
    assert results not in job.brokers.topics
    del job.before_write
    second = start(job, 4)
    job.run(1)
    assert second.done
    assert len(job.brokers.topic(results).partitions) == 4


def test_partitions_that_an_earlier_run_added_do_no_harm(script):
    job = counted(script)
    before = everything(job)
    stop_workers(job)
    command = start(job, 8)
    job.run(LEASE / 2)
    command.kill()
    assert len(job.brokers.topic(job.names.partials).partitions) == 8
    for shards in 1, 2, 6:
        reshard(job, shards)
        assert everything(job) == before


# Workers of the old job


@pytest.mark.parametrize("wakes", ["before the commit", "after it"])
@pytest.mark.parametrize("write", range(1, 9))
def test_a_stalled_worker_changes_nothing_and_says_why_it_stops(script, write, wakes):
    job = counted(script, least_between_checkpoints=1, emit_every=None)
    hold_at_write(job, old := job.processes[0], write)
    for _ in range(4):
        job.send({"k": "z" * 2000})
        job.run(0.5)
    assert old.loop.stalled
    job.processes = [job._new_process()]
    stop_workers(job)
    command = start(job, 4)
    job.run(LEASE / 2 if wakes == "before the commit" else 2 * LEASE)
    old.loop.stalled = False
    job.run(2 * LEASE)
    (error,) = job.exits
    assert ("from 1 shards to 4" if wakes == "after it" else "is splitting the job") in str(error)
    assert command.done
    restart_workers(job, 4)
    assert [row["n"] for row in job.table("result").rows] == [1] * 8 + [4]


def test_a_worker_that_cannot_hear_of_the_fence_has_lost_its_lease_by_the_commit(script):
    job = counted(script, emit_every=0.05)
    old, append, late = job.processes[0], job.brokers.append, []

    def note(writer, topic, *rest):
        if writer is old and topic == job.names.results("result") and command.done:
            late.append(rest)
        return append(writer, topic, *rest)

    async def cut_off(*_):
        raise UnavailableError("the control topic's broker is out of reach")

    job.brokers.append, old.worker._context.control._fetch = note, cut_off
    job.run(0.6)
    command, logged = start(job, 2), job.brokers.input[0]
    job.brokers.trim = lambda *_: None
    for _ in range(60):
        logged.append([Record(logged.end, b'{"k": "a"}')])
        job.run(0.1)
    assert command.done
    assert not late


def test_a_worker_that_has_heard_of_it_gives_no_end_that_lacks_a_new_topic(script):
    job, ends = script(COUNT, reads={"topic_pattern": "input.*"}), []
    job.run(1)
    job.freeze(old := job.processes[0])
    job.processes = [job._new_process()]
    job.brokers.create_input("input2", 1)
    job.run(3)
    reshard(job, 2)

    async def ask():
        with contextlib.suppress(ReshardedError):
            await old.worker._context.control.catch_up()
        ends.append(await old.worker.end())

    old.spawn(ask())
    old.loop.stalled, job.on_exit = False, lambda _, error: job.exits.append(error)
    job.run(1)
    assert (ends, {*map(type, job.exits)}) == ([], {ReshardedError})


def test_workers_of_the_two_jobs_do_not_answer_for_each_other(script):
    job = counted(script)
    old = job.processes[0].worker.joined
    reshard(job, 2)
    (process,), refusals = job.processes, []

    async def ask():
        request = ShardRequest("", old.id_of("result"), 0, "result", Query(), Position(), 0)
        with pytest.raises(UnavailableError, match="has other tables") as raised:
            await process.gatherer.answer(request)
        refusals.append(raised)

    process.spawn(ask())
    job.run(1)
    assert refusals


def test_the_new_workers_do_not_read_the_input_again(script):
    job = script(COUNT)
    in_step([job], *({"k": k} for k in "abcdefgh"))
    stop_workers(job)
    start(job, 2)
    job.run(2 * LEASE)
    job.brokers.held = {job.names.checkpoints}  # so restoring takes a while
    job.scheduler.after(2, job.brokers.held.clear)
    restart_workers(job, 2)
    (process,), records = job.processes, []

    async def count():
        records.append(process.worker.stats().records)

    process.spawn(count())
    job.run(0)
    assert records == [0]
    table = job.job.table("result")
    for row in job.table("result").rows:
        (shard,) = shards_to_read(job.job, table, query := Query(key=[row["k"]]))
        assert len(job.live()[shard].read("result", query).rows) == 1


def test_a_worker_with_the_old_number_is_told_what_to_do(script):
    job = counted(script)
    reshard(job, 2)
    job.settings = dataclasses.replace(job.settings, shards=1)
    job.restart(job.processes[0])
    job.run(1)
    assert "the job has 2 shards, not 1. Leave out --shards" in str(job.exits[0])


# Refusals


@pytest.mark.parametrize(
    ("tables", "shards", "says"),
    [
        (COUNT, 3, "only be split into a multiple"),
        (COUNT, 1, "only be split into a multiple"),
        (COUNT, 2048, "up to 1024"),
        ({"result": SUMS}, 4, "table 'result' differs from the job's"),
        ({"other": SUMS}, 4, "a table 'result' that this command lacks"),
        (COUNT | {"other": SUMS}, 4, "the job has no table 'other'"),
        (None, 4, "there is no job 'streamagg.input'"),
    ],
)
def test_a_refusal_writes_nothing(script, tables, shards, says):
    def ends():
        return {name: [log.end for log in each.partitions] for name, each in topics.items()}

    job = counted(script)
    reshard(job, 2)
    stop_workers(job)
    if tables is None:
        job.reset()
    topics = job.brokers.topics
    before = ends()
    start(job, shards, script(tables or COUNT).topic)
    job.run(2 * LEASE)
    (error,) = job.exits
    assert isinstance(error, UsageError)
    assert says in str(error)
    assert ends() == before


def test_it_refuses_to_lose_what_it_cannot_load(script, monkeypatch):
    job = counted(script)
    before = everything(job)
    stop_workers(job)
    job.on_warning = lambda *_: None
    with monkeypatch.context() as broken:
        broken.setattr("streamagg.tables.state.StoredState.load", lambda *_: 1 / 0)
        start(job, 2)
        job.run(2 * LEASE)
    assert "more records than this command can restore" in str(*job.exits)
    restart_workers(job, 1)
    assert everything(job) == before


def test_it_holds_one_parent_at_a_time(script):
    def peak(parents):
        job = script(COUNT, emit_every=None)
        job.settle()
        reshard(job, parents)
        in_step([job], *({"k": f"{n:01000}"} for n in range(500 * parents)))
        stop_workers(job)
        job.brokers.append = _only_control(job)
        gc.disable()
        tracemalloc.start()
        try:
            command = start(job, 2 * parents)
            job.run(2 * LEASE)
            assert command.done
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            gc.enable()

    assert peak(12) < 1.2 * peak(3)


def _only_control(job):
    """The brokers keep no checkpoints, whose memory would count."""

    def append(writer, topic, *rest):
        keep = topic == job.names.control
        return type(job.brokers).append(job.brokers, writer, topic, *rest) if keep else 0

    return append
