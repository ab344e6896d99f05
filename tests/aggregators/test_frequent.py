"""`frequent` against a Counter."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import strategies as st
from oracles import rank, scalars
from ways import either_way, in_pieces, outcomes, result_of

from streamagg import Batch, Frequent, UsageError


def commonest(items, k):
    return sorted(Counter(map(rank, items)).items(), key=lambda pair: (-pair[1], pair[0]))[:k]


def ranked(result):
    return [(rank(value), count) for value, count in result]


def assert_within_bounds(result, items, k, capacity):
    counts, listed = Counter(map(rank, items)), dict(ranked(result))
    assert len(listed) == len(result) == min(k, len(counts))
    assert ranked(result) == sorted(listed.items(), key=lambda pair: (-pair[1], pair[0]))
    last = min(listed.values(), default=0)
    for value, count in listed.items():
        assert counts[value] > 0
        assert 0 <= count - counts[value] <= min(len(items) / capacity, last)
    assert all(counts[value] <= last for value in counts.keys() - listed.keys())


@either_way
def test_values_that_fit_are_counted_exactly(way, data):
    k, choices = data.draw(st.integers(1, 6)), st.sampled_from([1, 1.0, True, "1", '"']) | scalars
    for result, items in outcomes(data, way(Frequent("x", k)), choices):
        assert ranked(result) == commonest(items, k)


@either_way
def test_the_bounds_hold_when_values_do_not_fit(way, data):
    frequent = Frequent("x", data.draw(st.integers(1, 2)))
    frequent._capacity = 2
    for result, items in outcomes(data, way(frequent), st.integers(0, 1) | st.integers(0, 30)):
        assert_within_bounds(result, items, frequent.k, 2)
        assert frequent.agrees(result, result_of(frequent, items))


def test_twice_the_capacity_fits():
    items = np.random.default_rng(1).integers(0, 6000, 70_000)
    assert len(set(items)) == 6000
    assert ranked(in_pieces(Frequent("x", 50), items, seed=1)) == commonest(items.tolist(), 50)


@pytest.mark.parametrize(
    "items",
    [
        np.random.default_rng(1).zipf(1.1, 60_000) % 10**9,
        np.sort(np.random.default_rng(1).zipf(1.1, 60_000) % 10**9)[::-1],
        np.arange(60_000),
        np.arange(60_000) % 6001,
    ],
    ids=["skewed", "commonest last", "all different", "one too many"],
)
def test_many_values(items):
    frequent = Frequent("x", 20)
    a, b = (in_pieces(frequent, items, seed) for seed in (1, 2))
    assert_within_bounds(a, items.tolist(), 20, 3000)
    assert frequent.agrees(a, b)


def test_values_that_are_dropped_are_let_go_and_other_keys_keep_theirs():
    states = Frequent("x", 1).states()
    states.grow(2)
    for start in range(0, 500_000, 5000):
        states.seq(np.zeros(5000, np.int64), Batch.of({"x": np.arange(start, start + 5000)}))
        states.seq(np.ones(1, np.int64), Batch.of({"x": ["kept"]}))
        assert states.nbytes < 1_000_000
    assert states.results(np.ones(1, np.int64)).to_list() == [[["kept", 100]]]


@pytest.mark.parametrize(
    ("a", "b", "agree"),
    [
        ([["a", 9]], [["a", 8]], False),
        ([[1, 9]], [[True, 9]], False),
        ([["a", 9]], [["a", 9], ["b", 1]], False),
        ([["a", 9], ["b", 2]], [["a", 7], ["c", 2]], True),
        ([["a", 9], ["b", 2]], [["a", 6], ["b", 2]], False),
        ([["a", 9], ["b", 2]], [["c", 9], ["b", 2]], False),
    ],
)
def test_results_agree_only_if_both_can_be_true(a, b, agree):
    assert Frequent("x", 2).agrees(a, b) is Frequent("x", 2).agrees(b, a) is agree


@pytest.mark.parametrize("k", [0, 10_001, 2.5, True, "3", None])
def test_a_wrong_k_is_refused(k):
    with pytest.raises(UsageError, match="from 1 to 10,000"):
        Frequent("x", k)


def test_k_is_part_of_its_description():
    assert repr(Frequent("page", 10)) == Frequent("page", 10).describe() == "frequent(page, 10)"
