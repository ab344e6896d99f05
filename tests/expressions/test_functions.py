"""The functions and paths, case by case: their corners, their mistakes and their fingerprints."""

import pickle
from decimal import Decimal

import pytest
from manual import ROOT, typed

from streamagg import Batch, Topic, UsageError
from streamagg.columns.needs import Need
from streamagg.expressions.building import parse_value
from streamagg.expressions.functions import FUNCTIONS
from streamagg.tables.table import Table
from streamagg.testing import replay


class Rejected(str):
    """A part of the cause."""


@pytest.mark.parametrize(
    ("text", "record", "value"),
    [
        ("(a if b else c)", {"a": 1, "c": 3}, 3),
        ("(a + 1 if b else 0)", {"a": "x", "b": False}, 0),
        ("(a + 1 if b else c + 1)", {"a": "x", "b": False, "c": "y"}, Rejected("c is 'y'")),
        ("(a if b else c)", {"b": 5}, Rejected("b is 5, not true or false")),
        ("(a if(b)else(c))", {"b": True, "a": 1}, 1),
        ("(if + else)", {"if": 1, "else": 2}, 3),
        ("(else if if else if)", {"if": True, "else": 2}, 2),
        ("a if b else c", {"a if b else c": 7}, 7),
        ("('a' if n > 1. else 'b')", {"n": 2}, "a"),
        ("coalesce(a, b + 1, 'none')", {"a": [1], "b": "x"}, [1]),
        ("coalesce(a, b, 'none')", {}, "none"),
        ("upper('a')", {"a": "x"}, "A"),
        ("upper(a)", {"a": "Straße"}, "STRASSE"),
        ("upper(a)", {"a": 1}, Rejected("a is 1, not text")),
        ("trim(a)", {"a": "\u00a0\x1f x y\u3000"}, "x y"),
        ("concat(a, '-', b, c)", {"a": 1.5, "b": True, "c": [1, "x"]}, '1.5-true[1,"x"]'),
        ("a[-1]", {"a": [1, {"b": 2}]}, {"b": 2}),
        ("a[-1].b", {"a": [1, {"b": 2}]}, 2),
        ("a[-3]", {"a": [1, 2]}, None),
        ("a[-1]", {"a": "é🐝"}, "🐝"),
        ("a[-1]", {"a": {"b": 1}}, None),
        ("upper(a)[5]", {"a": "ab"}, None),
        ("a[1:]", {"a": [1, 2, 3]}, [2, 3]),
        ("a[:99999999999]", {"a": "abc"}, "abc"),
        ("a[:1]", {"a": 12}, Rejected("12 is no text or array")),
        ("length(split(a, ','))", {"a": 'x,"y\\,'}, 3),
        ("'y' in split(a, ',')", {"a": "x,y"}, True),
        ("extract(a, r'(?P<id>\\d+)-(\\d)')", {"a": "é 12-3"}, "12"),
        ("extract(a, r'\\(\\d[(]')", {"a": "a(1("}, "(1("),
        ("extract(a, '(x)?y')", {"a": "y"}, None),
        ("replace(a, r'(\\d+)', r'<\\1>')", {"a": "1 and 22"}, "<1> and <22>"),
        (r"replace(a, '\b(\d)', '<\1>')", {"a": "1 and 22"}, "<1> and <2>2"),
        (r"matches(a, '\\b1\\\\b')", {"a": "1\\b"}, True),
        ("(r + 1)", {"r": 1}, 2),
        ("matches(a, '^(a+)+$')", {"a": "a" * 5000 + "!"}, False),
        ("number(a)", {"a": " 12 "}, 12),
        ("number(a)", {"a": "n/a"}, None),
        ("number(a)", {"a": [1]}, None),
        ("number(a)", {"a": "1,5"}, Rejected("a is '1,5'")),
        ("floor(a)", {"a": 1e30}, int(1e30)),
        ("abs(a)", {"a": -(2**63)}, 2**63),
        ("decimal(a, 2)", {"a": "2.675"}, Decimal("2.68")),
        ("decimal(a, 2)", {"a": 2.665}, Decimal("2.66")),
        ("decimal(a, 2)", {"a": "-0.001"}, Decimal("0.00")),
        ("decimal(a, 2)", {"a": "1e3"}, Decimal("1000.00")),
        ("decimal(a, 2)", {"a": "1e999999999"}, Rejected("not a finite number")),
        ("decimal(a, 2) * b", {"a": 3, "b": 0.5}, 1.5),
        ("decimal(a, 2) * b", {"a": "0.10", "b": "3.0"}, Decimal("0.30")),
        ("b - decimal(a, 2)", {"a": "0.10", "b": 3.0}, Decimal("2.90")),
        ("decimal(a, 2) % b", {"a": "3.10", "b": -0.0}, None),
        ("decimal(a, 2) * b", {"a": 1, "b": 2.0**53}, 2.0**53),
        ("decimal(a, 2) * (1 + 0.19)", {"a": "19.99"}, Decimal("23.7881")),
        ("decimal(a, 2) * -(0.1 + 0.2)", {"a": 1}, Decimal("-0.300")),
        ("decimal(a, 2) / 4", {"a": 1}, 0.25),
        ("decimal(a, 2) % 0", {"a": 1}, None),
        ("decimal(a, 2) == 1234567890123456.78", {"a": "1234567890123456.79"}, False),
        ("decimal(a, 2) in (0.1, 7)", {"a": "0.10"}, True),
        ("round(decimal(a, 3), 2)", {"a": "2.675"}, Decimal("2.68")),
        ("round(decimal(a, 1), -1)", {"a": 25}, Decimal(20)),
        ("round(decimal(a, 1), 4)", {"a": 25}, Decimal("25.0")),
        ("json(a).b.in[1]['c d']", {"a": '{"b": {"in": [0, {"c d": "\\u00e9"}]}}'}, "é"),
        ("json(a)[0]", {"a": "[true]"}, True),
        ("json(a).b", {"a": {"b": 1}}, 1),
        ("json(a).b", {"a": "5"}, None),
        ("json(a)", {"a": 5}, 5),
        ("json(json(a)).b", {"a": '"{\\"b\\": 1}"'}, 1),
        ("json(a).b", {"a": '{"b": 1'}, Rejected("not JSON")),
        ("decimal(json(a).b, 2)", {"a": '{"b": 90071992547409.93}'}, Decimal("90071992547409.93")),
        ("time(a)", {"a": 1774785605250}, "2026-03-29T12:00:05.25+00:00"),
        ("time(a, '%d.%m.%Y')", {"a": "29.03.2026"}, "2026-03-29T00:00:00+00:00"),
        ("time(a) - time(b)", {"a": "2026-03-29T12:00:01+01:00", "b": 1774782000}, 1),
        ("time(a) > '2026-03-29'", {"a": "2026-03-29T00:30:00+01:00"}, False),
        ("time(a) in ('2026-03-29', '2026-03-30')", {"a": "2026-03-30T01:00+01:00"}, True),
        ("time(a)", {"a": "soon"}, Rejected("--time-format")),
        ("weekday(a)", {"a": "2026-03-29"}, 7),
        ("year(_timestamp)", {"_timestamp": 31536000000}, 1971),
    ],
    ids=lambda value: str(value)[:40],
)
def test_the_value_of(text, record, value):
    expression, batch = parse_value(text), Batch.of([record])
    faults = batch.faults(expression, Need.VALUE)
    if isinstance(value, Rejected):
        assert value in faults[0]
    else:
        assert (repr(batch.column(expression).to_list()), faults) == (repr([value]), {})
    assert parse_value(str(expression)) == expression == pickle.loads(pickle.dumps(expression))
    assert batch.take(slice(0)).column(expression).to_list() == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max(uper(a))", "did you mean 'upper'"),
        ("max(concat(a))", r"write concat\(a, b, ...\)"),
        ("max(decimal(a))", r"write decimal\(f, scale\)"),
        ("max(decimal(a, 39))", "from 0 to 38"),
        ("first(upper(a + 1))", r"put it in text\("),
        ("first(split(a, b))", "takes quoted text"),
        ("first(split(a, ''))", "cannot be empty"),
        ("first(matches(a, '(?=b)'))", "RE2"),
        ("first(replace(a, 'b', r'\\1'))", "RE2"),
        ("first(upper(a).b)", r"json\("),
        ("first(a[::2])", "a slice is"),
        ("first(header(a))", r"write header\('name'\)"),
        ("distinct(split(a, ','))", "--unnest"),
        ("sum(time(a))", "subtract another time"),
        ("sum(time(a) - b)", r"put both in time\("),
        ("count(where=time(a) > 'noon')", "is a time, such as"),
        ("sum(items[*].price)", "--unnest"),
        ("sum(shops[a].b)", "--lookup shops=FILE"),
        ("sum(a, if=b)", "not an expression|where="),
        ("count(where=count() > 5)", "--having"),
        ("count(where=a + 1)", "compare it"),
        ("argmax('a b', c)", r'field\("a b"\)'),
    ],
)
def test_a_mistake_says_what_to_do(text, message):
    with pytest.raises(UsageError, match=message):
        Table("t", text)


