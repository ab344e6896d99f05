import itertools
import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import msgspec
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from window_oracle import Spans, brute_force, spelt

from streamagg import Fold, Topic, UsageError, Window
from streamagg.columns.column import Column
from streamagg.formats.records import Records
from streamagg.offline.local import LocalEngine
from streamagg.tables.query.query import Query
from streamagg.testing import Driver, replay, replay_steps

SELECT = ["total=sum(x)", "all=collect(x)"]


@st.composite
def spans(draw):
    size, grace = draw(st.integers(1, 24)), draw(st.none() | st.integers(0, 15))
    keep = None if grace is None else draw(st.none() | st.integers(0, 20))
    return Spans(size, draw(st.sampled_from([size, 1]) | st.integers(1, size)), grace, keep)


RECORDS = st.lists(
    st.fixed_dictionaries(
        {"t": st.integers(-40, 40), "k": st.sampled_from("abc"), "x": st.integers(-3, 9)}
    ),
    min_size=1,
    max_size=25,
)


def windowed(window, select="n=count()", **more):
    topic = Topic("t")
    topic.table("t", select=select, window=window, **{"time": "t", **more})
    return topic


def filled(topic, partitions, shards, cut):
    """An engine that has merged after every `cut` records."""
    engine = LocalEngine(topic, len(partitions), shards)
    for start in range(0, max(map(len, partitions)), cut):
        for number, records in enumerate(partitions):
            if values := [json.dumps(record).encode() for record in records[start : start + cut]]:
                engine.append(number, Records.of(Column.of(values), offset=start))
                engine.settle()
    return engine


def paged(engine, **query):
    query, rows = Query(**query), []
    while True:
        page = engine.read("t", query)
        assert len(page) <= max(query.limit, query.top or 0)
        rows += page.rows
        if page.next is None:
            return rows
        query = msgspec.structs.replace(query, after=page.next)


@settings(max_examples=120)
@given(spans(), st.lists(RECORDS, min_size=1, max_size=3), st.data())
def test_every_way_of_reading_equals_brute_force(spans, partitions, data):
    def draw(least, most):
        return data.draw(st.integers(least, most))

    topic = windowed(spans.window, SELECT, by="k", where="x != 0")
    engine = filled(topic, partitions, draw(1, 3), draw(1, 25))
    rows, late = brute_force(spans, partitions, lambda record: record["x"] != 0)
    assert engine.read("t", Query()).late == late
    assert paged(engine) == paged(engine, limit=draw(5, 40)) == rows
    assert paged(engine, key=["b"], limit=draw(5, 30)) == [r for r in rows if r["k"] == "b"]

    since, until = spelt(draw(-50, 20)), spelt(draw(-20, 50))
    between = [row for row in rows if since <= row["window_start"] < until]
    assert paged(engine, since=since, until=until, limit=draw(1, 9)) == between

    ranked, places = sorted(rows, key=lambda r: (r["window_start"], -r["total"])), Counter()
    best = [
        r for r in ranked if places.update([r["window_start"]]) or places[r["window_start"]] <= 2
    ]
    assert paged(engine, top=2, limit=draw(9, 40)) == best


AS_SQL = {
    **{
        a: a
        for a in ["count(*)", "count(y)", "sum(x + y)", "min(x)", "max(y)", "mean(x)", "stddev(y)"]
    },
    "distinct(k)": "count(distinct k)",
    "approx_distinct(x % 5)": "count(distinct x % 5)",
    "quantile(x, 0.75)": "quantile_disc(x, 0.75)",
    "first(x)": "first(x order by t, place) filter (x is not null)",
    "last(k)": "last(k order by t, place) filter (k is not null)",
}


