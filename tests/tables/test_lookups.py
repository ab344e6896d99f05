"""`--lookup` in a table."""

import pickle
from decimal import Decimal

import pytest
from manual import typed

from streamagg import Sum, Topic, UsageError
from streamagg.job.revisions import define, revise
from streamagg.testing import replay


@pytest.fixture
def shops(tmp_path):
    (file := tmp_path / "shops.csv").write_text("id,city,unit rate\n7,Bonn,0.10\nx,Köln,n/a\n")
    return file


def topic_of(file, **table):
    topic = Topic("t")
    topic.table("t", lookup={"shop": file}, **{"select": "n=count()", **table})
    return topic


def test_a_key_finds_its_row_as_equality_compares(shops):
    topic = pickle.loads(pickle.dumps(topic_of(shops, by="city=shop[shop].city")))
    keys = 7, "7", 7.0, "07", "x", "X", None
    answer = replay(topic, [{"shop": key} for key in keys])["t"]
    assert {row["city"]: row["n"] for row in answer} == {"Bonn": 3, "Köln": 1, None: 3}


def test_it_serves_in_any_expression_and_in_an_aggregator_made_in_python(shops):
    select = {
        "a": Sum("decimal(shop[id]['unit rate'], 2) * 3"),
        "b": Sum("shop['7']['unit rate']"),
        "c": "first(upper(shop[7].city[:2]))",
    }
    answer = replay(topic_of(shops, select=select), [{"id": 7}, {"id": "x"}, {"id": 1}])["t"]
    assert answer.row == {"a": Decimal("0.30"), "b": 0.2, "c": "BO"}
    assert answer.rejects[0][1:] == (
        1,
        "shop[id][\"unit rate\"] is 'n/a', not a finite number; "
        "follow the name of the file of 'shop' with ?null=n/a if it means null",
    )


def test_two_tables_with_one_name_for_different_files_do_not_mix(shops, tmp_path):
    (other := tmp_path / "other.jsonl").write_text('{"id": 7, "city": "Ulm"}\n')
    topic = topic_of(shops, by="city=shop[id].city")
    topic.table("u", lookup=f"shop={other}", by="city=shop[id].city", select="n=count()")
    tables = replay(topic, [{"id": 7}])
    assert (tables["t"].row["city"], tables["u"].row["city"]) == ("Bonn", "Ulm")


def test_an_edited_file_is_a_changed_table(shops):
    logged = define(topic_of(shops, by="shop[id].city"), 1, {0: 0})
    moved = shops.rename(shops.with_name("moved.csv"))
    assert revise(logged, topic_of(moved, by="shop[id].city"), None, ()) is logged
    moved.write_text(moved.read_text().replace("Bonn", "Ulm"))
    with pytest.raises(UsageError, match=r"(?s)lookup shop: was \w+, is now .*--drop-table t"):
        revise(logged, topic_of(moved, by="shop[id].city"), None, ())


@pytest.mark.parametrize(
    ("lookups", "key", "message"),
    [
        (["shop={}"], "shop[id].cty", "did you mean 'city'"),
        (["shop={}"], "shops[id].city", "did you mean 'shop'"),
        (["shop={}"], "shop[id]", "say which column"),
        (["{}"], "id", "a name of one word"),
        (["shop={}", "shop={}"], "id", "two lookups are named"),
        (["shop={}.gone.csv"], "id", "No such file"),
    ],
)
def test_a_mistake_says_what_to_do(shops, lookups, key, message):
    flags = [word for each in lookups for word in ("--lookup", each.format(shops))]
    done = typed("replay", shops, *flags, "--by", key, "--agg", "count()")
    assert done.exit_code in (1, 2) and message in done.output
