"""The diameter of points in the plane.

The farthest pair cannot stand in for its input: a later point may be farthest from any vertex of
the hull. So the state is the hull, and the pair is found when it is read.
"""

import math
from fractions import Fraction
from typing import Any

from streamagg.aggregators import _diameter
from streamagg.aggregators.hull import Hull, Points

_SCALE = 2**1076  # makes every float a whole number, with two bits to spare for rounding


class Diameter(Hull):
    """The two points that lie farthest apart, the lesser first, and the distance between them.

    Of pairs that tie exactly, it is the least. One point is both ends.
    """

    name = "diameter"

    def result(self, state: list[Points]) -> Any:
        vertices = self.dump(state)
        if not len(vertices):
            return {"length": None, "ends": []}
        ends = _diameter.farthest(vertices)
        return {"length": _distance(*ends), "ends": ends}

    def least_bytes(self, state: list[Points]) -> int:
        return 0


def _distance(a: list[float], b: list[float]) -> float:
    """The nearest float or, beyond the range of floats, the whole part as an integer."""
    square = sum(int((Fraction(p) - Fraction(q)) * _SCALE) ** 2 for p, q in zip(a, b, strict=True))
    root = math.isqrt(square)
    root |= root * root != square  # or a root just past halfway would round as a tie
    try:
        return root / _SCALE
    except OverflowError:
        return root // _SCALE
