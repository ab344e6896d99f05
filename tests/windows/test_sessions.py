"""Sessions in the local engine, against brute force and DuckDB."""

import json
import random
from datetime import timedelta

import duckdb
import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import append, restored
from session_oracle import Gaps, brute_force
from test_windows import paged
from window_oracle import spelt

from streamagg import Session, Topic, UsageError, Window
from streamagg.columns.column import Column
from streamagg.expressions.times import MAX_TIME, MIN_TIME
from streamagg.expressions.zones import SECOND, Zone
from streamagg.formats.records import Records
from streamagg.offline.history import History
from streamagg.offline.local import LocalEngine
from streamagg.offline.verifying import Verification
from streamagg.tables import sessions, stamps
from streamagg.tables.query.query import Query
from streamagg.tables.windows.choosing import windowing_of
from streamagg.testing import Driver, replay


@st.composite
def gaps(draw):
    grace = draw(st.none() | st.sampled_from([0, 3, 20, 60]))
    keep = None if grace is None else draw(st.none() | st.integers(0, 20))
    return Gaps(draw(st.integers(1, 12)), grace, keep)


@st.composite
def logs(draw):
    """The records of some partitions."""
    record = {"t": st.integers(-40, 40), "k": st.sampled_from("aabc"), "x": st.integers(-3, 9)}
    lists = st.lists(st.fixed_dictionaries(record), min_size=1, max_size=25)
    partitions = draw(st.lists(lists, min_size=1, max_size=3))
    if draw(st.booleans()):
        partitions = [sorted(each, key=lambda record: record["t"] // 15) for each in partitions]
    return [[r | {"id": 100 * p + n} for n, r in enumerate(rs)] for p, rs in enumerate(partitions)]


def filled(topic, partitions, data):
    """An engine that has read the log in any order and cut, and whose shards have moved."""
    engine = LocalEngine(topic, len(partitions), data.draw(st.integers(1, 3)))
    while behind := [p for p, records in enumerate(partitions) if engine.ends[p] < len(records)]:
        start = engine.ends[partition := data.draw(st.sampled_from(behind))]
        append(
            engine, partitions[partition][start : start + data.draw(st.integers(1, 9))], partition
        )
        if data.draw(st.integers(0, 4)) == 4:
            engine.combiners = [restored(engine.job, each) for each in engine.combiners]
        engine.read("t", Query(limit=1))  # so that the readers' indexes are made a part at a time
    return engine


def records_of(records):
    return Records.of(Column.of([json.dumps(record).encode() for record in records]))


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stamps, "BLOCK_BITS", 2)
        patch.setattr(sessions, "BLOCK_BITS", 2)
        yield


@settings(max_examples=100)
@given(gaps(), logs(), st.data())
def test_every_way_of_reading_sessions_equals_brute_force(gaps, partitions, data):
    def draw(least, most):
        return data.draw(st.integers(least, most))

    engine = filled(gaps.topic(where="x != 0"), partitions, data)
    rows, late = brute_force(gaps, partitions, lambda record: record["x"] != 0)
    assert engine.read("t", Query()).late == late
    assert paged(engine) == paged(engine, limit=draw(1, 9)) == rows
    assert sum(each.read("t", "counts").row_count for each in engine.combiners) == len(rows)
    of_a = [row for row in rows if row["k"] == "a"]
    assert paged(engine, key=["a"], limit=draw(1, 5)) == of_a
    assert paged(engine, search="A", limit=draw(1, 5)) == of_a
    assert paged(engine, key=["a"], latest=True) == of_a[-1:]
    latest = {row["k"]: row for row in rows}.values()
    assert paged(engine, latest=True, limit=draw(1, 3)) == [row for row in rows if row in latest]

    since, until = spelt(draw(-50, 20)), spelt(draw(-20, 50))
    between = [row for row in rows if since <= row["window_start"] < until]
    assert paged(engine, since=since, until=until, limit=draw(1, 9)) == between
    for column in "total", "k", "window_start", "window_end":
        top, ascending = draw(1, 6), data.draw(st.booleans())
        best = sorted(between, key=lambda row: row[column], reverse=not ascending)[:top]
        picks = {"top": top, "sort": column, "ascending": ascending}
        assert paged(engine, since=since, until=until, **picks) == best


@settings(max_examples=40)
@given(gaps(), logs(), st.data())
def test_verify_agrees_with_the_log_and_with_no_other(gaps, partitions, data):
    def verified(partitions):
        verification = Verification(topic.tables["t"], topic.message_format, snapshots)
        for partition, records in enumerate(partitions):
            verification.add(partition, records_of(records))
        return verification

    topic = Topic("t")
    session = Session(**{k: f"{v}s" for k, v in gaps._asdict().items() if v is not None})
    select = ["total=sum(x)", "vote=majority(x > 2)"]
    topic.table("t", by="k", select=select, time="t", session=session)
    engine = filled(topic, partitions, data)
    snapshots = {each.shard: each.read("t", "snapshot") for each in engine.combiners}
    rows, verification = brute_force(gaps, partitions)[0], verified(partitions)
    assert (list(verification.differences()), verification.rows) == ([], len(rows))
    values = {(row["window_start"], row["k"]): row["all"] for row in rows}
    elections = list(verification.elections())
    assert len(elections) == len(rows)
    for key, _, candidate, votes, _ in elections:
        assert votes == sum((x > 2) == candidate for x in values[*key.values()])

    other = [[dict(record) for record in records] for records in partitions]
    data.draw(st.sampled_from(other[0]))[data.draw(st.sampled_from("tx"))] += gaps.gap
    shape = "window_start", "window_end", "k", "total"
    if [[row[c] for c in shape] for row in rows] != [
        [row[c] for c in shape] for row in brute_force(gaps, other)[0]
    ]:
        assert list(verified(other).differences())


@settings(max_examples=25)
@given(gaps(), logs())
def test_histories_merge_into_the_same_sessions(gaps, partitions):
    whole = History(topic := gaps.topic())
    for partition, records in enumerate(partitions):
        (part := History(topic)).seq(partition, records_of(records))
        whole.comb(part.dump())
    answer = whole.answers()["t"]
    assert (answer.rows, answer.late) == brute_force(gaps, partitions)


def test_shuffled_visits_equal_duckdbs_sessions():
    choose = random.Random(1)
    times = (1_774_000_000_000 + choose.randrange(86_400_000) for _ in range(20_000))
    visits = [{"t": t, "user": f"u{choose.randrange(300)}", "x": t % 97} for t in times]
    topic = Topic("t")
    select = ["count()", "sum(x)", "distinct(x)", "min(x)", "first(x)", "quantile(x, 1)"]
    topic.table("t", by="user", select=select, time="t", session=timedelta(minutes=30))
    connection = duckdb.connect()
    connection.register("visits", pa.Table.from_pylist(visits))
    expected = connection.sql(
        """
        with marked as (
            select *, coalesce(t - lag(t) over (partition by user order by t) >= 1800000, true) new
            from visits
        ), numbered as (
            select *, sum(new::int) over (partition by user order by t) as session from marked
        )
        select min(t), max(t) + 1800000, user, count(*), sum(x), count(distinct x), min(x),
            arg_min(x, t), max(x)
        from numbered group by user, session order by 1, 3
        """
    ).fetchall()
    columns = replay(topic, visits, partitions=5)["t"].to_arrow().columns[:-1]
    columns[:2] = (each.cast(pa.timestamp("ms")).cast(pa.int64()) for each in columns[:2])
    assert list(zip(*(each.to_pylist() for each in columns), strict=True)) == expected


@given(
    st.sampled_from(["UTC", "Europe/Berlin", "America/St_Johns", "Africa/Monrovia"]),
    st.lists(st.integers(MIN_TIME, MAX_TIME) | st.integers(-(2**51), 2**51), max_size=5),
    st.sampled_from([1, 1000, SECOND, 86_400 * SECOND]),
)
def test_bounds_are_spelt_as_datetime_does(zone, times, unit):
    times = [time // unit * unit for time in times]
    expected = [
        Zone(zone)
        .moment(t)
        .isoformat("T", "milliseconds" if t % 1000 == 0 < t % SECOND else "auto")
        for t in times
    ]
    assert (
        windowing_of(None, "1s", None, zone).spelt(np.array(times, np.int64)).to_list() == expected
    )


def test_dropped_sessions_free_their_memory_beside_one_that_never_ends():
    def play(minutes):
        for minute in minutes:
            visitors = [f"{minute}-{n}" for n in range(50)]
            append(engine, [{"t": 60 * minute, "k": key} for key in ["robot", *visitors]])
            sizes.append(engine.combiners[0].read("t", "counts").state_bytes)

    topic, sizes = Topic("t"), []
    session = Session("2m", grace="0s", keep="1m")
    topic.table("t", by="k", select="n=count()", time="t", session=session)
    engine = LocalEngine(topic)
    play(range(400))
    assert max(sizes[200:]) <= 1.2 * max(sizes[:20])
    (robot,) = engine.read("t", Query(key=["robot"]))
    assert (robot["window_start"], robot["n"]) == (spelt(0), 400)
    assert len(engine.read("t", Query())) == 1 + 3 * 50


def test_a_waking_partition_corrects_a_final_session_and_never_a_dropped_one():
    topic = Topic("t")
    session = Session("10s", grace="0s", idle="1h", keep="30s")
    topic.table("t", by="k", select="n=count()", time="t", session=session)
    engine = LocalEngine(topic, partitions=2, shards=3)
    append(engine, first := [{"t": 0, "k": "a"}, {"t": 70, "k": "a"}, {"t": 100, "k": "b"}])
    engine.finish()
    waking = [{"t": 5, "k": key} for key in "abcdef"] + [{"t": 65, "k": "a"}, {"t": 75, "k": "a"}]
    append(engine, waking, 1)
    answer = engine.read("t", Query())
    rows = [(r["window_start"], r["k"], r["n"], r["final"]) for r in answer]
    assert (rows, answer.late) == ([(spelt(70), "a", 2, True), (spelt(100), "b", 1, False)], 7)

    snapshots = {each.shard: each.read("t", "snapshot") for each in engine.combiners}
    verification = Verification(topic.tables["t"], topic.message_format, snapshots)
    verification.add(0, records_of(first))
    verification.add(1, records_of(waking))
    assert list(verification.differences()) == []


def test_a_row_that_is_removed_in_the_middle_of_a_round_gets_its_tombstone_in_the_next():
    def told(emissions):
        return [(e.dropped, r["window_start"]) for e in emissions for r in e.results.rows()]

    topic = Topic("t")
    topic.table("t", select="n=count()", time="t", session="10s")
    engine = LocalEngine(topic)
    merged = engine.combiners[0].merged("t")
    merged._emitting = True
    append(engine, [{"t": 5}])
    round = merged.changes(everything=False)
    assert told([next(round)]) == [(False, spelt(5))]
    append(engine, [{"t": 4}])
    append(engine, [{"t": 3}])
    assert told(round) == []
    assert told(merged.changes(everything=False)) == [(True, spelt(5)), (False, spelt(3))]


def test_a_final_session_that_opens_again_leaves_a_topic_of_final_rows():
    def emitted():
        changes = merged.changes(everything=False, final_only=True)
        return [(e.dropped, r["k"], r["final"]) for e in changes for r in e.results.rows()]

    topic = Topic("t")
    session = Session("10s", grace="0s", idle="1h")
    topic.table("t", by="k", select="n=count()", time="t", session=session)
    engine = LocalEngine(topic, partitions=2)
    merged = engine.combiners[0].merged("t")
    append(engine, [{"t": 0, "k": "a"}, {"t": 12, "k": "b"}])
    engine.finish()
    assert emitted() == [(False, "a", True)]
    append(engine, [{"t": 9, "k": "a"}], 1)
    assert emitted() == [(True, "a", False)]


def test_every_built_in_gives_in_a_joined_session_what_it_gives_with_no_window():
    select = [f"{name}(x)" for name in ("sum", "min", "max", "mean", "first", "last", "collect")]
    select += ["stddev(x)", "distinct(x)", "approx_distinct(x)", "quantile(x, 0.5)", "count()"]
    select += ["frequent(y, 9)", "hull(x, y)", "diameter(x, y)", "msf(x, y, t)"]
    topic = Topic("t")
    topic.table("t", select=select, time="t", session="3s")
    topic.table("whole", select=select, time="t")
    engine, times = LocalEngine(topic, partitions=2), random.Random(0).sample(range(120), 120)
    for start in range(0, 120, 4):
        records = [{"t": t, "x": t * 7 % 31, "y": t % 5} for t in times[start : start + 4]]
        append(engine, records, start % 8 // 4)
    joined, whole = engine.read("t", Query()).row, engine.read("whole", Query()).row
    assert (joined["window_start"], joined["window_end"]) == (spelt(0), spelt(122))
    for column, aggregator in topic.tables["t"].select.items():
        assert aggregator.agrees(joined[column], whole[column]), column


def test_the_clock_closes_a_session_when_all_is_idle():
    topic = Topic("t")
    topic.table("t", select="n=count()", time="t", session=Session("5m", grace="1m", idle="10s"))
    driver = Driver(topic)
    driver.send([{"t": 0}, {"t": 200}])
    assert [(row["n"], row["final"]) for row in driver.emitted("t")] == [(2, False)]
    driver.wait("5m")
    assert driver.emitted("t") == []
    driver.wait("2m")
    assert [(row["n"], row["final"]) for row in driver.emitted("t")] == [(2, True)]


def test_a_typed_key_means_the_number_before_the_text():
    topic = Topic("t")
    topic.table("t", by="k", select="n=count()", time="t", session="1s")
    engine = LocalEngine(topic)
    append(
        engine, [{"t": 10 * n, "k": "1" if n < 5 else 1} for n in range(8)] + [{"t": 0, "k": "2"}]
    )
    assert [row["k"] for row in paged(engine, key=["1"], limit=2)] == [1, 1, 1]
    assert [row["k"] for row in paged(engine, key=["2"])] == ["2"]
    assert paged(engine, key=["3"]) == []
    top = Query(top=1, after=engine.read("t", Query(limit=1)).next)
    for query in top, msgspec.structs.replace(top, top=None, after="AAAA"):
        with pytest.raises(UsageError, match="cursor"):
            engine.read("t", query)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"session": "0s"}, "gap cannot be 0"),
        ({"session": "soon"}, "a session's gap is a span such as"),
        ({"session": "1mo"}, "give days"),
        ({"session": Session("1m", keep="1h")}, "give a grace too"),
        ({"session": "1m", "window": "1m"}, "not both"),
        ({"session": Window("1m")}, "a Session as `session`"),
    ],
)
def test_a_wrong_session_says_what_to_do(settings, message):
    with pytest.raises(UsageError, match=message):
        Topic("t").table("t", select="count()", **settings)
