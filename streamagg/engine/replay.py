"""Running blocks of a log through the local engine."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamagg.columns.fields import METADATA, Field
from streamagg.engine.local import LocalEngine
from streamagg.engine.topic import Topic
from streamagg.errors import StreamaggError, UsageError
from streamagg.formats.files import Block
from streamagg.formats.rejections import Rejections

MOST_PARTITIONS = 10_000


class Replay:
    """Deals the records of files to partitions in turn. A dump's records keep their own places."""

    def __init__(self, topic: Topic, partitions: int = 1) -> None:
        if not 1 <= partitions <= MOST_PARTITIONS:
            raise UsageError(f"partitions must be from 1 to {MOST_PARTITIONS:,}, not {partitions}")
        self.engine = LocalEngine(topic, partitions)
        self.rejections = Rejections()
        self._partitions = partitions
        self._dealt = 0
        self._fields_seen: set[Field] = set(METADATA)

    def add(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            self._check_fields(block)
            causes: dict[int, str] = {}
            for part in self._deal(block):
                assert part.partition is not None
                outcome = self.engine.append(part.partition, part.records, block.format)
                self._fields_seen |= outcome.fields_seen
                found = {reject.offset: reject.cause for reject in outcome.rejects}
                lines = part.lines[np.searchsorted(part.records.offsets, list(found))]
                causes.update(zip(lines.tolist(), found.values(), strict=True))
            self.rejections.add(block, causes)

    def _check_fields(self, block: Block) -> None:
        try:
            for field in self.engine.job.fields:
                block.format.check(field)
        except UsageError as error:
            raise UsageError(f"{block.file}: {error}") from None

    def _deal(self, block: Block) -> Iterator[Block]:
        if block.partition is not None:
            self._check_order(block, self.engine.ends.get(block.partition, 0))
            yield block
            return
        for first in range(min(self._partitions, len(block.records))):
            partition = (self._dealt + first) % self._partitions
            part = block.take(slice(first, None, self._partitions))
            offsets = self.engine.ends[partition] + np.arange(len(part.records))
            yield part._replace(records=replace(part.records, offsets=offsets), partition=partition)
        self._dealt += len(block.records)

    @staticmethod
    def _check_order(block: Block, start: int) -> None:
        steps = np.diff(block.records.offsets, prepend=start - 1)
        if (steps <= 0).any():
            row = int(np.argmax(steps <= 0))
            raise StreamaggError(
                f"{block.file}:{block.lines[row]}: partition {block.partition} is already past "
                f"offset {block.records.offsets[row]}; give dumps in order, and each only once"
            )

    def fields_never_seen(self) -> list[Field]:
        """The fields that tables read and no record had, which are probably misspelt."""
        if self.rejections.count == self.rejections.records:
            return []
        return [field for field in self.engine.job.fields if field not in self._fields_seen]
