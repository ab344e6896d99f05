"""`quantile` against a sorted list."""

import math
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import strategies as st
from oracles import numbers, same
from ways import either_way, in_pieces, outcomes, read, result_of, spelt

from streamagg import Batch, Quantile, UsageError


def nearest_rank(items, q):
    return sorted(items)[max(math.ceil(Fraction(str(q)) * len(items)), 1) - 1]


def assert_near(result, exact):
    assert abs(Fraction(result) - Fraction(exact)) <= abs(Fraction(exact)) / 100


@either_way
def test_any_numbers_under_any_cut(way, data):
    q = data.draw(st.sampled_from([0, 0.25, 0.5, 0.99, 1]) | st.floats(0, 1))
    for result, items in outcomes(data, way(Quantile("x", q)), spelt(numbers)):
        assert same(result, result_of(Quantile("x", q), items))
        assert (result is None) == (not items)
        if items:
            assert_near(result, nearest_rank(read(items), q))


def test_every_magnitude_is_within_one_percent():
    largest, choose = sys.float_info.max, np.random.default_rng(1)
    sizes = [*np.exp2(choose.uniform(-1074, 1023.9, 9000)), *np.exp2(choose.uniform(-9, 12, 9000))]
    sizes += [*(n * math.ulp(0.0) for n in range(600)), 1e-300, largest, largest * 0.999]
    middles = np.concatenate([sizes, np.negative(sizes)])
    groups, states = np.arange(len(middles)), Quantile("x", 0.5).states()
    states.grow(len(groups))
    for column in middles, np.full(len(groups), largest), np.full(len(groups), -largest):
        states.seq(groups, Batch.of({"x": column}))
    for result, exact in zip(states.results(groups).to_list(), middles.tolist(), strict=True):
        assert_near(result, exact)


@pytest.mark.parametrize("q", [0.001, 0.5, 0.99, 0.9999])
def test_many_latencies(q):
    latencies = np.random.default_rng(1).lognormal(3, 2, 50_000)
    result = in_pieces(Quantile("x", q), latencies, seed=1)
    assert result == in_pieces(Quantile("x", q), latencies[::-1], seed=2)
    assert_near(result, nearest_rank(latencies.tolist(), q))


def test_each_percentile_of_a_hundred_is_its_own_number():
    results = [result_of(Quantile("x", n / 100), [*range(1, 101)]) for n in range(101)]
    assert results == [1, *range(1, 101)]


@pytest.mark.parametrize(
    ("q", "items", "expected"),
    [
        (0, [1234.5, 1234.6, 9999], 1234.5),
        (1, [1, 1234.5, 1234.6], 1234.6),
        (0.5, [0.1234567] * 5, 0.1234567),
        (0.5, [0, 0.1, 1], 0.09961),
        (0.5, [-0.0] * 3, 0.0),
        (0.5, [-1, -0.0, 1], 0.0),
    ],
)
def test_results_that_people_would_check(q, items, expected):
    assert same(result_of(Quantile("x", q), items), expected)


@pytest.mark.parametrize("q", [99, -0.1, math.nan, True, "0.5", None])
def test_a_wrong_q_is_refused(q):
    with pytest.raises(UsageError, match="from 0 to 1"):
        Quantile("x", q)


def test_q_is_part_of_its_description():
    assert repr(Quantile("latency", 0.99)) == "quantile(latency, 0.99)"
    assert Quantile("x", 1).describe() == Quantile("x", 1.0).describe() == "quantile(x, 1.0)"
