"""The driver finds the keys of Debezium's events."""

import json

import pytest

from streamagg import Topic
from streamagg.testing import Driver

claims = Topic("claims", envelope="debezium")
claims.table("t", by="id", select="n=count()")
IDS = range(8)


def event(id, op="c"):
    return {"op": op, "before" if op == "d" else "after": {"id": id}}


def with_schema(payload):
    return json.dumps({"schema": {"type": "struct"}, "payload": payload}, separators=(",", ":"))


def ids(driver):
    answer = driver.table("t")
    assert not answer.rejects
    return [row["id"] for row in answer]


@pytest.mark.parametrize("spelt", [lambda id: id, '{{"id":{}}}'.format, '{{"id": {}}}'.format])
def test_a_delete_finds_its_key_however_it_is_spelt(spelt):
    driver = Driver(claims)
    driver.send(map(event, IDS), keys=[with_schema({"id": id}) for id in IDS])
    driver.delete(*map(spelt, IDS[1:]), spelt(99), '{"other":0}')
    assert ids(driver) == [0]


@pytest.mark.parametrize("wrapped", [lambda each: each, with_schema])
def test_key_names_a_column_of_the_row(wrapped):
    driver = Driver(claims)
    driver.send([wrapped(event(0))], keys=[with_schema({"id": 0})])
    driver.send([wrapped(event(id)) for id in IDS], key="id")
    assert [row["n"] for row in driver.table("t")] == [1] * len(IDS)
    driver.send([wrapped(event(0, "d")), wrapped(event(1, "d"))], key="id")
    driver.delete(2, '{"id":3}')
    assert ids(driver) == [4, 5, 6, 7]


def test_an_event_with_no_key_is_told_what_suits_debezium():
    driver = Driver(claims)
    driver.send([event(1)])
    assert "for any other source, you can name" in driver.table("t").rejects[0].cause
