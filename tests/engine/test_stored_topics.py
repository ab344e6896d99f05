"""What a job of several topics stores must open for ever.

`write_golden` makes the files for a new version. They are never rewritten.
"""

import json
from dataclasses import replace

import pytest
from golden_files import ID, job_of, read, write

from streamagg import Topic, Window
from streamagg.columns.column import Column
from streamagg.engine import chunks
from streamagg.engine.checkpoints import Furthest
from streamagg.engine.combiner import Combiner
from streamagg.engine.messages import Frontier, Report, Slice, pack, unpack
from streamagg.engine.processor import Processor
from streamagg.formats.records import Records
from streamagg.job.inputs import Listed
from streamagg.job.job import Job
from streamagg.job.revisions import define, with_topics
from streamagg.tables.query.query import Query

TOPIC = Topic(topic_pattern="[a-z]")
TOPIC.table(
    "t",
    select=["first=first(x)", "all=collect(x)", "tree=msf(x, 0, 1)"],
    time="t",
    window=Window("10s", grace="0s"),
)


def fed(job, events, reports=()):
    """`events` has the time and value of the next records of some inputs."""
    processor = Processor(job)
    for report in reports:
        processor.hear(report)
    processor.assign(events)
    for number, start in processor.wanted().items():
        values = [json.dumps({"t": t, "x": x}).encode() for t, x in events[number]]
        records = Records.of(Column.of(values), offset=start)
        records = replace(records, origin=job.inputs.origin(number))
        processor.feed(number, Slice(start, Frontier(start + len(values)), records))
    (send,) = processor.flush()
    return send.payload


def write_golden():
    """Topic c comes first, and is made again. Then b joins."""
    definition = with_topics(define(TOPIC, 1, {}, ID), {"c": Listed(b"1" * 16, 1)})
    definition = with_topics(definition, {"c": Listed(b"2" * 16, 1)})
    job = Job(TOPIC, with_topics(definition, {"b": Listed(b"3" * 16, 1)}))
    events = {0: [(1, 2)], 1: [(1, 3), (11, 6)], 2: [(1, 1), (11, 5)]}
    combiner = Combiner(job, 0)
    combiner.receive(0, write("topics-partials", [fed(job, events)]))
    write("topics-checkpoint", combiner.checkpoint(), combiner.consumed)
    write("topics-definition", [pack(job.definition)])
    write("topics-report", [pack(combiner.report())])


@pytest.mark.parametrize("name", ["partials", "checkpoint"])
def test_stored_topics_open_and_go_on(name):
    def table():
        reading = combiner.read("t", Query())
        for row in reading.rows:
            assert [u for u, *_ in row["tree"]["edges"]] == row["all"]
        return [(r["first"], r["all"], r["final"]) for r in reading.rows], str(reading.position)

    job = job_of(TOPIC, "topics-definition", 2)
    furthest = Furthest(job.definition)
    if name == "checkpoint":
        furthest.add(0, read("topics-checkpoint", 2))
    combiner = Combiner(job, 0, furthest.checkpoint)
    if name == "partials":
        assert combiner.receive(0, read("topics-partials", 2)) == []
    assert table() == ([(1, [1, 2, 3], True), (5, [5, 6], False)], "b:0:2,c:0:1,c~2:0:2")
    assert combiner.report() == unpack(chunks.parse(read("topics-report", 2)).data, Report)

    job.revised(with_topics(job.definition, {"a": Listed(b"4" * 16, 1)}))
    payload = fed(job, {3: [(11, 4), (21, 7)], 2: [(21, 8)], 1: [(21, 9)]}, [combiner.report()])
    assert combiner.receive(1, *chunks.split([payload], ID, bytes(16))) == []
    rows = [(1, [1, 2, 3], True), (4, [4, 5, 6], True), (7, [7, 8, 9], False)]
    assert table() == (rows, "a:0:2,b:0:3,c:0:1,c~2:0:3")


@pytest.mark.parametrize("name", ["definition", "report"])
def test_a_job_of_one_topic_stores_nothing_about_several(name):
    stored = bytes(chunks.parse(read(f"windowed-{name}", 2)).data)
    kind = Report if name == "report" else type(define(TOPIC, 1, {}))
    assert pack(unpack(stored, kind)) == stored
