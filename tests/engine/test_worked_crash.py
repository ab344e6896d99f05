"""The crash that opens the manual's guarantee, replayed on the real processor and combiner."""

import random
import re

from manual import ROOT
from oracles import restored

from streamagg import Topic
from streamagg.columns.column import Column
from streamagg.engine import chunks
from streamagg.engine.combiner import Combiner
from streamagg.engine.messages import Envelope, Frontier, Slice, unpack
from streamagg.engine.processor import Processor
from streamagg.formats.records import Records
from streamagg.job.job import Job
from streamagg.job.revisions import define
from streamagg.tables.query.query import Query

PAGE = (ROOT / "docs/start/guarantee.md").read_text()
ORDERS = Topic("orders")
ORDERS.table("all", select="n=count()")
JOB = Job(ORDERS, define(ORDERS, 1, {0: 0}))


def take_over(report):
    processor = Processor(JOB)
    processor.hear(report)
    processor.assign([0])
    return processor


def fold_until(processor, end):
    """The processor chooses where to start."""
    start = processor.wanted()[0]
    records = Records.of(Column.of([b"{}"] * (end - start)), offset=start)
    processor.feed(0, Slice(start, Frontier(end), records))


def frontier_and_count(combiner):
    reading = combiner.read("all", Query())
    return reading.position[0], reading.rows.rows()[0]["n"]


class Partials:
    """The partials topic, with what the page's table says of each message."""

    def __init__(self):
        self._messages, self._labels = [], []

    def send(self, sender, processor):
        (send,) = processor.flush()
        (partial,) = unpack(send.payload, Envelope).partials
        offsets = f"{partial.start} to {partial.end.offset - 1}"
        self._labels.append([sender, offsets, records_in(send.payload, partial.start)])
        self._messages += chunks.split([send.payload], JOB.id, random.randbytes(16))
        processor.sent(send, len(self._messages) - 1)

    def read_next(self, combiner):
        """Gives the row of the page's table."""
        at, (before, _) = combiner.consumed, frontier_and_count(combiner)
        assert combiner.receive(at, self._messages[at]) == []
        after, count = frontier_and_count(combiner)
        decision = "drop" if after == before else "merge"
        return [*map(str, [*self._labels[at], before, decision, after, count])]


def records_in(payload, start):
    """What a partial counts in a shard that is waiting for it."""
    shard = Combiner(Job(ORDERS, define(ORDERS, 1, {0: start})), 0)
    shard.receive(0, *chunks.split([payload], shard.job.id, bytes(16)))
    return frontier_and_count(shard)[1]


def test_the_story_happens_as_it_is_told():
    partials, b = Partials(), Combiner(JOB, 0)

    a = take_over(b.report())
    fold_until(a, 100)
    partials.send("A", a)
    seen = [partials.read_next(b)]
    from_checkpoint, last_report = restored(JOB, b), b.report()

    fold_until(a, 150)
    partials.send("A", a)
    fold_until(a, 170)  # and it crashes

    c = take_over(last_report)
    fold_until(c, 180)
    partials.send("C", c)
    seen += partials.read_next(b), partials.read_next(b)

    c.hear(b.report())
    fold_until(c, 200)
    partials.send("C", c)
    seen.append(partials.read_next(b))

    assert seen == [row.split(" | ") for row in re.findall(r"(?m)^\| ([AC] \| .*) \|$", PAGE)]
    steps = re.findall(r"partial for offsets (\d+ to \d+)", " ".join(PAGE.split()))
    assert steps == [row[1] for row in seen]
    sent = sum(int(row[2]) for row in seen)
    assert f"hold {sent} records, and the table counts {seen[-1][-1]}." in PAGE

    # Then B crashes too.
    assert frontier_and_count(from_checkpoint) == (100, 100)
    assert [partials.read_next(from_checkpoint) for _ in range(3)] == seen[1:]
