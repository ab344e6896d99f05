"""A job that is resharded with its input gone must stay equal to a twin that never was."""

import dataclasses
import gc
import json
import random
import tracemalloc

import pytest
from simulation.resharding import Command
from test_stopping import UNLUCKY, FussyDump, FussyLoad, adding, fussy

from streamagg import Fold, Position, Session, StreamaggError, Trailing, UsageError, Window
from streamagg.engine import splitting
from streamagg.engine.combining import shards_to_read
from streamagg.errors import UnavailableError
from streamagg.job.definition import Job, define
from streamagg.offline.verifying import Verification
from streamagg.tables.query.query import Query
from streamagg.testing.simulation.partitions import Fetched, Partition, Record
from streamagg.worker.control import LEASE, ReshardedError
from streamagg.worker.interfaces import ShardRequest
from streamagg.worker.resharding import OvertakenError

COUNT = {"result": {"by": "k", "select": "n=count()"}}
SUMS = {"by": "k", "select": ["n=count()", "total=sum(x)"]}
TIMED = {**SUMS, "time": "t"}
KINDS = {
    "plain": {"by": ["k", "c"], "select": ["distinct(x)", "first(x)", "collect(x)", "max(x)"]},
    "keyless": {"select": "sum(x)"},
    "having": {**SUMS, "having": "n % 2 == 0"},
    "own": {"by": "k", "select": {"n": Fold(0, lambda n, r: n + r["t"], lambda a, b: a + b)}},
    "hopping": {**TIMED, "window": Window("20s", every="10s", grace="5s", keep="30s")},
    "keyless_windows": {"select": "sum(x)", "time": "t", "window": Window("10s", grace="5s")},
    "sessions": {**TIMED, "session": Session("4s", grace="5s", keep="30s")},
    "trailing": {**TIMED, "trailing": Trailing("30s", every="10s")},
}


def start(job, shards, topic=None):
    return Command(job, topic or job.topic, job.settings, shards)


def stop_workers(job):
    for process in job.processes:
        if not process.loop.stalled:
            job.crash(process)


def restart_workers(job, shards):
    job.settings = dataclasses.replace(job.settings, shards=shards)
    job.job = Job(job.job.topic, define(job.job.topic, shards, {}))
    for process in job.processes:
        if not process.loop.stalled:
            job.restart(process)
    job.settle()
    job.run(3)


def reshard(job, shards):
    stop_workers(job)
    command = start(job, shards)
    job.run(2 * LEASE)
    assert command.done, job.exits
    restart_workers(job, shards)


def expire(job):
    for log in job.brokers.input:
        log.trim(log.end)


def emitted(job, name):
    """Each key's last value. It must have been written to one partition alone."""
    logs = job.brokers.topic(job.names.results(name)).partitions
    lasts = [{record.key: record.value for record in log.records} for log in logs]
    merged = {key: value for last in lasts for key, value in last.items()}
    assert len(merged) == sum(map(len, lasts))
    return {key: value for key, value in merged.items() if value}


def everything(job):
    found = {}
    for name in job.topic.tables:
        answer = job.table(name)
        counts = answer.position, answer.rejected, answer.rejects, answer.late, answer.missing
        found[name] = answer.rows, counts, emitted(job, name)
    return found


def in_step(jobs, *records, partition=0):
    for job in jobs:
        job.send(*records, partition=partition)
        job.settle()
        job.run(3)


def events(choose, start):
    for t in range(start, start + 40):
        x = "unreadable" if t % 17 == 0 else choose.randrange(9)
        late = choose.choice([0, 0, 0, 0, 3, 30])
        yield {"k": choose.choice("abcdefgh"), "c": t % 2, "x": x, "t": t - late}


@pytest.mark.parametrize("checkpoints", [1, 1 << 20], ids=["checkpoints", "partials alone"])
def test_every_kind_of_table_goes_on(script, monkeypatch, checkpoints):
    monkeypatch.setattr(splitting, "PIECE_ROWS", 2)
    settings = {"least_between_checkpoints": checkpoints, "allow_missing": True}
    job, twin = jobs = [script(KINDS, 2, **settings) for _ in range(2)]
    choose = random.Random(1)
    for each in jobs:
        each.settle()
        each.send({}, {})
        expire(each)
    for time, shards in (100, 2), (140, 6), (180, 6):
        for partition in 0, 1:
            in_step(jobs, *events(choose, time), partition=partition)
        assert everything(job) == everything(twin)
        expire(job)
        reshard(job, shards)
        assert everything(job) == everything(twin)
    hopping = job.table("hopping")
    assert min(hopping.late, hopping.rejected, hopping.missing) > 0
    assert {row["final"] for row in hopping.rows} == {True, False}
    assert all(len(shard.merged("plain").state) < 16 for shard in job.live().values())
    assert not job.exits


