"""The size of users' states, against what the allocator counted as they were made."""

import tracemalloc
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

from streamagg import Batch, Fold
from streamagg.algebra.objects import ObjectStates


@dataclass
class Box:
    texts: list


def ring(size):
    (members := [f"text {n}" * 20 for n in range(size)]).append(members)
    return members


MAKERS = {
    "bytes": lambda size: b"x" * (100 * size),
    "an array": lambda size: np.ones(10 * size),
    "a set": lambda size: {f"user {n:9}" for n in range(size)},
    "a Counter": lambda size: Counter({f"word {n:9}": 1000 + n for n in range(size)}),
    "a dict of parts": lambda size: {"n": 1, "seen": [(n + 0.5, f"{n:9}") for n in range(size)]},
    "an object": lambda size: Box([f"{n:99}" for n in range(size)]),
    "a list that holds itself": ring,
}


def states_of(make, sizes):
    (states := ObjectStates(Fold(0, lambda _, n: make(n), max, field="n"))).grow(len(sizes))
    states.seq(np.arange(len(sizes)), Batch.of({"n": sizes}))
    return states


@pytest.mark.parametrize("sizes", [[20_000], [40] * 1000], ids=["one key", "many keys"])
@pytest.mark.parametrize("kind", MAKERS)
def test_states_weigh_about_what_they_take(kind, sizes):
    states_of(MAKERS[kind], [1])
    tracemalloc.start()
    try:
        states = states_of(MAKERS[kind], sizes)
        taken, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 0.7 * taken < states.nbytes < 1.4 * taken


def test_a_large_state_among_the_samples_stands_for_no_others():
    states = states_of(bytes, [50_000_000] + [10] * 9999)
    assert 50_000_000 < states.nbytes < 52_000_000


def test_a_state_that_grows_is_weighed_again():
    states = states_of(bytes, [10])
    assert states.nbytes < 1000
    states.seq(np.zeros(1, np.int64), Batch.of({"n": [1_000_000]}))
    assert states.nbytes > 1_000_000
