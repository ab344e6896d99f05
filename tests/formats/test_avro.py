"""Avro messages. Confluent's serializers and Apache's library write them."""

import json
import time
import uuid
from dataclasses import replace
from datetime import UTC, date, datetime
from datetime import time as time_of_day
from decimal import Decimal
from random import Random

import numpy as np
import pytest
from avro_examples import ORDER, logical, long
from confluent_kafka.schema_registry import SchemaReference
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from registry import StandIn, framed, record

from streamagg import Topic, UnavailableError, UsageError
from streamagg.columns.column import Column
from streamagg.files import dump
from streamagg.formats import resolving
from streamagg.formats.format import MissingSchemaError
from streamagg.formats.records import Records
from streamagg.formats.resolving import with_retries
from streamagg.job.definition import fingerprint
from streamagg.testing import replay

ANN = {"user": "ann", "amount": 4}


@pytest.fixture
def registry():
    with StandIn() as registry:
        yield registry


@pytest.fixture(autouse=True)
def retries_without_pauses(monkeypatch):
    monkeypatch.setattr(resolving, "PAUSES", (0, 0))


def format_at(url, topic="t"):
    return Topic(topic, "avro", schema_registry=url).message_format


def read(format, messages):
    """The record, or the cause, for each message."""
    records = Records.of(Column.of(messages))
    decoded = with_retries(format, records, lambda: format.read(records, 0, []))
    batch, causes = decoded.batch, decoded.causes
    found = dict(zip(batch.offsets.tolist(), batch.records(), strict=True)) | causes
    return [found[row] for row in range(len(messages))]


def test_schemas_evolve_within_a_batch(registry):
    first = registry.writer(record(user="string", amount="int", old="int"))
    grown = record(user="bytes", amount="double", region="string")
    grown["fields"][2]["default"] = "north"
    second = registry.writer(grown)
    old = first({"user": "ann", "amount": 1, "old": 9})
    topic = Topic("t", "avro", schema_registry=registry.url)
    topic.table("t", by=["user", "region"], select=["sum(amount)", "count(old)"])
    log = [old, second({"user": b"ann", "amount": 0.5, "region": "south"}), old]
    rows = [list(row.values()) for row in replay(topic, log)["t"]]
    assert rows == [["ann", None, 2, 2], ["ann", "south", 0.5, 0]]


MOMENT = datetime(2026, 3, 29, 1, 2, 30, 120000, UTC)
MONEY = logical("bytes", "decimal", precision=30, scale=2)
ID = uuid.UUID(int=7)


@pytest.mark.parametrize(
    ("type", "value", "expected"),
    [
        (["null", "string", "long"], None, None),
        (["null", "string", "long"], 2**63 - 1, 2**63 - 1),
        (["null", record("A", a="int"), record("B", b="boolean")], {"b": True}, {"b": True}),
        ({"type": "enum", "name": "E", "symbols": ["X", "Y"]}, "Y", "Y"),
        (
            {"type": "map", "values": {"type": "array", "items": "float"}},
            {"k": [0.5]},
            {"k": [0.5]},
        ),
        ({"type": "array", "items": "double"}, [np.nan, -np.inf], ["NaN", "-Infinity"]),
        ("bytes", b"\xff\0", "0xff00"),
        ({"type": "fixed", "name": "F", "size": 2}, b"ab", "ab"),
        (logical("long", "timestamp-millis"), MOMENT, "2026-03-29T01:02:30.12Z"),
        (["null", logical("long", "timestamp-micros")], MOMENT, "2026-03-29T01:02:30.12Z"),
        (logical("long", "timestamp-nanos"), -1, "1969-12-31T23:59:59.999999999Z"),
        (logical("long", "timestamp-millis"), 2**63 - 1, "292278994-08-17T07:12:55.807Z"),
        (logical("long", "local-timestamp-millis"), 10_000, "1970-01-01T00:00:10"),
        (logical("int", "date"), date(1969, 7, 20), "1969-07-20"),
        (logical("int", "time-millis"), time_of_day(10, 20, 30), "10:20:30"),
        (logical("long", "time-micros"), time_of_day(0, 0, 0, 5), "00:00:00.000005"),
        (logical("string", "uuid"), ID, str(ID)),
        (logical("fixed", "uuid", name="U", size=16), ID.bytes, str(ID)),
        (logical("long", "unheard-of"), 5, 5),
        (MONEY, Decimal("-12.34"), -12.34),
        (MONEY, Decimal("123456789012345678901.00"), 123456789012345678901),
        (
            logical("fixed", "decimal", name="D", size=4, precision=9, scale=9),
            Decimal("1e-9"),
            1e-9,
        ),
    ],
)
def test_types(registry, type, value, expected):
    message = registry.writer(record(x=type))({"x": value})
    assert repr(read(format_at(registry.url), [message])) == repr([{"x": expected}])


