"""A table of sessions' partials and checkpoint must open for ever.

`write_golden` makes the files for a new version. They are never rewritten.
"""

import numpy as np
import pytest
from golden_files import ID, VERSIONS, job_of, read, write
from test_stored_windows import fed

from streamagg import Session, Topic
from streamagg.algebra import storage
from streamagg.engine import chunks
from streamagg.engine.checkpoints import Furthest
from streamagg.engine.combiner import Combiner
from streamagg.engine.messages import Envelope, pack, unpack
from streamagg.job.job import Job
from streamagg.job.revisions import define
from streamagg.tables.query.query import Query
from streamagg.tables.state import StoredState

TOPIC = Topic("golden")
SESSION = Session("10s", zone="Asia/Kolkata", grace="20s", keep="5s")
TOPIC.table("t", by="k", select="total=sum(x)", time="t", session=SESSION)
# The first session is dropped, b's has three panes, and 20 is late.
EVENTS = [(-15, "a", 1), (8.5, "b", 2), (15, "b", 4), (21, "b", 8), (37, "a", 16), (52, "a", 32)]
EVENTS += [(20, "a", 64)]
ROWS = [
    ("05:30:08.500+05:30", "05:30:31+05:30", "b", 14, True),
    ("05:30:37+05:30", "05:30:47+05:30", "a", 16, False),
    ("05:30:52+05:30", "05:31:02+05:30", "a", 32, False),
]


def write_golden():
    job = Job(TOPIC, define(TOPIC, 1, {0: 0}, ID))
    (send,) = fed(job, EVENTS, 0).flush()
    combiner = Combiner(job, 0)
    combiner.receive(0, write("session-partials", [send.payload]))
    write("session-checkpoint", combiner.checkpoint(), combiner.consumed)
    write("session-definition", [pack(job.definition)])


@pytest.mark.parametrize("version", VERSIONS[1:])
@pytest.mark.parametrize("name", ["partials", "checkpoint"])
def test_stored_sessions_open_and_go_on(name, version):
    def table():
        reading = combiner.read("t", Query())
        rows = [[*row.values()][:5] for row in reading.rows]
        return [(start[11:], end[11:], *rest) for start, end, *rest in rows], reading.late

    job = job_of(TOPIC, "session-definition", version)
    furthest = Furthest(job.definition)
    if name == "checkpoint":
        furthest.add(0, read("session-checkpoint", version))
    combiner = Combiner(job, 0, furthest.checkpoint)
    if name == "partials":
        assert combiner.receive(0, read("session-partials", version)) == []
    assert table() == (ROWS, 1)

    (send,) = fed(job, [(45, "a", 128), (31, "a", 256)], len(EVENTS), [combiner.report()]).flush()
    assert combiner.receive(1, *chunks.split([send.payload], ID, bytes(16))) == []
    assert table() == ([ROWS[0], (ROWS[1][0], ROWS[2][1], "a", 176, False)], 2)


@pytest.mark.parametrize("change", [(10**7, 10**7, 0), (0, -1, 0), (0, 2**62, 0), (0, 0, -1)])
def test_damaged_times_do_not_load(change):
    (partial,) = unpack(chunks.parse(read("session-partials", 2)).data, Envelope).partials
    stored = storage.from_bytes(partial.state)
    assert len(StoredState.load(TOPIC.tables["t"], storage.to_bytes(stored)).keys) == 6
    stored["states"][-1][0] += np.array(change)
    with pytest.raises(ValueError, match="damaged"):
        StoredState.load(TOPIC.tables["t"], storage.to_bytes(stored))
