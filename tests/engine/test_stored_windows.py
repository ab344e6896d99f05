"""A windowed table's partials and checkpoint must open for ever, with their event time.

`write_golden` makes the files for a new version. They are never rewritten.
"""

import json

import pytest
from golden_files import ID, VERSIONS, job_of, read, write

from streamagg import Topic, Window
from streamagg.columns.column import Column
from streamagg.engine import chunks
from streamagg.engine.checkpoints import Furthest
from streamagg.engine.combiner import Combiner
from streamagg.engine.messages import Envelope, Frontier, Heartbeat, Report, Slice, pack, unpack
from streamagg.engine.processor import Processor
from streamagg.formats.records import Records
from streamagg.job.job import Job
from streamagg.job.revisions import define, with_inputs
from streamagg.tables.query.query import Query

TOPIC = Topic("golden")
TOPIC.table(
    "t",
    by="k=lower(k)",
    select="total=sum(x * 2)",
    where="x > 0 and k not in ['z']",
    time="t",
    window=Window("20s", every="10s", zone="Asia/Kolkata", grace="5s", idle="1s", keep="10s"),
)
EVENTS = [(-15, "a", 1), (21, "A", 2), (35, "b", 4), (22, "a", 8), (46, "a", 0)]  # 22 is late
ROWS = [  # partition 1 is idle, so time is at 46, and windows that end by 31 are gone
    ("05:30:20", "a", 4, True),
    ("05:30:20", "b", 8, True),
    ("05:30:30", "b", 8, False),
]
TABLE_ID = "t@000102030405"
HEARTBEATS = [Heartbeat(at, at + 5, {1: 0}, {TABLE_ID: 46_000_000}) for at in (0, 2_000_000)]


def fed(job, events, offset, reports=()):
    processor = Processor(job)
    for report in reports:
        processor.hear(report)
    processor.assign([0, 1])
    values = [json.dumps(dict(zip("tkx", event, strict=True))).encode() for event in events]
    records = Records.of(Column.of(values), offset=offset)
    processor.feed(0, Slice(offset, Frontier(offset + len(events)), records))
    return processor


def write_golden():
    """Partition 1 is added to the job, and has nothing to read for two seconds."""
    job = Job(TOPIC, with_inputs(define(TOPIC, 1, {0: 0}, ID), TOPIC.name, 2))
    (send,) = fed(job, EVENTS, 0).flush({0: HEARTBEATS[0]})
    combiner = Combiner(job, 0)
    combiner.receive(0, write("windowed-partials", [send.payload]))
    combiner.receive(1, write("windowed-heartbeat", [pack(Envelope(heartbeat=HEARTBEATS[1]))]))
    write("windowed-checkpoint", combiner.checkpoint(), combiner.consumed)
    write("windowed-definition", [pack(job.definition)])
    write("windowed-report", [pack(combiner.report())])


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", ["partials", "checkpoint"])
def test_stored_windows_open_and_go_on(name, version):
    def table():
        reading = combiner.read("t", Query())
        rows = [(r["window_start"][11:19], r["k"], r["total"], r["final"]) for r in reading.rows]
        return rows, reading.late

    job = job_of(TOPIC, "windowed-definition", version)
    furthest = Furthest(job.definition)
    if name == "checkpoint":
        furthest.add(0, read("windowed-checkpoint", version))
    combiner = Combiner(job, 0, furthest.checkpoint)
    if name == "partials":
        assert combiner.receive(0, read("windowed-partials", version)) == []
        if version > 1:
            assert combiner.receive(1, read("windowed-heartbeat", version)) == []
    assert table() == (ROWS, 1)

    (send,) = fed(job, [(34, "b", 16)], len(EVENTS), [combiner.report()]).flush()
    assert combiner.receive(2, *chunks.split([send.payload], ID, bytes(16))) == []
    assert table() == (ROWS, 2)


def test_a_stored_envelope_and_report_keep_inputs_heartbeats_and_times():
    def load(name, type):
        return unpack(chunks.parse(read(f"windowed-{name}", 2)).data, type)

    envelope, end = load("partials", Envelope), Frontier(5, None, 46_000_000)
    assert (envelope.inputs, envelope.heartbeat) == ([1], HEARTBEATS[0])
    assert [(p.table, p.partition, p.start, p.end) for p in envelope.partials] == [
        (TABLE_ID, 0, 0, end)
    ]
    assert load("heartbeat", Envelope) == Envelope([], [], HEARTBEATS[1])
    assert load("report", Report) == Report(0, 2, {TABLE_ID: {0: end, 1: Frontier(0)}})
