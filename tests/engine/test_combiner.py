import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import engine_of, restored

from streamagg import Answer, Position, StreamaggError, Topic, UsageError
from streamagg.columns.column import Column
from streamagg.engine import chunks
from streamagg.engine.checkpoints import Furthest
from streamagg.engine.combiner import Combiner
from streamagg.engine.messages import Frontier, Slice
from streamagg.engine.processor import MOST_UNREAD, Processor
from streamagg.formats.records import Records
from streamagg.job.job import Job
from streamagg.job.revisions import define
from streamagg.offline.local import LocalEngine
from streamagg.tables.query.query import Query

TOPIC = Topic("t")
TOPIC.table("all", select="n=count()")
JOB = Job(TOPIC, define(TOPIC, 1, {0: 0}))


def slice_of(start, end):
    return Slice(start, Frontier(end), Records.of(Column.of([b"{}"] * (end - start)), offset=start))


def partial(start, end, size=chunks.CHUNK_BYTES):
    processor = Processor(Job(TOPIC, define(TOPIC, 1, {0: start})))
    processor.assign([0])
    processor.feed(0, slice_of(start, end))
    (send,) = processor.flush()
    return list(chunks.split([send.payload], JOB.id, random.randbytes(16), size=size))


def receive(combiner, messages):
    for message in messages:
        assert combiner.receive(combiner.consumed, message) == []
    reading = combiner.read("all", Query())
    return reading.position[0], reading.rows.rows()[0]["n"]


def test_only_a_partial_that_starts_at_the_frontier_is_merged():
    combiner = Combiner(JOB, 0)
    assert receive(combiner, partial(0, 3)) == (3, 3)
    assert receive(combiner, partial(0, 3) + partial(2, 6) + partial(4, 6)) == (3, 3)
    assert receive(combiner, partial(3, 5)) == (5, 5)


def test_a_checkpoint_keeps_unfinished_chunks():
    *most, last = partial(0, 3, size=50)
    combiner = Combiner(JOB, 0)
    assert receive(combiner, most) == (0, 0)
    assert receive(restored(JOB, combiner), [last]) == (3, 3)


def test_a_checkpoint_in_several_pieces_keeps_every_row_and_counts_rejects_once():
    topic = Topic("t")
    topic.table("keys", by="k", select="n=count()")
    engine = engine_of(topic, [{"k": k} for k in range(140_000)] + [{"k": []}])
    engine.combiners[0] = restored(engine.job, engine.combiners[0])
    answer = Answer.of_pages(engine.pages("keys"))
    assert answer.rows == [{"k": k, "n": 1} for k in range(140_000)]
    assert (answer.rejected, len(answer.rejects)) == (1, 1)


@pytest.mark.parametrize("select", ["collect(x)", "hull(x, y)", "diameter(x, y)", "msf(x, y, x)"])
@given(points=st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=30))
def test_no_row_is_smaller_than_its_least_size(select, points):
    topic = Topic("t")
    topic.table("t", select={"v": select})
    engine = engine_of(topic, [{"x": x, "y": y} for x, y in points])
    (least,) = engine.combiners[0].merged("t").state.result_rows(np.arange(1)).least_bytes()
    assert least <= len(json.dumps(engine.read("t", Query()).row["v"], separators=",:"))


def test_abandoned_chunks_are_given_up():
    def stored():
        return sum(map(len, combiner.checkpoint()))

    combiner = Combiner(JOB, 0)
    empty = stored()
    combiner.receive(0, next(chunks.split([random.randbytes(2000)], JOB.id, bytes(16), size=1000)))
    assert stored() > empty + 1000
    combiner.receive(10_000, *partial(7, 8))
    assert stored() < empty + 10


def test_a_reading_has_its_rows_exactly_when_it_covers_the_position():
    combiner = Combiner(JOB, 0)
    receive(combiner, partial(0, 3))
    assert combiner.read("all", Query(), Position("0:3")).rows["n"].to_list() == [3]
    short = combiner.read("all", Query(), Position("0:4"))
    assert (short.position, len(short.rows)) == ({0: 3}, 0)


def test_a_processor_waits_for_a_shard_that_is_far_behind():
    processor, combiner = Processor(JOB), Combiner(JOB, 0)
    processor.assign([0])
    for offset in range(MOST_UNREAD):
        assert processor.wanted() == {0: offset}
        processor.feed(0, slice_of(offset, offset + 1))
        (send,) = processor.flush()
        combiner.receive(offset, *chunks.split([send.payload], JOB.id, bytes(16)))
        processor.sent(send, offset)
    assert processor.wanted() == {}
    processor.hear(combiner.report())
    assert (processor.wanted(), processor.repairs) == ({0: MOST_UNREAD}, 0)


def test_a_checkpoint_of_a_later_version_is_refused_rather_than_passed_over():
    (message,) = chunks.split([b"state"], JOB.id, bytes(16), consumed=9)
    with pytest.raises(StreamaggError, match="too new: it has format 3"):
        Furthest(JOB.definition).add(0, message[:4] + b"\3" + message[5:])


@given(st.dictionaries(st.integers(0, 9999), st.integers(0, 2**63 - 1)))
def test_a_position_reads_back_from_its_text(offsets):
    assert Position(str(Position(offsets))) == offsets


@pytest.mark.parametrize("text", ["12", "0:", "0:1,", "0:-1", "0=1", "0:1 1:2"])
def test_other_text_is_no_position(text):
    with pytest.raises(UsageError, match="not a position"):
        Position(text)


def test_a_read_in_the_middle_of_a_merge_or_a_checkpoint_is_exact():
    job, seen = Job(TOPIC, define(TOPIC, 1, {0: 0, 1: 0})), []

    def read():
        reading = combiner.read("all", Query())
        seen.append((str(reading.position), reading.rows.rows()[0]["n"]))

    combiner, processor = Combiner(job, 0, yield_to_reads=read), Processor(job)
    processor.assign([0, 1])
    processor.feed(0, slice_of(0, 3))
    processor.feed(1, slice_of(0, 4))
    (send,) = processor.flush()
    combiner.receive(0, *chunks.split([send.payload], JOB.id, bytes(16)))
    assert seen == [("0:0,1:0", 0), ("0:3,1:0", 3)]
    for _ in combiner.checkpoint():
        read()
    assert set(seen[2:]) == {("0:3,1:4", 7)}


def test_a_row_that_changes_during_a_round_is_emitted_again_only_if_it_had_gone(monkeypatch):
    monkeypatch.setattr("streamagg.tables.assembly.assembly.ROWS_AT_ONCE", 1)
    (topic := Topic("t")).table("by_k", by="k", select="n=count()")
    engine = LocalEngine(topic, 1)

    def count(*keys):
        values = Column.of([json.dumps({"k": key}).encode() for key in keys])
        engine.append(0, Records.of(values, offset=engine.end[0]))
        engine.settle()
        return engine.combiners[0].merged("by_k")

    def rows(emissions):
        return [(row["k"], row["n"]) for each in emissions for row in each.results.rows()]

    first = count("a", "b", "c").changes(everything=True)
    assert rows([next(first)]) == [("a", 1)]
    merged = count("a", "b")
    assert rows(first) == [("b", 2), ("c", 1)]
    assert rows(merged.changes(everything=False)) == [("a", 2)]
    assert rows(count("b").changes(everything=False)) == [("b", 3)]
