"""The tables of a log that is already written, and that something else reads exactly once.

Nothing can be lost or repeated, so there are no partials and no frontiers: only `seq` and `comb`.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from streamagg.algebra import storage
from streamagg.algebra.aggregator import Aggregator
from streamagg.columns.unfit import brief
from streamagg.engine.answer import Answer
from streamagg.engine.combiner import shard_table
from streamagg.engine.combining import pages
from streamagg.engine.messages import Frontier
from streamagg.engine.step import step
from streamagg.errors import StreamaggError, UsageError
from streamagg.files.in_memory import Message, blocks_of
from streamagg.formats.records import Records
from streamagg.formats.resolving import with_retries
from streamagg.job.job import Job
from streamagg.job.position import Position, label
from streamagg.job.revisions import define
from streamagg.job.roster import Roster
from streamagg.job.suggestions import check_fields
from streamagg.job.topic import Topic
from streamagg.runtime.steps import finish
from streamagg.tables.state import StoredState, TableState

_RESULT = "result"


class History:
    """A topic's tables over some of its records."""

    def __init__(self, topic: Topic) -> None:
        if topic.upsert:
            raise UsageError(
                f"the tables of {topic.name!r} are of upserts, whose records must be merged in "
                "order, and Spark merges in any. Use `replay`, or a worker"
            )
        self.topic = topic
        self._job = Job(topic, define(topic, 1, {}))
        check_fields(self._job, self._job.format)
        self._states = [TableState(table) for table in topic.tables.values()]
        self._position = Position()
        self._labels: dict[int, str] = {}

    def seq(self, partition: int, records: Records) -> None:
        format = self._job.format
        if self.topic.subscription.several:
            partition = self._number(records)
        elif not records.origin:
            records = replace(records, origin=self._job.inputs.origin(partition))
        with_retries(format, records, lambda: step(format, self._states, partition, records))
        self._position |= Position({partition: int(records.offsets[-1]) + 1})

    def _number(self, records: Records) -> int:
        """Histories cannot agree on a count of their inputs, so a hash numbers each."""
        if not (records.origin and self.topic.subscription.matches(records.origin.topic)):
            found = f"topic {records.origin.topic!r}" if records.origin else "no topic"
            raise UsageError(
                f"the job reads {self.topic.name!r}, and some records are of {found}. Give it "
                "rows of Spark's Kafka source, from those topics"
            )
        name = label(*records.origin[:2])
        number = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
        self._labels[number] = name
        return number

    def comb(self, stored: bytes) -> None:
        """Merge in the `dump` of other records."""
        position, states, labels = storage.from_bytes(stored)
        self._labels |= labels
        for state, theirs in zip(self._states, states, strict=True):
            state.comb(StoredState.load(state.table, theirs))
        self._position |= Position(position)

    def dump(self) -> bytes:
        states = [state.dump(*state.split(1)) for state in self._states]
        return storage.to_bytes([dict(self._position), states, self._labels])

    def answers(self) -> dict[str, Answer]:
        """Each table, whole."""
        return {state.table.name: Answer.of_pages(self._pages(state)) for state in self._states}

    def _pages(self, state: TableState) -> Iterator[Answer]:
        # A table that is emitting drops no window until it is asked for its changes.
        merged = shard_table(state, dict.fromkeys(self._position, 0), emitting=True)
        merged.frontiers = {partition: Frontier(at) for partition, at in self._position.items()}
        merged.set_roster(Roster(labels=self._labels or None))
        return pages(state.table, lambda wanted: {0: finish(partial(merged.reading, wanted))})


class Solo(History):
    """An aggregator on its own: the only column of a table with no key.

    Its result has nowhere to count rejected records, so they are errors.
    """

    def __init__(self, aggregator: Aggregator[Any]) -> None:
        if not isinstance(aggregator, Aggregator):
            raise UsageError(f"give an aggregator first, such as Count(), not {brief(aggregator)}")
        topic = Topic("records")
        topic.table(_RESULT, select={_RESULT: aggregator})
        super().__init__(topic)

    def seq(self, partition: int, records: Records) -> None:
        if not self._states[0].rejected:  # finding rejects is slow, and one settles the outcome
            super().seq(partition, records)

    def result(self) -> Any:
        if rejects := self._states[0].rejects:
            partition, offset, cause = rejects[0]
            raise StreamaggError(
                f"the record at offset {offset} of partition {partition} was rejected: {cause}. "
                "To leave such records out and count them, `replay` a table"
            )
        return self.answers()[_RESULT].row[_RESULT]


def batches_of(messages: Iterable[Message], topic: Topic) -> Iterator[Records]:
    """One partition's messages, a batch at a time, from offset 0."""
    for block in blocks_of(messages, topic.message_format):
        yield replace(block.records, offsets=block.lines - 1)
