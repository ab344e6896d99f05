"""Replaying a log in a test."""

import asyncio
import os
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from streamagg.engine.answer import Answer
from streamagg.engine.replay import Replay
from streamagg.engine.topic import Topic
from streamagg.formats.files import Block
from streamagg.formats.messages import Message, blocks_of

Log: TypeAlias = str | os.PathLike[str] | Iterable[Message]


def replay(topic: Topic, *logs: Log, partitions: int = 1, **reading: Any) -> dict[str, Answer]:
    """Run logs through the engine, in order, and return each of the topic's tables, whole.

    A log is a file's path, or records as `Producer.send` takes them. Records are dealt to the
    partitions in turn. Files are read with `format`, `delimiter`, `columns` and `encoding`, as
    the flags of `streamagg replay`.
    """
    run = Replay(topic, partitions)
    reader = topic.file_reader(**reading)

    def blocks(log: Log) -> Iterator[Block]:
        if isinstance(log, str | os.PathLike):
            return reader.read(log)
        return blocks_of(log, run.engine.job.format)

    for log in logs:
        run.add(blocks(log))
    return {name: Answer.of_pages(run.engine.pages(name)) for name in topic.tables}


async def replay_async(
    topic: Topic, *logs: Log, partitions: int = 1, **reading: Any
) -> dict[str, Answer]:
    """`replay`, off the event loop."""
    return await asyncio.to_thread(replay, topic, *logs, partitions=partitions, **reading)