@settings(max_examples=60)
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "t": st.integers(0, 10**5).map(lambda ms: 1_700_000_000_000 + ms),
                "k": st.none() | st.sampled_from(["a", "A", "bb"]),
                "x": st.none() | st.integers(0, 20),
                "y": st.none() | st.integers(-8, 8).map(lambda n: n / 4),
            }
        ),
        min_size=1,
        max_size=30,
    ),
    st.recursive(
        st.sampled_from(
            [
                "x > 5", "x % 3 == 0", "y * 4 + 1 <= x", "x / y > 2", "k == 'a'", "k < 'b'",
                "lower(k) in ('a', 'c')", "x not in (1, 2, 3)", "length(k) != 1", "y is null",
                "k is not null", "-y >= x - 3",
            ]
        ),
        lambda inner: st.one_of(
            inner.map("(not {})".format),
            st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or"]), inner),
        ),
        max_leaves=4,
    ),
    st.sampled_from([[], ["k"], ["lower(k)", "x % 2"], ["x > 9"]]),
    st.lists(st.sampled_from([*AS_SQL]), min_size=1, max_size=5, unique=True),
    st.integers(1, 90).flatmap(lambda n: st.tuples(st.just(n), st.just(n) | st.integers(1, n))),
    st.integers(1, 3),
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:column .* is null in every row")
def test_random_tables_filters_and_windows_equal_duckdbs(
    records, where, by, select, spans, partitions
):
    size, every = spans
    topic = windowed(Spans(size, every).window, select, by=by, where=where)
    found = replay(topic, [*records, {"t": 0, "k": "", "x": 0, "y": 0}], partitions=partitions)["t"]

    schema = pa.schema({"t": pa.int64(), "k": pa.string(), "x": pa.int64(), "y": pa.float64()})
    with duckdb.connect() as database:
        places = [[n % partitions, n] for n in range(len(records))]
        database.register(
            "log", pa.Table.from_pylist(records, schema).append_column("place", [places])
        )
        expected = database.execute(
            f"""select start, {", ".join([*by, *map(AS_SQL.get, select)])}
            from log join range(1699999800, 1700000200) as seconds(start)
              on start % {every} = 0 and t >= start * 1000 and t < (start + {size}) * 1000
            where {where.replace("x / y", "x / nullif(y, 0)")}
            group by all order by all nulls first"""
        ).fetchall()
    rows = [[*row.values()] for row in found if row["window_start"] > "2000"]
    assert [[row[0], *row[2:-1]] for row in rows] == [
        pytest.approx([spelt(start), *rest]) for start, *rest in expected
    ]


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Berlin", (2026, 3, 29), 23),
        ("Europe/Berlin", (2026, 10, 25), 25),
        ("America/Havana", (2026, 3, 8), 23),  # it has no midnight
        ("America/Havana", (2026, 11, 1), 25),  # it has two
        ("Australia/Lord_Howe", (2026, 4, 5), 24.5),
        ("Asia/Kathmandu", (2026, 1, 1), 24),
        ("America/New_York", (2100, 3, 14), 23),
    ],
)
def test_a_day_is_one_of_the_zones_calendar(zone, day, hours):
    first = datetime(*day, tzinfo=UTC) - timedelta(days=2)
    moments = [(first + n * timedelta(minutes=15)).astimezone(ZoneInfo(zone)) for n in range(480)]
    records = [{"t": moment.timestamp()} for moment in moments]
    dates = Counter(moment.date() for moment in moments)
    assert dates[datetime(*day).date()] == 4 * hours
    starts = [next(m for m in moments if m.date() == date).isoformat() for date in dates]

    days = replay(windowed(Window("1d", zone=zone)), records)["t"].rows
    assert [row["n"] for row in days] == [*dates.values()]
    assert (
        [r["window_start"] for r in days[1:]] == [r["window_end"] for r in days[:-1]] == starts[1:]
    )

    pairs = replay(windowed(Window("2d", every="1d", zone=zone)), records)["t"].rows
    counts = [0, *dates.values(), 0]
    assert [row["n"] for row in pairs] == [*map(sum, itertools.pairwise(counts))]


