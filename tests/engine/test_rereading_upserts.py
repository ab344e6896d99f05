"""A new processor may read again what a shard has merged, after tombstones have expired."""

import pytest

from streamagg import Topic
from streamagg.columns.column import Column
from streamagg.engine import chunks
from streamagg.engine.combiner import Combiner
from streamagg.engine.messages import Frontier, Slice
from streamagg.engine.processor import Processor
from streamagg.formats.records import Records
from streamagg.job.job import Job
from streamagg.job.revisions import define

ROWS = Topic("rows", upsert_key="id")
ROWS.table("all", select="n=count()")
JOB = Job(ROWS, define(ROWS, 1, {0: 0}))


def send(combiner, *, at, offsets):
    """A new processor, which knows nothing of the shard, reads each offset at this time."""
    (processor := Processor(JOB)).assign([0])
    processor.note_reading(0, at)
    for offset in offsets:
        records = Records.of(Column.of([b'{"id": %d}' % offset]), offset=offset)
        processor.feed(0, Slice(offset, Frontier(offset + 1), records))
        (sent,) = processor.flush()
        (chunk,) = chunks.split([sent.payload], JOB.id, bytes([combiner.consumed]) * 16)
        combiner.receive(combiner.consumed, chunk)


@pytest.mark.parametrize(("later", "position"), [(0, 2), (1, 1)])
def test_a_partial_that_trusts_a_later_time_than_the_frontiers_is_dropped(later, position):
    combiner = Combiner(JOB, 0)
    send(combiner, at=100, offsets=[0])
    send(combiner, at=100 + later, offsets=[0, 1])
    assert combiner.positions() == {"all": {0: position}}
