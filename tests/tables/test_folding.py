import operator

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamagg import Collect, Count, Fold, Sum, Topic
from streamagg.testing import replay


def table_of(log, partitions=1, **definition):
    topic = Topic("t")
    topic.table("t", **definition)
    return replay(topic, log, partitions=partitions)["t"]


def test_keys_keep_their_types():
    log = [{"k": k} for k in ("1", 1, 1.0, True, None, 2**63 - 1, 2**63 - 2, False)] + [{}]
    rows = [list(row.values()) for row in table_of(log, by="k", select="count()")]
    expected = [[None, 2], [False, 1], [True, 1], [1, 2], [2**63 - 2, 1], [2**63 - 1, 1], ["1", 1]]
    assert repr(rows) == repr(expected)


def test_a_split_key_repeats_the_rest_of_its_record():
    log = [{"who": "a", "text": "x y x", "n": 2}, {"who": "b", "text": None, "n": 3}]
    answer = table_of(log, by=["who", "w=tokens(text)"], select="n=sum(n)")
    assert answer.rows == [{"who": "a", "w": "x", "n": 4}, {"who": "a", "w": "y", "n": 2}]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"k": "new", "x": "abc"}, "x is 'abc', not a finite number"),
        ({"k": "new", "x": True}, "x is True, not a finite number"),
        ('{"k": "new", "x": 1e999}', "x is inf, not a finite number"),
        ({"k": [1], "x": 1}, "k is [1], not text, a finite number or a boolean"),
        ('{"k": "new"', "it is not valid JSON"),
        (None, "the value is null"),
    ],
)
def test_an_unfit_record_leaves_no_trace_but_its_cause(record, cause):
    good = {"k": "a", "x": "2"}
    answer = table_of([good, record, good], by="k", select=["n=count()", "s=sum(x)"])
    assert answer.rows == [{"k": "a", "n": 2, "s": 4}]
    assert (answer.rejected, answer.rejects) == (1, [(0, 1, cause)])


def add_inverse(total, record):
    return total + 12 // record["x"]


def invert(batch):
    return [{**record, "y": 12 // record["x"]} for record in batch.records()]


@settings(max_examples=50)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 3))), st.integers(1, 3))
def test_a_failure_in_user_code_costs_one_record_of_one_table(pairs, partitions):
    topic = Topic("t")
    before, after = Fold(0, lambda n, _: n + 1, operator.add), Collect("x")
    inverses = Fold(0, add_inverse, operator.add)
    topic.table("folded", by="k", select={"n": before, "y": inverses, "xs": after})
    topic.table("mapped", by="k", select={"n": Count(), "y": Sum("y"), "xs": after}, map=invert)
    topic.table("other", select="n=count()")
    tables = replay(topic, [{"k": k, "x": x} for k, x in pairs], partitions=partitions)

    log = [(p, o, *pair) for p in range(partitions) for o, pair in enumerate(pairs[p::partitions])]
    kept = {key: [x for _, _, k, x in log if k == key and x] for key in "ab"}
    failed = [(partition, offset) for partition, offset, _, x in log if not x]
    for answer in tables["folded"], tables["mapped"]:
        assert answer.rows == [
            {"k": k, "n": len(xs), "y": sum(12 // x for x in xs), "xs": xs}
            for k, xs in kept.items()
            if xs
        ]
        assert answer.rejected == len(failed)
        assert [reject[:2] for reject in answer.rejects] == failed[:5]
    assert (tables["other"].row, tables["other"].rejected) == ({"n": len(pairs)}, 0)


def test_a_cause_names_the_users_line():
    (reject,) = table_of([{"x": 0}], select={"y": Fold(0, add_inverse, operator.add)}).rejects
    assert reject.cause.startswith("ZeroDivisionError: ")
    assert reject.cause.endswith(f"(test_folding.py:{add_inverse.__code__.co_firstlineno + 1})")


def test_a_cause_names_no_line_of_a_kernel():
    (reject,) = table_of([{}], select="sum(x)", map=lambda _: [{"x": 1j}]).rejects
    assert reject.cause == "TypeError: a complex is not plain data"


@pytest.mark.parametrize(
    ("map", "expected"),
    [
        (lambda b: b.take(b.numbers("x") > 1), [3, 2]),
        (lambda b: {"x": b.numbers("x") / 2}, [1.5, 0.5, 1.0]),
        (lambda b: pa.table({"x": b.arrow("x")}), [3, 1, 2]),
        (lambda b: [{"x": n} for x in b.values("x") for n in range(x)], [0, 1, 2, 0, 0, 1]),
        (lambda b: {"x": np.array(b.values("_offset"))}, [0, 1, 2]),
        (lambda b: [], []),
    ],
    ids=["filter", "numpy", "arrow", "many rows", "metadata", "no rows"],
)
def test_a_map_gives_any_number_of_rows_in_order(map, expected):
    answer = table_of([{"x": 3}, {"x": 1}, {"x": 2}], select="xs=collect(x)", map=map)
    assert (answer.row, answer.rejected) == ({"xs": expected}, 0)


def test_one_unfit_row_takes_out_all_the_rows_of_its_record():
    def items(batch):
        return [{"x": x} for xs in batch.values("xs") for x in xs]

    log = [{"xs": [1, 2]}, {"xs": [10, "abc", 10]}, {"xs": [3]}]
    answer = table_of(log, select="s=sum(x)", map=items)
    assert (answer.row, answer.rejects) == ({"s": 6}, [(0, 1, "x is 'abc', not a finite number")])


def test_a_map_cannot_change_what_other_tables_read():
    def spoil(batch):
        batch.numbers("x")[:] = 0

    topic = Topic("t")
    topic.table("spoiler", select="count()", map=spoil)
    topic.table("other", select="s=sum(x)")
    assert replay(topic, [{"x": 1.5}])["other"].row == {"s": 1.5}
