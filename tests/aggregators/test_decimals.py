"""Exact decimals: as keys, in states, through storage, and in every output."""

import json
import zlib
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from manual import typed
from msgspec.structs import replace
from oracles import cut, integers

from streamagg import AsyncClient, Batch, Fold, Topic
from streamagg.columns.column import Column
from streamagg.columns.keys import _keys
from streamagg.engine.step import step
from streamagg.formats.json import Json
from streamagg.formats.records import Records
from streamagg.job.job import Job
from streamagg.job.revisions import define
from streamagg.offline.local import LocalEngine
from streamagg.tables.state import StoredState, TableState
from streamagg.tables.table import Table
from streamagg.testing import Driver, replay
from streamagg.web.access import Access
from streamagg.web.server.app import serving
from streamagg.web.server.source import LocalSource

LONG, LONGER = Decimal("1234567890123456.78"), Decimal("1234567890123456.79")
DECIMALS = st.builds(
    lambda units, near, scale: Decimal(f"{units + near}e-{scale}"),
    st.sampled_from([0, 10**15, 10**17, 2**53 * 100, 2**63, -(10**19), 10**45]),
    st.integers(-300, 300),
    st.sampled_from([1, 2, 2, 18, 30]),
)


def exact(number):
    return Fraction(repr(number) if isinstance(number, float) and abs(number) < 2**53 else number)


def message(key, number):
    """As a typed format spells a decimal."""
    text = f"{number:f}E-0" if isinstance(number, Decimal) else json.dumps(number)
    return f'{{"k": {json.dumps(key)}, "x": {text}}}'.encode()


def folded(table, messages):
    state = TableState(table)
    assert not step(Json(), [state], 0, Records.of(Column.of(messages))).rejects
    return state


def rows_of(state):
    return state.result_rows(np.arange(len(state))).rows()


@given(st.lists(DECIMALS | integers | DECIMALS.map(float), min_size=2, max_size=6), st.booleans())
def test_keys_are_equal_and_ordered_as_their_numbers_are(numbers, last):
    column, other = Column.of(numbers, decimals=True), Column.of(["a"] * len(numbers))
    encoded = _keys.encode([column] if last else [column, other], len(numbers))
    pairs = [*zip(encoded.to_list(), map(exact, numbers), strict=True)]
    for a, x in pairs:
        assert [(a < b, a == b) for b, _ in pairs] == [(x < y, x == y) for _, y in pairs]
    decoded = _keys.decode(encoded, 2 - last)[0].to_list()
    assert [*map(exact, decoded)] == [*map(exact, numbers)]


TABLE = Table("t", ["s=sum(x)", "lo=min(x)", "hi=max(x)", "d=distinct(x)", "m=mean(x)"], "k")


@given(
    st.lists(st.tuples(st.sampled_from("ab"), DECIMALS | DECIMALS | integers), min_size=1),
    st.lists(st.integers(0, 9), max_size=3),
)
def test_aggregates_are_exact_however_the_log_is_cut(log, places):
    whole = TableState(TABLE)
    for piece in reversed(cut([message(*pair) for pair in log], places)):
        state = folded(TABLE, piece)
        for groups in state.split(2):
            whole.comb(StoredState.load(TABLE, state.dump(groups)))
    found = {row.pop("k"): row for row in rows_of(whole)}
    assert found.keys() == {key for key, _ in log}
    for key, row in found.items():
        values = [Fraction(number) for k, number in log if k == key]
        assert row.pop("m") == pytest.approx(float(sum(values) / len(values)), rel=1e-15)
        assert not any(isinstance(value, float) for value in row.values())
        expected = {"s": sum(values), "lo": min(values), "hi": max(values), "d": len({*values})}
        assert {name: Fraction(value) for name, value in row.items()} == expected


def test_a_float_among_decimals_makes_the_sum_a_float():
    (row,) = rows_of(folded(TABLE, [message("a", n) for n in (Decimal("0.10"), 0.25, 1)]))
    assert repr([row["s"], row["lo"], row["hi"], row["m"]]) == "[1.35, Decimal('0.10'), 1, 0.45]"


GOLDEN = Path(__file__).with_name("golden") / "decimals.v2"
STORED = Table(
    "t",
    ["s=sum(x)", "lo=min(x)", "f=first(x)", "a=argmax(k, x)", "t=max(time(1774785605))"],
    "key=decimal(k, 2)",
)
STORED_LOG = [message(str(k), x) for k in (LONG, 1.5) for x in (Decimal("10.10"), LONGER, 7)]


def write_golden():
    with GOLDEN.open("xb") as file:
        file.write(zlib.compress(folded(STORED, STORED_LOG).dump(np.arange(2))))


