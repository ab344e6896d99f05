"""What the built-in aggregators share."""

import copy
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from streamagg.algebra.aggregator import Aggregator, State
from streamagg.algebra.failures import blaming
from streamagg.algebra.objects import ObjectStates
from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Batch, Expression, Operand
from streamagg.columns.needs import Need
from streamagg.columns.types import Type
from streamagg.expressions.building import parse_value
from streamagg.expressions.scope import Scope

_States = TypeVar("_States", bound=States)
_ONLY = np.zeros(1, np.int64)


class Builtin(Aggregator[State]):
    """An aggregator that says what it needs of each argument, and never fails on such input.

    So a table can reject unfit records first, and then fold straight into its own states.
    """

    name: ClassVar[str]
    needs: ClassVar[tuple[Need, ...]]
    gives: ClassVar[Type] = Type.ANY
    quotes_name_fields: ClassVar[bool] = True
    orders_rows: ClassVar[bool] = False  # it reads their times, partitions or offsets

    def __init__(self, *fields: str | Expression) -> None:
        self._given, self.fields = fields, tuple(map(parse_value, fields))

    def in_scope(self, scope: Scope) -> Self:
        """A copy that reads its arguments with a table's zone and lookups."""
        bound = copy.copy(self)
        bound.fields = tuple(parse_value(field, scope) for field in self._given)
        return bound

    @property
    def operands(self) -> list[Operand]:
        return list(zip(self.fields, self.needs, strict=False))

    @property
    def type(self) -> Type:
        """Of its results."""
        return self.gives

    def states(self) -> States:
        """An empty home for the states of a table's keys."""
        return _Objects(self)

    def least_bytes(self, state: State) -> int:
        """No more than what the state's result takes as JSON."""
        return 0

    def describe(self) -> str:
        return f"{self.name}({', '.join(map(str, self.fields))})"

    __repr__ = describe


class _Objects(ObjectStates[State]):
    _aggregator: Builtin[State]

    def seq(self, groups: Ints, batch: Batch) -> None:
        with blaming(self._aggregator, "seq"):  # a table's own states are changing: no going back
            super().seq(groups, batch)

    def _results(self, states: list[State]) -> Iterator[Any]:
        return map(self._aggregator.result, states)  # which have no sets to look for

    def _load(self, stored: list[Any]) -> list[State]:
        return [*map(self._aggregator.load, stored)]  # only damage fails it, so no code is blamed

    def least_bytes(self, groups: Ints) -> Ints:
        return np.array([*map(self._aggregator.least_bytes, self._states(groups))], np.int64)


class Columnar(Builtin[_States]):
    """A built-in that keeps the states of all keys in arrays. Its own state is one key's worth."""

    def __init__(self, field: str) -> None:
        super().__init__(field)

    @abstractmethod
    def states(self) -> _States: ...

    def zero(self) -> _States:
        state = self.states()
        state.grow(1)
        return state

    def seq(self, state: _States, batch: Batch) -> _States:
        state.seq(np.zeros(len(batch), np.int64), batch)
        return state

    def comb(self, a: _States, b: _States) -> _States:
        a.comb(_ONLY, b)
        return a

    def result(self, state: _States) -> Any:
        return state.results(_ONLY).to_list()[0]

    def dump(self, state: _States) -> Any:
        return state.dump(_ONLY)

    def load(self, stored: Any) -> _States:
        state = self.states()
        state.load(stored, 1)
        return state
