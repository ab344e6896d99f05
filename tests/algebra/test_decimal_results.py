"""A user's result that is a Decimal is an exact decimal, as a built-in's is."""

import json
from decimal import Decimal

import numpy as np
import pytest

from streamagg import Elementwise, Fold, Topic
from streamagg.testing import replay
from streamagg.web import exports

LOG = [{"k": "a", "cents": 900}, {"k": "b", "cents": 10000}, {"k": "c", "cents": 2510}]


def money(cents):
    return Decimal(int(cents)).scaleb(-2)


class Money(Elementwise):
    def zero(self):
        return 0

    def lift(self, batch):
        return batch.numbers("cents")

    def comb(self, a, b):
        return a + b

    def result(self, state):
        return np.array([*map(money, state)], object)


def total(result):
    return Fold(0, int.__add__, int.__add__, result, field="cents")


def answer(select, having=None, **picks):
    topic = Topic("claims")
    topic.table("t", by="k", select=select, having=having)
    return replay(topic, LOG, **picks)["t"]


@pytest.mark.parametrize("own", [total(money), Money()])
def test_it_sorts_computes_and_is_written_as_a_number(own):
    assert answer({"v": own}, top=1, sort="v").row == {"k": "b", "v": Decimal(100)}
    found = answer({"v": own, "w": "v * 3"}, having="v == 25.10")
    assert repr(found.row) == repr({"k": "c", "v": Decimal("25.10"), "w": Decimal("75.30")})
    assert b'"v":25.10,' in exports.jsonl(found)
    assert found.to_arrow()["v"].to_pylist() == [Decimal("25.10")]


@pytest.mark.parametrize("text", ["NaN", "sNaN", "-Infinity", "1E+999999", "1E-999999"])
def test_one_that_cannot_be_written_out_stays_text(text):
    found = answer({"v": total(lambda n: Decimal(text) if n == 900 else money(n))})
    assert [json.loads(line)["v"] for line in exports.jsonl(found).splitlines()] == [
        text,
        100,
        25.1,
    ]
    assert len(found.to_arrow()) == 3
