"""A job's workers in memory, under a test's control."""

import contextlib
import itertools
import random
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, Unpack

from streamagg.columns._values import decode_json
from streamagg.columns.json.exact import decode_row
from streamagg.columns.keys import _keys
from streamagg.columns.keys._sorting import sort_order
from streamagg.columns.types import Type
from streamagg.engine.answer import Answer
from streamagg.errors import StreamaggError, UnavailableError, UsageError
from streamagg.expressions.times import parse_span, parse_time
from streamagg.expressions.zones import Zone
from streamagg.files.in_memory import Message
from streamagg.formats.debezium import ChangeEvents
from streamagg.job.position import Position
from streamagg.job.settings import Settings
from streamagg.job.topic import Topic, check_name
from streamagg.tables.query.query import Picks, Query
from streamagg.tables.result_set import ResultSet, Row
from streamagg.tables.table import Table
from streamagg.tables.windows.window import Span
from streamagg.testing.decimals import as_in_topic
from streamagg.testing.outgoing import Headers, Outgoing, messages_of, packed_headers, with_keys
from streamagg.testing.row_keys import SentKeys, keyed_by_row
from streamagg.testing.simulation.brokers import Brokers
from streamagg.testing.simulation.cluster import Cluster
from streamagg.testing.simulation.partitions import Partition, Record, StoredTopic
from streamagg.testing.simulation.process import Process

_TO_SEND = 1.5  # virtual seconds in which workers send and merge all that they have read
_TO_JOIN = 2.5  # in which they find a new topic
_TO_IDLE = 3.0  # in which their heartbeats tell all that there is to tell
_EMIT_EVERY = 0.1


class _SteppedBrokers(Brokers):
    # During a step, these partitions have a batch to give.
    allowed: set[tuple[str, int]] | None = None

    def fetch_size(self, topic: str, partition: int, backlog: int) -> int:
        if topic in self.ids and self.allowed is not None:
            if (topic, partition) not in self.allowed:
                return 0
            self.allowed.remove((topic, partition))
        return super().fetch_size(topic, partition, backlog)

    def topic(self, name: str) -> StoredTopic:
        """A test is given each row whole, however large."""
        partitions, config = super().topic(name)
        return StoredTopic(partitions, {**config, "max.message.bytes": str(2**31 - 1)})


class _DrivenCluster(Cluster):
    clock = 0

    def now(self) -> int:
        return self.clock

    def owners(self, members: list[Process], count: int) -> list[Process]:
        """In turn, so that a test can tell which worker has what."""
        return [members[number % len(members)] for number in range(count)]


