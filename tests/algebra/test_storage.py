from collections import Counter, defaultdict, namedtuple
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from msgspec import msgpack
from oracles import same, scalars

from streamagg import StreamaggError
from streamagg.algebra.storage import from_bytes, to_bytes

hashables = scalars | st.binary() | st.tuples(scalars, scalars)
plain_data = st.recursive(
    hashables | st.floats() | st.fractions() | st.dates() | st.timedeltas(),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        st.dictionaries(hashables, inner, max_size=3),
    ),
    max_leaves=8,
)


def stored(value):
    return from_bytes(to_bytes(value))


@given(plain_data)
def test_plain_data_keeps_its_types(value):
    assert same(stored(value), value)


@pytest.mark.parametrize(
    "value",
    [
        {1, "a", (2, 3)},
        frozenset([frozenset([1])]),
        Counter({("a", 1): 2, None: 0}),
        Decimal("1.10"),
        datetime(2026, 3, 29, tzinfo=UTC),
        np.float32(1.5),
        np.str_(""),
        pa.array([1, None]),
        pa.array([], pa.string()),
        pa.chunked_array([["a"], ["b"]]),
        pa.table({"x": [1.5], "y": [[1]]}),
        pa.record_batch({"x": [1]}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_values_keep_their_types(value):
    assert type(stored(value)) is type(value)
    assert stored(value) == value


@given(
    arrays.arrays(
        arrays.scalar_dtypes() | arrays.unicode_string_dtypes() | arrays.byte_string_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
    )
)
def test_arrays_come_back_writable(array):
    back = stored(array.T)
    assert (back.dtype, back.shape) == (array.dtype, array.T.shape)
    assert back.tobytes() == array.T.tobytes()
    assert back.flags.writeable


@pytest.mark.parametrize("bits", [7, 15, 31, 62])
def test_integers_at_the_edge_of_a_narrower_type(bits):
    for edge in 2**bits - 1, 2**bits, -(2**bits), -(2**bits) - 1:
        for array in np.full(300, edge), np.array([0] * 300 + [edge]):
            assert (stored(array).dtype, stored(array).tolist()) == (np.int64, array.tolist())


@pytest.mark.parametrize(
    "value",
    [
        object(),
        defaultdict(int),
        namedtuple("Pair", "a b")(1, 2),
        np.array([None]),
        pa.scalar(1),
        pa.int64(),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_come_back_changed_is_refused(value):
    with pytest.raises(StreamaggError, match=r"cannot be stored.*`dump` and `load`"):
        to_bytes({"inside": [value]})


@pytest.mark.parametrize(
    "extension",
    [msgpack.Ext(99, b""), msgpack.Ext(1, msgpack.encode(["|O", [1], "|O", b"\x01" * 8]))],
    ids=["unknown", "array of pointers"],
)
def test_reading_builds_only_known_types(extension):
    with pytest.raises(ValueError):
        from_bytes(msgpack.encode(extension))


@pytest.mark.parametrize(
    ("value", "code", "parts"),
    [
        (np.array([1], "<i2"), 1, ["<i2", [1], "<i2", b"\x01\x00"]),
        (np.full((150, 2), -2), 1, ["<i8", [150, 2], "|i1", b"\xfe" * 300]),
        (2**64, 3, "0x10000000000000000"),
        ((1,), 4, [1]),
        ({1}, 5, [1]),
        (frozenset([1]), 6, [1]),
        (Counter("a"), 7, {"a": 1}),
        (Fraction(1, 3), 8, [1, 3]),
        (Decimal("1.0"), 9, "1.0"),
        (datetime(2026, 1, 2), 10, "2026-01-02T00:00:00"),
        (date(2026, 1, 2), 11, "2026-01-02"),
        (timedelta(1, 2, 3), 12, [1, 2, 3]),
        ({1: 2}, 13, [[1], [2]]),
    ],
)
def test_the_stored_form_never_changes(value, code, parts):
    assert to_bytes(value) == msgpack.encode(msgpack.Ext(code, msgpack.encode(parts)))
