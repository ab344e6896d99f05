"""The laws. Each gives pairs of terms that must be the same as far as `agrees` can tell.

Two states may show one result and yet differ in what they keep. So where a case has a batch to
spare, the two are compared again after that later input.
"""

import contextlib
import math
import random
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamagg.algebra import storage
from streamagg.algebra.aggregator import Aggregator
from streamagg.testing.laws.cases import Case, Record
from streamagg.testing.laws.terms import (
    BrokenLawError,
    Piece,
    Term,
    Terms,
    abridged,
    agree,
    guard,
    shown,
)

Reference: TypeAlias = Callable[[list[Record]], Any]
Pairs: TypeAlias = Iterator[tuple[Term, Term]]


def _repeatable(t: Terms, a: Piece) -> Pairs:
    yield t.state(a), Term(f"{t.state(a).text} again", t.state(a).compute)


def _result_leaves_the_state(t: Terms, a: Piece) -> Pairs:
    yield t.state(a), t.after(t.state(a), lambda state: t.call("result", state))


def _dump_leaves_the_state(t: Terms, a: Piece) -> Pairs:
    yield t.state(a), t.after(t.state(a), lambda state: t.call("dump", state))


def _reads_back(t: Terms, a: Piece) -> Pairs:
    for state in t.state(a), t.zero:
        yield state, t.stored(state)


def _neutral(t: Terms, a: Piece) -> Pairs:
    yield t.state(a), t.comb(t.zero, t.state(a))
    yield t.state(a), t.comb(t.state(a), t.zero)
    yield t.zero, t.comb(t.zero, t.zero)


def _comb_leaves_its_right(t: Terms, a: Piece, b: Piece) -> Pairs:
    yield t.state(b), t.after(t.state(b), lambda right: t.comb(t.state(a), right))


def _comb_shares_nothing(t: Terms, b: Piece, c: Piece) -> Pairs:
    """Sharing a part is lawful so long as nothing changes that part."""
    for left in t.zero, t.state(c):
        for use in (lambda s: t.comb(s, t.state(c))), (lambda s: t.seq(s, c)):
            yield t.state(b), _after_merge(t, left, t.state(b), use)


def _after_merge(t: Terms, left: Term, right: Term, use: Callable[[Term], Term]) -> Term:
    return t.after(right, lambda state: use(t.comb(left, state)))


def _commutative(t: Terms, a: Piece, b: Piece) -> Pairs:
    yield t.comb(t.state(a), t.state(b)), t.comb(t.state(b), t.state(a))


def _associative(t: Terms, *pieces: Piece) -> Pairs:
    a, b, c = map(t.state, pieces)
    yield t.comb(t.comb(a, b), c), t.comb(a, t.comb(b, c))


def _seq_agrees_with_comb(t: Terms, a: Piece, b: Piece) -> Pairs:
    yield t.seq(t.state(a), b), t.comb(t.state(a), t.state(b))


def _stands_in(t: Terms, a: Piece) -> Pairs:
    if half := len(a.batch) // 2:
        earlier = Piece(f"{a.name}[:{half}]", a.batch.take(slice(half)))
        later = Piece(f"{a.name}[{half}:]", a.batch.take(slice(half, None)))
        yield t.state(a), t.seq(t.state(earlier), later)


class _Law(NamedTuple):
    pairs: Callable[..., Pairs]
    batches: int
    fault: str
    advice: str
    later: bool = True  # whether to compare again after a later batch


KEEP_MORE = "Keep in the state all that a merge needs, and finish the work in `result`."
_LAWS = [
    _Law(
        _repeatable,
        1,
        "the same input gives different results",
        "Keep everything in the state, and use no clock and no random numbers.",
    ),
    _Law(
        _result_leaves_the_state,
        1,
        "`result` changes the state",
        "A table is read while it goes on merging, so work on a copy.",
    ),
    _Law(
        _dump_leaves_the_state,
        1,
        "`dump` changes the state",
        "A shard goes on merging after a checkpoint, so work on a copy.",
    ),
    _Law(
        _reads_back,
        1,
        "a stored state does not read back",
        "`load` must rebuild all of the state from what `dump` gave.",
    ),
    _Law(
        _neutral,
        1,
        "`zero` is not neutral",
        "The engine starts from zero() any number of times, so merging it must change nothing.",
    ),
    _Law(
        _comb_leaves_its_right,
        2,
        "`comb` changes its right side",
        "comb(a, b) may reuse a, and must leave b as it was.",
    ),
    _Law(
        _comb_shares_nothing,
        2,
        "`comb` keeps a part of its right side, which later input then changes",
        "Copy each set, list, dict or array that comb(a, b) takes from b, as in a[k] = set(b[k]).",
        later=False,
    ),
    _Law(
        _commutative,
        2,
        "`comb` is not commutative",
        "States merge in any order. To break a tie or keep an order, compare whole values, or keep "
        "`_partition` and `_offset` and sort.",
    ),
    _Law(_associative, 3, "`comb` is not associative", KEEP_MORE),
    _Law(_seq_agrees_with_comb, 2, "`seq` does not agree with `comb`", KEEP_MORE),
    _Law(
        _stands_in,
        1,
        "a state does not stand in for its input",
        "A batch may be cut anywhere, so the state must keep all that later input can need.",
    ),
]
_NOT_THE_REFERENCE = "The state drops something that the answer needs, or the reference is wrong."
ROUNDING = (
    "These differ only by rounding. To allow that, give the aggregator an `agrees(self, a, b)` "
    "method that calls `math.isclose`, or the Fold `agrees=math.isclose`."
)