def test_hours_follow_the_zones_clock_and_a_repeated_one_has_its_own_window():
    times = [{"t": f"2026-10-25T{hour}Z"} for hour in ("00:10", "01:10", "01:40")]
    berlin = replay(windowed(Window("1h", zone="Europe/Berlin")), times)["t"]
    assert [(row["window_start"][11:], row["n"]) for row in berlin] == [
        ("02:00:00+02:00", 1),
        ("02:00:00+01:00", 2),
    ]
    delhi = replay(windowed(Window("1h", zone="Asia/Kolkata")), times)["t"]
    assert [row["window_start"][11:] for row in delhi] == [f"0{h}:00:00+05:30" for h in (5, 6, 7)]


def test_a_day_of_25_hours_stays_open_to_its_end():
    topic = windowed(Window("1d", zone="Europe/Berlin", grace="0s"))
    times = ["2026-10-25T00:30", "2026-10-25T23:59", "2026-10-25T00:31", "2026-10-26", "2026-10-25"]
    steps = [tables["t"] for tables in replay_steps(topic, [{"t": time} for time in times])]
    assert [(each.rows[0]["final"], each.late) for each in steps[2:]] == [(0, 0), (1, 0), (1, 1)]


APPENDING = Fold(
    [], lambda seen, x: seen.append(x) or seen, lambda a, b: a.extend(b) or a, sorted, field="x"
)


AGGREGATES = [
    "hull(x, y)", "diameter(x, y)", "msf(x, y, x * y % 3)", "mean(x)", "stddev(x / 2)",
    "quantile(x * y, 0.9)", "distinct(x)", "approx_distinct(x + y)", "frequent(x % 4, 3)",
    "first(_offset)", "last(x * 10 + y)", "collect(x)", APPENDING,
]  # fmt: skip


@pytest.mark.parametrize("every", [2, 12])
def test_a_window_of_any_aggregator_equals_a_table_of_its_records(every):
    records = [{"t": n * 7 % 30, "x": n * n % 11, "y": n % 7} for n in range(60)]
    select = {f"a{n}": aggregate for n, aggregate in enumerate(AGGREGATES)}
    topic = windowed(Window("12s", every=f"{every}s"), select, by="odd=x % 2")
    for start in range(every - 12, 30, every):
        where = f"{start} <= t < {start + 12}"
        topic.table(f"s{start}", select=select, by="odd=x % 2", where=where, time="t")
    *_, tables = replay_steps(topic, records, every=20, partitions=2)  # reading changes no pane
    windows = tables.pop("t").rows
    for row, expected in zip(windows, itertools.chain(*tables.values()), strict=True):
        expected["a4"] = pytest.approx(expected["a4"])  # a stddev's last digits depend on the cuts
        assert {column: row[column] for column in expected} == expected


@pytest.mark.parametrize("window", [None, "1m", Window("1m", every="30s")])
def test_first_and_last_go_by_the_time_field_and_then_by_place(window):
    records = [{"t": t, "x": x} for t, x in zip([9, 2, 9, 2, 5, 1], [*"abcde", None], strict=True)]
    topic = windowed(window, ["first=first(x)", "last=last(x)"], where="t > 0")
    assert {(row["first"], row["last"]) for row in replay(topic, records)["t"]} == {("b", "c")}


def test_the_latest_window_ends_with_the_newest_record_of_any_shard():
    records = [{"t": t, "k": k, "x": 1} for t, k in enumerate("aabbccddeeffg")]
    engine = filled(windowed(Window("6s", every="2s"), by="k"), [records], 3, 99)
    (page,) = engine.pages("t", Query(latest=True, top=5))
    assert [(r["window_start"][17:19], r["k"], r["n"]) for r in page] == [
        ("08", "e", 2),
        ("08", "f", 2),
        ("08", "g", 1),
    ]


