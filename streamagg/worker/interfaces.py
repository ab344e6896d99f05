"""All that a worker needs from outside.

In production, Kafka, Faust and threads stand behind these interfaces. In the simulator and the test
kit, a log in memory and a seeded scheduler do. Durations are read from the running event loop, so
they are virtual there too.

Any coroutine here may raise UnavailableError, and may have taken effect all the same.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, ParamSpec, Protocol, TypeAlias, TypeVar

import msgspec

from streamagg.engine.messages import Frontier, Slice
from streamagg.engine.reading import Reading, Wanted
from streamagg.errors import StreamaggError, UnavailableError
from streamagg.job.inputs import Listed
from streamagg.job.names import Names
from streamagg.job.position import Position
from streamagg.worker.messages import Messages

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# The most that a fetch brings of one partition. It is large, so that its keys stay in the cache.
PARTITION_BYTES = 8 << 20


class MissingTopicError(UnavailableError):
    """A topic does not exist, or not yet."""


class OutOfRangeError(UnavailableError):
    """An offset is not in the log: it was trimmed away, or the log is shorter than it was."""

    def __init__(self, topic: str, partition: int, offset: int) -> None:
        super().__init__(f"{topic!r} partition {partition} has no offset {offset}")
        self.topic, self.partition, self.offset = topic, partition, offset


class RefusedError(StreamaggError):
    """The broker will not do it: a permission is lacking, or its policy or version forbids it."""


class LargeBatchError(StreamaggError):
    """A batch unpacks to more than the limit."""

    def __init__(self, message: str, offsets: range) -> None:
        super().__init__(message)
        self.offsets = offsets


class Fetched(Protocol):
    """What a fetch gave for one partition: the committed records from `offset` up to `end`."""

    @property
    def topic(self) -> str: ...

    @property
    def partition(self) -> int: ...

    @property
    def offset(self) -> int: ...

    @property
    def end(self) -> int: ...

    @property
    def behind(self) -> bool:
        """Whether the partition had more."""

    @property
    def cleaned(self) -> bool:
        """Whether compaction has removed some of these offsets, or rewritten their batches."""

    def slices(self) -> Iterator[Slice]:
        """Every offset up to `end` is in one slice, whether or not it holds a record."""

    def messages(self) -> list[tuple[int, bytes | None]]:
        """The offset and value of each record."""

    def first_batch_end(self) -> Frontier | None: ...


class Response(NamedTuple):
    """A throttled response has neither data nor errors."""

    fetched: list[Fetched]
    errors: list[UnavailableError]


class Readable(Protocol):
    async def offsets(
        self, topic: str, when: int, partitions: Iterable[int] | None = None
    ) -> Position:
        """The first offsets at a time in milliseconds, the EARLIEST, or the LATEST stable ones."""

    async def by_leader(self, topic: str, partitions: Iterable[int]) -> dict[int, list[int]]:
        """Partitions grouped by the broker that leads them."""

    async def fetch(
        self, broker: int, topic: str, offsets: Mapping[int, int], wait: float, size: int
    ) -> Response:
        """About `size` bytes, and at least one batch if there is one within `wait` seconds."""


class Log(Readable, Protocol):
    """A connection to the brokers. Its requests to one broker are served in turn."""

    async def partitions(self, topic: str) -> list[int]:
        """The topic's partitions, as they are now."""

    async def topics(
        self, names: Iterable[str] | None, broker: int | None = None
    ) -> dict[str, Listed]:
        """Those of these topics that exist, or all, as one broker knows them, or any."""

    async def fetch_topics(
        self, broker: int, offsets: Mapping[tuple[str, int], int], wait: float, size: int
    ) -> Response:
        """As `fetch`, for partitions of any topics."""

    async def append(self, topic: str, partition: int, messages: Messages) -> int:
        """Log one batch on all in-sync replicas, and return its first offset."""

    async def trim(self, topic: str, partition: int, before: int) -> None: ...

    async def ensure_topic(
        self, topic: str, partitions: int, replicas: int | None, config: Mapping[str, str]
    ) -> int:
        """Create a topic unless it exists. Returns how many partitions it has."""

    async def add_partitions(self, topic: str, total: int) -> None:
        """A topic that has so many already, or more, is no error."""

    async def topic_config(self, topic: str) -> Mapping[str, str]:
        """The settings that the broker reports, which need not be all of Kafka's."""

    async def delete_topic(self, topic: str) -> None:
        """A topic that does not exist is no error."""


class Share(NamedTuple):
    """What the group has given one member. In a job of several topics, it gives no partitions."""

    partitions: list[int]
    shards: list[int]


Assignment: TypeAlias = Mapping[str, Share]
"""Each member's share, by its URL."""

MergedOffsets: TypeAlias = Callable[[], Mapping[tuple[str, int], int]]
"""Gives the offset in each of a worker's topics and partitions that every shard has reached."""


class Membership(Protocol):
    """A worker's part in its job's group. Two members may hold the same work for a while."""

    @property
    def url(self) -> str:
        """This worker's, as an assignment spells it."""

    async def run(self, assigned: Callable[[Assignment], None], merged: MergedOffsets) -> None:
        """Stay in the group until cancelled, and commit the `merged` offsets for lag tools."""


Delivery: TypeAlias = Callable[[], Awaitable[None]]
"""Some partials on their way to the combiner agent, which merges them by calling it."""


class Agent(Protocol):
    """The combiner agent. It takes several deliveries at once, in any order."""

    async def deliver(self, delivery: Delivery) -> None: ...

    async def watch(self) -> None:
        """Raise whatever crashes the agent."""


class ShardRequest(msgspec.Struct):
    """What one worker asks of another."""

    job: str
    build: str  # the table's id
    shard: int
    table: str
    wanted: Wanted
    at_least: Position
    wait: float


class Peers(Protocol):
    async def ask(self, url: str, request: ShardRequest) -> Reading: ...


class Executor(Protocol):
    """Runs one state machine's calls, one at a time and in order."""

    async def __call__(
        self,
        function: Callable[_Arguments, _Result],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result: ...

    async def run_read(self, call: Callable[[], _Result]) -> _Result:
        """In its turn, or sooner if an earlier call yields to reads."""

    def yield_to_reads(self) -> None: ...


class Environment(Protocol):
    def connect(self) -> AbstractAsyncContextManager[Log]:
        """A connection of its own, as each long poll needs."""

    def enter_group(
        self, names: Names, url: str
    ) -> AbstractAsyncContextManager[tuple[Membership, Agent]]:
        """`url` is where other workers can reach this one."""

    def executor(self, name: str) -> Executor: ...

    def new_id(self) -> bytes:
        """16 random bytes."""

    def now(self) -> int:
        """The wall clock, in microseconds since the epoch."""

    def cpu_seconds(self) -> float:
        """What the calling thread has used."""

    def collect_garbage(self) -> None:
        """Cancelled tasks leave cycles, which may hold a whole shard for a long time."""
