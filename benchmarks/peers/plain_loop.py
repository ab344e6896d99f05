"""No framework: confluent-kafka in batches, msgspec with typed structs, and a dict or SciPy.

It keeps no checkpoint, writes nothing, and leaves librdkafka's CRC checks off.
"""

import gc
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import Any

import confluent_kafka as rdkafka
import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import ConvexHull

from benchmarks.peers import task

FOLD = 1_000_000  # points or edges that gather before SciPy is called


def struct(**fields: Any) -> Any:
    return msgspec.defstruct("Event", list(fields.items()), gc=False)


def batches() -> Iterator[Iterator[Any]]:
    config = {"bootstrap.servers": task.BROKER, "group.id": task.APP, **task.LIBRDKAFKA}
    consumer, left = rdkafka.Consumer({**config, "enable.auto.commit": False}), task.EVENTS
    task.mark("started")
    consumer.assign([rdkafka.TopicPartition(task.TOPIC, p, 0) for p in range(task.PARTITIONS)])
    while left:
        messages = consumer.consume(min(left, 2000), 0.01)
        left -= len(messages)
        yield map(rdkafka.Message.value, messages)


def events(**fields: Any) -> Iterator[Any]:
    return map(msgspec.json.Decoder(struct(**fields)).decode, chain.from_iterable(batches()))


def arrays(**fields: type) -> Iterator[NDArray[Any]]:
    numbers = chain.from_iterable(map(msgspec.structs.astuple, events(**fields)))
    kind: Any = next(iter(fields.values()))
    while len(array := np.fromiter(islice(numbers, FOLD * len(fields)), kind)):
        yield array.reshape(-1, len(fields))


def totals(orders: Iterator[Any]) -> dict[str, Any]:
    table: dict[str, list[int]] = {}
    for order in orders:
        if (row := table.get(order.user)) is None:
            table[order.user] = [1, order.amount]
        else:
            row[0] += 1
            row[1] += order.amount
    return table


def lines() -> dict[str, Any]:
    counts: Counter[str] = Counter()
    for batch in batches():
        counts.update(b" ".join(batch).decode().split())
    return counts


def votes() -> dict[str, Any]:
    counts = Counter(map(attrgetter("choice"), events(choice=str)))
    return {"candidate": counts.most_common(1)[0][0], "total": counts.total()}


def points() -> dict[str, Any]:
    hull = np.empty((0, 2))
    for more in arrays(x=float, y=float):
        hull = np.concatenate([hull, more])
        hull = hull[ConvexHull(hull).vertices]
    return {"hull": np.roll(hull, -hull[:, 0].argmin(), axis=0).tolist()}


def edges() -> dict[str, Any]:
    forest = np.empty((0, 3), np.int64)
    for more in arrays(u=int, v=int, weight=int):
        u, v, weights = np.concatenate([forest, more]).T
        size = max(u.max(), v.max()) + 1
        # SciPy would add up parallel edges, so only the lightest of each pair goes in.
        pairs = np.minimum(u, v) * size + np.maximum(u, v)
        order = np.argsort(pairs)
        starts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
        lightest = np.minimum.reduceat(weights[order], starts)
        graph = coo_array((lightest, np.divmod(pairs[order[starts]], size)), (size, size))
        tree = minimum_spanning_tree(graph.tocsr(), overwrite=True).tocoo()
        forest = np.column_stack([tree.row, tree.col, tree.data]).astype(np.int64)
    return {"edges": forest[forest[:, 2].argsort()].tolist()}


KINDS: dict[str, Callable[[], dict[str, Any]]] = {
    "orders": lambda: totals(events(user=str, amount=int)),
    "nested": lambda: totals(map(attrgetter("order"), events(order=struct(user=str, amount=int)))),
    "words": lambda: Counter(map(attrgetter("word"), events(word=str))),
    "lines": lines,
    "votes": votes,
    "points": points,
    "edges": edges,
}

if __name__ == "__main__":
    gc.disable()  # nothing here makes a cycle
    answer = KINDS[task.KIND]()
    task.mark("finished")
    task.save(answer)