def test_stored_decimals_open_and_merge():
    state = folded(STORED, STORED_LOG)
    state.comb(StoredState.load(STORED, zlib.decompress(GOLDEN.read_bytes())))
    rest = {"s": Decimal("2469135780246947.78"), "lo": 7, "f": Decimal("10.10")}
    assert repr(rows_of(state)) == repr(
        [
            {"key": Decimal(key), **rest, "a": spelt, "t": "2026-03-29T12:00:05+00:00"}
            for key, spelt in [(LONG, str(LONG)), ("1.50", "1.5")]
        ]
    )


@pytest.fixture
def parquet(tmp_path):
    amounts = [Decimal("10.10"), Decimal("20.20"), Decimal("-30.30"), LONG, LONGER]
    table = pa.table({"k": [*"aaabb"], "x": pa.array(amounts, pa.decimal128(20, 2))})
    pq.write_table(table, file := tmp_path / "a.parquet")
    return file


@pytest.mark.parametrize(
    ("output", "lines"),
    [
        ("jsonl", ['{"k":"a","s":0.00,"d":3}', '{"k":"b","s":2469135780246913.57,"d":2}']),
        ("csv", ["a,0.00,3", "b,2469135780246913.57,2"]),
        ("table", ["a                 0.00  3", "b  2469135780246913.57  2"]),
    ],
)
def test_a_typed_column_is_printed_with_its_exact_digits(parquet, output, lines):
    flags = "--by", "k", "--agg", "s=sum(x)", "--agg", "d=distinct(x)", "--output", output
    assert typed("replay", parquet, *flags).output.splitlines()[-2:] == lines


def test_users_code_gets_floats_unless_it_asks(parquet):
    seen = {}

    def look(batch):
        seen.update(values=batch.values("x")[:1], record=batch.records()[0]["x"])
        seen.update(numbers=batch.numbers("x")[0], asked=batch.decimals("x")[3])
        return batch

    topic = Topic("t")
    topic.table("t", map=look, select={"d": Fold(0, lambda *_: 0, max, lambda _: Decimal("1.10"))})
    assert replay(topic, parquet)["t"].row == {"d": Decimal("1.10")}
    assert seen == {"values": [10.1], "record": 10.1, "numbers": 10.1, "asked": LONG}
    assert Batch.of([{"x": "0.10"}, {}]).decimals("x") == [Decimal("0.10"), None]


def test_a_table_of_format_1_goes_on_with_floats():
    topic = Topic("t")
    topic.table("t", by="k", select=["s=sum(x * 1)", "d=distinct(x)"])
    logged = define(topic, 1, {0: 0})
    old = replace(logged, tables={"t": replace(logged.tables["t"], build="")})
    log = [message("a", LONG), message("a", LONGER), message("b", Decimal("3.00"))]
    new_rows, old_rows = (rows_of(folded(Job(topic, d).table("t"), log)) for d in (logged, old))
    assert [(r["s"], r["d"]) for r in new_rows] == [(LONG + LONGER, 2), (3, 1)]
    assert repr([(r["s"], r["d"]) for r in old_rows]) == repr([(2 * float(LONG), 1), (3, 1)])


def by_price():
    topic = Topic("t")
    topic.table("t", by="price=decimal(x, 2)", select=["s=sum(decimal(x, 2))", "f=sum(x)"])
    return topic


PRICES = [Decimal("0.10"), Decimal("7.00"), LONG, LONGER]
PRICED = [{"x": str(price)} for price in PRICES]


def test_workers_keep_them_through_a_crash_and_in_the_results_topic():
    driver = Driver(by_price(), shards=3)
    driver.send(PRICED)
    driver.checkpoint()
    driver.restart(0)
    driver.send(PRICED)
    expected = repr([(price, 2 * price) for price in PRICES])
    assert repr([(row["price"], row["s"]) for row in driver.table("t")]) == expected
    assert repr([(row["price"], row["s"]) for row in driver.emitted("t")[-4:]]) == expected


async def test_a_client_gets_decimals_and_finds_a_row_by_one():
    engine = LocalEngine(by_price(), shards=3)
    engine.append(0, Records.of(Column.of([json.dumps(each).encode() for each in PRICED])))
    async with serving([LocalSource(engine)], Access()) as url, AsyncClient(url) as client:
        answer = await client.table("t")
        assert repr(answer.rows) == repr([{"price": p, "s": p, "f": float(p)} for p in PRICES])
        assert answer[0.1] is answer[Decimal("0.1")] is answer.rows[0]
        assert answer.to_arrow().schema.types == [*[pa.decimal128(38, 2)] * 2, pa.float64()]
        assert (await client.table("t", LONGER)).row["s"] == LONGER
        assert [row["s"] for row in await client.table("t", top=3)] == PRICES[:0:-1]
        assert repr((await anext(client.changes("t"))).rows) == repr(answer.rows)
