import math
import re
from decimal import Decimal, localcontext
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import numbers, same

from streamagg.columns.column import Column
from streamagg.columns.needs import Need, meet


def plain_number(text):
    """What Python reads, less its underscores, foreign digits, NaN and infinity."""
    if not re.fullmatch(r"[ \t]*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?[ \t]*", text):
        return None
    if math.isinf(float(text)):
        return None
    return float(text) if re.search("[.eE]", text) else int(text)


def assert_read_as_python_does(texts):
    found = meet(Need.NUMBER, Column.of(texts)).to_list()
    pairs = zip(texts, found, strict=True)
    assert [(text, value) for text, value in pairs if not same(value, plain_number(text))] == []


@settings(max_examples=200)
@given(st.lists(st.text("0019.eE+- _x", max_size=8) | numbers.map(repr), max_size=10))
def test_any_text(texts):
    assert_read_as_python_does(texts)


def test_the_edges():
    assert_read_as_python_does(
        [
            *("", ".", "-", "+.", "e5", "1e", "1e+", "--1", "1 2", "1,5", "0x10", "1_0", "１"),
            *("nan", "inf", "-Infinity", "1e309", "1e99999999999999999999", "9" * 309),
            *("-0", "-0.0", "0e999999", "1e-99999999999999999999", "007", "0" * 40 + "1", "5."),
            *("4.9e-324", "2.4703282292062327e-324", "2.4703282292062328e-324", "1e23"),
            *("2.2250738585072011e-308", "1.7976931348623158e308", "1.7976931348623159e308"),
            *("9007199254740993.0", " +18446744073709551616 ", "18446744073709551616.0"),
            *(str(sign * 2**63 + step) for sign in (1, -1) for step in (-1, 0, 1)),
        ]
    )


def test_every_count_of_digits_and_places():
    random = Random(1)
    assert_read_as_python_does(
        [
            f"{random.randrange(10**digits)}e{-places}"
            for digits in range(1, 23)
            for places in range(-3, 32)
            for _ in range(50)
        ]
    )


@pytest.mark.parametrize("digits", [17, 18, 19, 20, 200])
def test_decimals_half_way_between_floats(digits):
    random, texts = Random(digits), []
    with localcontext(prec=300):
        for _ in range(5000):
            low = random.uniform(1, 2) * 2.0 ** random.randint(-40, 63)
            middle = (Decimal(low) + Decimal(math.nextafter(low, math.inf))) / 2
            texts.append(f"{middle:.{digits - 1}e}")
    assert_read_as_python_does(texts)


def test_a_number_has_at_most_a_thousand_characters():
    texts = ["0." + "3" * 998, "0." + "3" * 999]
    assert meet(Need.NUMBER, Column.of(texts)).to_list() == [1 / 3, None]
