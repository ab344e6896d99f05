"""Checking that a log gives the same tables however the engine meets it."""

import contextlib
import copy
import random
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from streamagg.engine.answer import Answer
from streamagg.errors import StreamaggError, UsageError
from streamagg.files.reader import Block
from streamagg.formats.format import Format
from streamagg.job.settings import Settings
from streamagg.job.subscription import Subscription
from streamagg.job.topic import Topic
from streamagg.offline.dealing import Dealer
from streamagg.offline.replay import Replay
from streamagg.tables.table import Table
from streamagg.testing.laws.laws import ROUNDING, nearly_equal
from streamagg.testing.laws.terms import abridged, agree
from streamagg.testing.replaying import Log, Tables, start, tables_of
from streamagg.testing.simulation.brokers import Brokers
from streamagg.testing.simulation.cluster import Cluster
from streamagg.testing.simulation.partitions import Record, one_by_one

_EVENTS = 30  # in a run, before the faults stop
_FIND_THE_LAW = "To find the law that an aggregator breaks, use check_laws."


def assert_replay_stable(
    topic: Topic, *logs: Log, partitions: int = 3, seed: int = 0, runs: int = 20, **reading: Any
) -> None:
    """Raise AssertionError unless every run on a faulty cluster ends with the tables of `replay`.

    Records keep their partitions and offsets. From `seed` on, each run has its own shards,
    workers, batches, order of arrival, checkpoints, crashes, stalls, and lost or repeated partials.
    Results are compared with each aggregator's `agrees`. No table may reject every record.
    """
    __tracebackhide__ = True
    if runs < 1:
        raise UsageError(f"runs must be at least 1, not {runs}")
    plain, unread = start(topic, logs, partitions, reading)
    blocks = list(unread)
    plain.add(blocks)
    expected, log = tables_of(plain), _Log.of(topic, blocks, partitions)
    for name, answer in expected.items():
        if _rejected_all(plain, answer):
            causes = dict.fromkeys(f"\n  {each.cause}" for each in answer.rejects)
            raise AssertionError(
                f"table {name!r} rejected every record, so there is nothing to compare."
                + "".join(causes)
            )
    for each in range(seed, seed + runs):
        again = f"To repeat this run alone, pass seed={each}, runs=1"
        try:
            with contextlib.closing(_Run(topic, log, random.Random(each))) as run:
                found = run.tables()
        except StreamaggError as error:
            raise AssertionError(f"a run under faults failed: {error}.\n{again}.") from error
        for name, table in topic.tables.items():
            if difference := next(_differences(table, expected[name], found[name]), None):
                what, replayed, got = difference
                advice = ROUNDING if nearly_equal(replayed, got) else _FIND_THE_LAW
                raise AssertionError(
                    f"table {name!r} depends on how its log is cut and merged.\n"
                    f"  {what}\n    in a replay:  {abridged(replayed)}\n"
                    f"    under faults: {abridged(got)}\n"
                    f"{again}. {advice}"
                )


def _rejected_all(run: Replay, answer: Answer) -> bool:
    """Or all that passed its `where`."""
    excused = run.unreadable if run.readable else 0
    return answer.rejected > excused and answer.table not in run.filled


class _Log(NamedTuple):
    format: Format
    partitions: list[list[Record]]
    inputs: list[tuple[str, int]]  # of several topics, what each of those is

    @staticmethod
    def of(topic: Topic, blocks: list[Block], partitions: int) -> "_Log":
        formats = {block.format.describe(): block.format for block in blocks}
        if len(formats) > 1:
            listed = " and ".join(formats)
            raise UsageError(f"a topic has one format, but these logs have {listed}")
        dealer = Dealer(topic, partitions)
        records = [list[Record]() for _ in range(1 if topic.subscription.several else partitions)]
        for block in blocks:
            for partition, part in dealer.deal(block):
                records += ([] for _ in range(len(records), partition + 1))
                records[partition] += one_by_one(part.records)
        records += ([] for _ in range(len(records), len(dealer.inputs)))
        return _Log(next(iter(formats.values()), topic.message_format), records, dealer.inputs)


class _Run(Cluster):
    def __init__(self, topic: Topic, log: _Log, choose: random.Random) -> None:
        topic = copy.copy(topic)
        topic.message_format, self._records, _ = log  # a file's format need not be its topic's
        settings = Settings(
            shards=choose.randint(1, 3),
            send_every_fetch=choose.random() < 0.5,
            least_between_checkpoints=1,
        )
        brokers = Brokers(
            None if topic.subscription.several else topic.name, len(log.partitions), choose
        )
        if topic.subscription.several:
            if not log.inputs:
                raise UsageError("the logs have no records")
            sizes = {name: partition + 1 for name, partition in sorted(log.inputs)}
            topic.subscription = Subscription(pattern="|".join(map(re.escape, sizes)))
            logs = {name: brokers.create_input(name, size) for name, size in sizes.items()}
            brokers.input = [logs[name][partition] for name, partition in log.inputs]
        super().__init__(topic, settings, brokers, workers=choose.randint(1, 3))
        self._arrived = [0] * len(self._records)

    def _arrive(self, partition: int, count: int) -> None:
        start = self._arrived[partition]
        self.brokers.input[partition].append(self._records[partition][start : start + count])
        self._arrived[partition] += count

    def _produce(self) -> None:
        partition = self.random.randrange(len(self._records))
        self._arrive(partition, self.random.randint(1, len(self._records[partition]) // 3 + 1))

    def tables(self) -> Tables:
        self.brokers.faulty = True
        events: list[Callable[[], None]] = [
            self._produce,
            self.request_checkpoints,
            lambda: self.restart(self.random.choice(self.processes)),
            lambda: self.stall(self.random.choice(self.processes)),
        ]
        for event in self.random.choices(events, [15, 3, 2, 3], k=_EVENTS):
            event()
            self.scheduler.run(self.random.expovariate(5))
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
    if expected.late != found.late:
        yield "the count of late records", expected.late, found.late
    for row in [*expected, *found]:
        key = tuple(row[column] for column in table.key_columns)
        if (key in expected) != (key in found):
            yield f"whether it has the row {abridged(row)}", key in expected, key in found
    for row, twin in zip(expected, found, strict=True):
        for column, aggregator in table.select.items():
            if column in row and not agree(aggregator, row[column], twin[column]):
                where = ", ".join(f"{name}={row[name]!r}" for name in table.key_columns)
                yield f"column {column!r} of {where or 'its only row'}", row[column], twin[column]
