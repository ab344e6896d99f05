"""A case for the laws: samples with their places in a topic, cut into batches."""

import itertools
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from streamagg.errors import UsageError
from streamagg.testing.decimals import Samples
from streamagg.testing.laws.terms import Piece, abridged

Record = dict[str, Any]
_T = TypeVar("_T")


class Sample(NamedTuple):
    record: Record
    partition: int  # unless the record has a `_partition` of its own
    batch: int


class Case:
    """Each partition is laid out once and then cut, so a sample keeps its place in any order."""

    def __init__(self, samples: Sequence[Sample], seed: int = 0) -> None:
        self.samples, self.seed = samples, seed
        partitions: dict[int, list[Sample]] = defaultdict(list)
        for sample in samples:
            _check_record(sample.record)
            partitions[sample.record.get("_partition", sample.partition)].append(sample)
        wholes, cuts = {}, []
        for partition, found in sorted(partitions.items()):
            whole = wholes[partition] = Samples(_by_offset(found), partition=partition)
            start = 0
            for number, run in itertools.groupby(sample.batch for sample in found[: len(whole)]):
                end = start + len(list(run))
                cuts.append((number, partition, whole.take(slice(start, end))))
                start = end
        self.pieces: list[Piece] = []
        names: dict[int, list[str]] = defaultdict(list)
        for name, (_, partition, batch) in zip(_names(), sorted(cuts), strict=False):
            self.pieces.append(Piece(name, batch))
            names[partition].append(name)
        self._wholes = [*wholes.values()]
        self.partitions = [Piece(" + ".join(names[p]), whole) for p, whole in wholes.items()]

    def records(self) -> list[Record]:
        """Copies of them all, by partition and then offset."""
        return [record for whole in self._wholes for record in whole.exact_records()]

    def describe(self) -> Iterator[str]:
        for name, batch in self.pieces:
            first, last = batch.offsets[[0, -1]].tolist()
            offsets = f"offset {first}" if first == last else f"offsets {first} to {last}"
            place = f"partition {batch.partitions[0]}, {offsets}"
            records = batch.records()
            alike = len(records) > 2 and len({*map(repr, records)}) == 1
            spelt = f"{len(records)} * {abridged(records[:1])}" if alike else abridged(records)
            yield f"{name} is the batch {spelt} at {place}"
        names = [piece.name for piece in self.pieces]
        yield ", ".join(f"{name.lower()} is seq(zero(), {name})" for name in names)


def spread(items: Sequence[_T], most: int) -> list[_T]:
    count = min(most, len(items))
    return [items[i * len(items) // count] for i in range(count)]


def unplaced(record: Record) -> Record:
    """A sample that is repeated or moved needs a new place."""
    return {name: value for name, value in record.items() if name not in ("_partition", "_offset")}


def _check_record(record: object) -> None:
    if not isinstance(record, dict):
        raise UsageError(
            f"a sample is one record, as a dict like {{'amount': 42}} or {{'line': 'some text'}}, "
            f"not {abridged(record)}"
        )
    for name in "_partition", "_offset":
        value = record.get(name, 0)
        if type(value) is not int or value < 0:
            raise UsageError(f"a sample's {name} must be a whole number from 0 up, not {value!r}")


def _by_offset(samples: list[Sample]) -> list[Record]:
    """Records that name their offsets are put in that order, with one at each."""
    placed = {sample.record.get("_offset", i): sample.record for i, sample in enumerate(samples)}
    return [placed[offset] for offset in sorted(placed)]


def _names() -> Iterator[str]:
    for turn in itertools.count():
        yield from (f"{letter}{turn or ''}" for letter in string.ascii_uppercase)