def test_references_are_followed_even_to_deleted_subjects(registry):
    def refer(subject, schema, *references):
        uses = [reference.to_dict() for reference in references]
        registry.register(subject, {"schema": json.dumps(schema), "references": uses})
        return SchemaReference(schema["name"], subject, 1)

    money = refer("shared/money", record("shop.Money", cents="long"))
    line = refer("line", record("shop.Line", price="Money"), money)
    write = registry.writer(record(line="shop.Line", tax="shop.Money"), references=[line, money])
    message = write(order := {"line": {"price": {"cents": 5}}, "tax": {"cents": 1}})
    registry.deleted.add("line")
    assert read(format_at(registry.url), [message]) == [order]


def test_each_bad_message_is_rejected_alone(registry):
    good = registry.writer(ORDER)(ANN)
    registry.register("p", {"schema": 'syntax = "proto3";', "schemaType": "PROTOBUF"})
    registry.register("broken", {"schema": '{"type": "record"}'})
    bad = {
        None: "the value is null",
        b"": "does not start with a zero byte",
        json.dumps(ANN).encode(): "does not start with a zero byte",
        good[:-1]: "does not fit schema 1",
        good + b"x": "has bytes left over",
        framed(1, long(2**62) + b"ann"): "does not fit schema 1",
        framed(1, long(-1) + b"ann"): "does not fit schema 1",
        framed(2, b"\0\x08\x01"): "schema 2 is Protobuf, which is not supported",
        framed(3): "schema 3 cannot be used",
        framed(77): "the registry has no schema 77",
        registry.writer({"type": "string"})("text"): "it is not a record",
    }
    found = read(format_at(registry.url), [each for message in bad for each in (message, good)])
    assert found[1::2] == [ANN] * len(bad)
    for cause, expected in zip(found[::2], bad.values(), strict=True):
        assert expected in cause


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ("null", "take no bytes"),
        (record("Nothing", a="null", b={"type": "fixed", "name": "F", "size": 0}), "take no bytes"),
        (["null"], "damaged"),
        ({"type": "fixed", "name": "F", "size": 1}, "damaged"),
        ("boolean", "damaged"),
        ("string", "damaged"),
    ],
)
def test_a_count_is_not_believed(registry, items, cause):
    schema = record(x={"type": "array", "items": items})
    registry.register("t-value", {"schema": json.dumps(schema)})
    assert cause in read(format_at(registry.url), [framed(1, long(2**60))])[0]


def test_recursion_has_a_limit(registry):
    tree = {"left": {"left": None, "right": None}, "right": None}
    message = registry.writer(record("Tree", left=["null", "Tree"], right=["null", "Tree"]))(tree)
    deep = [framed(1, b"\2" * depth + b"\0" * (depth + 2)) for depth in (99, 100, 1_000_000)]
    found = read(format_at(registry.url), [message, *deep])
    assert (found[0], json.dumps(found[1]).count("{")) == (tree, 100)
    assert all("nests more than 100 deep" in cause for cause in found[2:])


