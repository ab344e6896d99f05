"""The laws on thousands of records, where a state meets the limits that its code sets."""

import bisect
import functools
import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamagg.columns.batch import Batch
from streamagg.testing.decimals import Samples
from streamagg.testing.laws.cases import Record
from streamagg.testing.laws.laws import Laws
from streamagg.testing.laws.terms import BrokenLawError, Piece, Term, abridged

_SIZES = 64, 512, 4096, 16_384, 65_536, 262_144
_ALWAYS = 4096
_PARTS = 7
_SECONDS = 0.25  # of CPU time. Past _ALWAYS, a size that took longer is the last
_FAULT = "the result of a large input depends on how it is cut"
_ADVICE = (
    "A state that stops growing, or drops entries, at some size keeps what happened to come first. "
    "Keep everything, or choose by value, such as the k smallest, in both `seq` and `comb`, or use "
    "a sketch such as ApproxDistinct. If the result is an estimate, say in `agrees` how near is "
    "near enough."
)


def check_sizes(laws: Laws, supply: Iterator[Record], samples: int, note: str) -> None:
    """Try ever more records. Past the first `samples` they are made up, as the note says."""
    records: list[Record] = []
    passed = stored = 0
    for size in _SIZES:
        started = time.process_time()
        records += itertools.islice(supply, size - len(records))
        if len(records) == passed:
            return
        whole = Samples(records)
        try:
            before, stored = stored, _check(laws, whole)
        except BrokenLawError as broken:
            if broken.of_results and not broken.by_rounding:
                raise _at_its_least(laws, whole, passed, samples, note) or broken from None
            return
        passed, slow = len(records), time.process_time() - started > _SECONDS
        if size >= _ALWAYS and passed >= samples and (slow or stored < 2 * before):
            return


def _check(laws: Laws, whole: Batch) -> int:
    """Gives the bytes of the stored state."""
    t, half = laws.terms, len(whole) // 2
    first, second = Piece("A", whole.take(slice(half))), Piece("B", whole.take(slice(half, None)))
    a, b, at_once = (t.kept(t.state(piece)) for piece in (first, second, Piece("A + B", whole)))
    parts = np.array_split(np.arange(len(whole)), min(_PARTS, len(whole)))
    states = (t.state(Piece("a part", whole.take(rows))) for rows in parts)
    in_parts = Term(f"A + B in {len(parts)} parts", functools.reduce(t.comb, states).compute)
    results: dict[str, Any] = {}
    for cut in t.comb(a, b), t.comb(b, a), t.seq(b, first), in_parts:
        laws.compare(at_once, cut, _FAULT, _ADVICE, results)
    return len(t.to_bytes(at_once))


def _at_its_least(
    laws: Laws, whole: Batch, passed: int, samples: int, note: str
) -> BrokenLawError | None:
    """The failure at a size that is one more than a size that passes."""
    found: dict[int, BrokenLawError] = {}

    def fails(size: int) -> bool:
        try:
            _check(laws, whole.take(slice(size)))
        except BrokenLawError as broken:
            found[size] = broken
        return size in found

    size = bisect.bisect_left(range(len(whole) + 1), True, max(passed, 2), key=fails)
    if broken := found.get(size):
        records = whole.take(slice(size)).records()
        broken.evidence = [
            f"the cuts agree on {size - 1:,} records, and not on {size:,}: {abridged(records)}",
            "A is their first half and B the rest, a is seq(zero(), A), b is seq(zero(), B)",
            *broken.evidence,
        ]
        broken.advice += f"\n{note}" if size > samples else ""
    return broken
