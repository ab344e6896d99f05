"""The same aggregators and tables on Spark, for history that is too large for one machine.

Only the caller's RDD is used, so this module imports without PySpark.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import numpy as np

from streamagg.algebra.aggregator import Aggregator
from streamagg.columns.column import Column
from streamagg.engine.answer import Answer
from streamagg.errors import UsageError
from streamagg.formats import headers
from streamagg.formats.records import Origin, Records
from streamagg.job.topic import Topic
from streamagg.offline.history import History, Solo, batches_of

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import DataFrame

__all__ = ["replay", "run"]

_Data: TypeAlias = "RDD[Any] | DataFrame"
_Piece: TypeAlias = tuple[int, Records]  # with its partition
_History = TypeVar("_History", bound=History)

_KAFKA_COLUMNS = {"key", "value", "topic", "partition", "offset", "timestamp"}
_KAFKA_ROWS = 10_000  # sorted at a time


def run(aggregator: Aggregator[Any], data: _Data, *, depth: int | None = None) -> Any:
    """An aggregator's result over an RDD or a DataFrame, as a table would show it.

    It takes what `replay` does. A record that a table would reject raises StreamaggError.
    """
    return _aggregate(lambda: Solo(aggregator), data, depth).result()


def replay(topic: Topic, data: _Data, *, depth: int | None = None) -> dict[str, Answer]:
    """Each of the topic's tables, whole, over an RDD or a DataFrame.

    Records are Rows, or as `Producer.send` takes them, and stand in Spark's partitions in order.
    Rows of Spark's Kafka source are messages, and keep their own partitions and offsets.
    States are merged by `RDD.aggregate` or, given a `depth`, by `RDD.treeAggregate`.
    """
    return _aggregate(lambda: History(topic), data, depth).answers()


@dataclass
class _Live(Generic[_History]):
    """Compiled states do not pickle, so whatever Spark sends arrives as the stored bytes."""

    history: _History

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        return bytes, (self.history.dump(),)


def _aggregate(empty: Callable[[], _History], data: Any, depth: int | None) -> _History:
    zero = empty()
    rdd = getattr(data, "rdd", data)
    if not hasattr(rdd, "treeAggregate"):
        raise UsageError(
            f"expected an RDD or a DataFrame, not a {type(data).__name__}. Spark comes with "
            "`pip install 'streamagg[spark]'`; for a plain list, use streamagg.sequences.run"
        )
    if depth is not None and depth < 1:
        raise UsageError(f"depth must be at least 1, not {depth}")

    def revived(state: _Live[_History] | bytes) -> _Live[_History]:
        return state if isinstance(state, _Live) else comb(_Live(empty()), state)

    def seq(state: _Live[_History] | bytes, piece: _Piece) -> _Live[_History]:
        live = revived(state)
        live.history.seq(*piece)
        return live

    def comb(a: _Live[_History] | bytes, b: _Live[_History] | bytes) -> _Live[_History]:
        live = revived(a)
        live.history.comb(b.history.dump() if isinstance(b, _Live) else b)
        return live

    if zero.topic.subscription.several and not all(map(_is_message, rdd.take(1))):
        raise UsageError(
            f"the job reads {zero.topic.name!r}, so give it rows of Spark's Kafka source, which "
            "say which topic they are in"
        )
    if _has_grace(zero.topic) and any(map(_is_message, rdd.take(1))):
        rdd = _in_log_order(rdd)
    pieces = rdd.mapPartitionsWithIndex(functools.partial(_pieces, zero.topic))
    if depth is None:
        return revived(pieces.aggregate(zero.dump(), seq, comb)).history
    return revived(pieces.treeAggregate(zero.dump(), seq, comb, depth)).history


def _has_grace(topic: Topic) -> bool:
    windowings = (table.windowing for table in topic.tables.values())
    return any(each and each.grace is not None for each in windowings)


def _is_message(item: Any) -> bool:
    """Whether it is a row of Spark's Kafka source."""
    return _KAFKA_COLUMNS.issubset(getattr(item, "__fields__", ()))


def _in_log_order(rows: Any) -> Any:
    """Each Kafka partition whole and in order, since a record is late by all that precede it."""
    keyed = rows.keyBy(operator.itemgetter("partition", "topic", "offset"))
    by_partition = operator.itemgetter(0)
    return keyed.repartitionAndSortWithinPartitions(rows.getNumPartitions(), by_partition).values()


def _pieces(topic: Topic, partition: int, items: Iterable[Any]) -> Iterator[_Piece]:
    """One of Spark's partitions, a batch at a time."""
    rest = iter(items)
    first = list(itertools.islice(rest, 1))
    items = itertools.chain(first, rest)
    if any(map(_is_message, first)):
        while rows := list(itertools.islice(items, _KAFKA_ROWS)):
            rows.sort(key=operator.itemgetter("topic", "partition", "offset"))  # after any shuffle
            for _, of_one in itertools.groupby(rows, operator.itemgetter("topic")):
                yield from _kafka_pieces(topic, list(of_one))
        return
    messages = (item.asDict(recursive=True) if hasattr(item, "asDict") else item for item in items)
    for records in batches_of(messages, topic):
        yield partition, records


def _kafka_pieces(topic: Topic, rows: list[Any]) -> Iterator[_Piece]:
    """Rows of one topic, in order."""
    partitions = np.array([row["partition"] for row in rows])
    records = Records(
        Column.of([_bytes(row["key"]) for row in rows]),
        Column.of([_bytes(row["value"]) for row in rows]),
        np.array([_milliseconds(row["timestamp"]) for row in rows]),
        np.array([row["offset"] for row in rows]),
        headers=Column.of([_packed_headers(row) for row in rows]),
    )
    breaks = np.diff(partitions) != 0
    if any(table.map for table in topic.tables.values()):
        # A map's rows stand at their batch's first offset, so no other batch may fall in a gap.
        breaks |= np.diff(records.offsets) > 1
    for start, end in itertools.pairwise([0, *np.flatnonzero(breaks) + 1, len(rows)]):
        origin = Origin(rows[0]["topic"], int(partitions[start]), topic.subscription.several)
        yield origin.partition, replace(records.take(slice(start, end)), origin=origin)


def _bytes(cell: str | bytes | bytearray | None) -> bytes | None:
    if cell is None:
        return None
    return cell.encode() if isinstance(cell, str) else memoryview(cell).tobytes()


def _packed_headers(row: Any) -> bytes | None:
    """Spark's Kafka source gives them only with its option `includeHeaders`."""
    pairs = getattr(row, "headers", None) or ()
    return headers.pack([(name.encode(), _bytes(value)) for name, value in pairs])


def _milliseconds(time: datetime | None) -> int:
    return -1 if time is None else round(1000 * time.timestamp())
