import operator
import subprocess
import sys
from collections import deque

import pytest

from streamagg import Aggregator, Collect, Count, Fold, Hull, StreamaggError, Sum, UsageError
from streamagg.sequences import run


class Sizes(Aggregator):
    """Of its batches. Its state cannot be stored, and need not be."""

    def zero(self):
        return deque()

    def seq(self, state, batch):
        return state + deque([len(batch)])

    def comb(self, a, b):
        return a + b

    def result(self, state):
        return list(state)


def test_any_aggregator_runs_on_a_list():
    records = [{"x": 0, "y": 0}, {"x": 2, "y": 2}, '{"x": 1, "y": 1}', {"y": 5}]
    assert run(Count(), records) == 4
    assert run(Hull("x", "y"), records) == [[0, 0], [2, 2]]
    assert run(Fold(0, operator.add, operator.add, field="y"), records) == 8
    assert run(Sizes(), records) == [4]


def test_no_records_give_the_result_of_zero():
    assert (run(Count(), []), run(Sum("n"), []), run(Sizes(), [])) == (0, None, [])


def test_a_long_stream_goes_in_batches_and_in_order():
    assert run(Sizes(), ({} for _ in range(25_000))) == [10_000, 10_000, 5_000]
    assert run(Collect("_offset"), [{}] * 25_000) == [*range(25_000)]


@pytest.mark.parametrize(
    ("aggregator", "bad", "cause"),
    [
        (Sum("n"), {"n": "many"}, "n is 'many', not a finite number"),
        (Count(), 7, "not a JSON object"),
        (Fold(0, lambda _, n: 1 / n, max, field="n"), {"n": 0}, r"ZeroDivision.*test_run\.py"),
    ],
)
def test_a_rejected_record_is_an_error_that_names_it(aggregator, bad, cause):
    with pytest.raises(StreamaggError, match=f"offset 1 of partition 0 was rejected: .*{cause}"):
        run(aggregator, [{"n": 1}, bad, bad])


def test_folding_stops_at_the_batch_that_has_a_reject():
    seen = set()
    failing = Fold(0, lambda _, n: seen.add(n) or 1 / n, max, field="n")
    with pytest.raises(StreamaggError, match="ZeroDivisionError"):
        run(failing, ({"n": n} for n in range(30_000)))
    assert max(seen) == 9_999


def test_wrong_calls():
    with pytest.raises(UsageError, match=r"give an aggregator first, .* not \[{}]"):
        run([{}], Count())
    with pytest.raises(UsageError, match="not one record"):
        run(Count(), {"n": 1})


def test_the_modules_are_there_without_pyspark():
    script = """
import sys
sys.modules["pyspark"] = None
import streamagg
print(streamagg.sequences.run(streamagg.Count(), [{}]))
streamagg.spark.run(streamagg.Count(), [{}])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "1\n"
    assert "not a list. Spark comes with `pip install 'streamagg[spark]'`" in done.stderr
