"""States that are hash tables, and that travel as flat arrays."""

from abc import abstractmethod
from typing import Any, Self, TypeAlias

import numpy as np

from streamagg.algebra.states import States
from streamagg.columns.arrays import Ints
from streamagg.columns.column import Column

Packed: TypeAlias = list[Any]  # of arrays and columns; the first has a row for each group


class PackedStates(States):
    """Most loaded states are only merged into others, so their own tables are built on demand.

    `load` checks what was stored and gives it to `_hold`. `seq` and `results` first `_unpack`.
    """

    _held: Packed | None = None

    @abstractmethod
    def _pack(self, groups: Ints) -> Packed: ...

    @abstractmethod
    def _merge(self, groups: Ints, packed: Packed) -> None: ...

    def _hold(self, packed: Packed) -> None:
        self.grow(len(packed[0]))
        self._held = packed

    def _unpack(self) -> None:
        if held := self._held:
            self._held = None
            self._merge(np.arange(len(held[0])), held)

    def _packed(self, size: int) -> Packed:
        if self._held and len(self._held[0]) == size:
            return self._held
        self._unpack()
        return self._pack(np.arange(size))

    def comb(self, groups: Ints, other: Self) -> None:
        self._unpack()
        self._merge(groups, other._packed(len(groups)))

    def dump(self, groups: Ints) -> Any:
        self._unpack()
        return [part.dump() if isinstance(part, Column) else part for part in self._pack(groups)]

    @property
    def nbytes(self) -> int:
        """Of what is held packed. A subclass adds its tables."""
        return sum(part.nbytes for part in self._held or [])
