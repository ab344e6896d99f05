"""What workers with different tables store. The golden files are never written again."""

from pathlib import Path

from streamagg import Topic
from streamagg.engine import chunks
from streamagg.engine.combiner import Combiner
from streamagg.engine.messages import Report, unpack
from streamagg.job.definition import Definition
from streamagg.job.job import Job
from streamagg.tables.query.query import Query
from streamagg.worker.presence import Presence

GOLDEN = Path(__file__).with_name("golden")


def payload(name):
    return chunks.Assembler().add(0, chunks.parse((GOLDEN / f"{name}.v2").read_bytes()))


def job_of(*names):
    topic = Topic("input")
    for name in names:
        topic.table(name, by="k", select="n=count()")
    return Job(topic, unpack(payload("paused-definition").data, Definition))


def test_a_carried_table_opens_with_its_state_and_its_later_partials():
    assert job_of("old", "new").paused == {job_of("old", "new").id_of("new")}
    combiner = Combiner(job_of("old", "new"), 0, payload("carrying-checkpoint"))
    reading = combiner.read("new", Query())
    assert reading.position == {0: 2}
    assert [(row["k"], row["n"]) for row in reading.rows] == [("carried", 1), ("stored", 1)]


def test_a_worker_that_lacks_it_stores_it_again_as_it_was():
    stored = payload("carrying-checkpoint")
    assert b"".join(Combiner(job_of("old"), 0, stored).checkpoint()) == stored.data


def test_a_presence_and_a_report_to_standbys_open():
    lacks = frozenset(job_of("old").lacked)
    expected = Presence("worker-1", 1, working=True, live=frozenset([0]), lacks=lacks)
    assert unpack(payload("presence").data, Presence) == expected
    report = unpack(payload("standby-report").data, Report)
    assert report.checkpoint == (report.consumed, len(payload("carrying-checkpoint").data))