class Laws:
    """Holds one aggregator to the laws, the plainest first."""

    def __init__(self, aggregator: Aggregator[Any], reference: Reference | None) -> None:
        self.terms, self._reference = Terms(aggregator), reference

    def check(self, case: Case) -> None:
        """Raises BrokenLawError."""
        t, results = self.terms, dict[str, Any]()
        for law in _LAWS:
            used, spare = case.pieces[: law.batches], case.pieces[law.batches :]
            if len(used) < law.batches:
                continue
            for pair in law.pairs(t, *used):
                for left, right in _now_and_later(t, pair, spare if law.later else ()):
                    self.compare(left, right, law.fault, law.advice, results)
        uncut = _balanced(t, [*map(t.state, case.partitions)])
        cut = _jumbled(t, case.pieces, random.Random(case.seed))
        fault = "different cuts of the input give different results"
        self.compare(uncut, cut, fault, KEEP_MORE, results)
        if self._reference is not None:
            with guard("reference", "the reference"):
                answer = self._reference(case.records())
            expected = "the reference", shown(answer, "the reference's result")
            for found in (uncut.text, results[uncut.text]), (cut.text, results[cut.text]):
                self.expect(found, expected, "it differs from the reference", _NOT_THE_REFERENCE)

    def compare(self, a: Term, b: Term, fault: str, advice: str, results: dict[str, Any]) -> None:
        """Raise unless two states' results agree. `results` keeps each by its term's text."""
        for term in a, b:
            if term.text not in results:
                results[term.text] = self.terms.result(term)
        try:
            self.expect((a.text, results[a.text]), (b.text, results[b.text]), fault, advice)
        except BrokenLawError as broken:
            # A result may magnify its state's rounding, as the variance of equal values does.
            with contextlib.suppress(BrokenLawError):
                x, y = map(self.terms.to_bytes, (a, b))
                broken.by_rounding |= x != y and _close(*map(storage.from_bytes, (x, y)))
            raise

    def expect(self, one: tuple[str, Any], other: tuple[str, Any], fault: str, advice: str) -> None:
        """Raise unless two results agree. Each comes with the words for what gave it."""
        (_, a), (_, b) = one, other
        with guard("agrees", f"agrees({abridged(a)}, {abridged(b)})"):
            if agree(self.terms.aggregator, a, b):
                return
        width = max(len(one[0]), len(other[0]))
        evidence = [f"{text:{width}} gives {abridged(result)}" for text, result in (one, other)]
        if by_rounding := nearly_equal(a, b):
            fault, advice = f"{fault}, though only by rounding", ROUNDING
        broken = BrokenLawError(fault, evidence, advice)
        broken.of_results, broken.by_rounding = True, by_rounding
        raise broken


def _now_and_later(t: Terms, pair: tuple[Term, Term], spare: Sequence[Piece]) -> Pairs:
    left, right = pair
    yield left, right
    for later in spare[:1]:
        yield t.seq(left, later), t.seq(right, later)
        yield t.comb(t.state(later), left), t.comb(t.state(later), right)


def _balanced(t: Terms, states: Sequence[Term]) -> Term:
    half = len(states) // 2
    return t.comb(_balanced(t, states[:half]), _balanced(t, states[half:])) if half else states[0]


def _jumbled(t: Terms, pieces: Sequence[Piece], choose: random.Random) -> Term:
    """The pieces merged in any order and any tree, with some of the merged states stored."""
    states = [*map(t.state, pieces)]
    while len(states) > 1:
        a, b = (states.pop(choose.randrange(len(states))) for _ in range(2))
        states.append(t.stored(t.comb(a, b)) if choose.random() < 0.3 else t.comb(a, b))
    return states[0]


def _close(a: Any, b: Any) -> bool:
    """Whether two stored states are the same but for the rounding of floats."""
    if isinstance(a, dict) and isinstance(b, dict):
        return list(a) == list(b) and all(_close(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_close, a, b))
    if not all(isinstance(each, float | np.generic | np.ndarray) for each in (a, b)):
        return repr(a) == repr(b)
    x, y = np.asarray(a), np.asarray(b)
    if x.dtype.kind == y.dtype.kind == "f" and x.shape == y.shape:
        return np.allclose(x, y, rtol=1e-12, atol=1e-12, equal_nan=True)
    return np.array_equal(x, y)


def nearly_equal(a: Any, b: Any) -> bool:
    """Whether they are spelt alike but for the last digits of floats."""
    ours, theirs = (re.split(r"(\d+\.\d+(?:e[-+]\d+)?)", repr(each)) for each in (a, b))
    floats = zip(map(float, ours[1::2]), map(float, theirs[1::2]), strict=True)
    return ours[::2] == theirs[::2] and all(math.isclose(x, y) for x, y in floats)
