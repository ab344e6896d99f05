"""Tables of pandas, Polars and Arrow, as records to send and as what a map returns."""

import json
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamagg import Batch, Sum, Topic, UsageError
from streamagg.files.in_memory import blocks_of
from streamagg.files.reader import FileReader
from streamagg.formats.json import Json
from streamagg.testing import Driver, check_laws, replay

NOON = datetime(2026, 3, 29, 12, 0, 5, 250_000)
TABLE = pa.table(
    {
        "text": ["é", None, ""],
        "whole": [2**53 + 1, None, -1],
        "float": [1.5, None, float("nan")],
        "truth": [True, None, False],
        "naive": pa.array([NOON, None, NOON], pa.timestamp("ns")),
        "zoned": pa.array([NOON.replace(tzinfo=UTC), None, None], pa.timestamp("us", "Asia/Tokyo")),
        "day": [date(2026, 3, 29), None, None],
        "took": [timedelta(seconds=1.5), None, timedelta()],
        "kind": pa.array(["a", None, "a"]).dictionary_encode(),
        "money": pa.array([Decimal("10.10"), None, Decimal("-0.05")], pa.decimal128(12, 2)),
        "items": [[{"sku": "x", "at": NOON}], None, []],
        "bytes": [b"ab", None, b"\xff"],
    }
)
KINDS = {
    "pandas": pa.Table.to_pandas,
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "arrow": lambda table: table,
    "batch": lambda table: table.combine_chunks().to_batches()[0],
}
STREAMS = {
    "chunks": lambda table: pa.concat_tables([table[:1], table[1:1], table[1:]]),
    "reader": lambda table: table.to_reader(2_000),
    "duckdb": duckdb.from_arrow,
}


def sent(records):
    return [each for block in blocks_of(records, Json()) for each in block.records.values.to_list()]


@pytest.mark.parametrize("kind", KINDS)
def test_a_tables_rows_are_those_of_its_parquet_file(kind, tmp_path):
    frame, path = KINDS[kind](TABLE), tmp_path / "a.parquet"
    if isinstance(frame, pd.DataFrame):
        frame.to_parquet(path)
    elif isinstance(frame, pl.DataFrame):
        frame.write_parquet(path)
    else:
        pq.write_table(TABLE, path)
    (block,) = FileReader().read(path)
    assert sent(frame) == block.records.values.to_list()
    first, second, _ = (json.loads(each, parse_float=Decimal) for each in sent(frame))
    assert second == dict.fromkeys(TABLE.column_names)
    assert (first["zoned"], first["took"]) == ("2026-03-29T12:00:05.25Z", 1.5)
    assert first["money"] == Decimal("10.10")
    assert first["items"] == [{"sku": "x", "at": "2026-03-29T12:00:05.25"}]


def totals(**options):
    topic = Topic("orders")
    topic.table("t", by="k", select=["n=count()", "total=sum(v)"], **options)
    return topic


@pytest.mark.parametrize("make", (KINDS | STREAMS).values(), ids=KINDS | STREAMS)
def test_replay_and_the_driver_take_every_row(make):
    values = np.arange(25_001)
    table = pa.table({"k": np.array(["a", "b"])[values % 2], "v": values})
    expected = [
        {"k": k, "n": len(values[n::2]), "total": values[n::2].sum()} for n, k in enumerate("ab")
    ]
    assert replay(totals(), make(table), partitions=3)["t"].rows == expected
    driver = Driver(totals())
    driver.send(make(table[:3]), key="k")
    assert driver.table("t").rows == [
        {"k": "a", "n": 2, "total": 2},
        {"k": "b", "n": 1, "total": 1},
    ]


def test_an_index_of_pandas_is_sent_unless_it_numbers_the_rows():
    frame = pd.DataFrame({"k": ["a", "b", "b"], 7: [1, 2, 3]})
    assert sent(frame[frame[7] != 2]) == [b'{"k":"a","7":1}', b'{"k":"b","7":3}']
    assert sent(frame.groupby("k").sum()) == [b'{"k":"a","7":1}', b'{"k":"b","7":5}']
    assert sent(frame.set_index("k", drop=False)) == sent(frame)
    dated = pd.DataFrame({"v": [1]}, index=pd.to_datetime(["2026-03-29"]))
    assert sent(dated) == [b'{"index":"2026-03-29T00:00:00","v":1}']
    assert sent(frame[:0]) == sent(pd.DataFrame()) == sent(pl.DataFrame()) == []


def test_a_column_may_mix_types_and_records_may_hold_values_of_pandas():
    values = [1, "a", 10**30, {"b": [2]}, pd.Timestamp(NOON), np.nan, pd.NA, pd.NaT]
    expected = [1, "a", 10**30, {"b": [2]}, NOON.isoformat(), None, None, None]
    frame = pd.DataFrame({"v": values})
    for records in frame, [{"v": value} for value in values]:
        assert [json.loads(each)["v"] for each in sent(records)] == expected
    assert Batch.of(frame).values("v") == expected
    objects = pl.DataFrame([pl.Series("v", [1, "a"], dtype=pl.Object)])
    assert sent(objects) == [b'{"v":1}', b'{"v":"a"}']


