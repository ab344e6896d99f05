"""The events that the benchmarks aggregate, and their right answer."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tests import broker
from tests.harness import Kafka

Totals: TypeAlias = dict[str, tuple[int, int]]
PARTITIONS = 8
JOB = ("--by", "user", "--agg", "n=count()", "--agg", "total=sum(amount)")


def spelt(*parts: Any) -> Any:
    """An Arrow text for each row: the parts end to end. A part is a str or has a value a row."""
    texts = (part if isinstance(part, str) else pc.cast(part, pa.string()) for part in parts)
    return pc.binary_join_element_wise(*texts, "")


def listed(texts: Any) -> list[bytes]:
    return list(texts.cast(pa.binary()).to_numpy(zero_copy_only=False).tolist())


class Orders:
    """Events of about 50 bytes: `{"user":"u0000042","amount":317,"at":1767225600}`."""

    def __init__(self, users: NDArray[np.int64]) -> None:
        self.users = users
        self.amounts = np.random.default_rng(1).integers(1, 1000, len(users))

    @classmethod
    def skewed(cls, events: int, keys: int = 100_000) -> Self:
        """The user of rank r has a share of the events in proportion to 1/r."""
        weights = 1 / np.arange(1, keys + 1)
        return cls(np.random.default_rng(0).choice(keys, events, p=weights / weights.sum()))

    def __len__(self) -> int:
        return len(self.users)

    def names(self, rows: slice) -> Any:
        return spelt("u", pc.utf8_lpad(spelt(self.users[rows]), 7, "0"))

    def values(self, rows: slice) -> Any:
        name, amount = self.names(rows), self.amounts[rows]
        return spelt('{"user":"', name, '","amount":', amount, ',"at":1767225600}')

    def send(self, producer: Any, topic: str) -> None:
        """One event in each message, keyed by its user, so that no engine has to repartition."""
        for start in range(0, len(self), 50_000):
            rows = slice(start, start + 50_000)
            for value, key in zip(listed(self.values(rows)), listed(self.names(rows)), strict=True):
                producer.produce(topic, value, key)
            producer.flush()

    def totals(self, events: int | None = None) -> Totals:
        """Of the first so many events, or of all."""
        users, amounts = self.users[:events], self.amounts[:events]
        counts, sums = np.bincount(users), np.bincount(users, amounts)
        return {f"u{u:07d}": (int(counts[u]), int(sums[u])) for u in np.flatnonzero(counts)}


def totals_of(worker: Any) -> Totals:
    return {row["user"]: (row["n"], row["total"]) for row in worker.table()}


@contextlib.contextmanager
def cluster() -> Iterator[tuple[Any, Any]]:
    """A new broker, and a client that starts workers on it."""
    with broker.running() as server:
        kafka = Kafka(server.address)
        try:
            yield server, kafka
        finally:
            for worker in kafka.workers:
                worker.discard()
