"""The order of records that tie: by topic name, then partition, then offset."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Batch

_PARTITION_BITS = 32


class InputOrder:
    """Gives each partition of each topic an integer that sorts as the two do.

    It is `rank << 32 | partition`, where `rank` is the topic's among those that this state has
    met. With one topic it is the partition itself, and no name is kept.

    A new name changes the ranks after it. So a method that may meet one takes `held`: every array
    of such integers that the state has. It renumbers them in place, and keeps their order.
    """

    __slots__ = ("topics",)

    def __init__(self) -> None:
        self.topics: tuple[str, ...] = ()

    def of(self, batch: Batch, *held: Ints) -> Ints:
        """The integer of each row."""
        if (topic := batch.rival_topic) is None:
            return batch.partitions
        self._admit([topic], held)
        return batch.partitions | self.topics.index(topic) << _PARTITION_BITS

    def adopt(self, other: "InputOrder", theirs: Ints, *held: Ints) -> Ints:
        """Another state's integers, as ours."""
        if not other.topics:
            return theirs
        self._admit(other.topics, held)
        return self._renumbered(theirs, other.topics)

    def _admit(self, topics: Sequence[str], held: Sequence[Ints]) -> None:
        before = self.topics
        if set(topics).issubset(before):
            return
        self.topics = tuple(sorted({*before, *topics}))
        if before != self.topics[: len(before)]:
            for places in held:
                places[:] = self._renumbered(places, before)

    def _renumbered(self, places: Ints, topics: Sequence[str]) -> Ints:
        ranks = {topic: rank for rank, topic in enumerate(self.topics)}
        moves = np.array([ranks[topic] - rank for rank, topic in enumerate(topics)], np.int64)
        renumbered: Ints = places + (moves[places >> _PARTITION_BITS] << _PARTITION_BITS)
        return renumbered

    def dump(self) -> list[list[str]]:
        """What to add to the end of a stored state's parts. With one topic, that is nothing."""
        return [list(self.topics)] if self.topics else []

    @staticmethod
    def split(stored: Any, count: int) -> tuple[list[Any], list[Any]]:
        """A stored state's own `count` parts, and what `dump` added to them."""
        if not isinstance(stored, list) or len(stored) < count:
            raise ValueError(f"expected a stored state of {count} parts")
        return stored[:count], stored[count:]

    def load(self, stored: Sequence[Any], held: Ints) -> None:
        """Become what `dump` gave. Raises ValueError unless that fits the integers `held`."""
        match stored:
            case []:
                return
            case [[*topics]] if (
                all(isinstance(topic, str) for topic in topics)
                and topics == sorted(set(topics))
                and ((held >= 0) & (held >> _PARTITION_BITS < len(topics))).all()
            ):
                self.topics = tuple(topics)
            case _:
                raise ValueError("a stored list of topics is damaged")
