"""Checking that a log gives the same tables however the engine meets it."""

import random
from collections.abc import Iterator
from typing import Any

from streamagg.algebra.terms import abridged, agree
from streamagg.engine.answer import Answer
from streamagg.engine.dealing import Dealer
from streamagg.engine.replay import Replay
from streamagg.engine.topic import Topic
from streamagg.errors import StreamaggError, UsageError
from streamagg.tables.table import Table
from streamagg.testing.cluster import Cluster
from streamagg.testing.partitions import Record, records_of
from streamagg.testing.replaying import Log, Tables, read, tables_of

_EVENTS = 120  # in a run, before the faults stop


def assert_replay_stable(
    topic: Topic, *logs: Log, partitions: int = 3, seed: int = 0, runs: int = 20, **reading: Any
) -> None:
    """Raise AssertionError unless every run on a faulty cluster ends with the tables of `replay`.

    Records keep their partitions and offsets. From `seed` on, each run has its own shards,
    workers, batches, order of arrival, checkpoints, crashes, stalls, and lost or repeated partials.
    Results are compared with each aggregator's `agrees`.
    """
    __tracebackhide__ = True
    if runs < 1:
        raise UsageError(f"runs must be at least 1, not {runs}")
    plain, dealer = Replay(topic, partitions), Dealer(partitions)
    records: list[list[Record]] = [[] for _ in range(partitions)]
    for block in read(topic, logs, reading):
        plain.add([block])
        for part in dealer.deal(block):
            assert part.partition is not None
            records += ([] for _ in range(len(records), part.partition + 1))
            records[part.partition] += records_of(part)
    expected = tables_of(plain)
    for each in range(seed, seed + runs):
        again = f"To repeat this run alone, pass seed={each}, runs=1"
        try:
            found = _Run(topic, records, random.Random(each)).tables()
        except StreamaggError as error:
            raise AssertionError(f"a run under faults failed: {error}.\n{again}.") from error
        for name, table in topic.tables.items():
            for what, replayed, got in _differences(table, expected[name], found[name]):
                raise AssertionError(
                    f"table {name!r} depends on how its log is cut and merged.\n"
                    f"  {what}\n    in a replay:  {abridged(replayed)}\n"
                    f"    under faults: {abridged(got)}\n"
                    f"{again}. To find the law that an aggregator breaks, use check_laws."
                )


class _Run(Cluster):
    def __init__(self, topic: Topic, records: list[list[Record]], choose: random.Random) -> None:
        super().__init__(topic, len(records), choose.randint(1, 3), choose.randint(1, 3), choose)
        self._records = records
        self._arrived = [0] * len(records)

    def _arrive(self, partition: int, count: int) -> None:
        start = self._arrived[partition]
        for record in self._records[partition][start : start + count]:
            self.input[partition].append(record)
        self._arrived[partition] += count

    def _produce(self) -> None:
        partition = self.random.randrange(len(self.input))
        self._arrive(partition, self.random.randint(1, len(self._records[partition]) // 3 + 1))

    def _emit(self) -> None:
        """So that `result` meets states that have more to merge."""
        for name in self.job.topic.tables:
            self.changes(name)

    def tables(self) -> Tables:
        self.faulty = True
        faults = [self.crash, self.stall_or_wake, self.deliver_late]
        events = [self.step, self._produce, self._emit, *faults]
        for event in self.random.choices(events, [100, 15, 4, 2, 4, 4], k=_EVENTS):
            event()
        self.heal()
        for partition, records in enumerate(self._records):
            self._arrive(partition, len(records))
        self.settle()
        return {name: self.table(name) for name in self.job.topic.tables}


def _differences(table: Table, expected: Answer, found: Answer) -> Iterator[tuple[str, Any, Any]]:
    """What differs, and its value in each."""
    if expected.rejected != found.rejected:
        example = (expected.rejects + found.rejects)[0].cause
        yield f"the count of rejected records ({example})", expected.rejected, found.rejected
    for row in [*expected, *found]:
        key = tuple(row[column] for column in table.by)
        if (key in expected) != (key in found):
            yield f"whether it has the row {abridged(row)}", key in expected, key in found
    for row, twin in zip(expected, found, strict=True):
        for column, aggregator in table.select.items():
            if not agree(aggregator, row[column], twin[column]):
                where = ", ".join(f"{name}={row[name]!r}" for name in table.by) or "its only row"
                yield f"column {column!r} of {where}", row[column], twin[column]
