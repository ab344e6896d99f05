"""Running out of memory is never taken for bad data, and never crashes the process."""

import errno
import operator
import subprocess
import sys

import pytest
from oracles import append, engine_of, restored

from streamagg import Fold, StreamaggError, Topic
from streamagg.algebra import storage
from streamagg.tables import state
from streamagg.tables.query.query import Query

CAPPED = """
import mmap, resource
import numpy as np
from streamagg.algebra.storage import to_bytes
from streamagg.columns.arrays import grown
from streamagg.columns.column import Column
from streamagg.engine.messages import pack
from streamagg.web import bodies

texts = ["x" * (40 << 20)] * 5
size = int(open("/proc/self/statm").read().split()[0]) * mmap.PAGESIZE
resource.setrlimit(resource.RLIMIT_AS, (size + (100 << 20),) * 2)
assert len(grown(np.zeros(1, np.uint8), 20 << 20)) == 20 << 20
for call in [
    lambda: pack(texts),
    lambda: to_bytes(texts),
    lambda: to_bytes(tuple(texts)),
    lambda: Column.of([texts]),
    lambda: bodies.encode(texts),
    lambda: bodies.pack(texts),
    lambda: grown(np.zeros(1, np.uint8), 200 << 20),
]:
    try:
        call()
    except MemoryError:
        print("refused")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_whatever_is_too_large_for_the_address_space_raises():
    done = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, b"refused\n" * 7), done.stderr


class Total(Fold):
    def __init__(self):
        super().__init__(0, operator.add, operator.add, field="x")


def engine_with(aggregator):
    (topic := Topic("t")).table("t", select={"n": aggregator})
    topic.tables["t"].tolerate_results()
    return engine_of(topic, [])


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.ENOMEM, "no memory")], ids=repr)
@pytest.mark.parametrize("method", ["seq", "comb", "dump", "load", "result"])
def test_code_that_runs_out_rejects_nothing_and_stops_no_table(method, error):
    def fail(*_):
        raise error

    engine = engine_with(type("Hungry", (Total,), {method: fail})())
    with pytest.raises(MemoryError):
        for _ in range(2):
            append(engine, [{"x": 1}])
            assert engine.read("t", Query()).rejected == 0
    if method in ("comb", "result"):  # the shard's own state may be half merged
        (combiner,) = engine.combiners
        with pytest.raises(StreamaggError, match="run out of memory"):
            combiner.read("t", Query())
        with pytest.raises(MemoryError):
            list(combiner.checkpoint())


def test_a_checkpoint_that_does_not_fit_is_not_called_unloadable(monkeypatch):
    append(engine := engine_with(Total()), [{"x": 1}])
    engine.settle()
    monkeypatch.setattr(storage, "from_bytes", lambda _: bytearray(1 << 60))
    with pytest.raises(MemoryError):
        restored(engine.job, engine.combiners[0])


@pytest.mark.parametrize("select", ["collect(x)", {"n": Fold("", operator.add, max, field="x")}])
def test_a_state_past_the_limit_is_refused(monkeypatch, select):
    monkeypatch.setattr(storage, "MOST_BYTES", 1 << 20)
    (topic := Topic("t")).table("t", select=select)
    with pytest.raises(StreamaggError, match="takes 2 MiB when it is stored, and the limit is 1"):
        append(engine_of(topic, []), [{"x": "x" * 1000}] * 2200)


def test_a_checkpoint_of_large_states_is_cut_by_their_size(monkeypatch):
    monkeypatch.setattr(state, "PIECE_BYTES", 100_000)
    (topic := Topic("t")).table("t", by="k", select={"n": Fold("", operator.add, max, field="x")})
    append(engine := engine_of(topic, []), [{"k": k, "x": "x" * 10_000} for k in range(100)])
    engine.settle()
    assert max(map(len, engine.combiners[0].checkpoint())) < 110_000
    assert len(restored(engine.job, engine.combiners[0]).read("t", Query()).rows) == 100