def test_dropped_windows_free_their_memory():
    def size(seconds, keep):
        records = [{"t": n // 50, "k": n % 50} for n in range(50 * seconds)]
        topic = windowed(Window("1s", grace="0s", keep=keep), by="k")
        return filled(topic, [records], 1, 500).combiners[0].read("t", "counts").state_bytes

    assert size(400, "5s") <= 2 * size(40, "5s") < size(400, None) / 4


def finals(driver):
    return [row["final"] for row in driver.table("t")]


def test_a_quiet_partition_holds_windows_only_until_it_is_idle():
    driver = Driver(windowed(Window("10s", grace="2s", idle="30s", keep="1h")), partitions=3)
    driver.send([{"t": 1}, {"t": 11}, {"t": 21}], partition=0)
    driver.send([{"t": 2}], partition=1)
    driver.wait("20s")
    driver.send([{"t": 21}], partition=0)
    assert finals(driver) == [False] * 3
    driver.wait("15s")  # partition 0 has been quiet for less than `idle`
    assert finals(driver) == [True, False, False]
    driver.checkpoint()
    driver.restart(0)
    driver.restart(1)
    assert finals(driver) == [True, False, False]

    driver.emitted("t")
    driver.send([{"t": 3}], partition=1)  # not late in its own partition
    assert [(row["n"], row["final"]) for row in driver.emitted("t")] == [(3, True)]
    driver.wait("31s")  # all are quiet, so time moves on from 21
    assert finals(driver) == [True] * 3

    driver.wait("2h")
    driver.send([{"t": 4}], partition=1)
    assert (driver.table("t").rows, driver.table("t").late) == ([], 1)


def test_a_partition_that_was_idle_holds_windows_again_once_it_has_a_backlog():
    driver = Driver(windowed(Window("10s", grace="0s", idle="1s", keep="0s")), partitions=2)
    driver.send([{"t": 0}], partition=0)
    driver.wait("2s")
    driver.send([{"t": t} for t in range(3, 1000, 100)], partition=0)
    driver.send([{"t": t} for t in range(3, 904)], partition=1)
    driver.step()
    driver.step()
    driver.wait("0s")
    rows = {row["window_start"]: row["n"] for row in driver.emitted("t")}
    assert (sum(rows.values()), driver.table("t").late) == (1 + 10 + 901, 0)


def test_with_no_idle_an_empty_partition_holds_every_window_and_a_replay_agrees():
    records = [{"t": 1}, {"t": 50}]
    held, idling = (windowed(Window("10s", grace="0s", idle=idle)) for idle in (None, "1s"))
    with pytest.warns(match="partition 2 has no records"):
        assert not replay(held, records, partitions=3)["t"].rows[0]["final"]
    assert replay(idling, records, partitions=3)["t"].rows[0]["final"]


def test_a_record_dated_far_ahead_is_rejected_and_closes_nothing():
    driver = Driver(windowed(Window("1m", grace="0s", keep="0s"), where="x > 0"), partitions=1)
    times = ["2026-01-01T00:00:01", "2062-01-01", "2063-01-01", "2026-01-01T00:00:02"]
    records = [{"t": time, "x": x} for time, x in zip(times, [1, 1, 0, 1], strict=True)]
    driver.send(records, timestamp="2026-01-01T00:00:05")
    answer = driver.table("t")
    assert ([(row["n"], row["final"]) for row in answer], answer.late) == ([(2, False)], 0)
    assert [cause for *_, cause in answer.rejects] == [
        "t is '2062-01-01', over 1h past the record's Kafka timestamp; see --max-ahead"
    ]


def test_time_is_the_kafka_timestamp_unless_a_field_is_named():
    topic = windowed("500ms", time=None)
    driver = Driver(topic)
    driver.send([{}, {}], timestamp="1970-01-01T00:00:01.7")
    assert driver.table("t")["1970-01-01T00:00:01.500+00:00"]["n"] == 2
    with pytest.raises(UsageError, match="name the field that holds the time with --time"):
        replay(topic, [{}])


@pytest.mark.parametrize(
    ("window", "by", "message"),
    [
        (Window("0s"), (), "neither can be 0"),
        (Window("1m", every="2m"), (), "from 1 to 100,000 of its steps"),
        (Window("1d", every="1ms"), (), "from 1 to 100,000 of its steps"),
        (Window("1m", keep="1h"), (), "give a grace too"),
        ("1 minute", (), "is a span such as"),
        ("1m", "final", "two columns named 'final'"),
    ],
)
def test_a_wrong_window_says_what_to_do(window, by, message):
    with pytest.raises(UsageError, match=message):
        windowed(window, by=by)
