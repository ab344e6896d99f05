"""A failure of one table's code stops that table alone, says where, and has a remedy that works."""

import operator
import sys
import uuid

import numpy as np
import pytest
from upsert_cases import in_small_blocks

from streamagg import Elementwise, Fold, Position, StreamaggError, Window
from streamagg.engine.summary import summarise
from streamagg.tables.query.query import Query

COUNT = {"by": "k", "select": "n=count()"}
UNLUCKY = set()  # a global is in no fingerprint, so to empty it is to mend the code


def tables(aggregator, **more):
    return {"count": COUNT, "own": {"by": "k", "select": {"x": aggregator}, **more}}


def adding(seq=operator.add, comb=operator.add, result=None, kind=Fold, version=1):
    return kind(0, seq, comb, result, field="x", version=version)


def fussy(a, b):
    if UNLUCKY & {a, b}:
        raise ValueError("unlucky")
    return a + b


def exiting(total, x):
    return sys.exit(0) if x in UNLUCKY else total + x


def unstorable(total, x):
    return uuid.uuid4() if x in UNLUCKY else total + x


class FussyDump(Fold):
    def dump(self, state):
        return fussy(state, 0)


class FussyLoad(Fold):
    def load(self, stored):
        return fussy(stored, 0)


class FussyElementwise(Elementwise):
    def zero(self):
        return 0

    def lift(self, batch):
        return batch.numbers("x")

    def comb(self, a, b):
        return np.array([*map(fussy, a.tolist(), b.tolist())])


@pytest.fixture
def job_of(script):
    def start(aggregator, more=(), **settings):
        job = script(tables(aggregator, **dict(more)), **settings)
        job.on_warning = lambda _, message: job.warnings.append(message)
        job.warnings = []
        restart(job, aggregator, more, **settings)
        return job

    UNLUCKY.add(13)
    return start


def restart(job, aggregator, more=(), **settings):
    for process in job.processes:
        job.crash(process)
    job.start(tables(aggregator, **dict(more)), **settings)
    job.run(3)


def send(job, *pairs):
    job.send(*({"k": k, "x": x, "t": 100} for k, x in pairs))
    job.run(3)


def cause_of(job):
    """It must be the same in the answer, the summary and the log."""
    with pytest.raises(StreamaggError, match="table 'own' has stopped: ") as caught:
        job.table("own")
    counts = {shard: each.read("own", "counts") for shard, each in job.live().items()}
    summary = summarise(job.job, job.job.table("own"), counts, None)
    assert (summary.status, summary.stopped) == ("stopped", str(caught.value))
    assert summary.stopped in job.warnings
    return summary.stopped


def totals(job, name):
    return {row["k"]: row["x" if name == "own" else "n"] for row in job.table(name)}


HARMLESS = {
    "its code tried to exit: SystemExit: 0": adding(exiting),
    "a state holds a UUID, which cannot be stored": adding(unstorable),
    "the `dump` of FussyDump failed: ValueError: unlucky": adding(kind=FussyDump),
    "the `load` of FussyLoad failed: ValueError: unlucky": adding(kind=FussyLoad),
    "the `comb` of FussyElementwise failed: ValueError: unlucky": FussyElementwise(),
}


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("words", HARMLESS)
def test_a_partial_that_fails_stops_its_table_until_the_code_is_mended(job_of, words, shards):
    job = job_of(HARMLESS[words], shards=shards)
    send(job, ("a", 1), ("b", 2))
    job.brokers.input[0].trim(2)  # so a remedy that lost the state could not build it again
    send(job, ("a", 4), ("b", 13), ("c", 8))
    cause = cause_of(job)
    assert words in cause
    assert "for the key k='b'" in cause
    assert f"at {'offset 3' if 'exit' in words else 'offsets 2 to 4'} of partition 0" in cause
    assert "Nothing is lost. Mend the code and start the workers again" in cause

    send(job, ("a", 16))
    job.request_checkpoints()
    job.run(1)
    restart(job, HARMLESS[words])
    assert words in cause_of(job)
    assert totals(job, "count") == {"a": 3, "b": 2, "c": 1}

    UNLUCKY.clear()
    restart(job, HARMLESS[words])
    assert totals(job, "own") == {"a": 21, "b": 15, "c": 8}
    assert not job.exits


