"""Exact decimals. 10.50 is 1050 *units* at the *scale* 2.

Whatever fits 64 bits is worked out on arrays of units, and the rest by Python's `decimal`.
"""

import math
import operator
from collections.abc import Callable
from decimal import MAX_PREC, ROUND_HALF_EVEN, Context, Decimal, localcontext
from typing import Any, TypeGuard

import numpy as np

from streamagg.columns import _decimals
from streamagg.columns.arrays import Ints, Mask, Rows
from streamagg.columns.column import DECIMAL, FLOAT, INT, NULL, TENS, Column, Spelt

MOST_SCALE = 38
FLOAT_DIGITS = 15  # a float gives back any decimal of so many
_EXACT = Context(MAX_PREC, ROUND_HALF_EVEN)
_LARGEST = 2.0**62
_MOST_PLACES = 1000  # between the point and the first digit


def as_decimal(number: int | float | str | Decimal) -> Decimal:
    """A float stands for its shortest spelling."""
    return Decimal(repr(number) if isinstance(number, float) else number)


def can_write_out(value: object) -> TypeGuard[Decimal]:
    """Whether it is a Decimal that can be spelt with no exponent."""
    return type(value) is Decimal and value.is_finite() and abs(value.adjusted()) <= _MOST_PLACES


def with_decimals(values: list[Any]) -> Column:
    """Of a user's values. A Decimal stays exact, or is text if it cannot be written out."""
    if Decimal in map(type, values):
        values = [str(v) if type(v) is Decimal and not can_write_out(v) else v for v in values]
    return Column.of(values, decimals=True)


def of_units(units: Ints, scales: Ints | int) -> Column:
    scales = np.full(len(units), scales) if isinstance(scales, int) else scales
    return Spelt(*_decimals.spell(units, scales), units, scales)


def _read(numbers: Column) -> tuple[Ints, Ints, Mask]:
    """The units and the scale of each integer and decimal, and which of them fit 64 bits."""
    if isinstance(numbers, Spelt):
        return numbers.units, numbers.scales, numbers.kinds == DECIMAL
    return _decimals.read(numbers)


def _mended(
    result: Column, doubtful: Mask, function: Callable[..., Any], *operands: Column
) -> Column:
    if not len(rows := np.flatnonzero(doubtful)):
        return result
    with localcontext(_EXACT):
        arguments = (map(as_decimal, operand.take(rows).to_list()) for operand in operands)
        return result.replace(rows, Column.of([*map(function, *arguments)], decimals=True))


def _raised(units: Ints, by: Ints) -> tuple[Ints, Mask]:
    """The units at a scale that is greater `by` so much, and which of them still fit."""
    tens = TENS.take(by, mode="clip")
    return units * tens, (by < len(TENS)) & (np.abs(units * tens.astype(float)) < _LARGEST)


def calculate(operation: Callable[[Any, Any], Any], a: Column, b: Column) -> Column:
    """`+ - * // %` of decimals and integers, none null. No divisor may be 0."""
    (x, x_scales, x_fit), (y, y_scales, y_fit) = _read(a), _read(b)
    if operation is operator.mul:
        scales = x_scales + y_scales
        fit = x_fit & y_fit & (np.abs(x * y.astype(float)) < _LARGEST)
    else:
        scales = np.maximum(x_scales, y_scales)
        (x, x_room), (y, y_room) = _raised(x, scales - x_scales), _raised(y, scales - y_scales)
        fit = x_fit & y_fit & x_room & y_room
    with np.errstate(all="ignore"):
        units = operation(x, y)
    result = Column.of_numbers(units) if operation is operator.floordiv else of_units(units, scales)
    return _mended(result, ~fit, _FLOORED.get(operation, operation), a, b)


def _floor_divide(a: Decimal, b: Decimal) -> int:
    quotient, remainder = divmod(a, b)
    return int(quotient) - 1 if remainder * b < 0 else int(quotient)


# Decimal's own operators round towards zero, and those of Python's other numbers round down.
_FLOORED: dict[Any, Callable[[Decimal, Decimal], Any]] = {
    operator.floordiv: _floor_divide,
    operator.mod: lambda a, b: a - b * _floor_divide(a, b),
}


