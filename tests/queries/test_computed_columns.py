"""Expressions over aggregates, `having` and filters: what can be written, and what is refused."""

from decimal import Decimal

import pytest
from query_cases import ask, engine_of

from streamagg import Fold, StreamaggError, Topic, UsageError
from streamagg.job.revisions import define, revise
from streamagg.runtime import retry
from streamagg.testing import replay

LOG = [
    {"geo": {"city": "Bonn"}, "n": 10, "price": "0.10", "t": "2026-03-29T00:30:00Z", "ok": True},
    {"geo": {"city": "Bonn"}, "n": 20, "price": "0.20", "t": "2026-03-29T01:30:00Z", "ok": False},
    {"geo": {"city": "Ulm"}, "n": 1, "price": "5", "t": "2026-03-29T12:00:00Z", "ok": True},
]


def topic_of(select="count()", by="geo.city", **more):
    topic = Topic("t")
    topic.table("t", by=by, select=select, **more)
    return topic


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("round(count(where=ok) / count(*), 3)", 0.5),
        ("sum(n) + n", 32),  # the record's field, and then the column
        ("concat(geo.city, ':', n)", "Bonn:2"),
        ("sum(decimal(price, 2)) * 1.19", Decimal("0.3570")),
        ("max(time(t)) - min(time(t))", 3600),
        ("hour(max(time(t)))", 3),
        ("majority(geo.city).candidate", "Bonn"),
        ("length(collect(n))", 2),
        ("'many' if n > 1 else 'one'", "many"),
        ("n / count(where=n > 99)", None),
        ("ns[1] - own", -10),
    ],
)
def test_a_column_is_computed_from_aggregates_keys_and_earlier_columns(text, value):
    own = Fold(0, int.__add__, int.__add__, field="n")
    select = {"n": "count()", "ns": "collect(n)", "own": own, "it": text}
    row = ask(engine_of(topic_of(select, zone="Europe/Berlin"), LOG))["Bonn"]
    assert (list(row), repr(row["it"])) == (["geo.city", "n", "ns", "own", "it"], repr(value))


def test_an_aggregate_is_kept_once_however_often_it_is_named():
    table = topic_of(["n=count()", "a=sum(n) / count()", "b=sum(n) + 1"], having="count() > 1")
    assert list(table.tables["t"].select) == ["n", "(sum(n))"]


@pytest.mark.parametrize(
    "test",
    [
        "count() > 1",
        "field('count()') == 2",
        "city == 'bonn'",
        "lower(geo.city) < 'c'",
        "mean(n) > 9",
    ],
)
def test_a_filter_names_a_column_or_spells_it_as_it_was_defined(test):
    topic = topic_of(["count()", "twice=2 * mean(n)"], by="city=lower(geo.city)")
    assert [row["city"] for row in ask(engine_of(topic, LOG), filter=test)] == ["bonn"]


def test_times_rank_as_times_where_the_clocks_go_back():
    log = [{"k": k, "t": f"2026-10-25T0{t}:00Z"} for k, t in (("early", "0:40"), ("late", "1:10"))]
    engine = engine_of(topic_of("t=max(time(t))", "k", zone="Europe/Berlin"), log)
    assert ask(engine, top=1).row == {"k": "late", "t": "2026-10-25T02:10:00+01:00"}


def test_a_cell_with_no_value_is_null_and_is_logged(caplog, monkeypatch):
    monkeypatch.setattr(retry, "_quiet_until", {})
    engine = engine_of(topic_of(["x=last(x) + 1"], "k"), [{"k": 1, "x": 1}, {"k": 2, "x": "n/a"}])
    assert [row["x"] for row in ask(engine)] == [2, None]
    assert "in table 't', column 'x' is null" in caplog.text
    assert "'n/a', not a finite number" in caplog.text


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"select": ["a=b + 1", "b=count()"]}, "no key or earlier column 'b'"),
        ({"select": ["orders=count()", "a=order + 1"]}, "did you mean 'orders'"),
        ({"select": "a=upper(geo.city)"}, "selects nothing"),
        ({"select": "sum(count())"}, "count is an aggregate, and this is worked out for each"),
        ({"select": "1 + avg(n)"}, r"write mean\(f\)"),
        ({"where": "count() > 5"}, "is a --having"),
        ({"having": "status == 'paid'"}, "no key or earlier column 'status'"),
        ({"having": "count()"}, "compare it with something"),
        ({"having": "final"}, "no key or earlier column 'final'"),
    ],
)
def test_a_wrong_definition_says_why(table, message):
    with pytest.raises(UsageError, match=message):
        topic_of(**table)


@pytest.mark.parametrize(
    ("picks", "message"),
    [
        ({"filter": "sum(n) > 1"}, r"does not keep sum\(n\); its columns are geo.city, count\(\)"),
        ({"filter": "geo.cty == 'Ulm'"}, r"did you mean 'geo.city'\?"),
        ({"filter": "geo.city == Ulm"}, "A text goes in quotes"),
        ({"filter": "geo.city > 5"}, "cannot judge one of the rows: .*'(Bonn|Ulm)' and 5"),
        ({"filter": ["true"] * 30_000}, "100,000 characters in all"),
        ({"per": "geo.city"}, "give top as well"),
        ({"filters": "true"}, "did you mean 'filter'"),
        ({"top": "many"}, "Expected `int | null`"),
    ],
)
def test_a_wrong_query_says_why(picks, message):
    with pytest.raises(UsageError, match=message):
        ask(engine_of(topic_of(), LOG), **picks)


@pytest.mark.parametrize(
    "change", [{"having": "n > 2"}, {"having": None}, {"select": ["n=count()", "m=n + 2"]}]
)
def test_another_expression_makes_another_table(change):
    """Or two workers could answer for one table by different rules."""
    first = {"select": ["n=count()", "m=n + 1"], "having": "n > 1"}
    logged = define(topic_of(**first), 1, {})
    with pytest.raises(StreamaggError, match="--drop-table"):
        revise(logged, topic_of(**first | change), None, ())


def test_what_a_job_stores_of_such_a_table_stays_as_it_is():
    select = ["n=count()", "rate=round(count(where=ok) / n, 3)"]
    table = topic_of(select, having="max(n) > 1", trailing="5m").tables["t"]
    assert list(table.states()) == ["n", "(count() where ok)", "(max(n))"]
    assert table.describe() == {
        "by": "geo.city=geo.city",
        "columns": "geo.city, n, rate",
        "column n": "count() version 1",
        "column (count() where ok)": "count() version 1 where ok",
        "column (max(n))": "max(n) version 1",
        "column rate": "round((count(where=ok) / n), 3)",
        "having": "(max(n) > 1)",
        "time": "_timestamp",
        "window": "trailing 5m every 30s in UTC, 1h ahead",
    }


def test_a_where_that_names_a_column_points_to_having():
    with pytest.warns(UserWarning, match="give --having in place of --where"):
        replay(topic_of("orders=count()", where="orders > 3"), LOG)
