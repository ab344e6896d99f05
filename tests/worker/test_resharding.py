"""A job that is resharded with its input gone must stay equal to a twin that never was."""

import json
import random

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
from test_stopping import UNLUCKY, FussyDump, FussyLoad, adding, fussy

from streamagg import Fold, Session, StreamaggError, Trailing, Window
from streamagg.engine import splitting
from streamagg.offline.verifying import Verification
from streamagg.testing.simulation.partitions import Fetched, Partition
from streamagg.worker.control import LEASE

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