def rounded(numbers: Column, scale: int, digits: Callable[[Mask], Column] | None = None) -> Column:
    """Numbers, none null, as decimals of a scale. A tie goes to the even digit.

    The nearest float settles most. For the rest, `digits` may give the text that they came from.
    """
    kept = max(scale, 0)
    with np.errstate(all="ignore"):
        scaled = numbers.to_floats() * 10.0**scale
        nearest = np.rint(scaled)
        clear = (np.abs(scaled - nearest) < 0.499) & (np.abs(scaled) < 2**40)
        units = nearest.astype(np.int64)
        if scale < 0:
            units, room = _raised(units, np.full(1, -scale))
            clear &= room
    result = of_units(units, kept)
    if not (doubtful := ~clear).any():
        return result
    step = Decimal(1).scaleb(-scale)
    if digits:
        numbers = Column.of_parts(len(numbers), [(doubtful, digits(doubtful))])
    return _mended(result, doubtful, lambda number: number.quantize(step), numbers)


def by_scale(numbers: Column) -> dict[int, tuple[Rows, Column]]:
    """The rows of the decimals of each scale, and their units."""
    units, scales, fit = _read(numbers)
    exact, integers = numbers.kinds == DECIMAL, Column.of_numbers(units)
    if len(units) and (exact & fit).all() and scales.min() == scales.max():
        return {int(scales[0]): (slice(None), integers)}
    if len(wide := np.flatnonzero(exact & ~fit)):
        spelt = (format(number, "f") for number in numbers.take(wide).to_list())
        integers = integers.replace(wide, Column.of([int(each.replace(".", "")) for each in spelt]))
    found: dict[int, tuple[Rows, Column]] = {}
    for scale in np.flatnonzero(np.bincount(scales[exact])).tolist():
        rows = np.flatnonzero(exact & (scales == scale))
        found[scale] = rows, integers.take(rows)
    return found


def at_scale(units: Column, scale: int) -> Column:
    """The reverse of `by_scale`, for one scale. Null stays null."""
    small, _, fit = _read(units)
    present = units.kinds != NULL
    result = _mended(of_units(small, scale), present & ~fit, lambda n: n.scaleb(-scale), units)
    result.kinds[~present] = NULL
    return result


def nearest(numbers: Column) -> Column:
    """With each decimal as the nearest float."""
    if not (exact := numbers.kinds == DECIMAL).any():
        return numbers
    cells = np.where(exact, numbers.to_floats().view(np.int64), numbers.cells)
    return Column(np.where(exact, np.uint8(FLOAT), numbers.kinds), cells, numbers.heap)


def whole_as_integers(values: Column) -> Column:
    """With each whole float as an integer, unless it is so large that it may have been rounded."""
    if not (floating := values.kinds == FLOAT).any():
        return values
    floats = np.where(floating, values.cells, 0).view(np.float64)
    whole = floating & (floats == np.rint(floats)) & (np.abs(floats) < 2**53)
    cells = np.where(whole, np.where(whole, floats, 0).astype(np.int64), values.cells)
    return Column(np.where(whole, np.uint8(INT), values.kinds), cells, values.heap)


def as_floats(values: Column) -> Column:
    """With each decimal as an integer if it is whole, and else as the nearest float."""
    if not len(rows := np.flatnonzero(values.kinds == DECIMAL)):
        return values
    exact = values.take(rows)
    units, scales, fit = _read(exact)
    whole, fractions = np.divmod(units, TENS.take(scales, mode="clip"))
    parts = [
        (slice(None), Column.of_numbers(exact.to_floats())),
        (fractions == 0, Column.of_numbers(whole[fractions == 0])),
    ]
    plain = _mended(Column.of_parts(len(rows), parts), ~fit, _as_float, exact)
    return values.compact().replace(rows, plain)


def _as_float(number: Decimal) -> int | float:
    return int(number) if number == int(number) else float(number)


# As keys


def take_apart(text: str) -> tuple[int | float, str]:
    """The greatest integer or float that is not above a decimal, and the digits left over."""
    number = Decimal(text)
    below: int | float = math.floor(number)
    if abs(below) < 2**53:
        below = float(number)
        if as_decimal(below) > number:
            below = math.nextafter(below, -math.inf)
    left_over = format(_EXACT.subtract(number, as_decimal(below)), "f")
    return below, left_over.partition(".")[2].rstrip("0")


def put_together(below: int | float, digits: str) -> str:
    """Raises ValueError unless `take_apart` gives these."""
    below = int(below) if abs(below) >= 2**53 else below
    if digits.isascii() and digits.isdigit():
        text = format(_EXACT.add(as_decimal(below), Decimal(f"0.{digits}")).normalize(_EXACT), "f")
        if take_apart(text) == (below, digits):
            return text
    raise ValueError("a stored key is damaged")
