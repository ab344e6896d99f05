"""The minimum spanning forest of a graph that arrives edge by edge.

Edges are totally ordered: by weight, then topic, partition and offset. So there is one least
forest, and an edge that it leaves out can be forgotten, since no later edge brings it back. Edges
of one record come in one batch, and nothing here reorders them, so the earlier one wins.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamagg.aggregators import _forest
from streamagg.aggregators.builtin import Builtin
from streamagg.aggregators.input_order import InputOrder
from streamagg.aggregators.outliers import nearest
from streamagg.columns import decimals
from streamagg.columns.arrays import Ints, expect, grown
from streamagg.columns.batch import Batch
from streamagg.columns.column import BAD, BIG, INT, NULL, Column
from streamagg.columns.keys import _keys
from streamagg.columns.keys._index import KeyIndex
from streamagg.columns.needs import Need, meet

_FEW_VERTICES = 128  # an index of fewer would be most of their state, and is quick to make again
_BACKLOG_A_VERTEX = 2  # edges that may wait
_PIECE_OVERHEAD = 32  # the edges that would fit in the memory of a piece's Python objects
_IDS_A_VERTEX = 8
_STRIDE = 1 << 15  # rows numbered at a time, so that later ones find their vertices known
_NO_KEYS = Column.blank(0)
_NO_IDS = np.empty(0, np.int32)


@dataclass(frozen=True, slots=True, eq=False)
class _Edges:
    """Some edges, in arrays that keep no batch alive. Only `InputOrder` ever changes one."""

    ends: NDArray[np.int32]  # two vertex numbers for each edge
    weights: Column
    partitions: Ints
    offsets: Ints

    @staticmethod
    def joined(pieces: Sequence["_Edges"]) -> "_Edges":
        if len(pieces) == 1:
            return pieces[0]
        return _Edges(
            np.concatenate([piece.ends for piece in pieces]),
            Column.with_heaps_joined([piece.weights for piece in pieces]),
            np.concatenate([piece.partitions for piece in pieces]),
            np.concatenate([piece.offsets for piece in pieces]),
        )

    def __len__(self) -> int:
        return len(self.ends)

    def take(self, rows: Ints) -> "_Edges":
        weights = self.weights.take(rows).compact()
        return _Edges(self.ends.take(rows, 0), weights, self.partitions[rows], self.offsets[rows])

    def lightest_first(self) -> Ints:
        return _forest.sort_order(_ranks(self.weights), self.partitions, self.offsets)


_NO_EDGES = _Edges(
    np.empty((0, 2), np.int32), Column.blank(0), np.empty(0, np.int64), np.empty(0, np.int64)
)


class _Vertices:
    """Numbers vertices 0, 1, 2... as they first appear."""

    __slots__ = ("_by_id", "_index", "keys")

    def __init__(self) -> None:
        self.keys = _NO_KEYS
        self._index: KeyIndex | None = None
        self._by_id = _NO_IDS  # one more than the number of each small integer, or 0

    def __len__(self) -> int:
        return len(self.keys)

    def values(self) -> Column:
        return _keys.decode(self.keys, 1)[0]

    def number(self, values: Column) -> NDArray[np.integer[Any]]:
        """Vertices are often dense integers, and an array finds those far faster than a hash."""
        ids = values.cells
        dense = self._index is not None and (values.kinds == INT).all()
        if not dense or (greatest := int(ids.view(np.uint64).max())) >= _IDS_A_VERTEX * len(self):
            return self.number_keys(_encode(values))
        self._by_id = grown(self._by_id, greatest + 1)
        numbers = self._by_id.take(ids) - 1
        if len(new := np.flatnonzero(numbers < 0)):
            numbers[new] = self.number_keys(_encode(values.take(new)))
            self._by_id[ids[new]] = numbers[new] + 1
        return numbers

    def number_keys(self, keys: Column) -> Ints:
        index = self._index
        if index is None:
            index = KeyIndex()
            index.add(self.keys)
        numbers = index.add(keys)
        if len(index) > _FEW_VERTICES:
            self._index, self.keys = index, index.keys
        elif len(index) > len(self):
            self.keys = _copied(index.keys)
        return numbers


class Graph:
    """Every vertex so far, and pieces of edges: the forest as last settled, then those since.

    Settling costs as much as the whole forest, so edges wait until there are enough to pay for it.
    """

    __slots__ = ("_backlog", "_routes", "order", "pieces", "vertices")

    def __init__(self) -> None:
        self.vertices = _Vertices()
        self.pieces: list[_Edges] = []
        self.order = InputOrder()
        self._backlog = 0
        self._routes: _forest.Routes | None = None  # of some earlier forest

    def partitions(self) -> list[Ints]:
        return [piece.partitions for piece in self.pieces]

    def add(self, edges: _Edges) -> None:
        if self._routes:
            edges = edges.take(self._routes.useful(edges.ends, edges.weights.to_floats()))
        if not len(edges):
            return
        self.pieces.append(edges)
        self._backlog += len(edges) + _PIECE_OVERHEAD
        if self._backlog > _BACKLOG_A_VERTEX * (vertices := len(self.vertices)):
            forest = self.settle()  # which leaves it lightest first
            if vertices > _FEW_VERTICES:
                self._routes = _forest.Routes(forest.ends, forest.weights.to_floats(), vertices)

    def settle(self) -> _Edges:
        """Drop every edge that is not in the forest, and return the rest."""
        if self._backlog:
            edges = _Edges.joined(self.pieces)
            kept = _forest.spanning(edges.ends, edges.lightest_first(), len(self.vertices))
            self.pieces, self._backlog = [edges.take(kept)], 0
        return self.pieces[0] if self.pieces else _NO_EDGES


class Forest(Builtin[Graph]):
    """The minimum spanning forest: its weight, its edges, and how many vertices and components."""

    name = "msf"
    needs = (Need.SCALAR, Need.SCALAR, Need.NUMBER)
    orders_rows = True

    def __init__(self, u: str, v: str, weight: str) -> None:
        super().__init__(u, v, weight)

    def zero(self) -> Graph:
        return Graph()

    def seq(self, state: Graph, batch: Batch) -> Graph:
        u, v, weights = map(batch.read, self.fields, self.needs)
        weights = decimals.nearest(weights)
        whole = (u.kinds != NULL) & (v.kinds != NULL) & (weights.kinds != NULL)
        if not whole.all():
            return self.seq(state, batch.take(whole))
        partitions = state.order.of(batch, *state.partitions())
        for start in range(0, len(batch), _STRIDE):
            rows = slice(start, start + _STRIDE)
            numbers = [state.vertices.number(end.take(rows)) for end in (u, v)]
            ends = np.stack(numbers, axis=1, dtype=np.int32)
            places = partitions[rows].copy(), batch.offsets[rows].copy()
            state.add(_Edges(ends, _copied(weights.take(rows)), *places))
        return state

    def comb(self, a: Graph, b: Graph) -> Graph:
        numbers = a.vertices.number_keys(b.vertices.keys).astype(np.int32)
        if b.pieces:
            edges = _Edges.joined(b.pieces)
            partitions = a.order.adopt(b.order, edges.partitions, *a.partitions())
            a.add(replace(edges, ends=numbers.take(edges.ends), partitions=partitions))
        return a

    def result(self, state: Graph) -> dict[str, Any]:
        forest, vertices = state.settle(), state.vertices.values()
        order = forest.lightest_first()
        us, vs = (decimals.as_floats(vertices.take(end)).to_list() for end in forest.ends[order].T)
        weights = forest.weights.take(order).to_list()
        return {
            "weight": _total(weights),
            "vertices": len(vertices),
            "components": len(vertices) - len(forest),
            "edges": list(map(list, zip(us, vs, weights, strict=True))),
        }

    def least_bytes(self, state: Graph) -> int:
        return len("[0,1,0],") * len(state.settle())

    def dump(self, state: Graph) -> list[Any]:
        """[vertices, ends, weights, partitions, offsets], the last four with a row for each edge.

        Vertices and weights are columns of their values. `ends` is pairs of int32 rows of
        `vertices`. Partitions and offsets are int64. The topics follow, if there are several.
        """
        forest, vertices = state.settle(), state.vertices.values().dump()
        places = [forest.partitions.copy(), forest.offsets, *state.order.dump()]
        return [vertices, forest.ends, forest.weights.dump(), *places]

    def load(self, stored: Any) -> Graph:
        try:
            vertices, ends, weights, partitions, offsets, *topics = stored
            keys = _encode(_load_column(vertices, Need.SCALAR))
            weights = _load_column(weights, Need.NUMBER)
        except (TypeError, OverflowError) as error:
            raise _damaged(str(error)) from error
        size = len(weights)
        edges = _Edges(
            expect(ends, np.int32, size, 2),
            weights,
            expect(partitions, np.int64, size).copy(),
            expect(offsets, np.int64, size),
        )
        state = Graph()
        state.order.load(topics, edges.partitions)
        state.vertices.number_keys(keys)
        if len(state.vertices) != len(keys):
            raise _damaged("a vertex comes twice")
        if size and not 0 <= ends.min() <= ends.max() < len(keys):
            raise _damaged("an edge ends at no vertex")
        if len(_forest.spanning(ends, np.arange(size), len(keys))) < size:
            raise _damaged("its edges make a cycle")
        state.pieces = [edges]
        return state


def _encode(vertices: Column) -> Column:
    return _keys.encode([vertices], len(vertices))


def _copied(column: Column) -> Column:
    """A column that shares no memory with this one."""
    return Column(column.kinds.copy(), column.cells, column.heap).compact()


def _ranks(weights: Column) -> Ints:
    """Integers that compare exactly as the weights do."""
    if (weights.kinds == INT).all():
        return weights.cells
    floats = weights.to_floats()
    if BIG in weights.kinds or (np.abs(floats[weights.kinds == INT]) >= 2**53).any():
        return np.unique(np.array(weights.to_list(), object), return_inverse=True)[1]
    bits = floats.view(np.int64)  # a sign, then a magnitude that orders as an integer
    return np.subtract(np.iinfo(np.int64).min, bits, out=bits.copy(), where=bits < 0)


def _total(weights: list[Any]) -> int | float:
    """The exact sum of integers. With any float among them, that sum rounded once."""
    integers: list[int] = [weight for weight in weights if type(weight) is int]
    whole = sum(integers)
    if len(integers) == len(weights):
        return whole
    floats = [weight for weight in weights if type(weight) is float]
    if abs(whole) <= 2**53:
        with suppress(OverflowError):  # a sum on the way may overflow though the last does not
            return math.fsum([whole, *floats])
    return nearest(sum(map(Fraction, floats), Fraction(whole)))


def _load_column(stored: Any, need: Need) -> Column:
    column = meet(need, Column.load(stored))
    if NULL in column.kinds or BAD in column.kinds:
        raise _damaged(f"a value is not {need.value}")
    return column


def _damaged(cause: str) -> ValueError:
    return ValueError(f"a stored forest is damaged: {cause}")