@pytest.mark.parametrize("emit_every", [1.0, None])
@pytest.mark.parametrize(
    "more", [{}, {"time": "t", "window": "1m"}, {"time": "t", "session": "1m"}]
)
def test_a_comb_that_fails_in_a_shard_stops_its_table_until_it_is_built_again(
    job_of, more, emit_every
):
    job = job_of(adding(comb=fussy), more, emit_every=emit_every)
    send(job, ("a", 1), ("b", 2))
    send(job, ("a", 4), ("b", 13))
    cause = cause_of(job)
    assert "the `comb` of Fold failed: ValueError: unlucky (test_stopping.py:" in cause
    assert "in column 'x', for the key k='b', at offsets 2 to 3 of partition 0" in cause
    assert "raise the aggregator's `version`, and start the workers with --drop-table own" in cause

    job.request_checkpoints()
    send(job, ("a", 16))
    UNLUCKY.clear()
    restart(job, adding(comb=fussy), more)
    assert cause_of(job) == cause
    assert totals(job, "count") == {"a": 3, "b": 2}
    restart(job, adding(comb=fussy, version=2), more, drop_tables=("own",))
    assert totals(job, "own") == {"a": 21, "b": 15}
    assert not job.exits


def listing(comb):
    return Fold([], lambda xs, x: [*xs, str(x)], comb, field="x")


def fussy_lists(a, b):
    return a + b if "13" not in b else 1 / 0


@pytest.mark.parametrize("met_by", ["a query", "a checkpoint", "the emitter"])
def test_a_comb_that_fails_late_is_logged_for_every_owner(job_of, met_by):
    """The third state waits on a stack, and an owner that reads nothing would never merge it."""
    emit_every = 20 if met_by == "the emitter" else None
    job = job_of(listing(fussy_lists), emit_every=emit_every)
    for x in 1, 2, 13:
        send(job, ("a", x))
    assert not job.live()[0].merged("own").stopped
    if met_by == "a query":
        with pytest.raises(StreamaggError, match="has stopped"):
            job.table("own")
    elif met_by == "a checkpoint":
        job.request_checkpoints()
    job.run(25)
    cause = job.live()[0].merged("own").stopped
    assert "ZeroDivisionError" in cause
    assert "for the key k='a', in the records before position 0:3" in cause
    restart(job, listing(fussy_lists), emit_every=None)
    assert job.live()[0].merged("own").stopped == cause
    assert totals(job, "count") == {"a": 3}


def test_a_merged_state_that_cannot_be_stored_spoils_no_checkpoint(job_of):
    job = job_of(aggregator := adding(comb=lambda a, b: uuid.uuid4()), emit_every=None)
    send(job, ("a", 1), ("b", 1))
    send(job, ("b", 1))
    job.request_checkpoints()
    job.run(7)
    job.brokers.input[0].trim(3)
    restart(job, aggregator)
    assert "holds a UUID" in cause_of(job)
    assert "k='b'" in cause_of(job)
    assert totals(job, "count") == {"a": 1, "b": 2}


def test_a_checkpoint_that_does_not_load_is_kept_for_code_that_loads_it(job_of):
    job = job_of(adding(kind=FussyLoad))
    UNLUCKY.clear()
    send(job, ("a", 1), ("b", 13))
    job.request_checkpoints()
    job.run(1)
    send(job, ("c", 4))  # which only a partial has
    job.brokers.input[0].trim(3)
    UNLUCKY.add(13)
    restart(job, adding(kind=FussyLoad))
    send(job, ("a", 2))
    assert "the `load` of FussyLoad failed" in cause_of(job)
    assert totals(job, "count") == {"a": 2, "b": 1, "c": 1}
    job.request_checkpoints()
    job.run(1)
    assert job.results("own") == [{"k": k, "x": x} for k, x in [("a", 1), ("b", 13), ("c", 4)]]
    UNLUCKY.clear()
    restart(job, adding(kind=FussyLoad))
    assert totals(job, "own") == {"a": 3, "b": 13, "c": 4}


