import itertools
import multiprocessing
import operator
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamagg import UsageError
from streamagg.sequences import Cost, aggregate, iterate, measure, reduce, scan

MILLION = 1_000_000
PADDING = object()


def pair(a, b):
    """Neither associative nor commutative: its result is the tree itself."""
    return a, b


def perfect_tree(items):
    """The specification, word for word."""

    def fit(leaves):
        if len(leaves) == 1:
            return leaves[0]
        left, right = fit(leaves[: len(leaves) // 2]), fit(leaves[len(leaves) // 2 :])
        return left if right is PADDING else (left, right)

    size = next(2**power for power in itertools.count() if 2**power >= len(items))
    return fit(items + [PADDING] * (size - len(items)))


class Adding:
    calls = 0

    def __call__(self, a, b):
        self.calls += 1
        return a + b


def appended(state, item):
    state[0].append(item)
    return state


def extended(a, b):
    a[0].extend(b[0])
    return a


def test_reduce_with_subtraction():
    assert reduce(operator.sub, 0, [10, 5, 1]) == 4
    assert reduce(operator.sub, 0, range(1, 7)) == 1


def test_reduce_fits_the_specified_tree():
    for size in range(1, 70):
        assert reduce(pair, "zero", iter(range(size))) == perfect_tree([*range(size)])


def test_reduce_uses_zero_only_for_no_items():
    assert reduce(operator.add, 100, []) == 100
    assert reduce(operator.add, 100, [1]) == 1
    assert reduce(operator.add, 100, [1, 2, 3]) == 6


def test_iterate_folds_from_the_left():
    assert iterate(pair, "zero", iter("abc")) == ((("zero", "a"), "b"), "c")
    assert iterate(pair, "zero", []) == "zero"


@given(st.lists(st.text("abc", max_size=2), max_size=70))
def test_scan_gives_every_exclusive_prefix_and_the_total(texts):
    prefixes = ["".join(texts[:end]) for end in range(len(texts))]
    assert scan(operator.add, "", iter(texts)) == (prefixes, "".join(texts))


def test_a_million_items_take_linear_work():
    items, total = range(MILLION), MILLION * (MILLION - 1) // 2
    assert (iterate(add := Adding(), 0, items), add.calls) == (total, MILLION)
    assert (reduce(add := Adding(), 0, items), add.calls) == (total, MILLION - 1)

    assert scan(add := Adding(), 0, items) == ([n * (n - 1) // 2 for n in items], total)
    assert add.calls < 2 * MILLION

    seq, comb = Adding(), Adding()
    assert aggregate(items, 0, seq, comb, partitions=5000) == total
    assert (seq.calls, comb.calls) == (MILLION, 5000)


@given(st.lists(st.integers()), st.none() | st.integers(1, 20))
def test_aggregate_keeps_order_and_never_shares_or_changes_zero(items, partitions):
    zero = [[]]
    assert aggregate(iter(items), zero, appended, extended, partitions=partitions) == [items]
    assert zero == [[]]


def test_aggregate_cuts_even_partitions_and_merges_them_in_a_tree():
    merged = aggregate("abcdefg", "", operator.add, pair, partitions=4)
    assert merged == ("", (("a", "bc"), ("de", "fg")))


@pytest.mark.parametrize("partitions", [None, 7])
@pytest.mark.parametrize(
    "pool",
    [ThreadPoolExecutor, lambda n: ProcessPoolExecutor(n, multiprocessing.get_context("spawn"))],
    ids=["threads", "processes"],
)
def test_aggregate_on_an_executor(pool, partitions):
    zero = [[]]
    with pool(2) as executor:
        state = aggregate(
            range(100), zero, appended, extended, partitions=partitions, executor=executor
        )
    assert (state, zero) == ([[*range(100)]], [[]])


def test_an_executor_folds_partitions_side_by_side():
    together = threading.Barrier(3, timeout=30)

    def meet(arrivals, item):
        return arrivals | {together.wait()}

    with ThreadPoolExecutor(3) as executor:
        arrivals = aggregate("abc", set(), meet, set.union, partitions=3, executor=executor)
    assert arrivals == {0, 1, 2}


def test_aggregate_needs_a_partition():
    with pytest.raises(UsageError, match="partitions must be at least 1, not 0"):
        aggregate([1], 0, operator.add, operator.add, partitions=0)


def test_cost_counts_calls_by_default():
    ones = [1] * 1000
    assert measure(iterate, operator.add, 0, ones) == Cost(work=1000, span=1000)
    assert measure(reduce, operator.add, 0, ones) == Cost(work=999, span=10)
    assert measure(reduce, operator.add, 0, []) == Cost(work=0, span=0)
    assert measure(scan, operator.add, 0, ones).span < 2 * 10


@pytest.mark.parametrize("k", [1, 4, 10])
def test_the_cost_of_sorting_by_merges_has_its_closed_form(k):
    def merging(a, b):
        return len(a) + len(b), (len(a) + len(b)).bit_length() - 1

    def cost_of(reduction):  # `iadd` changes its left side, which must not change the cost
        return measure(reduction, operator.iadd, [], ([item] for item in range(n)), merging)

    n = 2**k
    assert cost_of(reduce) == (n * k, k * (k + 1) // 2)
    assert cost_of(iterate) == (n * (n + 1) // 2, (k - 2) * n + 2 + k)


def test_span_follows_the_slower_side():
    def larger(a, b):
        return 1, max(a, b)

    assert measure(reduce, max, 0, [1, 1, 9, 9], larger) == (3, 18)
    assert measure(reduce, max, 0, [9, 9, 1, 1], larger) == (3, 18)
