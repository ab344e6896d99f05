"""A check does not pass in silence when a table would count nothing."""

import operator
import warnings

import pytest

from streamagg import Aggregator, Fold, Topic
from streamagg.testing import assert_replay_stable, check_laws

LOG = [{"k": n % 2, "day": n, "skipped": n == 2} for n in range(4)]
DAYS = Fold(0, lambda n, day: n + 6 // day, operator.add, field="day")


def topic_of(aggregator, upsert_key=None, **options):
    topic = Topic("gym", upsert_key=upsert_key)
    topic.table("t", select={"v": aggregator}, **options)
    return topic


SHAPES = [{}, {"by": "k"}, {"by": "k", "having": "k > 5"}, {"by": "k", "upsert_key": "day"}]


@pytest.mark.parametrize("where", [None, "day > 1"])
@pytest.mark.parametrize("options", SHAPES)
def test_a_table_that_rejects_every_record_is_not_stable(options, where):
    broken = Fold(0, lambda n, record: record["dya"], operator.add)
    with pytest.raises(AssertionError, match=r"(?s)'t' rejected every record.*KeyError: 'dya'"):
        assert_replay_stable(topic_of(broken, where=where, **options), [*LOG, None, "{"], runs=1)


@pytest.mark.parametrize("options", [*SHAPES, {"by": "k", "where": "day > 9"}])
def test_some_rejected_records_are_no_failure(options):
    assert_replay_stable(topic_of(DAYS, **options), [*LOG, "{"], runs=1)


class Reading(Aggregator):
    def __init__(self, read, fields):
        self.read, self.fields = read, fields

    def zero(self):
        return 0

    def seq(self, state, batch):
        return state + len(self.read(batch))

    def comb(self, a, b):
        return a + b


@pytest.mark.parametrize(
    ("read", "words"),
    [
        (lambda batch: batch.values("skipped"), "reads skipped, which its `fields` do not name"),
        (lambda batch: batch.records(), "reads whole records"),
    ],
)
def test_a_field_that_is_read_and_not_named_is_warned_of(read, words):
    with pytest.warns(UserWarning, match=words):
        check_laws(Reading(read, ["day"]), LOG, invent=False)


def test_the_fields_of_a_test_and_of_a_place_need_no_naming():
    named = Reading(lambda batch: batch.values("day") + batch.values("_offset"), ["day"])
    with warnings.catch_warnings(action="error"):
        check_laws(named.where("not skipped"), LOG, invent=False)
