"""Debezium's change events, most of them as real Debezium wrote them in debezium_samples.py."""

import base64
import json
from decimal import Decimal

import debezium_samples
import pytest
from avro_cases import as_json
from debezium_samples import ENCODINGS, LARGE
from registry import StandIn

from streamagg import Topic
from streamagg.columns.column import BAD, Column
from streamagg.columns.fields import RECORD, parse_field
from streamagg.columns.needs import Need
from streamagg.expressions.building import parse_value
from streamagg.formats.advice.misreadings import Misreadings
from streamagg.formats.advice.misspellings import suggest_field
from streamagg.formats.advice.rejects import Advice
from streamagg.formats.connect_types import DECIMAL
from streamagg.formats.records import Records, raw
from streamagg.formats.resolving import with_retries

SCHEMAS, TOPICS = debezium_samples.load()
WITH_SCHEMAS = ["json", "avro"]
FIRST_ROW = {
    "id": 1,
    "price": Decimal("19.99"),
    "whole": 1200,
    "free": Decimal("3.14"),
    "prices[0]": Decimal("0.10"),
    "prices[1]": None,
    "day": "1969-07-20",
    "clock3": "01:02:30.12",
    "clock": "01:02:30.120456",
    "clock_zoned": "01:02:30.12Z",
    "moment3": "2026-03-29T01:02:30.12",
    "moment": "2026-03-29T01:02:30.120456",
    "zoned": "2026-03-29T01:02:30.120456Z",
    "span": 90.5,
    "note": "B88=",
}


def records_of(pairs):
    keys, values = zip(*pairs, strict=True)
    return Records.of(Column.of(values), Column.of(keys))


@pytest.fixture(scope="module")
def registry():
    with StandIn() as registry:
        registry.schemas.update(SCHEMAS)
        yield registry


@pytest.fixture
def opened(registry):
    """The format and the records of one of the topics."""

    def opened(table, encoding, mode="precise", **options):
        name = f"{mode}.{'public.' * (table != 'message')}{table}.{encoding}"
        options = {"envelope": "debezium", "schema_registry": registry.url, **options}
        topic = Topic(name, "avro" if encoding == "avro" else "json", **options)
        return topic.message_format, records_of(TOPICS[name])

    return opened


def read(format, records, *fields):
    fields = [*map(parse_field, fields)]
    return with_retries(format, records, lambda: format.read(records, 0, fields))


def written(*events, fields=(), **options):
    """What is read of events that no connector wrote."""
    format = Topic("t", **{"envelope": "debezium", **options}).message_format
    return read(format, records_of((b"k", json.dumps(each).encode()) for each in events), *fields)


def faults(batch, expression, need):
    return batch.faults(parse_value(expression), need)


def first(batch, name):
    return batch.column(parse_field(name)).to_list()[0]


@pytest.mark.parametrize("fields", [[], ["id"], ["note"]])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_event_puts_deletes_or_truncates(opened, encoding, fields):
    format, records = opened("types", encoding)
    batch, unread, deletes, truncates, _ = read(format, records, *fields)
    assert (batch.offsets.tolist(), batch.values("id")) == ([0, 1, 2, 5], [1, 2, 2, 3])
    assert batch.values("key().id") == [1, 2, 2, 3]
    assert (unread, deletes.tolist(), truncates.tolist()) == ([], [3, 4, 6, 7], [8])
    one, two, three = (
        (b"\2", b"\4", b"\6") if encoding == "avro" else (b'{"id":%d}' % n for n in (1, 2, 3))
    )
    assert format.identities(records).to_list() == [one, *[two] * 4, three, one, one, None]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_logical_message_changes_no_row(opened, encoding):
    format, records = opened("message", encoding)
    assert len(records) == 1
    assert [*map(len, read(format, records)[:4])] == [0, 0, 0, 0]