def test_a_comb_that_fails_on_copies_loses_nothing(job_of):
    more = {"window": Window("2s", every="1s"), "time": "t"}
    job = job_of(adding(comb=fussy), more)
    job.send({"k": "a", "x": 1, "t": 100}, {"k": "a", "x": 13, "t": 101})
    job.run(3)
    assert "Nothing is lost" in cause_of(job)
    UNLUCKY.clear()
    restart(job, adding(comb=fussy), more)
    assert [row["x"] for row in job.table("own")] == [1, 14, 13]


def test_a_comb_that_fails_in_a_table_of_upserts_names_its_key(script):
    UNLUCKY.add(13)
    with in_small_blocks():
        job = script(tables(adding(comb=fussy)), reads={"upsert_key": "id"})
        job.send(*({"id": id, "k": "ab"[id > 0], "x": 13 * (id == 1)} for id in range(40)))
        job.run(3)
        with pytest.raises(StreamaggError, match=r"'own' has stopped.*`comb`.*k='b'.*Nothing is"):
            job.table("own")
        assert totals(job, "count") == {"a": 1, "b": 39}


def test_a_roll_up_that_fails_stops_no_table(job_of):
    job = job_of(adding(comb=fussy))
    send(job, ("a", 1), ("b", 13))
    with pytest.raises(StreamaggError, match=r"`comb` of Fold failed.*in table 'own'"):
        job.table("own", Query(rollup=[]))
    assert totals(job, "own") == {"a": 1, "b": 13}


@pytest.mark.parametrize("aggregator", [adding(exiting), adding(comb=fussy)])
def test_a_stopped_table_costs_the_others_nothing(job_of, aggregator):
    job = job_of(aggregator)
    send(job, ("a", 1))
    send(job, ("a", 13))
    processing = job.processes[-1].worker._duties.processing
    records, repairs = processing.records, processing.repairs
    for _ in range(600):  # more than a shard may be behind
        job.send({"k": "a", "x": 1})
        job.run(0.02)
    job.run(1)
    assert (processing.records, processing.repairs) == (records + 600, repairs)
    assert processing.merged() == {("input", 0): 602}
    with pytest.raises(StreamaggError, match="has stopped"):
        job.live()[0].read("own", "counts", Position({0: 602}))

    job.brokers.input[0].trim(602)
    restart(job, aggregator)
    send(job, ("b", 1))
    assert totals(job, "count") == {"a": 602, "b": 1}
    assert not job.exits


def test_a_stopped_table_whose_records_have_expired_says_how_to_go_on(job_of):
    job = job_of(adding(exiting))
    send(job, ("a", 1))
    send(job, ("a", 13), ("a", 2))
    job.brokers.input[0].trim(2)
    UNLUCKY.clear()
    restart(job, adding(exiting))
    assert "offsets 1 to 1 of 'input' partition 0 were deleted" in cause_of(job)
    assert "--allow-missing" in cause_of(job)
    restart(job, adding(exiting), allow_missing=True)
    assert (totals(job, "own"), job.table("own").missing) == ({"a": 3}, 1)


@pytest.mark.parametrize(
    "result", [lambda x: 26 // (x - 13), lambda x: sys.exit() if x == 13 else 26 // (x - 13)]
)
def test_a_result_that_raises_spoils_one_cell(job_of, result):
    job = job_of(adding(result=result))
    send(job, ("a", 14), ("b", 13), ("c", 15))
    assert job.results("own") == [{"k": "a", "x": 26}, {"k": "b", "x": None}, {"k": "c", "x": 13}]
    assert job.job.table("own").failed_results == {"x": 1}
    assert "in table 'own', column 'x' has a null: the `result` of Fold failed" in job.warnings[-1]
    assert job.warnings[-1].endswith("for the key k='b'")
    assert job.table("own").rows == job.results("own")
    send(job, ("b", 2))
    assert job.table("own")["b"] == job.results("own")[1] == {"k": "b", "x": 13}
