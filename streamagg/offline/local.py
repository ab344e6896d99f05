"""The engine with no broker: the real processor and combiners, joined directly."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

import msgspec

from streamagg.engine import chunks
from streamagg.engine.answer import Answer
from streamagg.engine.combiner import Combiner
from streamagg.engine.combining import combine, pages, shards_to_read
from streamagg.engine.messages import Frontier, Slice
from streamagg.engine.processor import FLUSH_BYTES, Processor
from streamagg.engine.reading import Reading, Wanted
from streamagg.engine.step import Outcome
from streamagg.engine.stops import without_remedy
from streamagg.errors import StreamaggError
from streamagg.files.reader import Block
from streamagg.files.recent_rejects import RecentRejects
from streamagg.formats.format import Decoded
from streamagg.formats.records import Records
from streamagg.formats.resolving import with_retries
from streamagg.job.job import Job
from streamagg.job.position import Position
from streamagg.job.revisions import define
from streamagg.job.topic import Topic
from streamagg.runtime.steps import Steps, Work
from streamagg.tables.query.query import Query

_Result = TypeVar("_Result")


class LocalEngine:
    """One thread may feed it while others read."""

    def __init__(self, topic: Topic, partitions: int = 1, shards: int = 1) -> None:
        self.ends = {} if topic.subscription.several else dict.fromkeys(range(partitions), 0)
        self.records = 0
        self.rejected = RecentRejects()
        self.job = Job(topic, define(topic, shards, dict(self.ends)))
        self.combiners = [Combiner(self.job, shard) for shard in range(shards)]
        self._processor = Processor(self.job)
        self._processor.assign(self.ends)
        self._lock = threading.RLock()

    @property
    def end(self) -> Position:
        return self.job.inputs.roster.position(self.ends)

    def name_inputs(self, inputs: list[tuple[str, int]]) -> None:
        """Of several topics, every topic and partition so far. Its index is its number."""
        with self._lock:
            if len(inputs) > len((logged := self.job.definition).inputs):
                revision = logged.revision + 1
                self.job.revised(msgspec.structs.replace(logged, revision=revision, inputs=inputs))
                self.expect(self.job.inputs.numbers)

    def expect(self, partitions: Iterable[int]) -> None:
        """Until they have records, these partitions hold windows open."""
        with self._lock:
            if new := [partition for partition in partitions if partition not in self.ends]:
                self.ends = self.ends | dict.fromkeys(new, 0)
                self._processor.assign(self.ends)
                for combiner in self.combiners:
                    combiner.add_inputs(new, self.job.inputs.roster)

    def append(
        self,
        partition: int,
        records: Records,
        decoded: Decoded | None = None,
        block: Block | None = None,
    ) -> Outcome:
        """Fold some records, whose offsets go on from the partition's last.

        The `block` that they were read in gives the places of those that are rejected.
        """
        with self._lock:
            self.expect([partition])
            records = replace(records, origin=records.origin or self.job.inputs.origin(partition))
            start, self.ends[partition] = self.ends[partition], int(records.offsets[-1]) + 1
            slice = Slice(start, Frontier(self.ends[partition]), records)
            outcomes: list[Outcome] = []
            feed = partial(self._processor.feed, partition, slice, decoded, outcomes.append)
            with_retries(self.job.format, records, feed)
            self.records += len(records)
            outcome = outcomes[0] if outcomes else Outcome()
            self.rejected.add(records, outcome.rejects, block)
            if self._processor.nbytes > FLUSH_BYTES:
                self.settle()
        return outcome

    def settle(self) -> None:
        """Bring the tables up to everything appended."""
        with self._lock:
            for send in self._processor.flush():
                combiner = self.combiners[send.shard]
                for chunk in chunks.split([send.payload], self.job.id, bytes(16)):
                    if problems := combiner.receive(combiner.consumed, chunk):
                        raise StreamaggError(problems[0])
                for name in combiner.positions():
                    if (merged := combiner.merged(name)).stopped and not merged.table.upsert:
                        raise StreamaggError(without_remedy(merged.stopped))
                self._processor.sent(send, combiner.consumed - 1)
                self._processor.hear(combiner.report())

    def finish(self) -> None:
        """The log has ended. With an `idle`, no partition waits for more, and no time passes."""
        with self._lock:
            self.settle()
            for combiner in self.combiners:
                for name in combiner.positions():
                    combiner.merged(name).finish()

    def reading(
        self, shard: int, name: str, wanted: Wanted, at_least: Position, work: Work
    ) -> Steps[Reading]:
        """Take each step with `exclusively`."""
        self.settle()
        return (yield from self.combiners[shard].reading(name, wanted, at_least, work))

    def exclusively(self, call: Callable[[], _Result]) -> _Result:
        with self._lock:
            return call()

    def read_shard(self, shard: int, name: str, wanted: Wanted) -> Reading:
        with self._lock:
            self.settle()
            try:
                return self.combiners[shard].read(name, wanted)
            except StreamaggError as error:  # some merging waits for a read
                if (cause := without_remedy(str(error))) != str(error):
                    error.args = (cause,)
                raise

    def read(self, name: str, query: Query) -> Answer:
        table, query = self.job.table(name), query.at_this_time()
        shards = shards_to_read(self.job, table, query)
        return combine(table, query, {s: self.read_shard(s, name, query) for s in shards})

    def pages(self, name: str, query: Query | None = None) -> Iterator[Answer]:
        table = self.job.table(name)
        shards = self.job.shards_of(table)
        return pages(table, lambda w: {s: self.read_shard(s, name, w) for s in shards}, query)