def test_the_manual_lists_every_function_as_the_table_has_it():
    rows = (f"| `{each.signature}` | {each.gives} |\n" for each in FUNCTIONS.values())
    assert "".join(rows) in (ROOT / "docs/reference/expressions.md").read_text()


def test_released_expressions_keep_their_fingerprints():
    where = "not a in (1, 'x') and 'b' in c or -d % 2 >= 1.50 and e is not None"
    by = ["k=LOWER('x y')", "if", "r=round(a // 2)"]
    assert Table("t", ["n=count(*)", "s=sum(length(a) * +b)"], by, where=where).describe() == {
        "by": 'k=lower(field("x y")), if=if, r=round((a // 2), 0)',
        "columns": "k, if, r, n, s",
        "column n": "count() version 1",
        "column s": "sum((length(a) * (0 + b))) version 1",
        "where": '(((not (a in [1, "x"])) and ("b" in c)) or ((((0 - d) % 2) >= 1.5) and '
        "(not (e is None))))",
    }


def test_tables_in_two_zones_share_neither_values_nor_a_fingerprint():
    topic = Topic("t")
    for zone in "UTC", "Asia/Tokyo":
        topic.table(zone[-3:], by="h=hour(ts)", select="last=max(time(ts))", zone=zone)
    tables = replay(topic, [{"ts": "2026-03-29T20:00:00Z"}, {"ts": "2026-03-29T20:30:00+00:10"}])
    assert tables["UTC"].rows == [{"h": 20, "last": "2026-03-29T20:20:00+00:00"}]
    assert tables["kyo"].rows == [{"h": 5, "last": "2026-03-30T05:20:00+09:00"}]
    assert topic.tables["UTC"].describe() != topic.tables["kyo"].describe()


