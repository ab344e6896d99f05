"""Faults that a few samples in one process do not show, and their lawful neighbours."""

import array
import functools
import heapq
import math
import operator
import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import strategies as st
from law_cases import NUMBERS, USERS, cases, crc, failure, merging
from unlawful import custom, fold

from streamagg import Elementwise, Fold
from streamagg.testing import check_laws
from streamagg.testing.laws import checking, search

pytestmark = [
    pytest.mark.filterwarnings("error", "ignore:.*grows as fast as its input"),
    pytest.mark.usefixtures("few_small_cases"),
]
TENTHS = [{"x": n / 10} for n in range(1, 8)]
SCORES = [{"name": name, "x": x} for x, name in enumerate(["ann", "bo", "cy", "di"])]
THOUSANDS = [{"x": n} for n in range(3000)]


# Ties


def best(state_of, key, k=1, result=None):
    return merging([], lambda r: [state_of(r)], lambda a, b: sorted(a + b, key=key)[-k:], result)


pair, score = operator.itemgetter("x", "name"), operator.itemgetter(0)


def first_of_a_batch(state, batch):
    row = int(np.argmax(batch.numbers("x")))
    return max(state, [pair(batch.records()[row])])


def placed(*fields):
    def seq(state, batch):
        return max([state, *map(list, zip(*map(batch.values, fields), strict=True))])

    by_place = functools.partial(max, key=lambda state: state[:-1])
    return custom(Fold([], None, by_place, lambda state: state[-1:]), seq=seq)


@cases(
    an_argmax=(best(pair, score), SCORES),
    of_one_sample=(best(pair, score), SCORES[:1]),
    of_nested_fields=(best(lambda r: pair(r["a"]), score), [{"a": r} for r in SCORES]),
    the_names_of_the_top_ten=(best(pair, score, 10, sorted), SCORES),
    the_longest_text=(best(lambda r: r["x"], len), USERS),
    only_within_a_batch=(custom(Fold([], None, max), seq=first_of_a_batch), SCORES),
    by_offset_but_not_partition=(placed("x", "_offset", "name"), SCORES),
    the_latest_of_each=(merging({}, lambda r: {r["name"]: r["x"]}, operator.or_), SCORES),
)
def test_a_tie_that_goes_to_the_first_is_caught(aggregator, samples):
    assert re.search(r"(?s)reak a tie.*`_offset`", failure(aggregator, samples))


def test_samples_whose_fields_belong_together_can_be_left_as_they_are():
    names = merging({}, lambda r: {r["name"]: r["x"]}, operator.or_)
    assert "invent=False" in failure(names, SCORES)
    check_laws(names, SCORES, invent=False)


# Limits of size


def capped(most, comb=operator.or_, result=len):
    def seq(seen, x):
        if len(seen) < most:
            seen.add(x)
        return seen

    return fold(set(), seq, comb, result)


def pruned(counts, more):
    counts.update(more)
    return Counter(dict(counts.most_common(100))) if len(counts) > 700 else counts


@pytest.mark.parametrize(
    ("aggregator", "samples", "size"),
    [
        (capped(1000), THOUSANDS, "1,001"),
        (capped(1000), USERS, "1,001"),
        (capped(300), THOUSANDS[:900], "301"),
        (capped(10_000), NUMBERS, r"10,0\d\d"),
        (capped(1000), st.fixed_dictionaries({"x": st.integers()}), r"1,\d+"),
        (capped(1000, lambda a, b: set(sorted(a | b)[:1000]), sum), THOUSANDS, "1,001"),
        (merging(Counter(), lambda r: Counter([r["x"]]), pruned, len), USERS, r"7\d\d"),
        (fold(0, lambda n, _: n + (n < 2000), operator.add), NUMBERS, "2,001"),
    ],
)
def test_a_state_that_stops_growing_is_caught_at_its_limit(aggregator, samples, size):
    assert re.search(f"(?s)and not on {size}:.*stops growing", failure(aggregator, samples))


def test_a_limit_that_is_lawful_is_still_held_to_the_reference():
    at_most = fold(0, lambda n, _: min(n + 1, 2000), lambda a, b: min(a + b, 2000))
    assert "differs from the reference" in failure(at_most, THOUSANDS, len)


# Sharing


def adopting(update, take=lambda inner: inner):
    def comb(a, b):
        for key, inner in b.items():
            a[key] = update(a[key], inner) if key in a else take(inner)
        return a

    return comb


def groups(inner_of, comb):
    return merging({}, lambda r: {r["name"]: inner_of(r["x"])}, comb)


def add_in_place(state, x):
    state.add(x)
    return state


@cases(
    an_inner_set=(groups(lambda x: {x}, adopting(operator.ior)), SCORES),
    an_inner_array=(groups(lambda x: np.array([x, 1]), adopting(operator.iadd)), SCORES),
    two_levels_down=(
        groups(lambda x: {"all": {x}}, adopting(adopting(operator.ior), dict)),
        SCORES,
    ),
    all_of_it=(merging(set(), lambda r: {r["x"]}, lambda a, b: a.__ior__(b) if a else b), NUMBERS),
    changed_only_by_seq=(fold(set(), add_in_place, lambda a, b: a | b if a else b), NUMBERS),
)
def test_a_comb_that_adopts_a_part_of_its_right_side_is_caught(aggregator, samples):
    assert re.search("(?s)keeps a part of its right side.*Copy", failure(aggregator, samples))


# Narrow numbers


def roughly(a, b):
    return np.allclose(a, b, rtol=1e-2)


def total(dtype, of=operator.itemgetter("x"), **options):
    return merging(np.zeros(1, dtype), lambda r: np.array([of(r)], dtype), np.add, **options)


