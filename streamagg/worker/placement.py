"""What a worker should do, given the group's assignment and who is present.

Two owners do no harm, so nothing here waits for the group, and workers need not agree:

- The partitions of a member that is silent or leaving are dealt to the members that are staying.
- A shard is kept by its owner and its standbys. Any other worker that has it live goes on
  answering for it until all of those have it live too.
- The first of the live copies reports. Only the group's owner emits and checkpoints, or two
  emitters would resend each other's rows for ever.
"""

import zlib
from collections.abc import Mapping
from typing import NamedTuple

from streamagg.job.inputs import Inputs
from streamagg.worker.interfaces import Assignment
from streamagg.worker.presence import Presence


class Role(NamedTuple):
    """Of a worker's copy of a shard."""

    owns: bool = False
    reports: bool = False


class Placement:
    def __init__(self, me: Presence, heard: Mapping[str, Presence], assignment: Assignment) -> None:
        self.me, self._assignment = me, assignment
        self._present = {**heard, me.url: me}
        members = [self._present[url] for url in sorted(assignment) if url in self._present]
        self._staying = [each for each in members if each.working and not each.leaving]
        self._leaving = [each for each in self._present.values() if each.leaving]
        self._owners = {shard: url for url, share in assignment.items() for shard in share.shards}

    # Partitions

    def _inputs_of(self, url: str, inputs: Inputs) -> list[int]:
        """Several topics come and go with no rebalance, so their inputs are dealt in turn."""
        if not inputs.several:
            return self._assignment[url].partitions
        rank, members = sorted(self._assignment).index(url), len(self._assignment)
        return [number for number in inputs.live if number % members == rank]

    def own_inputs(self, inputs: Inputs) -> list[int]:
        return self._inputs_of(self.me.url, inputs)

    def inputs(self, inputs: Inputs) -> list[int]:
        """Those that this worker folds."""
        if self.me not in self._staying:
            return []
        absent = sorted(self._assignment.keys() - {each.url for each in self._staying})
        orphans = [number for url in absent for number in self._inputs_of(url, inputs)]
        dealt = orphans[self._staying.index(self.me) :: len(self._staying)]
        return sorted(self.own_inputs(inputs) + dealt)

    # Shards

    def _ranked(self, shard: int) -> list[Presence]:
        """The owner goes first. Then go those that have the shard live, so that few restore it."""

        def rank(each: Presence) -> tuple[bool, bool, int]:
            owns, luck = each.url == self._owners.get(shard), f"{shard} {each.url}".encode()
            return not owns, shard not in each.live, zlib.crc32(luck)

        return sorted(self._staying, key=rank)

    def holders(self, shard: int) -> list[Presence]:
        """The workers that have the shard live."""
        return [each for each in (*self._ranked(shard), *self._leaving) if shard in each.live]

    def readers(self, shard: int, table: str) -> list[str | None]:
        """Where to try to read, in order. None is this worker, which spares a hop."""
        urls = [each.url for each in self.holders(shard) if table not in each.lacks]
        if not urls and (owner := self._owners.get(shard)):
            urls = [owner]  # which waits for its restore, or says what is wrong
        others = [url for url in urls if url != self.me.url]
        return [None, *others] if self.me.url in urls or not others else [*others]

    def role(self, shard: int) -> Role | None:
        """None if this worker should have no copy."""
        ranked = self._ranked(shard)
        has_owner = bool(ranked) and ranked[0].url == self._owners.get(shard)
        standbys = max((each.standbys for each in ranked), default=0)
        keepers = ranked[: standbys + 1 if has_owner else standbys]
        relieved = keepers and all(shard in each.live for each in keepers)
        if self.me not in keepers and (relieved or shard not in self.me.live):
            return None
        return Role(has_owner and ranked[0] == self.me, self.holders(shard)[:1] == [self.me])

    # Other workers

    @property
    def is_relieved(self) -> bool:
        """Whether a worker that is leaving may go. Its successors may have joined after it left."""
        others = [each for each in self._present.values() if each.working and not each.leaving]
        return not others or self.me.live <= {shard for each in others for shard in each.live}

    def is_checkpoint_wanted(self, shard: int) -> bool:
        return any(shard in each.wants for each in self._present.values())

    def silent_since(self, before: "Placement") -> list[str]:
        members = (each.url for each in before._staying if each.url in self._assignment)
        return [url for url in members if url not in self._present]

    def lacking(self, table: str) -> list[str]:
        """The workers that lack the table with this id."""
        return sorted(url for url, each in self._present.items() if table in each.lacks)