@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize("encoding", WITH_SCHEMAS)
@pytest.mark.parametrize(
    ("mode", "changed"),
    [
        ("precise", {}),
        ("doubles", {"price": 19.99, "whole": 1200.0, "free": 3.14, "prices[0]": 0.1}),
        (
            "strings",
            {"price": "19.99", "whole": "1200", "free": "3.14", "prices[0]": "0.10"}
            | {"clock": "01:02:30.12"}
            | dict.fromkeys(["moment", "moment3"], "2026-03-29T01:02:30.12Z"),
        ),
        (
            "iso",
            {
                name: FIRST_ROW[name] + "Z"
                for name in ("day", "clock3", "clock", "moment3", "moment")
            },
        ),
    ],
)
def test_decimals_and_times(opened, mode, changed, encoding, early):
    batch = read(*opened("types", encoding, mode), *(FIRST_ROW if early else ())).batch
    assert repr({name: first(batch, name) for name in FIRST_ROW}) == repr(FIRST_ROW | changed)
    assert batch.decimals("price") == [*map(Decimal, ["19.99", "-26588.24", "-0.05", "-0.05"])]
    assert batch.decimals("whole")[0] == 1200
    for name in "day[:10]" if mode == "iso" else "day", "moment3", "moment", "zoned":
        assert not faults(batch, f"time({name})", Need.TIME)
    assert batch.records()[0]["moment"] == (FIRST_ROW | changed)["moment"]


@pytest.mark.parametrize(
    ("mode", "encoding"),
    [("precise", "numeric"), ("strings", "schemaless"), ("doubles", "schemaless")],
)
def test_decimals_that_need_no_schema(opened, mode, encoding):
    batch = read(*opened("types", encoding, mode), "price").batch
    assert batch.decimals("price") == [*map(Decimal, ["19.99", "-26588.24", "-0.05", "-0.05"])]


@pytest.mark.parametrize("name", ["price", "free"])
def test_base64_with_no_schema_is_rejected_with_advice(opened, name):
    format, records = opened("types", "schemaless")
    causes = faults(read(format, records, name).batch, name, Need.NUMBER)
    assert list(causes) == ([0, 1, 2, 3] if name == "price" else [0])
    (advice := Advice()).note(format, causes.values())
    assert "schemas.enable to true" in advice.lines()[0]


@pytest.mark.parametrize("expression", ["price", "price * 2", "decimal(price, 2)"])
def test_base64_that_spells_a_number_is_not_misread(opened, expression):
    batch = read(*opened("types", "schemaless"), "price").batch
    assert batch.values("price")[1] == "1234"
    assert "may be a decimal in base64" in faults(batch, expression, Need.NUMBER)[1]


def test_text_that_is_in_doubt_can_be_read_as_the_cause_says(opened):
    batch = read(*opened("types", "schemaless", "strings"), "whole").batch
    assert "read json(whole)" in faults(batch, "whole", Need.NUMBER)[0]
    assert batch.read(parse_value("json(whole)"), Need.NUMBER).to_list()[0] == 1200


def test_no_base64_passes_for_a_number():
    texts = [base64.b64encode(n.to_bytes(3)).decode() for n in range(0xD00000, 0xFC0000, 37)]
    events = [{"op": "c", "after": {"p": text}} for text in texts if text[-1] in "059"]
    batch = written(*events, fields=["p"]).batch
    assert set(batch.column(parse_field("p"), Need.NUMBER).kinds) == {BAD}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    ("mode", "column"),
    [*(("precise", c) for c in LARGE), ("strings", "pairs"), ("strings", "data")],
)
def test_an_unsent_value_rejects_a_record_only_where_it_is_read(opened, mode, column, encoding):
    batch, unread, *_ = read(*opened("large", encoding, mode), "n")
    assert (batch.values("n"), unread) == ([1, 2, None], [])
    readings = "{}", "{}[0]", "{}.a", "{} is null", "coalesce({}, 1)", "json({}).a"
    for reading in readings:
        causes = faults(batch.take(slice(1, None)), reading.format(column), Need.VALUE)
        assert list(causes) == [0], reading
        assert causes[0].startswith(f"{column} was not sent")
        assert "REPLICA IDENTITY FULL" in causes[0]
    assert list(faults(batch, column, Need.VALUE)) == [1]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_whole_row_lacks_what_was_not_sent(opened, encoding):
    inserted, updated, empty = read(*opened("large", encoding)).batch.records()
    assert list(inserted) == list(empty) == ["id", "n", *LARGE]
    assert updated == {"id": 1, "n": 2}


def test_values_like_the_placeholder_are_values():
    text = "__debezium_unavailable_value"
    row = {"a": f"see {text}", "b": [text, "b"], "c": [*range(28)], "d": [0] * 28, "e": {"k": text}}
    batch = written({"op": "u", "after": row}).batch
    assert batch.records() == [row]
    assert {name: batch.values(name)[0] for name in row} == row


def test_what_is_left_of_a_whole_row_keeps_its_digits():
    event = b'{"op":"u","after":{"p":0.10E-0,"t":"__debezium_unavailable_value"}}'
    decoded = read(Topic("t", envelope="debezium").message_format, records_of([(b"k", event)]))
    assert raw(decoded.batch.column(RECORD)) == [b'{"p":0.10E-0}']


