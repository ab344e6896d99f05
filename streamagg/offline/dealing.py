"""Giving the records of files a topic, a partition and an offset."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamagg.errors import StreamaggError, UsageError
from streamagg.files.reader import Block
from streamagg.formats.records import Origin
from streamagg.job.topic import Topic

MOST_PARTITIONS = 10_000


class Dealer:
    """Deals each topic's records to its partitions in turn. A dump's keep their own places."""

    def __init__(self, topic: Topic, partitions: int) -> None:
        if not 1 <= partitions <= MOST_PARTITIONS:
            raise UsageError(f"partitions must be from 1 to {MOST_PARTITIONS:,}, not {partitions}")
        self._subscription, self._partitions = topic.subscription, partitions
        self._dealt_to = 1 if topic.upsert else partitions  # upserts stay in order only in one
        self._ends: Counter[int] = Counter()
        self._dealt: Counter[str] = Counter()
        self._numbers: dict[tuple[str, int], int] = {}

    @property
    def inputs(self) -> list[tuple[str, int]]:
        """Of several topics, each topic and partition so far. Its index is its number."""
        return list(self._numbers)

    def expect(self, block: Block) -> str:
        """Number every partition of the block's topic, and return that topic."""
        origin, subscription = block.records.origin, self._subscription
        if not subscription.several:
            return origin.topic if origin else subscription.names[0]
        topic = origin.topic if origin else Path(block.file.removesuffix(".gz")).stem
        if not subscription.matches(topic):
            advice = "" if origin else ". Name each file after its topic, as in TOPIC.jsonl"
            raise UsageError(
                f"{block.file}: its records are of topic {topic!r}, and the job reads "
                f"{str(subscription)!r}{advice}"
            )
        count = self._partitions if block.partition is None else block.partitions or 0
        for partition in range(min(count, MOST_PARTITIONS)):
            self._number(topic, partition)
        return topic

    def _number(self, topic: str, partition: int) -> int:
        if not self._subscription.several:
            return partition
        return self._numbers.setdefault((topic, partition), len(self._numbers))

    def deal(self, block: Block) -> Iterator[tuple[int, Block]]:
        """The number of each input that the block has records for, and those records."""
        topic, several = self.expect(block), self._subscription.several
        if block.partition is not None:
            number = self._number(topic, block.partition)
            self._check_order(block, self._ends[number])
            self._ends[number] = int(block.records.offsets[-1]) + 1
            records = replace(block.records, origin=Origin(topic, block.partition, several))
            yield number, block._replace(records=records)
            return
        for first in range(min(self._dealt_to, len(block.records))):
            origin = Origin(topic, (self._dealt[topic] + first) % self._dealt_to, several)
            number = self._number(topic, origin.partition)
            part, start = block.take(slice(first, None, self._dealt_to)), self._ends[number]
            self._ends[number] += len(part.records)
            offsets = np.arange(start, self._ends[number])
            yield (
                number,
                part._replace(records=replace(part.records, offsets=offsets, origin=origin)),
            )
        self._dealt[topic] += len(block.records)

    @staticmethod
    def _check_order(block: Block, start: int) -> None:
        steps = np.diff(block.records.offsets, prepend=start - 1)
        if (steps <= 0).any():
            row = int(np.argmax(steps <= 0))
            raise StreamaggError(
                f"{block.file}:{block.lines[row]}: partition {block.partition} is already past "
                f"offset {block.records.offsets[row]}; give dumps in order, and each only once"
            )
