"""`first` and `last` against a sorted list."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import cut, same, values
from ways import either_way, outcomes

from streamagg import Batch, First, Last, Topic
from streamagg.testing import replay

both_ends = pytest.mark.parametrize(("end", "index"), [(First, 0), (Last, -1)])


@both_ends
@either_way
def test_with_no_times_the_order_is_the_logs(way, end, index, data):
    for result, items in outcomes(data, way(end("x")), values):
        assert same(result, items[index] if items else None)


@both_ends
@given(data=st.data())
def test_time_comes_before_partition_and_offset(end, index, data):
    times = st.sampled_from([None, -(2**53), -1, 0, 1, 2**53])
    rows = data.draw(st.lists(st.tuples(times, st.integers(0, 2)), min_size=1, max_size=8))
    log = [
        {"x": offset, "_timestamp": time, "_partition": partition, "_offset": offset}
        for offset, (time, partition) in enumerate(rows)
    ]
    aggregator = end("x")
    state = aggregator.zero()
    for piece in cut(data.draw(st.permutations(log)), data.draw(st.lists(st.integers(0, 8)))):
        state = aggregator.comb(aggregator.seq(aggregator.zero(), Batch.of(piece)), state)
    places = [(-math.inf if t is None else t, p, offset) for offset, (t, p) in enumerate(rows)]
    assert aggregator.result(state) == sorted(places)[index][2]


def test_the_rows_that_a_map_makes_keep_their_order():
    def spread(batch):
        pairs = zip(batch.values("xs"), batch.values("_timestamp"), strict=True)
        return [{"x": x, "_timestamp": time} for xs, time in pairs for x in xs]

    topic = Topic("t")
    topic.table("ends", select={"first": First("x"), "last": Last("x")}, map=spread)
    (row,) = replay(topic, [{"xs": [None, "b", "a"]}, {"xs": ["d", "c", None]}])["ends"].rows
    assert row == {"first": "b", "last": "c"}


def test_overwritten_values_are_let_go():
    states = Last("x").states()
    states.grow(1)
    for offset in range(200):
        states.seq(np.zeros(1, np.int64), Batch.of({"x": ["x" * 1000]}, offset=offset))
    assert states.nbytes < 10_000
