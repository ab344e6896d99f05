"""A user's aggregator that is written as NumPy arithmetic, and so runs on all keys at once."""

import io
import math
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from streamagg.algebra._pairing import pair_up
from streamagg.algebra.aggregator import Aggregator
from streamagg.algebra.failures import UserCode, blaming, first_failing
from streamagg.algebra.layout import Layout, Parts
from streamagg.algebra.states import States
from streamagg.columns._json_rows import json_arrays, json_objects
from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Batch
from streamagg.columns.column import Column
from streamagg.columns.decimals import with_decimals
from streamagg.columns.unfit import brief

_BAD_CAST = (
    "a cast of a null, or of too large a number, to an integer. Do not cast with astype: "
    "whole floats are taken as integers"
)


class Elementwise(Aggregator[Any]):
    """An aggregator whose state is a few numbers, and whose methods take the states of many keys.

    `zero` gives a number or a tuple of them, and so settles the state's form and types. `lift`,
    `comb` and `result` see that form with an array in the place of each number. Row i of what they
    give must depend on row i alone of what they get.
    """

    @abstractmethod
    def lift(self, batch: Batch) -> Any:
        """The state of each record by itself. One that a null makes NaN is left out."""

    def seq(self, state: Any, batch: Batch) -> Any:
        """Follows from `lift` and `comb`. It is for calls by hand; a table never uses it."""
        states = ElementwiseStates(self)
        rows = [np.array([member]) for member in states.layout.members("seq", state)]
        states.parts, states.size = states.layout.merged(states.layout.state(rows), 1), 1
        states.seq(np.zeros(len(batch), np.int64), batch)
        return states.layout.state([part[0] for part in states.parts])

    def agrees(self, a: Any, b: Any) -> bool:
        """Floats need only be close, since their rounding depends on the order of merging."""
        return _close(a, b)


def _close(a: Any, b: Any) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_close(a[name], b[name]) for name in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_close, a, b))
    if {type(a), type(b)} in ({float}, {float, int}):
        return math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12)
    return bool(a == b)


class ElementwiseStates(States):
    """Rows of one group merge in pairs, round after round, with one `comb` for each round."""

    def __init__(self, aggregator: Elementwise) -> None:
        self._aggregator = aggregator
        with blaming(aggregator, "zero"):
            self.layout = Layout(type(aggregator).__name__, aggregator.zero())
        self.parts, self.size = self.layout.blank(0), 0

    def grow(self, size: int) -> None:
        if size > (room := len(self.parts[0])):
            more = self.layout.blank(max(size - room, room))
            self.parts = [np.concatenate(pair) for pair in zip(self.parts, more, strict=True)]
        self.size = max(self.size, size)

    @classmethod
    def lifted(cls, aggregator: Elementwise, batch: Batch) -> Self:
        """A state for each row. Only here can a record be rejected."""
        states = cls(aggregator)
        if not len(batch):
            return states
        states.size = len(batch)
        state, miscast = states._lift(batch)
        states.parts, nans = states.layout.lifted(state, len(batch))
        if nans is not None:
            doubtful = batch.take(nans)
            states._lift(doubtful)  # to learn which fields it reads
            if not doubtful.has_nulls().all():
                raise states.layout.rejection("NaN, though it read no null")
            if miscast:  # which does no harm in a record that is left out
                miscast = not nans.all() and states._lift(batch.take(~nans))[1]
        if miscast:
            raise states.layout.rejection(_BAD_CAST)
        return states

    def _lift(self, batch: Batch) -> tuple[Any, bool]:
        """What `lift` gave, and whether it cast a float to an integer that cannot hold it."""
        log = io.StringIO()  # only NumPy's log tells a cast from arithmetic that gives NaN
        with UserCode(), np.errstate(all="ignore", invalid="log", call=log):
            return self._aggregator.lift(batch), "in cast" in log.getvalue()

    def seq(self, groups: Ints, batch: Batch) -> None:
        self.comb(groups, self.lifted(self._aggregator, batch))

    def comb(self, groups: Ints, other: Self) -> None:
        self._merge(groups, [part[: len(groups)].copy() for part in other.parts])

    def comb_shared(self, groups: Ints, other: Self, theirs: Ints) -> bool:
        self._merge(groups, _take(other.parts, theirs))
        return True

    def _merge(self, groups: Ints, parts: Parts) -> None:
        """The parts are used up."""
        if not len(groups):
            return
        rounds, firsts = pair_up(np.ascontiguousarray(groups), self.size)
        with np.errstate(all="ignore"):
            for lefts, rights in rounds:
                self._merge_rows(parts, lefts, _take(parts, rights), groups)
            if rounds:
                groups, parts = groups.take(firsts), _take(parts, firsts)
            self._merge_rows(self.parts, groups, parts, None)

    def _merge_rows(self, parts: Parts, rows: Ints, others: Parts, groups: Ints | None) -> None:
        """The parts have a row for each of the `groups`, or else are our own."""

        def merged(some: slice) -> Parts:
            a, b = _take(parts, rows[some]), [other[some] for other in others]
            state = self._aggregator.comb(self.layout.lent(a), self.layout.lent(b))
            return self.layout.merged(state, len(a[0]))

        def group() -> int | None:
            if (row := first_failing(len(rows), merged)) is None:
                return None
            return int(rows[row] if groups is None else groups[rows[row]])

        with blaming(self._aggregator, "comb", self, group):
            news = merged(slice(None))
        for index, new in enumerate(news):
            if new.dtype.hasobject:
                parts[index] = parts[index].astype(object, copy=False)
            parts[index][rows] = new

    def results(self, groups: Ints) -> Column:
        if not len(groups):
            return Column.blank(0)
        with blaming(self._aggregator, "result"), np.errstate(all="ignore"):
            state = self.layout.lent(_take(self.parts, groups))
            return _column(self._aggregator.result(state), len(groups))

    def dump(self, groups: Ints) -> Any:
        return self.layout.dump(_take(self.parts, groups))

    def load(self, stored: Any, size: int) -> None:
        self.parts, self.size = self.layout.load(stored, size), size

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)


def _take(parts: Parts, rows: Ints) -> Parts:
    return [part.take(rows, axis=0) for part in parts]


def _column(result: Any, size: int) -> Column:
    """What is not a finite number is null, as JSON has no other word for it."""
    if isinstance(result, tuple) and hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, dict):
        return json_objects({str(k): _column(v, size) for k, v in result.items()}, size)
    if isinstance(result, tuple | list):
        return json_arrays([_column(member, size) for member in result], size)
    if not isinstance(result, np.ndarray) or result.shape[:1] != (size,):
        found = f"the shape {result.shape}" if isinstance(result, np.ndarray) else brief(result)
        raise ValueError(f"it gave {found}, and not an array with a row for each of {size} states")
    if result.ndim == 1 and not isinstance(result, np.ma.MaskedArray):
        result = np.asarray(result)
        if result.dtype.kind == "b":
            return Column.of_truths(result)
        if result.dtype.kind == "i":
            return Column.of_numbers(result.astype(np.int64))
        if result.dtype.kind == "f":
            return Column.of_numbers(result.astype(np.float64), np.isfinite(result))
    values = result.tolist()
    return with_decimals([None if type(v) is float and not math.isfinite(v) else v for v in values])