@pytest.mark.parametrize("kind", ["window", "session"])
def test_records_that_came_after_their_window_was_dropped_count_once(script, kind):
    span = {"window": Window, "session": Session}[kind]("5s", grace="0s", keep="0s")
    job = script({"result": {**TIMED, kind: span}})
    in_step([job], *({"k": k, "t": t} for t in (10, 100) for k in "abcdefgh"))
    job.brokers.input.append(Partition())
    job.rebalance()
    in_step([job], *({"k": k, "t": 12} for k in "abcdefgh"), partition=1)
    before = everything(job)
    assert job.table("result").late == 8
    reshard(job, 4)
    assert everything(job) == before


def test_verify_allows_for_overdue_sessions_in_every_child(script):
    job = script({"result": {**TIMED, "session": Session("10s", grace="0s", keep="0s")}})
    in_step([job], *({"k": k, "t": t} for t in (80, 95, 100) for k in "abcdefgh"))
    job.brokers.input.append(Partition())
    job.rebalance()
    in_step([job], *({"k": k, "t": 87} for k in "abcdefgh"), partition=1)
    assert job.table("result").late == 8
    reshard(job, 4)
    snapshots = {number: each.read("result", "snapshot") for number, each in job.live().items()}
    verification = Verification(job.job.table("result"), job.job.format, snapshots)
    for number, log in enumerate(job.brokers.input):
        for piece in Fetched("input", number, 0, log.end, False, log.records).slices():
            verification.add(number, piece.records)
    assert list(verification.differences()) == []


def test_a_window_that_was_dropped_before_it_was_sent_is_still_sent_as_final(script):
    tables = {"result": {**TIMED, "window": Window("5s", grace="0s", keep="0s")}}
    job = script(tables, emit_every=1000)
    job.settle()
    in_step([job], {"k": "a", "t": 10, "x": 7}, {"k": "a", "t": 100})
    assert job.emitted() == []
    reshard(job, 2)
    logs = job.brokers.topic(job.names.results("result")).partitions
    rows = [json.loads(record.value) for log in logs for record in log.records if record.value]
    assert [row["total"] for row in rows if row["final"]] == [7]


def test_a_table_of_upserts_stays_whole_and_stays_stopped(script):
    job = script({"result": SUMS}, 2, reads={"upsert_key": "id"})
    in_step([job], *({"id": n, "k": "abcd"[n % 4], "x": n} for n in range(8)))
    results = job.brokers.topic(job.names.results("result"))
    expire(job)
    reshard(job, 2)
    assert job.brokers.topic(job.names.results("result")) is results
    in_step([job], {"id": 7, "k": "a", "x": 100})
    totals = {row["k"]: row["total"] for row in job.table("result").rows}
    assert totals == {"a": 104, "b": 6, "c": 8, "d": 3}
    in_step([job], {"id": 7, "k": "a"}, partition=1)
    cause = job.live()[0].merged("result").stopped
    reshard(job, 4)
    assert job.live()[0].merged("result").stopped == cause != ""


@pytest.fixture
def unlucky():
    UNLUCKY.clear()
    yield UNLUCKY
    UNLUCKY.clear()


def with_own(script, aggregator, **settings):
    job = script(COUNT | {"own": {"by": "k", "select": {"x": aggregator}}}, **settings)
    job.on_warning = lambda *_: None
    in_step([job], *({"k": k, "x": 1} for k in "abcdefgh"))
    return job


def stops(job):
    return {shard.merged("own").stopped for shard in job.live().values()}


@pytest.mark.parametrize("lost", [True, False])
def test_a_stopped_table_stays_so_until_its_code_is_mended(script, unlucky, lost):
    job = with_own(script, adding(comb=fussy) if lost else adding(kind=FussyDump))
    unlucky.add(13)
    job.send({"k": "a", "x": 13})
    job.run(3)
    (cause,) = stops(job)
    job.settle = lambda: None  # which a stopped table never does
    reshard(job, 2)
    assert stops(job) == {cause} != {""}
    assert sum(row["n"] for row in job.table("result").rows) == 9
    unlucky.clear()
    restart_workers(job, 2)
    if lost:
        assert stops(job) == {cause}
    else:
        assert [row["x"] for row in job.table("own").rows] == [14] + [1] * 7


@pytest.mark.parametrize(
    ("aggregator", "checkpoints"),
    [
        *((adding(kind=kind), every) for kind in (FussyLoad, FussyDump) for every in (1, 1 << 20)),
        (adding(comb=fussy), 1 << 20),
    ],
)
def test_code_that_fails_in_the_command_alone_loses_nothing(
    script, unlucky, aggregator, checkpoints
):
    job = with_own(script, aggregator, least_between_checkpoints=checkpoints)
    in_step([job], {"k": "a", "x": 1})
    if checkpoints == 1:
        job.request_checkpoints()
    job.run(1)
    before = everything(job)
    expire(job)
    stop_workers(job)
    unlucky.add(1)
    command = start(job, 2)
    job.run(2 * LEASE)
    unlucky.clear()
    assert not command.done
    assert isinstance(*job.exits, StreamaggError)
    restart_workers(job, 1)
    assert everything(job) == before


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
