"""What the brokers hold, and how they serve each request once it has reached them."""

import random
from collections.abc import Iterable, Mapping

from streamagg.errors import UnavailableError
from streamagg.job.inputs import Listed
from streamagg.job.position import EARLIEST, Position
from streamagg.testing.simulation.partitions import Fetched, Partition, StoredTopic, numbered
from streamagg.testing.simulation.scheduler import Scheduler
from streamagg.worker.interfaces import MissingTopicError, OutOfRangeError, Response
from streamagg.worker.messages import Messages

_SMALL_FETCH = 8  # records at most, unless that is under an eighth of the backlog


class Brokers:
    """Their methods that write take the `writer`, so that a subclass can check what it does."""

    def __init__(self, input: str | None, partitions: int, choose: random.Random) -> None:
        """A job of several topics has no one `input`: give it topics with `create_input`."""
        self.scheduler, self.random = Scheduler(), choose
        self.topics: dict[str, StoredTopic] = {}
        self.ids: dict[str, bytes] = {}  # of the input's topics
        self._created = 0
        self.input_name, self.input = input, self.create_input(input, partitions) if input else []
        self.faulty = False
        self.away = False  # every request fails
        self.held: set[str] = set()  # topics whose offsets are not told for now

    def create_input(self, name: str, partitions: int) -> list[Partition]:
        self._created += 1
        self.topics[name] = StoredTopic([Partition() for _ in range(partitions)], {})
        self.ids[name] = self._created.to_bytes(16)
        return self.topics[name].partitions

    def listed(self, names: Iterable[str] | None) -> dict[str, Listed]:
        return {
            name: Listed(self.ids.get(name, b""), len(self.topics[name].partitions))
            for name in (self.topics if names is None else names)
            if name in self.topics
        }

    def unlucky(self, chance: float) -> bool:
        return self.faulty and self.random.random() < chance

    def topic(self, name: str) -> StoredTopic:
        if name not in self.topics:
            raise MissingTopicError(f"topic {name!r} does not exist")
        return self.topics[name]

    def partition(self, topic: str, number: int) -> Partition:
        if number >= len(partitions := self.topic(topic).partitions):
            raise MissingTopicError(f"topic {topic!r} has no partition {number}")
        return partitions[number]

    def offsets(self, topic: str, when: int, partitions: Iterable[int] | None) -> Position:
        """Of the earliest records, or else of the latest."""
        numbers = range(len(self.topic(topic).partitions)) if partitions is None else partitions
        logs = {number: self.partition(topic, number) for number in numbers}
        return Position({p: log.start if when == EARLIEST else log.end for p, log in logs.items()})

    def fetch(self, topic: str, offsets: Mapping[int, int], size: int) -> Response:
        response = Response([], [])
        for number, offset in offsets.items():
            log = self.partition(topic, number)
            if not log.start <= offset <= log.end:
                response.errors.append(OutOfRangeError(topic, number, offset))
            elif offset == log.end:
                response.fetched.append(Fetched(topic, number, offset, offset, False, []))
            elif count := min(size, self.fetch_size(topic, number, log.backlog(offset))):
                records = log.read(offset, count)
                end = records[-1].offset + 1
                response.fetched.append(Fetched(topic, number, offset, end, end < log.end, records))
        return response

    def fetch_size(self, topic: str, partition: int, backlog: int) -> int:
        """How many records to give, which is none if the reader is throttled."""
        if self.unlucky(0.03):
            return 0
        if topic in self.ids or self.unlucky(0.2):
            return self.random.randint(1, max(_SMALL_FETCH, backlog // 8))
        return backlog

    def append(self, writer: object, topic: str, partition: int, messages: Messages) -> int:
        log = self.partition(topic, partition)
        log.append(numbered(messages, offset := log.end))
        return offset

    def trim(self, writer: object, topic: str, partition: int, before: int) -> None:
        if before > (log := self.partition(topic, partition)).end:
            raise UnavailableError(f"{topic!r} partition {partition} has no offset {before}")
        log.trim(before)

    def ensure_topic(
        self, writer: object, topic: str, partitions: int, config: Mapping[str, str]
    ) -> int:
        if topic not in self.topics:
            self.topics[topic] = StoredTopic([Partition() for _ in range(partitions)], config)
        return len(self.topics[topic].partitions)

    def add_partitions(self, writer: object, topic: str, total: int) -> None:
        partitions = self.topic(topic).partitions
        partitions += [Partition() for _ in range(len(partitions), total)]

    def delete_topic(self, writer: object, topic: str) -> None:
        for partition in self.topics.pop(topic, StoredTopic([], {})).partitions:
            partition.wake()
