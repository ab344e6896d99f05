import pytest

from streamagg import Count, Sum, Topic, UsageError
from streamagg.tables.table import Table


@pytest.mark.parametrize(
    ("text", "column", "meaning"),
    [
        ("count()", "count()", "count()"),
        ("n = COUNT(*)", "n", "count()"),
        ("sum( a.b[0] )", "sum( a.b[0] )", "sum(a.b[0])"),
        ('sum("unit price")', 'sum("unit price")', "sum(unit price)"),
        ('the top=max(field("a=b, (c)"))', "the top", 'max("a=b, (c)")'),
        ("msf(u,v, 'w,x')", "msf(u,v, 'w,x')", 'msf(u, v, "w,x")'),
    ],
)
def test_aggregates_are_named_as_typed(text, column, meaning):
    assert {c: a.describe() for c, a in Table("t", text).select.items()} == {column: meaning}


@pytest.mark.parametrize(
    ("text", "column", "meaning"),
    [
        ("class", "class", "class"),
        ("user-id", "user-id", "user-id"),
        ("word=words(line)", "word", "words(line)"),
        ('field("f(x)")', 'field("f(x)")', '"f(x)"'),
    ],
)
def test_keys_are_named_as_typed(text, column, meaning):
    assert {c: str(key) for c, key in Table("t", "count()", text).by.items()} == {column: meaning}


@pytest.mark.parametrize(
    ("select", "by", "message"),
    [
        ("summ(x)", (), "did you mean 'sum'"),
        ("amount", (), "is not an aggregate"),
        ("sum()", (), "takes 1 field, not 0"),
        ("count(a, b)", (), "takes at most 1 field, not 2"),
        ("hull(x)", (), "takes 2 fields, not 1"),
        ("sum(a-b)", (), "in quotes"),
        ("sum(__import__('os'))", (), "is not a field"),
        ("count()", "word(line)", "did you mean 'words'"),
        ("count()", ["words(a)", "tokens(b)"], "only one key"),
        (["count()", "count()"], (), "two columns named"),
        ("a=count()", "a", "two columns named"),
        ([], (), "selects nothing"),
        ([Sum("x")], (), "give each column a name"),
        ({"n": Count}, (), r"write Count\(\)"),
    ],
)
def test_a_wrong_definition_says_what_to_do(select, by, message):
    with pytest.raises(UsageError, match=message):
        Topic("t").table("t", select=select, by=by)


@pytest.mark.parametrize("name", ["", "a.b", "a b", "rejected"])
def test_a_table_is_named_so_that_a_topic_can_be(name):
    with pytest.raises(UsageError, match="cannot be named"):
        Table(name, "count()")


def test_a_description_depends_on_meaning_and_not_on_spelling():
    typed = Table("t", "n=SUM( 'x' )", "k=field('a')").describe()
    assert typed == Table("t", {"n": Sum("x")}, {"k": "a"}).describe()
    assert typed != Table("t", {"n": Sum("y")}, {"k": "a"}).describe()
    assert typed != Table("t", {"n": Sum("x")}, {"k": "b"}).describe()
    assert typed != Table("t", {"n": Sum("x")}, {"k": "a"}, map=list).describe()
