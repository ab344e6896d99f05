import functools
import math
import random

from hypothesis import given
from hypothesis import strategies as st

from streamagg.sequences import collect, collect_by_hash, map_collect_reduce

PAIRS = st.lists(st.tuples(st.integers(-4, 4), st.builds(object)))


def groups(keys, pairs):
    return [(key, [value for other, value in pairs if other == key]) for key in keys]


def test_rosters_have_sorted_courses_and_students_in_order():
    enrolments = [("maths", "zoe"), ("art", "max"), ("maths", "ann"), ("art", "bo"), ("law", "bo")]
    rosters = [("art", ["max", "bo"]), ("law", ["bo"]), ("maths", ["zoe", "ann"])]
    assert collect(enrolments) == rosters


@given(PAIRS, st.booleans())
def test_sorting_orders_keys_and_never_values(pairs, reverse):
    keys = sorted({key for key, _ in pairs}, reverse=reverse)
    assert collect(iter(pairs), reverse=reverse) == groups(keys, pairs)


@given(PAIRS)
def test_hashing_keeps_the_first_order_of_both(pairs):
    keys = dict.fromkeys(key for key, _ in pairs)
    assert collect_by_hash(iter(pairs)) == groups(keys, pairs)


def test_keys_that_tie_in_the_callers_order_are_one():
    pairs = [("b", 1), ("C", 2), ("a", 3), ("B", 4)]
    assert collect(pairs, key=str.lower) == [("a", [3]), ("b", [1, 4]), ("C", [2])]


def test_sorting_needs_no_hash_and_hashing_no_order():
    assert collect([([2], "a"), ([1], "b"), ([2], "c")]) == [([1], ["b"]), ([2], ["a", "c"])]
    assert collect_by_hash([(1j, "a"), (None, "b"), (1j, "c")]) == [(1j, ["a", "c"]), (None, ["b"])]


def test_sorting_takes_n_log_n_comparisons():
    calls, n = 0, 10_000

    def compare(a, b):
        nonlocal calls
        calls += 1
        return a - b

    keys = random.Random(0).sample(range(n), n)
    found = collect(((key, -key) for key in keys), key=functools.cmp_to_key(compare))
    assert found == [(key, [-key]) for key in range(n)]
    assert calls <= n * math.log2(n) + n


def test_hashing_takes_linear_work():
    calls, n = 0, 10_000

    class Key(int):
        def __hash__(self):
            nonlocal calls
            calls += 1
            return int(self)

        def __eq__(self, other):
            nonlocal calls
            calls += 1
            return int(self) == int(other)

    assert len(collect_by_hash((Key(item % 1000), item) for item in range(n))) == 1000
    assert calls <= 2 * n


def test_a_million_pairs():
    pairs = [(item % 1000, item) for item in range(1_000_000)]
    expected = [(key, [*range(key, 1_000_000, 1000)]) for key in range(1000)]
    assert collect(pairs) == collect_by_hash(pairs) == expected


def test_an_index_by_map_collect_reduce():
    documents = ["this is a document", "this is is another document", "", "a last document"]
    index = map_collect_reduce(
        lambda numbered: ((word, numbered[0]) for word in numbered[1].split()),
        lambda word, numbers: f"{word}{numbers}",
        enumerate(documents),
    )
    assert index == [
        "a[0, 3]",
        "another[1]",
        "document[0, 1, 3]",
        "is[0, 1, 1]",
        "last[3]",
        "this[0, 1]",
    ]
