"""The kit has a typed decimal wherever a topic would."""

import operator
from decimal import Decimal

import pyarrow as pa
import pytest

from streamagg import Aggregator, Fold, Topic
from streamagg.testing import Driver, check_laws, replay

FEES = [{"fee": Decimal("0.10")}, {"fee": Decimal("0.20")}]


class Total(Aggregator):
    def zero(self):
        return Decimal(0)

    def seq(self, state, batch):
        return state + sum(batch.decimals("fee"))

    def comb(self, a, b):
        return a + b


def fees(select="s=sum(fee)", **options):
    topic = Topic("fees", **options)
    topic.table("t", select=select)
    return topic


@pytest.mark.parametrize("options", [{"format": "avro"}, {"envelope": "connect"}])
def test_a_record_of_a_typed_topic_keeps_its_decimals(options):
    assert repr(replay(fees(**options), FEES)["t"].row["s"]) == "Decimal('0.30')"


def test_a_change_event_keeps_its_decimals():
    driver = Driver(fees(envelope="debezium"))
    driver.send([{"op": "c", "after": row} for row in FEES], keys=["1", "2"])
    assert repr(driver.table("t").row["s"]) == "Decimal('0.30')"


def test_a_topic_of_plain_json_has_text_as_from_a_producer():
    assert (
        replay(fees("s=min(fee)"), FEES)["t"].row
        == replay(fees("s=min(fee)"), [{"fee": "0.10"}, {"fee": "0.20"}])["t"].row
    )
    assert replay(fees(), FEES)["t"].row["s"] == 0.1 + 0.2
    assert replay(fees("s=sum(decimal(fee, 2))"), FEES)["t"].row["s"] == Decimal("0.30")
    assert replay(fees(), pa.Table.from_pylist(FEES))["t"].row["s"] == Decimal("0.30")


def test_a_sample_is_read_as_a_typed_decimal_is():
    samples = [{"fee": Decimal("0.10"), "in": [Decimal("2.00")]}]
    by_field = Fold(set(), lambda seen, fee: seen | {repr(fee)}, operator.or_, field="fee")
    whole = Fold(set(), lambda seen, record: seen | {repr(record)}, operator.or_)
    for fold, expected in (by_field, "0.1"), (whole, "{'fee': 0.1, 'in': [2]}"):
        assert replay(fees({"s": fold}, format="avro"), samples)["t"].row["s"] == [expected]
        check_laws(fold, samples, lambda _, expected=expected: [expected], invent=False)


def test_the_reference_gets_the_decimals_themselves():
    check_laws(Total(), FEES, lambda records: sum(r["fee"] for r in records), invent=False)


@pytest.mark.parametrize("fee", ["25.10", "25.15"])
def test_emitted_rows_are_those_of_the_table(fee):
    select = {"s": "sum(fee)", "own": Total(), "twice": "s * 2", "float": "s / 2"}
    driver = Driver(fees(select))
    driver.send(pa.table({"fee": [Decimal(fee)]}))
    assert repr(driver.emitted("t")) == repr(driver.table("t").rows)
