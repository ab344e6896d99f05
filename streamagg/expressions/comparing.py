"""Comparisons, on columns of text, numbers and booleans.

CSV has only text, so text that meets a number or a boolean stands for the one that it spells.
Two texts are equal only if they are the same. They are ordered as numbers or as times if both spell
one, and have no order if only one does, unless the other is a constant.

Only the batch knows its decimal mark, so values come with the numbers that it reads them as. Text
that is spelt like a number and that it cannot read, such as 1,5 with no mark, is *unclear*. It
gives BAD wherever a number would have been taken as one.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamagg.columns.batch import Batch
from streamagg.columns.causes import Cause, Code
from streamagg.columns.column import (
    BAD,
    BIG,
    BYTES,
    DECIMAL,
    FLOAT,
    INT,
    JSON,
    NULL,
    TEXT,
    TRUE,
    Column,
)
from streamagg.columns.decimals import FLOAT_DIGITS, as_decimal, as_floats
from streamagg.columns.keys import _keys
from streamagg.columns.keys._index import KeyIndex
from streamagg.columns.needs import Need, meet
from streamagg.expressions import _iso
from streamagg.expressions.operation import Operation


class Comparison(Operation):
    """Its function gets each operand, and then each operand as numbers."""

    def arguments(self, batch: Batch) -> list[Column]:
        values = super().arguments(batch)
        pairs = zip(self.operands, values, strict=True)
        return values + [
            batch.column(each, Need.NUMBER) if TEXT in column.kinds else column
            for (each, _), column in pairs
        ]

    def explain(self, batch: Batch) -> list[str]:
        causes, columns = super().explain(batch), self.arguments(batch)
        for number, (each, _) in enumerate(self.operands):
            values, numbers = columns[number], columns[len(self.operands) + number]
            rows = np.flatnonzero(unclear(values, numbers, np.ones(len(batch), bool)))
            for index, cause in batch.take(rows).faults(each, Need.NUMBER).items():
                causes[rows[index]] = cause
            for row in np.flatnonzero((values.kinds == TEXT) & (numbers.kinds == BAD)).tolist():
                if not isinstance(causes[row], Cause):
                    (text,) = values.take(slice(row, row + 1)).to_list()
                    causes[row] = Cause(causes[row], Code.NOT_A_NUMBER, text)
        return causes


def compare(
    test: Callable[[Any, Any], Any],
    a: Column,
    b: Column,
    a_numbers: Column,
    b_numbers: Column,
    *,
    literal: bool,
) -> Column:
    """Values of unlike kinds are unequal, and have no order. If `literal`, one is a word."""
    x, y = meaning(a, a_numbers), meaning(b, b_numbers)
    texts = (a.kinds == TEXT) & (b.kinds == TEXT)
    numeric = ~(texts & (test is operator.eq))
    numbers = is_number(x) & is_number(y) & numeric
    truths = (x.kinds <= TRUE) & (y.kinds <= TRUE) & ~texts
    texts &= ~numbers
    passed = truths & test(x.kinds, y.kinds)
    if numbers.any():
        passed |= numbers & _compare_numbers(test, x, y)
    times = np.zeros(len(a), bool)
    if texts.any() and test is not operator.eq and not literal:
        (s, _), (t, _) = _iso.read(a), _iso.read(b)
        times = (s.kinds == INT) & (t.kinds == INT)
        passed |= times & test(s.cells, t.cells)
        texts &= ~(is_number(x) | is_number(y) | (s.kinds == INT) | (t.kinds == INT))
    if texts.any():
        from streamagg.expressions.texts import compare_texts

        passed[texts] = compare_texts(test, a.take(texts), b.take(texts))
    result = Column.of_truths(passed)
    if test is not operator.eq:
        result.kinds[~(numbers | truths | times | texts)] = BAD
    if (rest := numeric & ~numbers).any():
        right = unclear(b, b_numbers, rest)
        left = unclear(a, a_numbers, rest & (right | is_number(y)))
        result.kinds[left | right & is_number(x)] = BAD
    return result


def is_word(constant: Column) -> bool:
    """Text that spells neither a number nor a time."""
    numbers, (times, _) = meet(Need.NUMBER, constant), _iso.read(constant)
    return bool(TEXT in constant.kinds and BAD in numbers.kinds and INT not in times.kinds)


def unclear(values: Column, numbers: Column, rows: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which of these rows have text that would be a number under some decimal mark."""
    unread: NDArray[np.bool_] = rows & (values.kinds == TEXT) & (numbers.kinds == BAD)
    if unread.any():
        from streamagg.expressions.texts import resemble_numbers

        unread[unread.copy()] = resemble_numbers(values.take(unread))
    return unread


