"""`majority(f)`: Boyer and Moore's vote.

Votes for different values cancel in pairs. What is left is a *lead* of votes for one candidate.
A pair holds at most one vote for any value, so the candidate has at most (total + lead) / 2, and
every other value at most half. It has at least the votes *seen* for it since it took the lead.
"""

from typing import Any, Self

import numpy as np

from streamagg.aggregators import _majority
from streamagg.aggregators.builtin import Columnar
from streamagg.aggregators.scalars import read_scalars
from streamagg.algebra.states import States
from streamagg.columns._json_rows import json_objects
from streamagg.columns.arrays import Ints, expect, grown
from streamagg.columns.batch import Batch, Expression
from streamagg.columns.column import Column
from streamagg.columns.growing import GrowingColumn
from streamagg.columns.keys import _keys
from streamagg.columns.needs import Need


class _Votes(States):
    def __init__(self, field: Expression) -> None:
        self._field = field
        self._candidates = GrowingColumn()  # encoded as keys; null before the first vote
        self._tallies: Ints = np.zeros((0, 4), np.int64)  # lead, seen, total, and scratch space

    def grow(self, size: int) -> None:
        self._candidates.grow(size)
        self._tallies = grown(self._tallies, size)

    def _vote(self, groups: Ints, ballots: Column, weights: Ints | None) -> None:
        held = self._candidates.column
        changed, rows = _majority.vote(self._tallies, held, groups, ballots, weights)
        self._candidates.put(changed, ballots.take(rows))

    def seq(self, groups: Ints, batch: Batch) -> None:
        self._vote(*read_scalars(groups, batch, self._field), None)

    def comb(self, groups: Ints, other: Self) -> None:
        self._vote(groups, other._candidates.column, other._tallies)

    def results(self, groups: Ints) -> Column:
        lead, seen, total, _ = self._tallies[groups].T
        voted = np.flatnonzero(total)
        (candidates,) = _keys.decode(self._candidates.column.take(groups[voted]), 1)
        parts = {
            "candidate": Column.blank(len(groups)).replace(voted, candidates),
            "at_least": Column.of_numbers(seen),
            "at_most": Column.of_numbers((total + lead) // 2),
            "total": Column.of_numbers(total),
            "certain": Column.of_truths(2 * seen > total),
        }
        return json_objects(parts, len(groups))

    def dump(self, groups: Ints) -> Any:
        return [self._candidates.column.take(groups).dump(), self._tallies[groups, :3]]

    def load(self, stored: Any, size: int) -> None:
        candidates, tallies = Column.load(stored[0], size), expect(stored[1], np.int64, size, 3)
        if (tallies < 0).any():
            raise ValueError("a stored tally is negative")
        _keys.decode(candidates.take(tallies[:, 2] != 0), 1)
        self._candidates.extend(candidates)
        self._tallies = np.pad(tallies, [(0, 0), (0, 1)])

    @property
    def nbytes(self) -> int:
        return self._candidates.nbytes + self._tallies.nbytes


class Majority(Columnar[_Votes]):
    """The only value that can have more than half of the votes, with bounds on its count.

    It is the majority if `certain` is true. Otherwise it is only a candidate.
    """

    name = "majority"
    needs = (Need.SCALAR,)

    def states(self) -> _Votes:
        return _Votes(self.fields[0])

    def agrees(self, a: Any, b: Any) -> bool:
        """Bounds depend on the order of merging, so results agree if both can be true."""
        if a["total"] != b["total"]:
            return False
        ours, theirs = _keys.encode([Column.of([a["candidate"], b["candidate"]])], 2).to_list()
        if ours == theirs:
            return bool(max(a["at_least"], b["at_least"]) <= min(a["at_most"], b["at_most"]))
        return not (a["certain"] or b["certain"])
