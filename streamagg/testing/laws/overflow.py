"""Sums that are too narrow for a real topic.

Merging a state with its own copy doubles its input, so 30 merges stand for billions of records.
Wrapping around keeps every law, so this looks at the numbers in the stored state instead.
"""

import contextlib
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamagg.algebra import storage
from streamagg.testing.decimals import Samples
from streamagg.testing.laws.cases import Record, spread, unplaced
from streamagg.testing.laws.terms import BrokenLawError, Piece, Term, Terms, abridged

Numbers: TypeAlias = dict[str, Any]  # by their place in a state: arrays, or Python's own numbers

_MOST_RECORDS = 2**33
_MOST_FOR_64_BITS = 2**27  # these are wide enough for all but huge values, such as times
_FLOAT32_STOPS = range(23, 27)  # doublings
_WIDEN = (
    "Keep sums and counts as Python's int or float, or as float64, or as int64 if the values are "
    "small, in `zero`, `seq`, `comb` and `dump` alike."
)


class _Seen(NamedTuple):
    term: Term
    numbers: Numbers
    size: int


def check_overflow(terms: Terms, samples: Sequence[Record]) -> None:
    records = [unplaced(record) for record in spread(samples, 64)]
    with np.errstate(all="ignore"):
        for some in records, records[: len(records) // 2]:  # one of the two sums may be zero
            try:
                if some:
                    _Doubling(terms, some).run()
            except _TooNarrowError:
                raise
            except BrokenLawError:
                return  # an aggregator may refuse to meet one offset twice


class _TooNarrowError(BrokenLawError):
    pass


class _Doubling:
    def __init__(self, terms: Terms, records: list[Record]) -> None:
        self._terms, self._records = terms, records
        self._piece = Piece("A", Samples(records))
        self._one = self._see(terms.state(self._piece))
        self._doublings = 0
        self._rising: dict[tuple[str, str], Any] = {}  # the floats that A changed the last time

    def run(self) -> None:
        t, big = self._terms, self._one
        while self._count < _MOST_RECORDS and big.size < 16 * self._one.size + 4096:
            state = Term("s", big.term.compute)
            self._merge(big, self._one, t.comb(state, self._one.term))
            self._merge(big, self._one, t.seq(state, self._piece))
            big = self._merge(big, big, t.comb(state, state))
            self._doublings += 1

    @property
    def _count(self) -> int:
        return len(self._records) << self._doublings

    def _see(self, term: Term) -> _Seen:
        kept = self._terms.kept(term)
        stored = self._terms.to_bytes(kept)
        return _Seen(kept, dict(_numbers(storage.from_bytes(stored), "state")), len(stored))

    def _merge(self, left: _Seen, right: _Seen, term: Term) -> _Seen:
        try:
            merged = self._see(term)
        except BrokenLawError as broken:
            if self._doublings and _is_integer_overflow(broken.__cause__):
                raise self._fault("an integer overflows", *broken.evidence) from broken.__cause__
            raise
        for place, z in merged.numbers.items():
            x, y = left.numbers.get(place), right.numbers.get(place)
            if x is None or y is None or not np.shape(x) == np.shape(y) == np.shape(z):
                continue
            if self._wraps(place, x, y, z) and not self._carries(left.term, merged.term):
                fault = "an integer overflows"
            elif self._stalls((place, term.text), x, y, z):
                fault = "a float is too narrow for its sum"
            else:
                continue
            kind = getattr(z, "dtype", type(z).__name__)
            spelt = (abridged(np.asarray(each).tolist()) for each in (x, y, z))
            line = "in {}, {} ({}) adds {} and {}, and gets {}"
            raise self._fault(fault, line.format(term.text, place, kind, *spelt))
        return merged

    def _wraps(self, place: str, x: Any, y: Any, z: Any) -> bool:
        if all(type(each) is int for each in (x, y, z)):
            return _wrapped_on_the_way(x, y, z)
        x, y, z = map(np.asarray, (x, y, z))
        if any(each.dtype.kind not in "iu" for each in (x, y, z)):
            return False
        if z.dtype == np.int64 and _wrapped_on_the_way(x, y, z):
            return True
        if z.dtype.itemsize == 8 and self._count > _MOST_FOR_64_BITS:
            return False
        lost = np.abs(x.astype(float) + y - z) > 2.0 ** (8 * z.dtype.itemsize - 1)
        added = np.array_equal(x.astype(z.dtype) + y.astype(z.dtype), z)
        return bool(added and lost.any()) and not self._is_checksum(place, z.dtype)

    def _is_checksum(self, place: str, dtype: np.dtype[Any]) -> bool:
        """A sum of hashes is meant to wrap. One record is enough to fill its bits."""
        if dtype.itemsize < (4 if dtype.kind == "u" else 8):
            return False
        singles = (Piece("A", Samples([record])) for record in self._records)
        found = (self._see(self._terms.state(one)).numbers.get(place, 0) for one in singles)
        full = 2.0 ** (8 * dtype.itemsize - 4)
        return any((np.abs(np.asarray(each, float)) >= full).any() for each in found)

    def _carries(self, before: Term, after: Term) -> bool:
        """Whether the result grew all the same, as when another word takes the carry."""
        old, new = (self._terms.result(term) for term in (before, after))
        return type(old) is type(new) is int and 0 < old < new <= 2 * old

    def _stalls(self, where: tuple[str, str], x: Any, y: Any, z: Any) -> bool:
        x, y, z = map(np.asarray, (x, y, z))
        if any(each.dtype.kind != "f" for each in (x, y, z)):
            return False
        unit = np.asarray(self._one.numbers.get(where[0], np.nan), float)
        if unit.shape != x.shape:
            return False
        is_sum = np.isfinite(x) & np.isclose(x / unit, 2.0**self._doublings, rtol=0.01)
        was_rising, self._rising[where] = self._rising.get(where, False), is_sum & (z != x)
        if z.dtype.itemsize == 8 and self._doublings not in _FLOAT32_STOPS:
            return False
        return bool((is_sum & was_rising & ((z == x) | np.isinf(z))).any())

    def _fault(self, fault: str, *lines: str) -> _TooNarrowError:
        evidence = [
            f"A is the batch {abridged(self._records)}, and a is seq(zero(), A)",
            f"s is a, merged with its own copy {self._doublings} times: {self._count:,} records",
            *lines,
        ]
        return _TooNarrowError(f"{fault} on a large topic", evidence, _WIDEN)


def _wrapped_on_the_way(x: Any, y: Any, z: Any) -> bool:
    """Whether a sum that is stored wide was worked out in int32."""
    return bool(np.any(((x < 0) == (y < 0)) & ((x < 0) != (z < 0)) & (abs(x + y - z) == 2**32)))


def _is_integer_overflow(error: BaseException | None) -> bool:
    words = "int", "short", "format requires"
    return isinstance(error, OverflowError | struct.error) and (
        "float" not in str(error) and any(word in str(error) for word in words)
    )


def _numbers(value: Any, place: str) -> Iterator[tuple[str, NDArray[Any] | float]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _numbers(member, f"{place}[{key!r}]")
    elif isinstance(value, list | tuple):
        for index, member in enumerate(value[:256]):
            yield from _numbers(member, f"{place}[{index}]")
    elif type(value) in (int, float):
        yield place, value
    elif hasattr(value, "__array__"):
        with contextlib.suppress(TypeError, ValueError):
            yield place, np.asarray(value)