def _compare_numbers(test: Callable[[Any, Any], Any], a: Column, b: Column) -> NDArray[np.bool_]:
    x, y = a.to_floats(), b.to_floats()
    passed: NDArray[np.bool_] = test(x, y)
    close = (x == y) & (np.abs(x) >= 2**53)  # unequal integers may have one float
    passed[close] = [*map(test, a.take(close).to_list(), b.take(close).to_list())]
    if (exact := (a.kinds == DECIMAL) | (b.kinds == DECIMAL)).any():
        close = exact & (x == y) & (np.maximum(a.lengths, b.lengths) > FLOAT_DIGITS)
        pairs = (map(as_decimal, each.take(close).to_list()) for each in (a, b))
        passed[close] = [*map(test, *pairs)]
    return passed


def is_number(values: Column) -> NDArray[np.bool_]:
    return np.isin(values.kinds, [INT, FLOAT, BIG, DECIMAL], kind="table")


def meaning(values: Column, numbers: Column) -> Column:
    """Each text as the number or boolean that it spells, or else BAD."""
    if TEXT not in values.kinds:
        return values
    kinds = np.where(numbers.kinds == BAD, meet(Need.TRUTH, values).kinds, numbers.kinds)
    return Column(kinds, numbers.cells, numbers.heap)


class Among:
    """Whether each value equals one of some constants."""

    def __init__(self, constants: Sequence[Any]) -> None:
        self._given, values = constants, Column.of(constants, decimals=True)
        self._constants, self._meant = KeyIndex(), KeyIndex()
        self._constants.add(as_keys(values))
        self._meant.add(as_keys(meaning(values, meet(Need.NUMBER, values))))
        self._only_texts = bool((values.kinds == TEXT).all())
        self._any_number = bool(is_number(values).any())

    def __reduce__(self) -> tuple[Any, ...]:
        """For Spark, which sends a job to its executors."""
        return Among, (self._given,)

    def __call__(self, values: Column, numbers: Column) -> Column:
        keys, texts = as_keys(values), values.kinds == TEXT
        found = self._constants.find(keys) >= 0
        if not texts.all():
            found |= ~texts & (self._meant.find(keys) >= 0)
        if not self._only_texts and texts.any():
            found |= self._constants.find(as_keys(meaning(values, numbers))) >= 0
        result = Column.of_truths(found)
        if self._any_number:
            result.kinds[unclear(values, numbers, ~found)] = BAD
        return result


def as_keys(values: Column) -> Column:
    """A value that is no scalar is encoded as null, which is never looked for."""
    kinds = values.kinds
    unfit = (kinds == BAD) | (kinds == JSON) | (kinds == BYTES)
    if unfit.any():
        values = values.with_kind(NULL, unfit)
    return _keys.encode([values], len(values))


def contains(members: Column, wholes: Column) -> Column:
    """Whether text is part of another, or a value is in an array or names part of an object."""
    pairs = zip(as_floats(members).to_list(), wholes.to_list(), strict=True)
    result = Column.of([_contains(*pair) for pair in pairs])
    result.kinds[result.kinds == NULL] = BAD
    return result


def has_part(part: str, parts: Column, wholes: Column) -> Column:
    """`contains`, where every one of `parts` is `part`."""
    if (wholes.kinds != TEXT).any():
        return contains(parts, wholes)
    from streamagg.expressions.texts import have_part

    return Column.of_truths(have_part(wholes, part))


def _contains(member: Any, whole: Any) -> bool | None:
    if isinstance(whole, list):
        return any(each == member and (each is True) == (member is True) for each in whole)
    return member in whole if isinstance(member, str) and isinstance(whole, str | dict) else None
