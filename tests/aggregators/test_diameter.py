import itertools
import json
import math
from decimal import Context, Decimal
from fractions import Fraction

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from oracles import cut, same
from test_hull import HUGE, POINTS, TINY, batch_of, nudged

from streamagg import Batch, Diameter, Hull
from streamagg.algebra.storage import from_bytes, to_bytes
from streamagg.cli import main

DIAMETER = Diameter("x", "y")
DIGITS = Context(prec=3000)  # enough for the square of any difference of floats


def squared(a, b):
    return sum((Fraction(p) - Fraction(q)) ** 2 for p, q in zip(a, b, strict=True))


def brute_force(points):
    points = sorted([x + 0.0, y + 0.0] for x, y in points)
    if not points:
        return {"length": None, "ends": []}
    ends = max(itertools.combinations_with_replacement(points, 2), key=lambda pair: squared(*pair))
    square = squared(*ends)
    root = DIGITS.sqrt(DIGITS.divide(Decimal(square.numerator), Decimal(square.denominator)))
    return {"length": int(root) if math.isinf(root) else float(root), "ends": list(ends)}


def state_of(points):
    return DIAMETER.seq(DIAMETER.zero(), batch_of(points))


@st.composite
def nearly_regular(draw):
    """Polygons whose diagonals tie but for rounding, and whose sides are all but parallel."""
    sides, scale = draw(st.integers(2, 24)), 2.0 ** draw(st.integers(-1074, 1023))
    phase, steps = draw(st.floats(0, 1)), st.integers(-1, 1)
    angles = [phase + math.tau * side / sides for side in range(sides)]
    return [[nudged(scale * f(a), draw(steps)) for f in (math.cos, math.sin)] for a in angles]


CIRCLE = [(x, y) for x in range(-65, 66) for y in range(-65, 66) if x * x + y * y == 65 * 65]
KINDS = POINTS | {
    "exact ties": st.lists(st.sampled_from(CIRCLE), max_size=20),
    "near ties": nearly_regular(),
}


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data(), random=st.randoms(use_true_random=True))
def test_any_cuts_and_merges_give_the_exact_pair(kind, data, random):
    points = data.draw(KINDS[kind])
    random.shuffle(points)
    states = [state_of(piece) for piece in cut(points, random.choices(range(25), k=3))]
    while len(states) > 1:
        random.shuffle(states)
        stored = to_bytes(DIAMETER.dump(states.pop()))
        states[0] = DIAMETER.comb(states[0], DIAMETER.load(from_bytes(stored)))
    assert same(DIAMETER.result(states[0]), brute_force(points))


@pytest.mark.parametrize(
    ("points", "length", "ends"),
    [
        ([], None, []),
        ([(None, 1)], None, []),
        ([(1, 2), (1, 2)], 0, [[1, 2], [1, 2]]),
        ([(3, 4), (0, 0)], 5, [[0, 0], [3, 4]]),
        ([(0, 1), (0, 7), (0, -2), (0, 3)], 9, [[0, -2], [0, 7]]),
        ([(3, 0), (0, 4), (3, 4), (0, 0)], 5, [[0, 0], [3, 4]]),
        ([(0, 0), (4, 3), (3, 4)], 5, [[0, 0], [3, 4]]),
        ([(0, 0), (1, 0), (1, TINY)], 1, [[0, 0], [1, TINY]]),
        ([(0, 0), (TINY, TINY)], TINY, [[0, 0], [TINY, TINY]]),
        ([(HUGE, 0), (-HUGE, 0)], 2 * int(HUGE), [[-HUGE, 0], [HUGE, 0]]),
        ([(-1, 0), (2**53, 0)], 2**53, [[-1, 0], [2**53, 0]]),
        ([(-1, 0), (2**53, TINY)], 2**53 + 2, [[-1, 0], [2**53, TINY]]),
    ],
)
def test_edge_cases(points, length, ends):
    assert DIAMETER.result(state_of(points)) == {"length": length, "ends": ends}


def test_a_hull_of_a_million_vertices():
    angles = np.linspace(0, math.tau, 1_000_000, endpoint=False)
    xs, ys = np.cos(angles), np.sin(angles)
    far = [623_456, 123_456]
    xs[far] *= 1 + 1e-12
    ys[far] *= 1 + 1e-12
    state = DIAMETER.seq(DIAMETER.zero(), Batch.of({"x": xs, "y": ys}))
    assert len(Hull("x", "y").dump(state)) == 1_000_000
    assert DIAMETER.result(state) == brute_force(zip(xs[far], ys[far], strict=True))


def test_each_key_of_the_hard_hulls_has_its_own(corpus):
    cases = json.loads((corpus / "points/hull_cases.json").read_bytes())
    log = [{"case": n, "at": point} for n, case in enumerate(cases) for point in case["points"]]
    flags = "replay - --by case --agg d=diameter(at[0],at[1]) --partitions 3 --output jsonl"
    done = CliRunner().invoke(main, flags, "\n".join(map(json.dumps, log)))
    assert [json.loads(line) for line in done.stdout.splitlines()] == [
        {"case": n, "d": brute_force(case["hull"])} for n, case in enumerate(cases) if case["hull"]
    ]