def test_a_time_format_serves_time_and_is_part_of_the_fingerprint():
    topic = Topic("t")
    for name, format in ("a", "%d/%m/%Y"), ("b", "%m/%d/%Y"):
        topic.table(name, select="m=min(month(day))", time_format=format)
    tables = replay(topic, [{"day": "02/03/2026"}])
    assert (tables["a"].row, tables["b"].row) == ({"m": 3}, {"m": 2})
    assert topic.tables["a"].describe() != topic.tables["b"].describe()


@pytest.mark.parametrize(
    "price",
    [
        *("{}", "({} if n > 0 else 0)", "coalesce({}, 0)", "trim({})", "number({})", "{}[0:]"),
        *("upper({})", "text({})", "concat('+', {})", "trim(coalesce({}, '0'))"),
        "split(lower({}), ' ')[0]",
    ],
)
@pytest.mark.parametrize(("read", "total"), [("{}", "1202.5"), ("decimal({}, 2)", "1202.50")])
def test_a_decimal_mark_reaches_through_any_expression(tmp_path, price, read, total):
    (file := tmp_path / "a.csv").write_text("n;p\n1;1.200\n2;2,5\n")
    (keys := tmp_path / "keys.jsonl").write_text('{"n": 1}\n{"n": 2}\n')
    own, joined = (f"s=sum({read.format(price.format(field))})" for field in ("p", "shop[n].p"))
    for flags, mark in [
        ((file, "--agg", own), ("--decimal", ",")),
        ((keys, "--agg", joined, "--lookup"), (f"shop={file}?decimal=,",)),
    ]:
        assert typed("replay", "--output", "csv", *flags, *mark).output == f"s\n{total}\n"
    assert "2 of 2 records rejected" in typed("replay", file, "--agg", own).output


def test_likely_mistakes_get_a_warning():
    topic = Topic("t")
    topic.table("t", by="a if b else c", select="count(a == 1)")
    with pytest.warns(UserWarning, match="write count|parentheses") as caught:
        replay(topic, [{"a": 1}])
    assert "write count(where=(a == 1))" in str(caught[0].message)
    assert "in parentheses: (a if b else c)" in str(caught[1].message)