@pytest.mark.parametrize(
    ("failure", "said"),
    [
        ((500, {"error_code": 50001}), "status 500"),
        ((503, b"<html>"), "status 503"),
        ((429, b""), "status 429"),
        ((401, {"error_code": 401}), "credentials"),
        ((403, {"error_code": 40403}), "credentials"),
        ((404, b"Not Found"), "check its URL"),
        ((404, {"error_code": 404}), "check its URL"),
        ((200, b"<html>Sign in"), "check its URL"),
    ],
)
def test_a_failing_registry_rejects_nothing(registry, failure, said):
    format, known = format_at(registry.url), registry.writer(ORDER)(ANN)
    new = registry.writer(record(n="int"))({"n": 1})
    assert read(format, [known]) == [ANN]
    registry.failure = failure
    assert read(format, [known]) == [ANN]
    with pytest.raises(UnavailableError, match=said):
        read(format, [known, new])
    registry.failure = None
    assert read(format, [known, new]) == [ANN, {"n": 1}]


@pytest.mark.parametrize("id", [1, 9])
def test_only_resolving_asks_the_registry(registry, id):
    format, good = format_at(registry.url), registry.writer(ORDER)(ANN)
    records = Records.of(Column.of([good, framed(id)]))
    registry.requests.clear()
    with pytest.raises(MissingSchemaError):
        format.read(records, 0, [])
    assert not registry.requests
    format.resolve(records)
    registry.requests.clear()
    for some in records, records.since(1):
        assert list(format.read(some, 0, []).causes) == [1]
    assert not registry.requests


def test_resolving_makes_one_attempt_and_a_replay_a_few(registry):
    message = registry.writer(ORDER)(ANN)
    topic = Topic("t", "avro", schema_registry=registry.url)
    topic.table("t", select="n=sum(amount)")
    registry.failure, registry.requests = (503, b""), []
    with pytest.raises(UnavailableError, match="status 503"):
        topic.message_format.resolve(Records.of(Column.of([message])))
    assert len(registry.requests) == 1
    with pytest.raises(UnavailableError, match="status 503"):
        replay(topic, [message])
    assert len(registry.requests) == 1 + 3


def test_a_replay_rides_out_a_short_outage(registry, monkeypatch):
    message = registry.writer(ORDER)(ANN)
    topic = Topic("t", "avro", schema_registry=registry.url)
    topic.table("t", select="n=sum(amount)")
    registry.failure = 503, b""
    monkeypatch.setattr(resolving, "PAUSES", [7])
    monkeypatch.setattr(time, "sleep", lambda s: s == 7 and setattr(registry, "failure", None))
    answer = replay(topic, [message, framed(9), message])["t"]
    assert (answer.row, answer.rejected) == ({"n": 8}, 1)


def test_a_registry_that_is_down():
    with StandIn() as registry:
        message = registry.writer(ORDER)(ANN)
    with pytest.raises(
        UnavailableError, match=f"cannot reach the schema registry at {registry.url}"
    ):
        read(format_at(registry.url), [message])


def test_another_topics_registry_is_not_believed(registry):
    message = registry.writer(ORDER)(ANN)
    with StandIn() as other:
        for evidence in "no schema 1", "does not fit schema 1":
            with pytest.raises(UnavailableError, match=f"no subject 't-value'.*{evidence}"):
                read(format_at(other.url), [message])
            other.writer(record(x="boolean"), "other")({"x": True})


def test_the_subject_or_a_fitting_message_vouches_for_a_registry(registry):
    good, cause = registry.writer(ORDER, "t")(ANN), "the registry has no schema 9"
    assert read(format_at(registry.url, "t"), [framed(9)]) == [cause]
    assert read(format_at(registry.url, "mirror"), [framed(9), good]) == [cause, ANN]


