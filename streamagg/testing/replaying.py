"""Replaying a log in a test."""

import asyncio
import copy
import itertools
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeAlias

from streamagg.engine.answer import Answer
from streamagg.errors import UsageError, unknown
from streamagg.files.in_memory import Message, blocks_of
from streamagg.files.reader import Block, FileReader
from streamagg.formats.records import Origin
from streamagg.job.position import Position, label
from streamagg.job.topic import Topic
from streamagg.offline.dealing import Dealer
from streamagg.offline.replay import Replay
from streamagg.tables.query.plan import Plan
from streamagg.tables.query.query import Picks, Query
from streamagg.testing.decimals import as_in_topic

_OneLog: TypeAlias = str | os.PathLike[str] | Iterable[Message]
Log: TypeAlias = _OneLog | Mapping[str, _OneLog]
Tables: TypeAlias = dict[str, Answer]
_DATE = re.compile(r"\d{4}-\d\d-\d\d($|[T ])").match


def replay(
    topic: Topic,
    *logs: Log,
    partitions: int = 1,
    until: Mapping[Any, int] | str | datetime | None = None,
    **reading: Any,
) -> Tables:
    """Run logs through the engine, in order, and return each of the topic's tables, whole.

    A log is a file's path, or records as `Producer.send` takes them. Records are dealt to the
    partitions in turn; a dump's keep their places. With a position as `until`, only the records
    below it count. Files are read with `format`, `delimiter`, `columns` and `encoding`, as the
    flags of `streamagg replay`.

    In a job of several topics, give a dict from each topic's name to its log. A dump needs none,
    and nor does a file that is named after its topic.

    The arguments of `Client.table` that pick rows, such as `rollup` and `top`, apply to each table,
    or to the one named by `table`. A `key` is a list with a value for each column. A time as
    `until` picks windows.
    """
    if isinstance(until, datetime) or (isinstance(until, str) and _DATE(until)):
        reading["until"], until = until, None
    topic, query = _asked(topic, reading)
    run, blocks = start(topic, logs, partitions, reading)
    if until is not None:
        below = run.engine.job.inputs.awaited(Position(until), Position())
        blocks = _below(below, blocks, Dealer(topic, partitions))
    run.add(blocks)
    run.engine.finish()
    tables = tables_of(run, query)
    for warning in run.warnings():
        warnings.warn(warning, stacklevel=2)
    return tables


async def replay_async(topic: Topic, *logs: Log, **options: Any) -> Tables:
    """`replay`, off the event loop."""
    return await asyncio.to_thread(replay, topic, *logs, **options)


def replay_steps(
    topic: Topic, *logs: Log, every: int = 1, partitions: int = 1, **reading: Any
) -> Iterator[Tables]:
    """As `replay`, but yield the tables after each record, or after each batch of `every`.

    The last batch may be shorter.
    """
    if every < 1:
        raise UsageError(f"every is the number of records in a step: at least 1, not {every}")
    topic, query = _asked(topic, reading)
    run, blocks = start(topic, logs, partitions, reading)
    unseen = 0
    for block in blocks:
        row = 0
        while row < len(block.records):
            part = block.take(slice(row, row + every - unseen))
            run.add([part])
            row, unseen = row + len(part.records), (unseen + len(part.records)) % every
            if not unseen:
                yield tables_of(run, query)
    if unseen:
        yield tables_of(run, query)


def _asked(topic: Topic, options: dict[str, Any]) -> tuple[Topic, Query]:
    """Takes out the options that pick tables and rows."""
    name, key = options.pop("table", None), options.pop("key", ())
    picks = {each: options.pop(each) for each in Picks.__annotations__ if each in options}
    query = Query.of(key if isinstance(key, list | tuple) else [key], picks)
    if name is not None and name not in topic.tables:
        raise UsageError(unknown("table", name, topic.tables))
    if name is not None:
        topic, only = copy.copy(topic), topic.tables[name]
        topic.tables = {name: only}
    for table in topic.tables.values():
        Plan(table, query)
    return topic, query


def start(
    topic: Topic, logs: Iterable[Log], partitions: int, reading: Mapping[str, Any]
) -> tuple[Replay, Iterator[Block]]:
    """A replay that knows which topics are to come, and the blocks to give it."""
    run, reader = Replay(topic, partitions), topic.file_reader(**reading)
    if not topic.subscription.several:
        return run, (block for log in logs for block in _blocks(topic, reader, log))
    streams = [blocks for log in logs for blocks in _by_topic(topic, reader, log)]
    firsts = [list(itertools.islice(blocks, 1)) for blocks in streams]
    run.expect(itertools.chain(*firsts))
    return run, itertools.chain(*map(itertools.chain, firsts, streams))


def _blocks(topic: Topic, reader: FileReader, log: Log) -> Iterator[Block]:
    if isinstance(log, str | os.PathLike):
        return reader.read(log)
    return blocks_of(as_in_topic(log, topic.message_format), topic.message_format)


def _by_topic(topic: Topic, reader: FileReader, log: Log) -> list[Iterator[Block]]:
    if isinstance(log, str | os.PathLike):
        return [reader.read(log)]
    if not isinstance(log, Mapping):
        raise UsageError(
            f"the job reads {topic.name!r}, so say which topic the records are in, as in "
            "{'TOPIC': records}"
        )
    return [_in_topic(name, _blocks(topic, reader, each)) for name, each in log.items()]


def _in_topic(name: str, blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        origin = Origin(name, block.partition or 0)
        yield block._replace(records=replace(block.records, origin=origin))


def tables_of(run: Replay, query: Query | None = None) -> Tables:
    names = run.engine.job.topic.tables
    return {name: Answer.of_pages(run.pages(name, query or Query())) for name in names}


def _below(position: Position, blocks: Iterable[Block], dealer: Dealer) -> Iterator[Block]:
    for block in blocks:
        for _, part in dealer.deal(block):
            assert part.records.origin
            topic, partition, one_of_several, _ = part.records.origin
            end = position.get(label(topic, partition) if one_of_several else partition, 0)
            if (wanted := part.records.offsets < end).any():
                yield part.take(wanted)._replace(partition=partition)
