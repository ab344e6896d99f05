"""`distinct` and `approx_distinct` against sets."""

import numpy as np
import pytest
from hypothesis import strategies as st
from oracles import rank, same, scalars
from ways import either_way, in_pieces, outcomes, result_of

from streamagg import ApproxDistinct, Batch, Distinct

ALIKE = st.sampled_from([1, 1.0, True, "1", 0, -0.0, False, "", 2**53, 2.0**53, 2**53 + 1])


@pytest.mark.parametrize("kind", [Distinct, ApproxDistinct])
@either_way
def test_a_few_values_are_counted_exactly(way, kind, data):
    for result, items in outcomes(data, way(kind("x")), ALIKE | scalars):
        assert same(result, len(set(map(rank, items))))


def test_many_values_are_counted_exactly():
    users = [f"user{n}" for n in np.random.default_rng(1).integers(0, 50_000, 60_000)]
    assert in_pieces(Distinct("x"), users, seed=1) == len(set(users))


@pytest.mark.parametrize("count", [1535, 1536, 1537, 1700, 5000, 50_000])
def test_an_estimate_is_the_same_under_any_cut(count):
    items = np.random.default_rng(count).permutation(2 * count) // 2
    whole = result_of(ApproxDistinct("x"), items)
    assert {in_pieces(ApproxDistinct("x"), items, seed) for seed in range(6)} == {whole}
    assert whole == count if count <= 1536 else whole == pytest.approx(count, rel=0.025)


@pytest.mark.parametrize(
    ("count", "spell"),
    [
        (2000, np.asarray),
        (40_000, np.asarray),
        (200_000, np.asarray),
        (20_000, lambda numbers: numbers / 8),
        (10_000, lambda numbers: [f"user-{n}@example.com" for n in numbers.tolist()]),
        (10_000, lambda numbers: [f"{n:x}" for n in numbers.tolist()]),
    ],
)
def test_the_error_is_as_stated_even_for_values_in_a_row(count, spell):
    trials, states = 40, ApproxDistinct("x").states()
    states.grow(trials)
    for trial in range(trials):
        items = spell(np.arange(trial * count, (trial + 1) * count))
        states.seq(np.full(count, trial), Batch.of({"x": items}))
    errors = np.array(states.results(np.arange(trials)).to_list()) / count - 1
    assert abs(errors.mean()) < 0.004
    assert errors.std() < 0.01
    assert states.nbytes < 2 * trials * 16_384
