"""The topics that a worker is given."""

import logging
from collections import Counter
from collections.abc import Sequence

from streamagg.errors import UsageError
from streamagg.formats.named import require_registry
from streamagg.job.settings import Settings
from streamagg.job.topic import Topic

logger = logging.getLogger("streamagg")


def checked(given: Topic | Sequence[Topic], settings: Settings) -> list[Topic]:
    topics = list(given) if isinstance(given, Sequence) else [given]
    if not (topics and all(isinstance(topic, Topic) for topic in topics)):
        raise UsageError(f"a worker takes a Topic, or a list of them, not {given!r}")
    for topic in topics:
        if not topic.tables:
            raise UsageError(f"topic {topic.name!r} has no table; declare one before its worker")
        if sum(other.subscription == topic.subscription for other in topics) > 1:
            raise UsageError(f"topic {topic.name!r} is given twice; put its tables on one Topic")
        require_registry(topic.message_format)
    for name, count in Counter(name for topic in topics for name in topic.tables).items():
        if count > 1:
            raise UsageError(f"two topics have a table named {name!r}; rename one")
    tables = (table for topic in topics for table in topic.tables.values())
    windows = (table.windowing for table in tables if table.outputs.windowed)
    closes = any(each and each.grace is not None for each in windows)
    if settings.emit_final and not (settings.emit_every and closes):
        raise UsageError(
            "--emit-final needs a --window with a --grace, or a --session with one, and cannot "
            "go with --no-emit"
        )
    return topics


def tell_of_open_windows(topics: list[Topic]) -> None:
    for name, table in (each for topic in topics for each in topic.tables.items()):
        if table.windowing and table.windowing.grace is None:
            logger.info(
                "table %r has no --grace, so its windows stay, and none becomes final", name
            )
        elif table.windowing and table.windowing.idle is None:
            logger.info("table %r has no --idle, so a quiet partition holds its windows open", name)