def through(narrow, **options):
    return merging(0, lambda r: r["x"], lambda a, b: narrow(a + b), **options)


class Cast(Elementwise):
    def __init__(self, zero, dtype=None):
        self._zero, self._dtype = zero, dtype

    def zero(self):
        return self._zero

    def lift(self, batch):
        return batch.numbers("x")

    def comb(self, a, b):
        return a + b if self._dtype is None else np.asarray(a + b).astype(self._dtype)


@cases(
    elementwise=(Cast(0, np.int32), NUMBERS),
    elementwise_and_filtered=(Cast(0, np.int32).where("x > 2"), NUMBERS),
    int32=(total(np.int32), NUMBERS),
    a_count_in_uint32=(total(np.uint32, lambda _: 1), NUMBERS),
    int16=(total(np.int16), NUMBERS),
    negative=(total(np.int32), [{"x": -7}]),
    that_cancel=(total(np.int32), [{"x": 5}, {"x": -5}]),
    times_in_int64=(total(np.int64), [{"x": 1_800_000_000_000}]),
    in_a_dict=(groups(np.int32, adopting(operator.add)), SCORES),
    kept_as_an_int=(through(lambda n: int(np.int64(n).astype(np.int32))), NUMBERS),
    that_raises=(through(lambda n: array.array("i", [n])[0]), NUMBERS),
    only_when_stored=(custom(total(np.int64), dump=lambda s: s.astype(np.int32)), NUMBERS),
)
def test_an_integer_that_overflows_is_caught(aggregator, samples):
    assert re.search("(?s)an integer overflows.*int64", failure(aggregator, samples))


@cases(
    elementwise=(Cast(0.0, np.float32), NUMBERS),
    whole_numbers=(total(np.float32), NUMBERS),
    fractions=(total(np.float32), TENTHS),
    with_a_wide_tolerance=(total(np.float32, agrees=roughly), TENTHS),
    float16=(total(np.float16, agrees=roughly), NUMBERS),
    kept_as_a_float=(through(lambda x: float(np.float32(x)), agrees=roughly), TENTHS),
)
def test_a_float_that_stops_adding_is_caught(aggregator, samples):
    assert re.search("(?s)a float is too narrow.*float64", failure(aggregator, samples))


# Their lawful neighbours


def moments(a, b):
    n, step = a[0] + b[0], b[1] - a[1]
    return (n, a[1] + step * b[0] / n, a[2] + b[2] + step**2 * a[0] * b[0] / n) if n else a


def deviation(sums):
    n, total, squares = sums
    return math.sqrt(abs(squares / n - (total / n) ** 2)) if n else 0


def powers(record):
    return np.array([1, record["x"], record["x"] ** 2])


def registers(record):
    cells, code = np.zeros(16, np.uint8), crc(record["x"])
    cells[code % 16] = 29 - (code >> 4).bit_length()
    return cells


def saturating(a, b):
    return np.minimum(a.astype(int) + b, 255).astype(np.uint8)


def days(record):
    assert record["start"] <= record["end"]
    return {"mon": 1, "tue": 2}[record["day"]]


@cases(
    registers_of_one_byte=(merging(np.zeros(16, np.uint8), registers, np.maximum), USERS),
    the_smallest_hashes=(
        merging([], lambda r: [crc(r["x"])], lambda a, b: heapq.nsmallest(20, {*a, *b})),
        USERS,
    ),
    a_top_ten_of_whole_values=(best(pair, None, 10), SCORES),
    a_tie_broken_by_place=(placed("x", "_partition", "_offset", "name"), SCORES),
    inner_sets_that_are_copied=(groups(lambda x: {x}, adopting(operator.ior, set)), SCORES),
    inner_sets_that_never_change=(groups(lambda x: {x % 9}, adopting(operator.or_)), SCORES),
    int64=(total(np.int64), [{"x": 10**10}, *NUMBERS]),
    float64=(total(np.float64, agrees=np.allclose), TENTHS),
    a_variance=(merging((0, 0, 0), lambda r: (1, r["x"], 0), moments, agrees=np.allclose), TENTHS),
    an_int32_zero_that_a_table_widens=(Cast(np.int32(0)), NUMBERS),
    a_float32_zero_that_a_table_widens=(Cast(np.float32(0)), TENTHS),
    a_maximum_in_float32=(merging(np.float32(0), lambda r: np.float32(r["x"]), max), TENTHS),
    a_count_that_saturates=(merging(np.uint8(0), lambda _: np.uint8(1), saturating), NUMBERS),
    a_checksum=(total(np.uint32, lambda r: crc(r["x"])), USERS),
    a_sum_modulo_a_power_of_two=(through(lambda n: n % 2**32), NUMBERS),
    a_product=(merging(1, lambda r: r["x"] % 3 + 1, operator.mul, math.log), NUMBERS),
    code_that_refuses_made_up_records=(
        merging(0, days, operator.add),
        [{"day": "mon", "start": 1, "end": 2}, {"day": "tue", "start": 5, "end": 9}],
    ),
)
def test_a_lawful_neighbour_passes(aggregator, samples, monkeypatch):
    monkeypatch.setattr(checking, "check_processes", lambda *_: None)  # half a second each
    check_laws(aggregator, samples)


def test_rounding_that_a_made_up_tie_magnifies_is_no_fault(monkeypatch):
    monkeypatch.setattr(search, "explore", lambda *_: None)  # which would repeat a sample
    monkeypatch.setattr(checking, "check_processes", lambda *_: None)
    spread = merging(np.zeros(3), powers, np.add, deviation, agrees=math.isclose)
    check_laws(spread, [{"x": 0.3, "name": "ann"}, {"x": 1.7, "name": "bo"}])