@pytest.mark.parametrize("series", [pd.Series, pl.Series, pa.array])
def test_a_series_of_messages_is_sent_as_they_are(series):
    assert sent(series(['{"a": 1}', None])) == [b'{"a": 1}', None]
    assert sent(series([{"a": 1}, {"a": 2}])) == [b'{"a":1}', b'{"a":2}']


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ({"k": ["a"], "v": [1]}, r"dict of columns, give pyarrow.table"),
        (pd.Series([1, 2], name="v"), "not one column"),
        (pl.Series("v", [1.5]), "not one column"),
        (pd.DataFrame({"k": ["a"], "v": ["b"]}).iloc[0], "or one row"),
        (pd.DataFrame({"k": ["a"]}).columns, "not one column"),
        (pl.LazyFrame({"k": ["a"]}), r"LazyFrame.*collect\(\)"),
        ([pd.DataFrame({"k": ["a"]})], "each table by itself"),
        (pd.DataFrame([[1, 2]], columns=["k", "k"]), "several columns are named 'k'"),
        (pd.DataFrame({"k": [object()]}), "the column 'k' cannot be sent"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_what_is_neither_records_nor_a_table_is_refused(records, message):
    with pytest.raises(UsageError, match=message):
        replay(totals(), records)


def doubled(batch):
    return ({"k": each["k"], "v": each["v"]} for each in batch.records() for _ in range(2))


@pytest.mark.parametrize(
    "wrap",
    [
        iter,
        pd.DataFrame,
        pl.DataFrame,
        lambda rows: pd.DataFrame(rows).set_index("k"),
        lambda rows: dict(pd.DataFrame(rows).items()),
    ],
)
def test_a_map_may_return_a_data_frame_or_a_generator(wrap):
    records = [{"k": "a", "v": 1}, {"k": "b", "v": None}, {"k": "a", "v": 2.5}]
    answer = replay(totals(map=lambda batch: wrap(doubled(batch))), records)["t"]
    assert answer.rows == [{"k": "a", "n": 4, "total": 7}, {"k": "b", "n": 2, "total": None}]


def test_a_generator_that_fails_rejects_only_the_record_at_fault():
    topic = totals(map=lambda batch: ({"k": "a", "v": 6 // v} for v in batch.values("v")))
    answer = replay(topic, [{"v": 1}, {"v": 0}, {"v": 3}])["t"]
    assert (answer.rows, answer.rejected) == ([{"k": "a", "n": 2, "total": 8}], 1)


@pytest.mark.parametrize("kind", ["pandas", "pandas on arrow", "polars"])
def test_a_batch_of_a_data_frame(kind):
    batch = Batch.of(KINDS[kind](TABLE.drop_columns(["bytes", "float"])))
    assert batch.values("kind") == ["a", None, "a"]
    assert batch.values("naive") == [NOON.isoformat(), None, NOON.isoformat()]
    assert datetime.fromisoformat(batch.values("zoned")[0]) == NOON.replace(tzinfo=UTC)
    assert batch.values("took") == [1.5, None, 0]
    assert batch.values("items[0].at") == [NOON.isoformat(), None, None]
    assert batch.numbers("money")[[0, 2]].tolist() == [10.1, -0.05]
    assert batch.records()[1] == dict.fromkeys(batch.records()[0])


def test_a_batch_of_an_arrow_table_may_have_nanoseconds():
    assert Batch.of(TABLE).values("naive") == [NOON.isoformat(), None, NOON.isoformat()]


def test_neither_library_is_needed():
    program = """if True:
        import sys
        sys.modules.update(pandas=None, polars=None)
        from streamagg import Batch, Count, sequences
        print(sequences.run(Count(), [{}, {}]), len(Batch.of({"a": n} for n in range(3))))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2 3\n"


@pytest.mark.parametrize("kind", KINDS)
def test_the_laws_are_checked_on_the_rows_of_a_table(kind):
    samples = KINDS[kind](pa.table({"x": [1, 2, 40]}))
    with pytest.raises(AssertionError, match="40"):
        check_laws(Sum("x"), samples, reference=lambda rows: sum(min(row["x"], 2) for row in rows))


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_of_samples_keeps_its_decimals(kind):
    fees, seen = [Decimal("0.10"), Decimal("0.20"), Decimal("12345678901234567.89")], set()

    def total(rows):
        seen.update(row["x"] for row in rows)
        return sum(row["x"] for row in rows)

    check_laws(Sum("x"), KINDS[kind](pa.table({"x": fees})), total, invent=False)
    assert seen == {*fees}


MONTHS = pd.Series(pd.PeriodIndex(["2026-03", None], freq="M"))


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"month": MONTHS}),
        pd.DataFrame({"month": MONTHS.astype("category")}),
        pd.DataFrame({"month": MONTHS.astype(object)}),
        pd.DataFrame({"month": MONTHS}).set_index("month"),
        pa.table(pd.DataFrame({"month": MONTHS})),
    ],
)
def test_a_period_goes_as_its_text(frame):
    assert [json.loads(each) for each in sent(frame)] == [{"month": "2026-03"}, {"month": None}]


@pytest.mark.parametrize(
    ("records", "keys"),
    [
        (pd.DataFrame({"id": [7, None]}), {"7", None}),
        (pl.DataFrame({"id": [-7.0, 7.5]}), {"-7", "7.5"}),
        ([{"id": 7.0}], {"7.0"}),
    ],
)
def test_a_whole_float_in_a_table_keys_as_its_integer(records, keys):
    topic = Topic("t")
    topic.table("t", by="_key", select="count()")
    driver = Driver(topic)
    driver.send(records, key="id")
    assert {row["_key"] for row in driver.table("t")} == keys