@pytest.mark.parametrize("fields", [[], ["id"]])
@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ({"id": 1}, "it has no op. If the events are flattened, give --envelope connect --upsert"),
        ({"op": "x", "after": {"id": 1}}, "op is 'x', which no change event"),
        ({"op": ["c"], "after": {"id": 1}}, "op is ['c']"),
        ({"op": "c", "after": None}, "after holds no row"),
        ({"op": "c", "after": [1]}, "after holds no row"),
        ({"op": "u", "id": 1}, "after holds no row"),
        ({"op": "c", "after": '{"id": 1}'}, "ExtractNewDocumentState"),
        ([], "not a JSON object"),
    ],
)
def test_what_is_no_change_event_is_rejected(event, cause, fields):
    decoded = written({"op": "c", "after": {}}, event, 7, {"op": "d"}, fields=fields)
    assert (decoded.batch.offsets.tolist(), decoded.deletes.tolist()) == ([0], [3])
    assert list(decoded.causes) == [1, 2]
    assert cause in decoded.causes[1]


def test_a_column_may_have_the_name_of_a_part_of_the_event():
    row = {"op": "d", "after": 1, "payload": {"a": 2}, "schema": {}, "_key": 3}
    batch = written({"op": "c", "after": row}).batch
    names = "op", "after", "payload.a", "own('_key')", "_key"
    assert [batch.values(name)[0] for name in names] == ["d", 1, 2, 3, "k"]


@pytest.mark.parametrize("encoding", ["json", "numeric", "avro"])
def test_flattened_events(opened, encoding):
    assert len(read(*opened("types", encoding, "flat")).unread) == 6
    options = {"envelope": "connect", "upsert": True}
    batch, unread, deletes, _, _ = read(*opened("types", encoding, "flat", **options), "price")
    assert (batch.values("id"), unread, deletes.tolist()) == ([1, 2, 2, 3], [], [3, 5])
    assert batch.decimals("price")[0] == Decimal("19.99")
    batch = read(*opened("large", encoding, "flat", **options)).batch
    assert "REPLICA IDENTITY FULL" in faults(batch, "note", Need.VALUE)[1]


def test_a_row_marked_deleted_never_counts_in_silence(opened):
    causes = read(*opened("types", "json", "flat", envelope="connect", upsert_key="id")).causes
    assert list(causes) == [3, 5]
    assert "only --upsert deletes" in causes[3]
    plain = opened("types", "numeric", "flat", envelope=None, upsert=True)
    assert "give --envelope connect" in Misreadings([], []).note(*plain)[0]
    assert not Misreadings([parse_field("__deleted")], []).note(*plain)
    assert not Misreadings([], []).note(
        *opened("types", "json", "flat", envelope="connect", upsert=True)
    )


def test_an_identity_outlives_its_schemas_id(opened):
    format, _ = opened("types", "avro")
    keys = [b"\0\0\0\0\1\2", b"\0\0\0\0\7\2", b"text"]
    assert format.identities(records_of((k, None) for k in keys)).to_list() == [
        b"\2",
        b"\2",
        b"text",
    ]
    format, _ = opened("types", "json")
    keys = [b'\0\0\0\0\1{"id":1}', b"\0\0\0\0\1{a}"]
    assert format.identities(records_of((k, None) for k in keys)).to_list() == [
        b'{"id":1}',
        keys[1],
    ]


@pytest.mark.parametrize("encoding", ["json", "schemaless", "avro"])
def test_without_the_envelope_the_advice_names_it(opened, encoding):
    format, records = opened("types", encoding, envelope=None)
    decoded = read(format, records)
    assert (len(decoded.batch), list(decoded.causes)) == (7, [4, 7])
    assert "give --envelope debezium" in suggest_field("price", format, records)
    assert suggest_field("after.price", *opened("types", encoding)).endswith("so write price")


def test_a_decimal_of_oracles_is_read_by_connects_scale():
    money = {"type": "bytes", "logicalType": "decimal", "precision": 64, "scale": 127}
    money |= {"connect.name": DECIMAL, "connect.parameters": {"scale": "127"}}
    found = as_json({"type": "array", "items": money}, b"\2\2\7\0", of_connect=True)
    assert Decimal(found[1:-1].decode()) == Decimal("7e-127")


def test_plain_avro_keeps_debeziums_counts(opened):
    batch = read(*opened("types", "avro", envelope=None)).batch
    assert first(batch, "after.day") == -165
