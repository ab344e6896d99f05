"""`check_laws` names the law that an aggregator breaks, and passes those that keep them."""

import operator
import re
from collections import Counter

import pytest
from hypothesis import strategies as st
from unlawful import BROKEN, custom, distinct, fold

from streamagg import Aggregator, Count, UsageError
from streamagg.testing import check_laws

NUMBERS = [{"x": n} for n in (3, 1, 4, 5, 9, 2, 6)]
WORDS = [{"x": word} for word in ("to", "be", "or", "not")]


def failure(*arguments):
    with pytest.raises(AssertionError) as caught:
        check_laws(*arguments)
    assert not getattr(caught.value, "__notes__", None)
    return str(caught.value)


def records_in(message):
    return sum(line.count("{") for line in message.splitlines() if " is the batch " in line)


@pytest.mark.parametrize(("aggregator", "words", "most"), BROKEN.values(), ids=BROKEN)
def test_a_broken_law_is_named_with_a_small_example(aggregator, words, most):
    message = failure(aggregator, NUMBERS)
    assert re.search(words, message), message
    assert 1 <= records_in(message) <= most, message


def test_concatenation_is_not_commutative_in_plain_words():
    assert failure(fold("", operator.add, operator.add), WORDS).splitlines()[:-1] == [
        "Fold(x) is not lawful: `comb` is not commutative.",
        "  A is the batch [{'x': 'to'}] at partition 0, offset 0",
        "  B is the batch [{'x': 'be'}] at partition 0, offset 1",
        "  a is seq(zero(), A), b is seq(zero(), B)",
        "  comb(a, b) gives 'tobe'",
        "  comb(b, a) gives 'beto'",
    ]


def test_values_from_a_strategy_shrink_too():
    broken = fold(0, lambda total, x: total + x + 1 // (x < 1000), operator.add)
    assert "[{'x': 1000}]" in failure(broken, st.fixed_dictionaries({"x": st.integers()}))


def test_one_sample_in_a_thousand_is_found():
    broken = fold(0, lambda total, x: total + 1 // (x - 777) ** 2, operator.add)
    assert "batch [{'x': 777}] at" in failure(broken, [{"x": n} for n in range(1000)])


def test_rounding_is_told_from_a_real_difference():
    tenths = [{"x": n / 10} for n in range(1, 8)]
    assert "only by rounding" in failure(fold(0, operator.add, operator.add), tenths)
    assert "only by rounding" not in failure(fold(0, operator.add, max), tenths)


@pytest.mark.parametrize("kind", [set, list])
def test_a_zero_that_is_shared_is_named(kind):
    shared = kind()

    def seq(state, x):
        (state.add if kind is set else state.append)(x)
        return state

    broken = custom(fold(None, seq, lambda a, b: kind([*a, *b]), sorted), zero=lambda: shared)
    assert "`zero` shares its state between calls" in failure(broken, NUMBERS)


def test_the_users_exception_is_the_cause():
    with pytest.raises(AssertionError, match="`reference` raised") as caught:
        check_laws(Count(), NUMBERS, lambda records: records[0]["y"])
    assert isinstance(caught.value.__cause__, KeyError)


# Lawful ones


def test_string_length_is_lawful_though_its_state_is_not_and_that_state_grows():
    with pytest.warns(UserWarning, match="grows as fast as its input") as caught:
        check_laws(
            fold("", operator.add, operator.add, len),
            WORDS,
            lambda records: sum(len(record["x"]) for record in records),
        )
    assert caught[0].filename == __file__


class Vote(Aggregator):
    """Boyer and Moore's majority, whose state depends on the order of merging."""

    def zero(self):
        return None, 0, 0

    def seq(self, state, batch):
        for vote in batch.values("x"):
            state = self.comb(state, (vote, 1, 1))
        return state

    def comb(self, a, b):
        winner, loser = (a, b) if a[1] >= b[1] else (b, a)
        lead = winner[1] + loser[1] if a[0] == b[0] else winner[1] - loser[1]
        return winner[0], lead, a[2] + b[2]

    def agrees(self, a, b):
        """A lead of over half the votes proves a majority, which both must then name."""
        return a[2] == b[2] and (a[0] == b[0] or 2 * max(a[1], b[1]) <= a[2])


def test_majority_is_lawful_only_as_far_as_its_agrees_can_tell():
    check_laws(Vote(), WORDS[:3])
    assert "not lawful" in failure(custom(Vote(), agrees=operator.eq), WORDS[:3])


@pytest.mark.filterwarnings("error")
def test_a_set_agrees_in_any_order_and_a_bounded_one_draws_no_warning():
    colliding = [{"x": 8 * n} for n in range(4)]
    check_laws(distinct(None), colliding, lambda records: {record["x"] for record in records})


def test_samples_keep_their_own_partitions_and_offsets():
    samples = [{"x": n, "_partition": n % 2, "_offset": 50 - 3 * n} for n in range(8)]

    def seq(state, batch):
        places = zip(*map(batch.values, ["_partition", "_offset", "x"]), strict=True)
        assert len(set(batch.values("_partition"))) == 1
        return state + Counter(places)

    def reference(records):
        places = [[record["_partition"], record["_offset"], record["x"]] for record in records]
        assert places == sorted(places)
        return places

    counted = fold(Counter(), None, operator.add, lambda state: sorted(state.elements()))
    with pytest.warns(UserWarning, match="grows"):
        check_laws(custom(counted, seq=seq), samples, reference)


@pytest.mark.parametrize(
    ("aggregator", "samples", "words"),
    [
        (Count, NUMBERS, r"write Count\(\)"),
        (Count(), [], "needs samples"),
        (Count(), {"x": 1}, "brackets"),
        (Count(), [1, 2], "a sample is one record"),
        (Count(), st.lists(st.just({"x": 1})), "a sample is one record"),
        (Count(), [{"_offset": "first"}], "_offset must be a whole number"),
    ],
)
def test_a_wrong_call_says_what_to_do(aggregator, samples, words):
    with pytest.raises(UsageError, match=words) as caught:
        check_laws(aggregator, samples)
    assert not getattr(caught.value, "__notes__", None)