class Driver:
    """Runs a topic's tables on real workers, with Kafka's topics in memory.

    Workers are numbered from 0. They move only inside the calls below, and never wait, so this
    serves async tests as it is. The same calls always give the same run.
    """

    def __init__(
        self, topic: Topic, *, partitions: int = 3, shards: int = 2, workers: int = 2
    ) -> None:
        if min(partitions, workers) < 1:
            raise UsageError(
                f"a driver needs a partition and a worker, but got {partitions=} and {workers=}"
            )
        self._subscription, self._partitions = topic.subscription, partitions
        self._format = topic.message_format
        self._has_rows = isinstance(self._format, ChangeEvents) and self._format.deletes_by_key
        self._sent: dict[str, SentKeys] = defaultdict(SentKeys)  # by topic
        one = None if topic.subscription.several else topic.name
        self._brokers = _SteppedBrokers(one, partitions, random.Random(0))
        for name in topic.subscription.names:
            self._input(name)
        settings = Settings(shards=shards, emit_every=_EMIT_EVERY, send_every_fetch=True)
        self._cluster = cluster = _DrivenCluster(topic, settings, self._brokers, workers)
        weakref.finalize(self, cluster.close)
        self._results = {cluster.names.results(name): name for name in topic.tables}
        self._brokers.held = set(self._results)  # so that rows are emitted only on settling
        self._seen: dict[tuple[str, int], int] = defaultdict(int)  # offsets of the results topics
        windows = [table.windowing for table in topic.tables.values()]
        self._idles = any(each and each.idle is not None for each in windows)
        self._dealt: Counter[str] = Counter()
        self._emitted: dict[str, list[Row]] = defaultdict(list)
        self._removed: dict[str, list[Row]] = defaultdict(list)
        self._history = [f"Driver({topic.name!r}, {partitions=}, {shards=}, {workers=})"]

    def __str__(self) -> str:
        """What has happened so far, a line for each event."""
        return "\n  ".join(self._history)

    def send(
        self,
        records: Iterable[Message],
        *,
        partition: int | None = None,
        key: str | None = None,
        timestamp: datetime | str | None = None,
        topic: str | None = None,
        keys: Sequence[str | bytes | None] | None = None,
        headers: Headers | Sequence[Headers] | None = None,
    ) -> Position:
        """Log records as `Producer.send` does, and return a position that covers them.

        They go to `partition` if it is given; else where Kafka would put the value of the field
        `key`; else to each partition in turn. No worker reads them yet. They have a Kafka
        `timestamp` only if one is given.

        In place of `key`, `keys` has each message's key as it is. `headers` is one dict for all the
        messages, or a list with one for each. A job of several topics needs a `topic`, which is
        made if it is new.
        """
        if key is not None and keys is not None:
            raise UsageError("give either key, which names a field, or keys, and not both")
        name = self._topic(topic, "send")
        count = len(self._input(name))
        messages = list(messages_of(as_in_topic(records, self._format), key, count))
        if keys is not None:
            messages = with_keys(messages, keys, count)
        elif key is not None and self._has_rows:
            keyed = (keyed_by_row(each, key, count) for each in messages)
            messages = [*map(self._sent[name].respelt, keyed)]
        if self._has_rows:
            self._sent[name].add(messages)
        end = self._log(name, messages, partition, timestamp, headers)
        self._history.append(f"sent {_counted(len(messages), 'record')}, up to {end}")
        return end

    def delete(
        self, *keys: str | bytes | int, partition: int | None = None, topic: str | None = None
    ) -> Position:
        """Log a tombstone for each message key, and return a position that covers them.

        A number stands for its digits, which is the key that `send(..., key=FIELD)` makes of it.
        With an envelope, a key stands for the one that was sent with the same payload.
        """
        name = self._topic(topic, "delete")
        raw = [str(key) if type(key) is int else key for key in keys]
        blanks: list[Outgoing] = [(None, None, -1)] * len(keys)
        messages = [*map(self._sent[name].respelt, with_keys(blanks, raw, len(self._input(name))))]
        end = self._log(name, messages, partition, None, None)
        self._history.append(f"deleted {_counted(len(keys), 'key')}, up to {end}")
        return end

    def _topic(self, topic: str | None, method: str) -> str:
        if topic is None and self._subscription.several:
            raise UsageError(
                f"the job reads {str(self._subscription)!r}, so {method} needs a topic="
            )
        return self._subscription.names[0] if topic is None else topic

    def _log(
        self,
        name: str,
        messages: list[Outgoing],
        partition: int | None,
        timestamp: datetime | str | None,
        headers: Headers | Sequence[Headers] | None,
    ) -> Position:
        logs, ends = self._input(name), {}
        stamp = -1
        if timestamp is not None:
            stamp = parse_time(str(timestamp), Zone("UTC"), "a timestamp") // 1000
        if partition is not None:
            _check_number("partition", partition, len(logs))
        packed = packed_headers(headers, len(messages))
        for (value, key_bytes, by_key), its_headers in zip(messages, packed, strict=True):
            number = by_key if partition is None else partition
            if number < 0:
                number = self._dealt[name] % len(logs)
                self._dealt[name] += 1
            logs[number].append(
                [Record(logs[number].end, value, key_bytes, stamp, headers=its_headers)]
            )
            ends[number] = logs[number].end
        return Position(ends).in_topic(name) if self._subscription.several else Position(ends)

    def _input(self, name: str) -> list[Partition]:
        if not self._subscription.matches(check_name("topic", name)):
            raise UsageError(f"the job reads {str(self._subscription)!r}, and not topic {name!r}")
        if name not in self._brokers.ids:
            self._brokers.create_input(name, self._partitions)
        return self._brokers.topics[name].partitions

    # Reading

    def table(self, name: str, *key: Any, fresh: bool = True, **picks: Unpack[Picks]) -> Answer:
        """A table, once it covers all that was sent or, if not `fresh`, as it stands.

        It takes a key and picks rows as `Client.table` does.
        """
        query = Query.of(key, picks)
        if fresh:
            self.settle()
        return self._cluster.table(name, query)

    def emitted(self, name: str) -> list[Row]:
        """Settle, and return the rows sent to the table's results topic since the last call."""
        self._cluster.job.table(name)
        self.settle()
        return self._emitted.pop(name, [])

    def removed(self, name: str) -> list[Row]:
        """Settle, and return the key columns of each row given a tombstone since the last call."""
        self._cluster.job.table(name)
        self.settle()
        return self._removed.pop(name, [])

    # Running

    def step(self) -> None:
        """Each worker folds one batch of each of its partitions, and merges what has arrived."""
        self._check_running()
        self._history.append("stepped")
        if self._subscription.several:
            self._brokers.allowed = set()
            self._cluster.scheduler.run(_TO_JOIN)
        self._brokers.allowed = set(itertools.product(self._brokers.ids, range(self._partitions)))
        try:
            self._cluster.scheduler.run(_TO_SEND)
        finally:
            self._brokers.allowed = None

    def settle(self) -> None:
        """Run until every table covers all that was sent. Then emit the rows that have changed."""
        self._check_running()
        self._cluster.settle()
        if self._idles:
            self._cluster.scheduler.run(_TO_IDLE)
        self._emit()
        if self._history[-1] != "settled":
            self._history.append("settled")

    def _emit(self) -> None:
        self._brokers.held = set()
        try:
            self._cluster.scheduler.run(4 * _EMIT_EVERY)
        finally:
            self._brokers.held = set(self._results)
        for topic, name in self._results.items():
            table = self._cluster.job.table(name)
            new = list(self._new_records(topic))
            exact = self._decimal_columns(table) if new else []
            rows = [decode_row(each.value, exact) for each in new if each.value]
            keys = (decode_json(each.key) for each in new if each.key and not each.value)
            gone = [dict(zip(table.key_columns, key, strict=True)) for key in keys]
            self._emitted[name] += _by_key(table, rows)
            self._removed[name] += _by_key(table, gone)

    def _decimal_columns(self, table: Table) -> list[str]:
        """JSON has one kind of number, and only the table's own rows can tell which is meant."""
        types = [*table.types().items()]
        if any(type in (Type.ANY, Type.NUMBER) for _, type in types):
            with contextlib.suppress(StreamaggError):  # it is for a read to say that it has stopped
                types += self._cluster.table(table.name).types.items()
        return [column for column, type in types if type is Type.DECIMAL]

    def _new_records(self, topic: str) -> Iterator[Record]:
        for number, log in enumerate(self._brokers.topic(topic).partitions):
            start, self._seen[topic, number] = self._seen[topic, number], log.end
            yield from log.read(start, log.end)

    def wait(self, span: Span) -> None:
        """Settle, then move the workers' clock on with nothing to read, for a window's `idle`."""
        self.settle()
        self._cluster.clock += parse_span(span, "a wait")
        self._cluster.scheduler.run(_TO_IDLE)
        self._history.append(f"waited {span}")

    def checkpoint(self) -> None:
        """Settle, then have each shard write a checkpoint and trim the partials that it covers."""
        self.settle()
        self._cluster.request_checkpoints()
        self._cluster.scheduler.run(_TO_SEND)
        self._history.append("wrote checkpoints")

    def crash(self, worker: int) -> None:
        """Kill a worker, with all that it holds. Those still running share its work."""
        self._cluster.crash(self._process(worker))
        self._history.append(f"crashed worker {worker}")

    def restart(self, worker: int) -> None:
        """Start a worker again, with nothing in memory. If it is running, it crashes first."""
        self._cluster.restart(self._process(worker))
        self._history.append(f"restarted worker {worker}")

    def _process(self, number: int) -> Process:
        _check_number("worker", number, len(self._cluster.processes))
        return self._cluster.processes[number]

    def _check_running(self) -> None:
        if not any(process.alive for process in self._cluster.processes):
            raise UnavailableError("every worker has crashed; start one with `restart(0)`")


def _by_key(table: Table, rows: list[Row]) -> list[Row]:
    columns = [*ResultSet.of_rows(table.key_columns, rows).columns.values()]
    return [rows[i] for i in sort_order(_keys.encode(columns, len(rows)))]


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _check_number(what: str, number: int, count: int) -> None:
    if number not in range(count):
        raise UsageError(f"there is no {what} {number!r}; the driver's are 0 to {count - 1}")
