"""A resharded job's definitions and checkpoints must open for ever, and so must format 1's.

`write_golden` makes the files for a new version. They are never rewritten.
"""

import contextlib
import dataclasses

import pytest
from golden_files import ID, VERSIONS, read, write
from simulation.resharding import Command
from test_stored_windows import fed
from test_upgrade import CHECKPOINTS, PARTIALS, ROWS, STORED, Upgrade, record

from streamagg import Topic, UsageError, Window
from streamagg.engine import chunks
from streamagg.engine.checkpoints import Furthest
from streamagg.engine.combiner import Combiner
from streamagg.engine.messages import pack
from streamagg.engine.splitting import Split
from streamagg.job import resharding
from streamagg.job.job import Job
from streamagg.job.revisions import define, revise
from streamagg.tables.query.query import Query
from streamagg.testing.simulation.partitions import Fetched, Record
from streamagg.worker.control import Control

TOPIC = Topic("golden")
TOPIC.table("t", by="k", select="total=sum(x)", time="t", window=Window("10s", grace="0s"))
EVENTS = [(1, "a", 1), (2, "b", 2), (3, "c", 4), (12, "a", 8), (4, "d", 16)]
STEPS = "first", "fence", "commit"


def write_golden():
    old = Job(TOPIC, define(TOPIC, 1, {0: 0}, bytes(range(16, 32))))
    (send,) = fed(old, EVENTS, 0).flush()
    parent = Combiner(old, 0)
    parent.receive(0, *chunks.split([send.payload], old.id, bytes(16)))
    fence = resharding.fenced(old.definition, ID)
    new = Job(TOPIC, resharding.committed(fence, 2, ["t"]))
    for step, definition in zip(STEPS, (old.definition, fence, new.definition), strict=True):
        write(f"resharded-{step}-definition", [pack(definition)])
    for child in range(2):
        write(f"resharded-checkpoint-{child}", Split(parent, new).checkpoint(child, 0))


def logged(steps, version):
    control = Control(None, "control")
    records = [Record(n, read(f"resharded-{s}-definition", version)) for n, s in enumerate(steps)]
    control._take(Fetched("control", 0, 0, len(records), False, records))
    return control.definition


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_a_stored_reshard_opens(version):
    definition = logged(STEPS, version)
    assert (definition.id, definition.shards, definition.dropping) == (ID, 2, ["t"])
    assert revise(definition, TOPIC, 2, ()) is definition
    rows = []
    for child in range(2):
        furthest = Furthest(definition)
        furthest.add(0, read(f"resharded-checkpoint-{child}", version))
        reading = Combiner(Job(TOPIC, definition), child, furthest.checkpoint).read("t", Query())
        assert (reading.position, reading.late) == ({0: 5}, 1)
        assert len(reading.rows)
        rows += [(row["k"], row["total"], row["final"]) for row in reading.rows]
    assert sorted(rows) == [("a", 1, True), ("a", 8, False), ("b", 2, True), ("c", 4, True)]


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_a_stored_fence_is_called_off_by_a_worker(version):
    fence = logged(STEPS[:2], version)
    after = revise(fence, TOPIC, 1, ())
    assert (fence.successor, bool(after.successor)) == (ID, False)
    assert (after.id, after.tables, after.revision) == (fence.id, fence.tables, 3)


def stopped_for_reshard(cluster):
    for process in cluster.processes:
        process.kill()
    command = Command(cluster, cluster.topic, cluster.settings, 4)
    cluster.scheduler.run(5)
    return command


def test_a_job_of_format_1_must_be_upgraded_first():
    with contextlib.closing(Upgrade(0)) as cluster, pytest.raises(UsageError, match="format 1"):
        stopped_for_reshard(cluster)


@pytest.mark.parametrize("checkpointed", [True, False])
def test_an_upgraded_job_is_split_and_ignores_format_1_from_then_on(checkpointed):
    with contextlib.closing(Upgrade(0)) as cluster:
        cluster.brokers.held = set() if checkpointed else {CHECKPOINTS}
        cluster.scheduler.run(3)
        assert [max(each) for each in cluster.formats(CHECKPOINTS)] == [1 + checkpointed] * 2
        cluster.brokers.held = set()
        assert stopped_for_reshard(cluster).done
        for topic in PARTIALS, CHECKPOINTS:
            cluster.write(topic, [*STORED["later"][topic], [], []])
        cluster.settings = dataclasses.replace(cluster.settings, shards=4)
        cluster.job = Job(cluster.job.topic, define(cluster.job.topic, 4, {}))
        cluster.restart_all()
        assert cluster.rows() == ROWS
        cluster.write("shop", [[record(95, "ann", "tea", 1000)], []])
        cluster.settle()
        assert cluster.rows()["spend"] == [("ann", 1037), *ROWS["spend"][1:]]
