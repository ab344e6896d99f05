"""What says that a table has stopped must open for ever.

`write_golden` makes the files for a new version. They are never rewritten.
"""

import sys

import msgspec
import pytest
from golden_files import ID, VERSIONS, job_of, read, write

from streamagg import Fold, Topic
from streamagg.columns.column import Column
from streamagg.engine import checkpoints, chunks
from streamagg.engine.checkpoints import Furthest
from streamagg.engine.combiner import Combiner
from streamagg.engine.messages import Envelope, Frontier, Report, Slice, Stopped, pack, unpack
from streamagg.engine.processor import Processor
from streamagg.formats.records import Records
from streamagg.job.job import Job
from streamagg.job.revisions import define
from streamagg.tables.query.query import Query

TOPIC = Topic("golden")
TOPIC.table("waits", select={"n": Fold(0, lambda n, x: n + (x or sys.exit()), max, field="x")})
TOPIC.table("lost", select="n=count()")
TOPIC.table("live", select="n=count()")


def envelope(job, *xs):
    processor = Processor(job, apart=True)
    processor.assign([0])
    records = Records.of(Column.of([b'{"x": %d}' % x for x in xs]))
    processor.feed(0, Slice(0, Frontier(len(xs)), records))
    (send,) = processor.flush()
    return unpack(send.payload, Envelope)


def write_golden():
    job = Job(TOPIC, define(TOPIC, 1, {0: 0}, ID))
    (sent := envelope(job, 1, 0)).lost = {job.id_of("lost"): "a cause"}
    (combiner := Combiner(job, 0)).receive(0, write("stopped-partials", [pack(sent)]))
    write("stopped-checkpoint", combiner.checkpoint(), combiner.consumed)
    write("stopped-report", [pack(combiner.report())])
    write("stopped-definition", [pack(job.definition)])


@pytest.mark.parametrize("version", VERSIONS[1:])
@pytest.mark.parametrize("name", ["partials", "checkpoint"])
def test_stored_stops_open_and_go_on(name, version):
    job = job_of(TOPIC, "stopped-definition", version)
    furthest = Furthest(job.definition)
    if name == "checkpoint":
        furthest.add(0, read("stopped-checkpoint", version))
    combiner = Combiner(job, 0, furthest.checkpoint)
    if name == "partials":
        assert combiner.receive(0, read("stopped-partials", version)) == []
    assert "SystemExit" in combiner.merged("waits").stopped
    assert combiner.merged("lost").stopped == "table 'lost' has stopped: a cause"
    assert [row["n"] for row in combiner.read("live", Query()).rows] == [2]
    report = unpack(chunks.parse(read("stopped-report", version)).data, Report)
    assert report == combiner.report()
    assert report.stopped == {job.id_of("waits"): Stopped([0]), job.id_of("lost"): Stopped()}

    combiner.receive(1, *chunks.split([pack(envelope(job, 1, 2))], ID, bytes(16)))
    assert [row["n"] for row in combiner.read("waits", Query()).rows] == [3]


def test_nothing_is_added_to_a_message_while_no_table_has_stopped():
    job = Job(TOPIC, define(TOPIC, 1, {0: 0}, ID))
    (combiner := Combiner(job, 0)).receive(0, *chunks.split([pack(envelope(job, 1))], ID, ID))
    heads = [part for part in combiner._parts() if isinstance(part, checkpoints.TableHead)]
    sent, report, head = (
        msgspec.msgpack.decode(pack(each)[:-4])
        for each in (envelope(job, 1), combiner.report(), heads[0])
    )
    assert [*sent] == ["partials"]
    assert [*sent["partials"][0]] == ["table", "partition", "start", "end", "state", "active"]
    assert [*report] == ["type", "shard", "place", "frontiers"]
    assert [*head] == ["type", "id", "frontiers", "watermark"]


def test_a_table_of_upserts_that_an_earlier_release_stopped_stays_stopped():
    topic = Topic("golden", upsert=True)
    topic.table("t", select="n=count()")
    job = job_of(topic, "stopped-upsert-definition", 2)
    (furthest := Furthest(job.definition)).add(0, read("stopped-upsert-checkpoint", 2))
    stopped = Combiner(job, 0, furthest.checkpoint).merged("t").stopped
    assert stopped.startswith("table 't' has stopped: the key '1' is in partition 0 and in")
