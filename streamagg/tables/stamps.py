"""Which rows have changed, and which of them have yet to be emitted.

A row that is removed keeps its group and its key for a while, and is stamped like any other change.
So whoever asks for the rows past a stamp also finds those that are gone.
"""

import uuid
from typing import NamedTuple

import numpy as np

from streamagg.columns.arrays import Ints, Mask, grown
from streamagg.tables.windows.window import FIRST

NEVER = -1  # before any merge
BLOCK_BITS = 10  # groups are summed up in blocks, so that a search passes over most


class Version(NamedTuple):
    """A moment in the life of one owner's copy of a shard."""

    merges: int
    first_open: int
    first_kept: int = FIRST


class Stamps:
    def __init__(self, size: int) -> None:
        self.id, self.merges, self._size = uuid.uuid4().hex, 0, size  # versions go by the id
        self._stamps = np.zeros(size, np.int64)  # the merge that last changed each group
        self._blocks = np.zeros(-(-size >> BLOCK_BITS), np.int64)  # and any group in each block
        self.unsent: Mask = np.ones(size, bool)  # changed since it was last emitted

    def stamp(self, groups: Ints, size: int) -> None:
        self.merges, self._size = self.merges + 1, size
        self._stamps, self.unsent = grown(self._stamps, size), grown(self.unsent, size)
        self._blocks = grown(self._blocks, -(-size >> BLOCK_BITS))
        self.unsent[groups] = True
        self._stamps[groups] = self._blocks[groups >> BLOCK_BITS] = self.merges

    def since(self, merges: int) -> Ints:
        """The groups that have changed, in order."""
        blocks = np.flatnonzero(self._blocks > merges)
        if 8 * len(blocks) > len(self._blocks):
            return np.flatnonzero(self.mask_since(merges))
        groups = groups_in(blocks, self._size)
        return groups[self._stamps[groups] > merges]

    def mask_since(self, merges: int) -> Mask:
        return self._stamps[: self._size] > merges

    def keep(self, groups: Ints) -> None:
        """These groups are numbered again from 0, and the others are forgotten."""
        self._stamps, self.unsent = self._stamps[groups], self.unsent[groups]
        self._size = len(groups)
        self._blocks = np.maximum.reduceat(self._stamps, np.arange(0, self._size, 1 << BLOCK_BITS))

    def disown_versions(self) -> None:
        """Removed rows have been forgotten, so no earlier version can be brought up to date."""
        self.id = uuid.uuid4().hex


def groups_in(blocks: Ints, size: int) -> Ints:
    width = min(size, 1 << BLOCK_BITS)
    groups = ((blocks << BLOCK_BITS)[:, None] + np.arange(width)).ravel()
    return groups[: groups.searchsorted(size)]
