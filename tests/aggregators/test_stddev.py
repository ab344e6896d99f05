"""`stddev` against exact fractions."""

import math
import statistics
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import strategies as st
from oracles import numbers
from ways import either_way, in_pieces, outcomes, read, result_of, spelt

from streamagg import Stddev

LARGEST = sys.float_info.max


def assert_close(result, items):
    if len(items) < 2:
        assert result is None
        return
    terms = [Fraction(n if -(2**63) <= n < 2**63 else float(n)) for n in items]
    slack, result = Fraction(result) / 10**11 + Fraction(math.ulp(0.0)), Fraction(result)
    assert max(result - slack, 0) ** 2 <= statistics.variance(terms) <= (result + slack) ** 2


@either_way
def test_any_numbers(way, data):
    for result, items in outcomes(data, way(Stddev("x")), spelt(numbers)):
        assert_close(result, read(items))


@either_way
def test_numbers_close_together(way, data):
    middle = data.draw(st.sampled_from([10**9, 2**63 - 9, -(2**62), 0.1, 1e300, 1e-300, 0.0]))
    step = 1 if isinstance(middle, int) else math.ulp(middle)
    near = st.integers(-3, 3).map(lambda n: middle + n * step)
    for result, items in outcomes(data, way(Stddev("x")), near):
        assert_close(result, items)


def test_many_times_in_nanoseconds():
    steps = np.random.default_rng(1).integers(0, 10, 200_000)
    result = in_pieces(Stddev("x"), 1_800_000_000_000_000_000 + steps, seed=1)
    assert result == pytest.approx(statistics.stdev(steps.tolist()), rel=1e-11)


def test_a_deviation_beyond_floats_is_an_integer():
    result = result_of(Stddev("x"), [LARGEST, -LARGEST])
    assert type(result) is int
    assert_close(result, [LARGEST, -LARGEST])
    assert Stddev("x").agrees(result, result + 1)


@pytest.mark.parametrize(("a", "b"), [(None, 0.0), (1.0, 1.00001), (1e-300, 2e-300)])
def test_results_that_differ_do_not_agree(a, b):
    assert not Stddev("x").agrees(a, b)
