"""A table of upserts' partials and checkpoint must open for ever.

`write_golden` makes the files for a new version. They are never rewritten.
"""

import numpy as np
import pytest
from golden_files import ID, VERSIONS, job_of, read, write
from upsert_cases import Change, records_of

from streamagg import Fold, Topic
from streamagg.algebra import storage
from streamagg.engine import chunks
from streamagg.engine.checkpoints import Furthest
from streamagg.engine.combiner import Combiner
from streamagg.engine.messages import Envelope, Frontier, Slice, pack, unpack
from streamagg.engine.processor import Processor
from streamagg.job.job import Job
from streamagg.job.revisions import define
from streamagg.tables.query.query import Query
from streamagg.tables.state import StoredState

TOPIC = Topic("golden", upsert=True)
SELECT = {
    "total": "sum(x, where=x > 1)",
    "notes": "count(note)",
    "newest": "last(x)",
    "whole": Fold(0, lambda total, record: total + record["x"], int.__add__),
    "named": Fold(0, max, max, field="x"),
}
TOPIC.table("t", by="k", select=SELECT)
CHANGES = [Change(1, {"k": "a", "x": 1}), Change(2, {"k": "b", "x": 2, "note": "n"})]
CHANGES += [Change(3, {"k": "b", "x": 4}), Change(4, {"k": "c", "x": 8}), Change(4, None)]
CHANGES += [Change(1, {"k": "a", "x": 16})]


def partials(job, changes, start, reports=()):
    processor = Processor(job)
    for report in reports:
        processor.hear(report)
    processor.assign([0])
    processor.note_reading(0, 10**15)
    end = Frontier(start + len(changes))
    processor.feed(0, Slice(start, end, records_of(list(enumerate(changes, start)))))
    (send,) = processor.flush()
    return send.payload


def write_golden():
    job = Job(TOPIC, define(TOPIC, 1, {0: 0}, ID))
    combiner = Combiner(job, 0)
    combiner.receive(0, write("upsert-partials", [partials(job, CHANGES, 0)]))
    write("upsert-checkpoint", combiner.checkpoint(), combiner.consumed)
    write("upsert-definition", [pack(job.definition)])


@pytest.mark.parametrize("version", VERSIONS[1:])
@pytest.mark.parametrize("name", ["partials", "checkpoint"])
def test_stored_upserts_open_and_go_on(name, version):
    def rows():
        return [[*row.values()][:6] for row in combiner.read("t", Query()).rows]

    job = job_of(TOPIC, "upsert-definition", version)
    furthest = Furthest(job.definition)
    if name == "checkpoint":
        furthest.add(0, read("upsert-checkpoint", version))
    combiner = Combiner(job, 0, furthest.checkpoint)
    if name == "partials":
        assert combiner.receive(0, read("upsert-partials", version)) == []
    assert rows() == [["a", 16, 0, 16, 16, 16], ["b", 6, 1, 4, 6, 4]]
    assert combiner.merged("t").frontiers == {0: Frontier(6, None, 10**15)}

    later = partials(job, [Change(3, None), Change(1, None)], len(CHANGES), [combiner.report()])
    assert combiner.receive(1, *chunks.split([later], ID, bytes(16))) == []
    assert rows() == [["b", 2, 1, 2, 2, 2]]


@pytest.mark.parametrize(
    ("part", "damage"),
    [
        (0, lambda _: -1),
        (4, lambda sizes: sizes + 1),
        (4, lambda sizes: sizes[1:]),
        (5, lambda groups: groups + 2),
        (5, lambda groups: groups - 1),
        (6, lambda columns: columns[1:]),
        (6, lambda c: [c[0], [np.full(3, 2, np.uint8), *c[1][1:]], *c[2:]]),
    ],
)
def test_damaged_rows_do_not_load(part, damage):
    (partial,) = unpack(chunks.parse(read("upsert-partials", 2)).data, Envelope).partials
    stored = storage.from_bytes(partial.state)
    assert len(StoredState.load(TOPIC.tables["t"], storage.to_bytes(stored)).upserts.keys) == 4
    stored["upserts"][part] = damage(stored["upserts"][part])
    with pytest.raises(ValueError, match=r"stored|shorter"):
        StoredState.load(TOPIC.tables["t"], storage.to_bytes(stored))
