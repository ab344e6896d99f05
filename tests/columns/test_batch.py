import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from oracles import floats, same, texts

from streamagg import Batch, UsageError
from streamagg.columns.batch import BadValueError
from streamagg.columns.fields import Field, parse_field

RECORDS = [{"n": 1, "s": "é", "p": {"q": [7]}}, {"n": None, "s": None, "p": None}]


@pytest.mark.parametrize(
    "data",
    [
        RECORDS,
        {name: [record[name] for record in RECORDS] for name in "nsp"},
        pa.Table.from_pylist(RECORDS),
        pa.RecordBatch.from_pylist(RECORDS),
    ],
    ids=["records", "columns", "table", "record batch"],
)
def test_every_kind_of_data_makes_the_same_batch(data):
    batch = Batch.of(data, partition=2, offset=10)
    assert batch.records() == RECORDS
    assert batch.values("p.q[0]") == [7, None]
    assert batch.values("absent") == [None, None]
    assert (batch.values("_partition"), batch.values("_offset")) == ([2, 2], [10, 11])
    assert np.array_equal(batch.numbers("n"), [1, math.nan], equal_nan=True)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.array([1.5, math.nan], np.float32), [1.5, None]),
        (np.arange(4, dtype=np.int8)[::2], [0, 2]),
        (np.array([2**64 - 1], np.uint64), [2**64 - 1]),
        (np.array([True, False]), [True, False]),
        (np.array(["a", "é"]), ["a", "é"]),
        (np.array([[1, 2]]), [[1, 2]]),
        (np.ma.array([1, 2], mask=[False, True]), [1, None]),
        (pa.chunked_array([["a"], [None, "b"]]), ["a", None, "b"]),
        (pa.array(["a", "a"]).dictionary_encode(), ["a", "a"]),
    ],
    ids=str,
)
def test_arrays_keep_their_values(array, expected):
    assert same(Batch.of({"x": array}).values("x"), expected)


@given(
    st.sampled_from([st.integers(-(2**63), 2**63 - 1), floats, texts, st.booleans()]).flatmap(
        lambda kind: st.lists(kind | st.none(), max_size=12)
    )
)
def test_values_cross_to_arrow_and_back(items):
    array = Batch.of({"x": items}).arrow("x")
    array.validate(full=True)
    assert same(array.to_pylist(), items)
    assert same(Batch.of({"x": array[1:]}).values("x"), items[1:])


@pytest.mark.parametrize("rows", [np.array([False, True, True]), [1, 2], slice(1, None)], ids=str)
def test_picked_records_keep_their_places(rows):
    picked = Batch.of({"x": ["a", "b", "c"]}, offset=5).take(rows)
    assert (picked.values("x"), picked.offsets.tolist()) == (["b", "c"], [6, 7])


@pytest.mark.parametrize("value", ["abc", "nan", "", True, [1], math.inf, math.nan, 10**400])
def test_what_is_no_number_is_named(value):
    with pytest.raises(BadValueError, match=r"x is .*, not a finite number"):
        Batch.of({"x": [1, value]}).numbers("x")


@pytest.mark.parametrize("data", [None, [1], {"x": [1], "y": [1, 2]}, {"user": "ann"}, {"n": 1}])
def test_what_is_no_batch_is_refused(data):
    with pytest.raises((TypeError, ValueError), match="batch"):
        Batch.of(data)


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("amount", ("amount",)),
        ("geometry.coordinates[0]", ("geometry", "coordinates", 0)),
        ("unit price", ("unit price",)),
        ("user-id", ("user-id",)),
        ('field("a.b")', ("a.b",)),
        ("""'say "x"'["y.z"].w""", ('say "x"', "y.z", "w")),
    ],
)
def test_fields_are_read_as_typed(text, path):
    assert parse_field(text).path == path


@pytest.mark.parametrize("text", ["", "a.", "a[-1]", "a + b", "price (USD)"])
def test_what_is_no_field_is_refused(text):
    with pytest.raises(UsageError, match="is not a field"):
        parse_field(text)


names = texts.filter(lambda name: not {'"', "'"} <= set(name))


@given(names, st.lists(names | st.integers(0, 99), max_size=3))
@example("C:\\a.b", ["two\nlines"])
def test_the_spelling_of_a_field_reads_back(first, rest):
    field = Field((first, *rest))
    assert parse_field(str(field)) == field