def test_garbage_does_not_flood_the_registry(registry):
    good, random = registry.writer(ORDER)(ANN), Random(0)
    garbage = [b"\0" + random.randbytes(9) for _ in range(20_000)]
    registry.requests.clear()
    found = read(format_at(registry.url), [*garbage, good])
    assert [each for each in found if not isinstance(each, str)] == [ANN]
    assert len(registry.requests) < 10


def test_an_id_that_garbage_used_first_is_read_once_it_is_real(registry):
    format, good = format_at(registry.url), registry.writer(ORDER)(ANN)
    assert read(format, [good, framed(2)])[1] == "the registry has no schema 2"
    assert read(format, [registry.writer(record(n="int"))({"n": 1})]) == [{"n": 1}]


def test_a_fresh_records_schema_gets_time_to_reach_a_replica(registry, monkeypatch):
    message = registry.writer(ORDER)(ANN)
    schemas, registry.schemas = registry.schemas, {}
    records = replace(Records.of(Column.of([message])), timestamps=np.array([time.time() * 1000]))
    monkeypatch.setattr(time, "sleep", lambda s: s >= 1 and registry.schemas.update(schemas))
    (format := format_at(registry.url)).resolve(records)
    assert format.read(records, 0, []).batch.records() == [ANN]


@pytest.mark.parametrize("spelt", ["s3cr/t+@x", "s3cr%2Ft%2B%40x"])
def test_credentials_are_used_and_never_shown(registry, monkeypatch, spelt):
    message, url = registry.writer(ORDER)(ANN), registry.url.replace("//", f"//key:{spelt}@")
    monkeypatch.setenv("STREAMAGG_SCHEMA_REGISTRY", url)
    registry.credentials = "key:s3cr/t+@x"
    assert read(format_at(None), [message]) == [ANN]

    registry.credentials = "key:other"
    topic = Topic("t", "avro", schema_registry=url)
    topic.table("t", select="count()")
    with pytest.raises(UnavailableError, match="status 401") as refused:
        replay(topic, [message])
    with pytest.raises(UsageError, match="must be one URL") as malformed:
        format_at(url.removeprefix("http://"))
    shown = [refused.value, malformed.value, topic, topic.file_reader(), fingerprint(topic, "t")]
    assert "s3cr" not in repr(shown)
    assert fingerprint(topic, "t")["format"] == "avro"


def test_json_in_the_same_framing(registry):
    serialize = JSONSerializer('{"title": "Order", "type": "object"}', registry.client)
    message = serialize(ANN, SerializationContext("t", MessageField.VALUE))
    binary, plain = registry.writer(ORDER)(ANN), json.dumps(ANN).encode()
    log = [message, plain, message, binary, framed(1), message[:-1]]
    *good, hinted, empty, damaged = read(Topic("t").message_format, log)
    assert (good, empty, damaged) == ([ANN] * 3, hinted, "it is not valid JSON")
    assert "--format avro" in hinted and "--format protobuf" in hinted
    assert read(format_at(registry.url), [message, binary]) == [ANN, ANN]


def test_a_dump_of_avro_replays(registry, run, saved):
    records = Records.of(Column.of([registry.writer(ORDER)({**ANN, "amount": n}) for n in (1, 99)]))
    file = saved("t.dump", dump.write_heading("t", 1) + dump.write_lines(0, records))
    job = ["--format", "avro", "--agg", "sum(amount)"]
    assert run(file, *job, "--schema-registry", registry.url).rows == [[100]]
    assert run("-", *job, "--schema-registry", registry.url, input=file.read_bytes()).rows == [
        [100]
    ]
    assert "give --schema-registry" in run(file, *job, status=2).stderr


def test_dicts_stand_for_decoded_messages():
    topic = Topic("t", "avro")
    topic.table("t", select="n=sum(amount)")
    assert replay(topic, [ANN, ANN])["t"].row == {"n": 8}
