"""Arithmetic with Python's results, on columns of numbers.

Each row is an integer or a float on its own account, so no value depends on its batch. The few
rows that 64 bits might get wrong are worked out again by Python.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamagg.columns.column import BIG, FLOAT, INT, NULL, Column
from streamagg.columns.needs import Need, meet

MOST_DIGITS = 18
_DIVISIONS = operator.truediv, operator.floordiv, operator.mod


def calculate(operation: Callable[[Any, Any], Any], a: Column, b: Column) -> Column:
    """Division by zero gives null."""
    divisors = b.to_floats()
    with np.errstate(all="ignore"):
        floats = operation(a.to_floats(), divisors)
        whole = (a.kinds != FLOAT) & (b.kinds != FLOAT) & (operation is not operator.truediv)
        cells = np.where(whole, operation(a.cells, b.cells), 0) if whole.any() else 0
    result = _mixed(whole, cells, floats)
    if operation in _DIVISIONS:
        result.kinds[divisors == 0] = NULL
    wide = (a.kinds == BIG) | (b.kinds == BIG) | (np.abs(floats) >= 2**62)
    return _corrected(result, whole & wide & (result.kinds != NULL), operation, a, b)


def rounded(digits: int, numbers: Column) -> Column:
    """As Python's `round`: a tie, in the float's exact value, goes to the even digit."""
    whole, scale = numbers.kinds != FLOAT, 10.0 ** abs(digits)
    there, back = (np.multiply, np.divide) if digits >= 0 else (np.divide, np.multiply)
    with np.errstate(all="ignore"):
        scaled = there(numbers.to_floats(), scale)
        floats = back(np.rint(scaled), scale)
        clear = (np.abs(np.abs(scaled - np.rint(scaled)) - 0.5) > 1e-3) & (np.abs(scaled) < 2**40)
        cells = numbers.cells if digits >= 0 else floats.astype(np.int64)
    exact = (numbers.kinds == INT) & (digits >= 0) | clear & (np.abs(floats) < 2**53)
    return _corrected(_mixed(whole, cells, floats), ~exact, lambda n: _round(n, digits), numbers)


def _round(number: float, digits: int) -> float:
    try:
        return round(number, digits)
    except OverflowError:
        return np.inf


def _mixed(whole: NDArray[np.bool_], integers: Any, floats: NDArray[np.float64]) -> Column:
    result = Column.of_numbers(np.where(whole, integers, floats.view(np.int64)))
    result.kinds[~whole] = FLOAT
    return result


def _corrected(
    result: Column, doubtful: NDArray[np.bool_], function: Callable[..., Any], *operands: Column
) -> Column:
    if len(rows := np.flatnonzero(doubtful)):
        values = map(function, *(operand.take(rows).to_list() for operand in operands))
        result = result.replace(rows, Column.of(list(values)))
    return meet(Need.NUMBER, result)
