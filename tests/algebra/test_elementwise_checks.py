"""An `Elementwise`: its mistakes, its results, its laws and its stored states."""

import math
import zlib
from pathlib import Path

import manual
import numpy as np
import pytest
from elementwise_examples import Summary, exact_sum, made, summary, table_of
from oracles import same

from streamagg import Batch, StreamaggError
from streamagg.algebra import storage
from streamagg.sequences import run
from streamagg.tables.folding import fold
from streamagg.tables.state import StoredState, TableState
from streamagg.tables.table import Table
from streamagg.testing import check_laws, replay

pytestmark = pytest.mark.filterwarnings("ignore:no record has the field")

GOLDEN = Path(__file__).with_name("golden") / "elementwise.v2"


def in_place(a, b):
    a += b
    return a


MISTAKES = {
    "`zero` of Mine gave [0, 0], but a state is": made([0, 0]),
    "`zero` of Mine gave 'a', but": made((0, "a")),
    "`zero` of Mine gave NaN": made(math.nan),
    "`zero` of Mine gave an empty tuple": made(()),
    "`lift` of Mine gave ndarray, where `zero` gives a tuple of 2": made((0, 0)),
    "`lift` of Mine gave a tuple of 2, where `zero` gives no tuple": made(lift=lambda b: (1, 1)),
    "`lift` of Mine gave the one value 10.0": made(lift=lambda b: b.numbers("x").sum()),
    "`lift` of Mine gave the shape (1,)": made(lift=lambda b: b.numbers("x")[:1]),
    "`lift` of Mine gave an array of <U1": made(lift=lambda b: ["a"] * len(b)),
    "`lift` of Mine gave a masked": made(lift=lambda b: np.ma.masked_less(b.numbers("x"), 2)),
    "`lift` of Mine gave a float for the state, whose zero is a boolean": made(False),
    "`comb` of Mine gave a float for the state, whose zero is an int": made(comb=np.hypot),
    "`comb` of Mine gave the one value None": made(comb=lambda a, b: None),
    "`comb` of Mine gave the shape (2, 2)": made(comb=lambda a, b: a[:, None] + b),
    "`comb` of Mine failed: ValueError: The truth value": made(comb=max),
    "Write np.maximum and np.minimum for `max`": made(comb=max),
    "np.where(test, a, b) for `if`": made(result=lambda s: s if s else None),
    "this is an array. Write np.round": made(0.0, result=lambda s: round(s, 2)),
    "`comb` of Mine failed: ValueError: output array is read-only": made(comb=in_place),
    "`result` of Mine failed: ValueError: it gave 7, and not an array": made(result=lambda s: 7),
    "`result` of Mine failed: KeyError": made(result=lambda s: {}["oops"]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_in_the_code_is_named(message):
    with pytest.raises(StreamaggError) as caught:
        table_of(MISTAKES[message], [1, 2, 3, 4])
    assert message in str(caught.value)


def test_narrow_types_are_widened():
    aggregator = made((np.int8(0), np.float32(0)), lambda b: (np.full(len(b), 200, np.uint8), 0.1))
    aggregator.comb = lambda a, b: (a[0] + b[0], a[1] + b[1])
    assert same(run(aggregator, [{}, {}]), [400, 0.2])


def test_results_of_every_kind():
    def result(n):
        return {"text": np.where(n > 1, "many", "one"), "pair": (n > 1, 1 / (n - 1))}

    assert [row["it"] for row in table_of(made(result=result), [1, 3]).rows] == [
        {"text": "one", "pair": [False, None]},
        {"text": "many", "pair": [True, 0.5]},
    ]


def test_check_laws_passes_a_lawful_one():
    log = [{"x": x} for x in (3, None, -4, 8)]
    check_laws(Summary(), log, lambda log: summary(r["x"] for r in log))
    check_laws(made(0.0).where("x > 0"), [{"x": x / 10} for x in range(-2, 9)])


@pytest.mark.parametrize(
    ("aggregator", "fault"),
    [
        (made(1), "`zero` is not neutral"),
        (made(comb=lambda a, b: np.where(a == 0, b, a)), "not commutative"),
        (made(comb=lambda a, b: a + b.sum()), "no method may mix rows"),
        (made(result=lambda s: s / s.sum()), "no method may mix rows"),
    ],
)
def test_check_laws_catches(aggregator, fault):
    with pytest.raises(AssertionError, match=fault):
        check_laws(aggregator, [{"x": x} for x in (1, 2, 3, 4)])


@pytest.mark.parametrize(
    ("aggregator", "method", "advice"),
    [
        (made(comb=max), "comb", "A worker would stop"),
        (made(comb=in_place).where("x > 0"), "comb", "A worker would stop"),
        (made(lift=lambda b: b.numbers("x").sum()), "lift", "A worker would stop"),
        (made(lift=lambda b: b.numbers("x") / 2), "lift", "A table would reject"),
        (made(lift=lambda b: 1 if b.numbers("x") > 1 else 0), "lift", "a record at a time"),
        (made(result=round), "result", "a row for each key"),
    ],
)
def test_check_laws_blames_the_method_that_was_written(aggregator, method, advice):
    with pytest.raises(AssertionError, match=f"not lawful: `{method}` failed") as caught:
        check_laws(aggregator, [{"x": 1}, {"x": 2}])
    assert advice in str(caught.value).splitlines()[-1]


@pytest.mark.parametrize("shift", [0, 1e9])
def test_the_tutorials_correlation_equals_numpys(shift):
    page = {}
    exec(manual.blocks(manual.ROOT / "docs/start/tutorial.md", "python")[2], page)
    x, noise = np.random.default_rng(0).normal(size=(2, 3000))
    x, y = x + shift, x * (np.arange(3000) % 3 - 1) + noise - shift
    log = [{"page": at % 3, "bytes": x[at], "ms": y[at]} for at in range(3000)]
    rows = replay(page["calls"], log, partitions=4)["sizes"].rows
    expected = [np.corrcoef(x[key::3], y[key::3])[0, 1] for key in range(3)]
    assert [row["r"] for row in rows] == pytest.approx(expected, abs=1e-6 if shift else 1e-14)


STORED = Table("t", {"summary": Summary(), "wide": exact_sum()}, by="k")
STORED_XS = {"a": [2**53 - 1] * 1025, "b": [-3, None, 4], "c": [None]}


def folded():
    state = TableState(STORED)
    log = [{"k": key, "x": x} for key, xs in STORED_XS.items() for x in xs]
    assert fold([state], Batch.of(log)) == [[]]
    return state


def write_golden():
    with GOLDEN.open("xb") as file:
        file.write(zlib.compress(folded().dump(np.arange(3))))


@pytest.mark.parametrize("copies", [1, 2], ids=["alone", "with the same records again"])
def test_the_golden_file_opens(copies):
    state = folded() if copies == 2 else TableState(STORED)
    groups = state.comb(StoredState.load(STORED, zlib.decompress(GOLDEN.read_bytes())))
    assert state.result_rows(groups).rows() == [
        {"k": key, "summary": (expected := summary(xs * copies)), "wide": expected["total"]}
        for key, xs in STORED_XS.items()
    ]


@pytest.mark.parametrize(
    "stored", [[], [np.zeros(3)], [np.zeros(2, int)], [[1, 2]], [[1, 2, "3"]], np.zeros(3, int)]
)
def test_a_stored_state_of_another_form_is_refused(stored):
    with pytest.raises(ValueError, match=r"expected a stored|reshape"):
        STORED.states()["wide"].load(storage.from_bytes(storage.to_bytes(stored)), 3)
