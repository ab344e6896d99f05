import math
from collections import defaultdict

import numpy as np
import pytest
from elementwise_examples import Summary, exact_sum, made, summary, table_of, xs
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import append, integers, restored, same
from query_cases import ask, engine_of, topic_of
from upsert_cases import Pair, changes, in_small_blocks

from streamagg import Batch, Fold, UnavailableError
from streamagg.algebra._pairing import pair_up
from streamagg.algebra.exact import Exact
from streamagg.sequences import run
from streamagg.tables.folding import fold
from streamagg.tables.state import TableState
from streamagg.tables.table import Table
from streamagg.testing import replay

pytestmark = pytest.mark.filterwarnings("ignore:no record has the field")


PLAIN = Fold([], lambda xs, r: [*xs, r["x"]], list.__add__, summary)


keys, times = st.sampled_from("abc"), st.integers(100, 125)
records = st.fixed_dictionaries({"a": keys, "b": keys, "t": times, "x": xs})
places = st.lists(st.integers(0, 40), max_size=4)


@given(st.lists(st.integers(0, 4), max_size=70))
def test_rounds_bring_each_row_to_its_groups_first_once(groups):
    rounds, firsts = pair_up(np.array(groups, np.int64), 5)
    held = [[row] for row in range(len(groups))]
    for lefts, rights in rounds:
        assert len({*lefts, *rights}) == 2 * len(lefts)
        for left, right in zip(lefts, rights, strict=True):
            held[left], held[right] = held[left] + held[right], None
    rows = [[row for row, g in enumerate(groups) if g == group] for group in dict.fromkeys(groups)]
    assert [held[first] for first in firsts] == rows
    assert len(rounds) == math.ceil(math.log2(max(map(len, rows), default=1)))


@settings(max_examples=60)
@given(st.lists(records | records.map(lambda r: r | {"x": "?"}), max_size=40), places)
def test_keys_equal_a_plain_loop_through_a_checkpoint(log, places):
    select = {"all": Summary(), "some": Summary().where("b == 'a'")}
    engine = engine_of(topic_of("a", select), log, 2, places)
    engine.combiners = [restored(engine.job, each) for each in engine.combiners]
    append(engine, log)
    groups = defaultdict(list)
    for record in log * 2:
        if record["x"] != "?":
            groups[record["a"]].append(record)
    answer = ask(engine)
    assert answer.rejected == 2 * sum(record["x"] == "?" for record in log)
    assert same(
        answer.rows,
        [
            {
                "a": key,
                "all": summary(r["x"] for r in group),
                "some": summary(r["x"] for r in group if r["b"] == "a"),
            }
            for key, group in sorted(groups.items())
        ],
    )


@pytest.mark.parametrize("kind", ["plain", "tumbling", "hopping", "sessions", "trailing"])
@settings(max_examples=15)
@given(st.lists(records, max_size=40), places)
def test_windows_and_rollups_equal_those_of_a_list_of_the_values(kind, log, places):
    ours, theirs = (
        engine_of(topic_of(["a", "b"], {"it": each}, kind), log, 2, places)
        for each in (Summary(), PLAIN)
    )
    for picks in {}, {"rollup": ["b"]}, {"rollup": []}:
        assert ask(ours, **picks).rows == ask(theirs, **picks).rows


@settings(max_examples=30)
@given(changes(records))
def test_upserts_equal_a_plain_loop_over_the_survivors(batches):
    with in_small_blocks():
        pair, latest = Pair(by="a", select={"it": Summary()}), {}
        for batch in batches:
            pair.apply(batch)
            latest |= dict(batch)
            live = [r for r in latest.values() if isinstance(r, dict) and r["x"] != "text"]
            assert pair.found().rows == [
                {"a": key, "it": summary(r["x"] for r in live if r["a"] == key)}
                for key in sorted({r["a"] for r in live})
            ]


def test_calls_do_not_grow_with_the_keys():
    calls = []
    aggregator = made(comb=lambda a, b: calls.append(len(a)) or a + b)
    log = [{"k": n % 2000, "x": 1, "t": 0} for n in range(8000)]
    rows = replay(topic_of("k", {"it": aggregator}), log)["t"].rows
    assert rows == [{"k": k, "it": 4} for k in range(2000)]
    assert len(calls) < 20


def test_it_can_be_called_by_hand():
    state = Summary().zero()
    for batch in [{"x": 4}, {}], [], [{"x": 3}]:
        state = Summary().seq(state, Batch.of(batch))
    assert {k: v.tolist() for k, v in state._asdict().items()} == summary([4, 3])
    assert run(Summary(), []) == summary([])


