"""What workers have stored in Kafka must open for ever. The golden files are never rewritten.

`write_golden` makes the files for a new version, from the same records.
"""

import json
from collections import Counter

import numpy as np
import pytest
from golden_files import ID, VERSIONS, job_of, read, write

from streamagg import Fold, Topic
from streamagg.columns.column import Column
from streamagg.columns.keys import _keys
from streamagg.columns.keys._index import shards_of
from streamagg.engine import chunks
from streamagg.engine.checkpoints import Furthest
from streamagg.engine.combiner import Combiner
from streamagg.engine.messages import Frontier, Report, Slice, pack, unpack
from streamagg.engine.processor import Processor
from streamagg.formats.records import Records
from streamagg.job.definition import Definition, LoggedTable
from streamagg.job.job import Job
from streamagg.job.revisions import define
from streamagg.tables.query.query import Query

OWN = Fold(
    (Counter(), np.zeros(1)),
    lambda state, y: (state[0] + Counter([y]), state[1] + y),
    lambda a, b: (a[0] + b[0], a[1] + b[1]),
    lambda state: [sorted(state[0].items()), state[1]],
    field="y",
)
TOPIC = Topic("golden")
TOPIC.table(
    "all",
    by=["k", "j"],
    select={
        **{
            name: f"{name}(x)"
            for name in ["count", "sum", "mean", "min", "max", "collect", "majority"]
        },
        "hull": "hull(x, y)",
        "msf": "msf(x, y, y)",
        "own": OWN,
    },
)
RECORDS = [
    {"k": "é\0", "j": 2**64 + 1, "x": 1, "y": 2},
    {"k": "é\0", "j": 2**64 + 1, "x": 2.5, "y": 1},
    {"k": None, "j": True, "x": 2**70},
    {"k": None, "j": True, "x": "no number"},
]
ROWS = [
    {
        "k": None, "j": True, "count": 1, "sum": 2**70, "mean": 2.0**70, "min": 2**70, "max": 2**70,
        "collect": [2**70],
        "majority": {"candidate": 2**70, "at_least": 1, "at_most": 1, "total": 1, "certain": True},
        "hull": [],
        "msf": {"weight": 0, "vertices": 0, "components": 0, "edges": []},
        "own": [[], [0.0]],
    },
    {
        "k": "é\0", "j": 2**64 + 1, "count": 2, "sum": 3.5, "mean": 1.75, "min": 1, "max": 2.5,
        "collect": [1, 2.5],
        "majority": {"candidate": 1, "at_least": 1, "at_most": 1, "total": 2, "certain": False},
        "hull": [[1.0, 2.0], [2.5, 1.0]],
        "msf": {"weight": 3, "vertices": 3, "components": 1, "edges": [[2.5, 1, 1], [1, 2, 2]]},
        "own": [[[1, 1], [2, 1]], [3.0]],
    },
]  # fmt: skip
TABLE_IDS = {1: "all@1", 2: "all@000102030405"}
REVISED = Definition(
    revision=3,
    shards=2,
    starts={0: 10},
    tables={
        "old": LoggedTable(1, {"format": "json"}),
        "new": LoggedTable(2, {"format": "csv"}, "0a0b0c0d0e0f", {0: 12}, {0: 14, 1: 3}),
    },
    id=ID,
    inputs=[("golden", 0), ("golden", 1)],
    upgraded=True,
    dropping=["gone"],
)  # no field has its default


def write_golden():
    job = Job(TOPIC, define(TOPIC, 1, {0: 10}, ID))
    processor, combiner = Processor(job), Combiner(job, 0)
    processor.assign([0])
    values = Column.of([json.dumps(record).encode() for record in RECORDS])
    processor.feed(0, Slice(10, Frontier(14, 0xC0FFEE), Records.of(values, offset=10)))
    combiner.receive(0, write("partials", [processor.flush()[0].payload]))
    write("checkpoint", combiner.checkpoint(), combiner.consumed)
    write("definition", [pack(job.definition)])
    write("revised-definition", [pack(REVISED)])
    write("report", [pack(combiner.report())])


def assert_whole(combiner, version):
    reading = combiner.read("all", Query())
    assert reading.rows.only(ROWS[0]).rows() == ROWS
    assert (reading.position, reading.rejected) == ({0: 14}, 1)
    assert reading.rejects == [(0, 13, "x is 'no number', not a finite number")]
    report = unpack(chunks.parse(read("report", version)).data, Report)
    frontiers = {TABLE_IDS[version]: {0: Frontier(14, 0xC0FFEE)}}
    assert report == combiner.report() == Report(0, 1, frontiers)


def merged(version):
    combiner = Combiner(job_of(TOPIC, "definition", version), 0)
    assert combiner.receive(0, read("partials", version)) == []
    return combiner


def restored(version):
    job = job_of(TOPIC, "definition", version)
    furthest = Furthest(job.definition)
    furthest.add(0, read("checkpoint", version))
    return Combiner(job, 0, furthest.checkpoint)


@pytest.mark.parametrize("version", VERSIONS)
def test_stored_partials_merge(version):
    assert_whole(merged(version), version)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stored_checkpoint_restores(version):
    assert_whole(restored(version), version)


def test_a_stored_definition_keeps_every_field():
    assert unpack(chunks.parse(read("revised-definition", 2)).data, Definition) == REVISED


@pytest.mark.parametrize("version", VERSIONS)
def test_stored_data_is_not_too_new_for_a_later_version(version, monkeypatch):
    monkeypatch.setattr(chunks, "VERSION", chunks.VERSION + 1)
    assert_whole(merged(version), version)
    assert_whole(restored(version), version)


def test_keys_stay_in_their_shards():
    keys = Column.of(
        [None, True, 0, -1.5, 2**64, "", "ann", "seven b", "a key of more than 16 bytes"]
    )
    shards = [311, 343, 215, 856, 420, 274, 116, 962, 115]
    assert shards_of(_keys.encode([keys], len(keys)), 1000).tolist() == shards
