"""Whether a state grows as fast as its input."""

import math
import random
from collections.abc import Sequence
from itertools import pairwise

from streamagg.testing.decimals import Samples
from streamagg.testing.laws.cases import Record, unplaced
from streamagg.testing.laws.terms import Piece, Terms

_FEWEST_RECORDS = 64  # fewer samples are repeated
_PARTS = 4


def growth_warning(terms: Terms, samples: Sequence[Record]) -> str | None:
    """A warning if every part of the input adds its share to the stored state."""
    records = [*samples] * math.ceil(_FEWEST_RECORDS / len(samples))
    random.Random(0).shuffle(records)
    whole = Samples([unplaced(record) for record in records])
    counts = [len(whole) * (part + 1) // _PARTS for part in range(_PARTS)]
    pieces = [Piece(f"the first {count} samples", whole.take(slice(count))) for count in counts]
    sizes = [len(terms.to_bytes(state)) for state in (terms.zero, *map(terms.state, pieces))]
    growth = sizes[-1] - sizes[0]
    if 2 * growth < len(whole) or any(1.5 * _PARTS * (b - a) < growth for a, b in pairwise(sizes)):
        return None
    return (
        f"its state grows as fast as its input: {sizes[1]:,} bytes after {counts[0]:,} records, "
        f"and {sizes[-1]:,} after {counts[-1]:,}. Unless the input is bounded, keep a summary of it"
    )
