"""Positions in a topic, or in several."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from streamagg.errors import UnavailableError, UsageError

EARLIEST, LATEST = -2, -1  # in place of a time, when asking for offsets

_ENTRY = re.compile(r"(?:([A-Za-z0-9._-]{1,249}(?:~\d{1,9})?):)?(\d{1,9}):(\d{1,19})")


def label(topic: str, partition: int) -> str:
    """What a partition is called in a job of several topics."""
    return f"{topic}:{partition}"


@functools.lru_cache(1 << 14)
def unlabelled(partition: int | str) -> tuple[str, int]:
    """Its topic, which is empty if it names none, and its number."""
    topic, _, number = str(partition).rpartition(":")
    return topic, int(number)


class Position(Mapping[Any, int]):
    """The next offset of each partition. As text it is one word, such as `0:120,1:98`.

    In a job of several topics, a topic's name goes before its first partition, as in
    `eu:0:120,1:98,us:0:7`, and the keys are texts such as `"eu:1"`.
    """

    def __init__(self, offsets: Mapping[Any, int] | str = "") -> None:
        if isinstance(offsets, str):
            offsets = dict(_parse(offsets))
        self._offsets = {key: offsets[key] for key in sorted(offsets, key=unlabelled)}

    def __getitem__(self, partition: int | str) -> int:
        return self._offsets[partition]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)

    def __str__(self) -> str:
        entries, before = [], ""
        for key, offset in self._offsets.items():
            topic, partition = unlabelled(key)
            entries.append(f"{partition if topic == before else key}:{offset}")
            before = topic
        return ",".join(entries)

    def __repr__(self) -> str:
        return f"Position('{self}')"

    def __or__(self, other: "Position") -> "Position":
        """The least position that covers both."""
        return Position({p: max(self.get(p, 0), other.get(p, 0)) for p in {*self, *other}})

    def in_topic(self, topic: str) -> "Position":
        """A position in one topic, such as a producer's, as a job of several topics spells it."""
        if any(isinstance(key, str) for key in self):
            raise UsageError(f"position {self} names its topics already")
        return Position(f"{topic}:{self}" if self else "")

    def distance_to(self, other: "Position") -> int:
        """How many offsets the other has that this lacks."""
        return sum(max(0, offset - self.get(partition, 0)) for partition, offset in other.items())

    def covers(self, other: "Position") -> bool:
        return not self.distance_to(other)


def _parse(text: str) -> Iterator[tuple[int | str, int]]:
    if not text.strip():
        return
    topic = ""
    for entry in text.strip().split(","):
        if not (found := _ENTRY.fullmatch(entry)):
            raise UsageError(
                f"{text!r} is not a position, which looks like 0:120,1:98, or in a job of several "
                "topics like eu:0:120,1:98,us:0:7"
            )
        topic, partition = found[1] or topic, int(found[2])
        yield label(topic, partition) if topic else partition, int(found[3])


class BehindError(UnavailableError, TimeoutError):
    """A table did not reach a position in time."""

    def __init__(self, message: str, position: Position | None = None) -> None:
        super().__init__(message)
        self.position = position


def least(positions: Iterable[Position]) -> Position:
    """The greatest position that all of these cover."""
    every = list(positions)
    return Position({p: min(each.get(p, 0) for each in every) for p in set().union(*every)})
