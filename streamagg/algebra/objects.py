"""The states of any aggregator, as a Python object for each key."""

import copy
import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Generic, Self

import numpy as np

from streamagg.algebra import storage
from streamagg.algebra._plain import in_order
from streamagg.algebra._stacks import Stacks
from streamagg.algebra.aggregator import Aggregator, Fold, State
from streamagg.algebra.failures import UserCode, blaming, first_failing
from streamagg.algebra.states import States
from streamagg.algebra.weighing import weigh
from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Batch
from streamagg.columns.column import Column
from streamagg.columns.decimals import with_decimals
from streamagg.columns.grouping import grouped


class ObjectStates(States, Generic[State]):
    def __init__(self, aggregator: Aggregator[State]) -> None:
        self._aggregator, self._stacks = aggregator, Stacks()
        self._queue: deque[tuple[Ints, Stacks]] = deque()  # not yet merged
        self._weight = self._changes = 0  # when it was last weighed, and since
        self._comb: Callable[[State, State], State] = aggregator.comb
        if isinstance(aggregator, Fold) and self._inherits(Fold.comb):
            self._comb = aggregator._comb

    def _inherits(self, method: Callable[..., Any]) -> bool:
        """If so, what that method does is known, and its call can be saved."""
        return getattr(getattr(self._aggregator, method.__name__), "__func__", None) is method

    def grow(self, size: int) -> None:
        self._stacks.grow(size)

    def seq(self, groups: Ints, batch: Batch) -> None:
        self.merge_queued()
        self._changes += len(groups)
        aggregator, groups = self._aggregator, np.ascontiguousarray(groups)
        if isinstance(aggregator, Fold) and self._inherits(Fold.seq):
            with UserCode():
                zero = _copier(aggregator._zero) if self._inherits(Fold.zero) else aggregator.zero
                self._stacks.seq(groups, aggregator._inputs(batch), zero, aggregator._seq)
        else:
            groups, batches = grouped(groups, batch)
            with UserCode():
                self._stacks.seq(groups, batches, aggregator.zero, aggregator.seq)

    def comb(self, groups: Ints, other: Self) -> None:
        """The other's states become ours, so it must not be used again."""
        self.merge_queued()
        other.merge_queued()
        self._changes += len(groups)
        with self._blaming_comb():
            self._stacks.comb(np.ascontiguousarray(groups), other._stacks, self._comb)

    def enqueue(self, groups: Ints, other: Self) -> None:
        """As `comb`, but the aggregator's code runs later, so this cannot fail."""
        other.merge_queued()
        self._changes += len(groups)
        self._queue.append((np.ascontiguousarray(groups), other._stacks))

    def merge_queued(self) -> None:
        """This changes no result."""
        while self._queue:
            with self._blaming_comb():
                self._stacks.comb(*self._queue[0], self._comb)
            self._queue.popleft()

    def _blaming_comb(self) -> AbstractContextManager[None]:
        return blaming(self._aggregator, "comb", self, lambda: self._stacks.merging)

    def _blaming(
        self, method: str, groups: Ints, attempt: Callable[[slice], object]
    ) -> AbstractContextManager[None]:
        """For a method that changes no state, so that it can be called again to find the group."""

        def group() -> int | None:
            row = first_failing(len(groups), attempt)
            return None if row is None else int(groups[row])

        return blaming(self._aggregator, method, self, group)

    def _states(self, groups: Ints) -> list[State]:
        self.merge_queued()
        groups = np.ascontiguousarray(groups)
        with self._blaming_comb():
            self._stacks.settle(groups, self._comb)
        with blaming(self._aggregator, "zero"):
            return self._stacks.states(groups, self._aggregator.zero)

    def results(self, groups: Ints) -> Column:
        with blaming(self._aggregator, "result"):
            return with_decimals([*self._results(self._states(groups))])

    def _results(self, states: list[State]) -> Iterator[Any]:
        return map(in_order, map(self._aggregator.result, states))

    def dump(self, groups: Ints) -> Any:
        states, dump = self._states(groups), self._aggregator.dump
        if self._inherits(Aggregator.dump):
            return states
        with self._blaming("dump", groups, lambda part: [*map(dump, states[part])]):
            return [*map(dump, states)]

    def stored(self, groups: Ints) -> bytes:
        """If a state cannot be stored, the error says whose it is."""
        dumps = self.dump(groups)
        with self._blaming("dump", groups, lambda part: storage.to_bytes(dumps[part])):
            return storage.to_bytes(dumps)

    def copy(self, groups: Ints) -> Any:
        stored = self.stored(groups)
        with blaming(self._aggregator, "load", self):
            return storage.from_bytes(stored)

    def clear(self, groups: Ints) -> None:
        """Make these states zero again."""
        self.merge_queued()
        self._changes += len(groups)
        self._stacks.clear(np.ascontiguousarray(groups))

    def take_over(self, other: Self, groups: Ints) -> None:
        other.merge_queued()
        self._stacks = other._stacks.only(np.ascontiguousarray(groups))
        self._changes += len(groups)

    def load(self, stored: Any, size: int) -> None:
        if not isinstance(stored, list) or len(stored) != size:
            raise ValueError(f"expected {size} stored states")
        self._stacks = Stacks([*stored] if self._inherits(Aggregator.load) else self._load(stored))
        self._changes += size

    def _load(self, stored: list[Any]) -> list[State]:
        states: list[State] = []
        with blaming(self._aggregator, "load", self, states.__len__):
            states += map(self._aggregator.load, stored)
        return states

    @property
    def nbytes(self) -> int:
        if 16 * self._changes > len(self._stacks):
            every = self._stacks, *(queued for _, queued in self._queue)
            self._weight, self._changes = sum(map(weigh, every)), 0
        return self._weight


def _copier(zero: Any) -> Callable[[], Any]:
    """The cheapest call that does what `deepcopy` would."""
    if copy.deepcopy(zero) is zero:
        return itertools.repeat(zero).__next__
    if type(zero) in (list, set, dict, Counter):
        members = (*zero, *zero.values()) if isinstance(zero, dict) else tuple(zero)
        if copy.deepcopy(members) is members:
            return zero.copy  # type: ignore[no-any-return]
    if type(zero) is np.ndarray and not zero.dtype.hasobject:
        return partial(zero.copy, "K")
    return partial(copy.deepcopy, zero)