@settings(max_examples=60)
@given(st.lists(integers.filter(lambda n: abs(n) < 10**70), min_size=2, max_size=9), st.data())
def test_integers_are_exact_at_any_size(numbers, data):
    aggregator = exact_sum(result=lambda total: total * total - total)
    answer = table_of(aggregator, numbers, data.draw(st.integers(1, 3)))
    totals = sum(numbers[::2]), sum(numbers[1::2])
    assert [row["it"] for row in answer.rows] == [total * total - total for total in totals]


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a + b,
        lambda a, b: -a - b,
        lambda a, b: abs(a) * b // 7 % 1000,
        lambda a, b: a**3 + (b << 40),
        lambda a, b: np.where(a > b, a, b) * 2**40,
        lambda a, b: np.maximum(a * a, b) * 5,
        lambda a, b: np.sum(np.stack([a, b, a]), axis=0),
    ],
)
@settings(max_examples=30)
@given(*[integers.filter(lambda n: -(2**63) <= n < 2**63)] * 2)
def test_arithmetic_equals_pythons(formula, a, b):
    found = formula(np.array([a]).view(Exact), np.array([b]).view(Exact))
    assert found.tolist() == formula(np.array([a], object), np.array([b], object)).tolist()


def test_an_integer_may_overflow_on_its_way_to_a_float():
    answer = table_of(made(result=lambda n: np.sqrt(n * n * n * n / 4)), [2**20, 3])
    assert [row["it"] for row in answer.rows] == [2.0**39, 4.5]


def fussy(batch):
    if 13 in batch.values("x"):
        raise KeyError("unlucky")
    return batch.numbers("x")


@pytest.mark.parametrize(
    ("aggregator", "bad", "cause"),
    [
        (made(), "many", "x is 'many', not a finite number"),
        (made(), 2.5, "gave 2.5 for the state, whose zero is an integer. To keep such values"),
        (made(), 2**53 + 1, "may have been rounded"),
        (made(lift=fussy), 13, "KeyError: 'unlucky'"),
        (made(0.0, lambda b: np.sqrt(b.numbers("x"))), -1, "gave NaN, though it read no null"),
        (made(0.0, lambda b: 1 / b.numbers("x")), 0, "gave infinity for the state"),
    ],
)
def test_a_bad_record_is_rejected_alone(aggregator, bad, cause):
    answer = table_of(aggregator, [1, 1, None, 1, 1, bad, 1, 1])
    assert [row["it"] for row in answer.rows] == [3, 3]
    assert (answer.rejected, answer.rejects[0].offset) == (1, 5)
    assert cause in answer.rejects[0].cause


@pytest.mark.parametrize("read", [Batch.numbers, Batch.values])
@pytest.mark.parametrize(("zero", "comb"), [(-(2**63), np.maximum), (2**63 - 1, np.minimum)])
def test_a_null_is_left_out_whatever_the_zero(read, zero, comb):
    answer = table_of(made(zero, lambda b: read(b, "x"), comb), [5, None, None, None, 5])
    assert ([row["it"] for row in answer.rows], answer.rejected) == ([5, zero], 0)


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint8])
@pytest.mark.parametrize("bad", [None, 1e30])
def test_a_cast_that_would_make_up_a_number_rejects_its_record(dtype, bad):
    answer = table_of(made(lift=lambda b: b.numbers("x").astype(dtype)), [5, 1, bad, 1, 3])
    assert ([row["it"] for row in answer.rows], answer.rejected) == ([8, 2], 1)
    assert "Do not cast" in answer.rejects[0].cause


def test_a_cast_does_no_harm_in_a_record_that_is_left_out():
    def lift(batch):
        return batch.numbers("x").astype(int), batch.numbers("x")

    aggregator = made((0, 0.0), lift, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    answer = table_of(aggregator, [5, 1, None, 1e30, 3])
    assert [row["it"] for row in answer.rows] == [[8, 8.0], [1, 1.0]]
    assert [reject.offset for reject in answer.rejects] == [3]


def test_an_outage_changes_no_state():
    def lift(_):
        raise ConnectionError

    state = TableState(Table("t", {"fine": made(), "down": made(lift=lift)}, by="x"))
    with pytest.raises(UnavailableError):
        fold([state], Batch.of([{"x": 1}]))
    assert (len(state), state.rejected) == (0, 0)
