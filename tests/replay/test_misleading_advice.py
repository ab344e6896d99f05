"""A message names the real mistake, and only a remedy that exists."""

import warnings

import pytest
from manual import typed

from streamagg import Fold, StreamaggError, Topic, UsageError
from streamagg.testing import replay


def claims(select="owed=sum(amount)", by="clinic", **options):
    topic = Topic("claims")
    topic.table("t", by=by, select=select, **options)
    return topic


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"having": "now() - min(time(t)) > 3600"}, "no clock.*--trailing.*filter"),
        ({"where": "time(t) > NOW()"}, "no clock"),
        ({"by": "today()"}, "no clock"),
        ({"having": "clinc == 'A'"}, ": there is no .* 'clinc'; did you mean 'clinic'"),
        ({"having": "owed > 1,000"}, "comma"),
        ({"having": "owed > 1,050"}, "comma"),
        ({"where": "amount > 1,500 and paid"}, "comma"),
    ],
)
def test_a_mistake_in_an_expression(options, words):
    with pytest.raises(UsageError, match=words):
        claims(**options)


def test_the_time_of_a_change_event(tmp_path):
    (dump := tmp_path / "a.dump").write_text(
        '{"streamagg_dump":2,"topic":"a","partitions":1}\n'
        '{"partition":0,"offset":0,"timestamp":1,"key":"1",'
        r'"value":"{\"op\":\"c\",\"after\":{},\"ts_ms\":1}"}'
    )
    flags = "--envelope", "debezium", "--window", "1h", "--time", "ts_ms", "--agg", "count()"
    assert "for the event's fields" in typed("replay", dump, *flags).output


@pytest.mark.parametrize(("records", "upsert_key"), [(2, None), (30, None), (3000, "id")])
def test_a_replay_has_no_advice_on_workers(records, upsert_key):
    topic = Topic("claims", upsert_key=upsert_key)
    topic.table("t", select={"v": Fold(0, lambda n, _: n + 1, lambda a, b: a // 0)})
    log = [{"id": id} for id in range(records)]
    with pytest.raises(StreamaggError, match="`comb` of Fold failed") as failure:
        replay(topic, log, partitions=2)
    assert "worker" not in str(failure.value)
    assert "--drop-table" not in str(failure.value)


def test_a_column_that_is_null_in_every_row(tmp_path):
    (file := tmp_path / "a.jsonl").write_text('{"clinic": "A", "amount": "B88="}\n')
    said = typed("replay", file, "--agg", "owed=sum(number(amount))").output
    assert "'owed' of table 'result' is null in every row" in said
    topic = claims("owed=sum(number(amount))")
    with pytest.warns(UserWarning, match="'owed' of table 't' is null in every row"):
        replay(topic, file)
    with warnings.catch_warnings(action="error"):
        replay(topic, file, [{"clinic": "B", "amount": "1"}])
        replay(topic, file, [{"clinic": "B", "amount": "1"}], key="A")
        replay(claims(by=()), [])
