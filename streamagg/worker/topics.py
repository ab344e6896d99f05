"""A job's own topics: making them, checking their settings, and trimming them.

Brokers differ in what they allow. Whatever safety does not need, a job does without, and warns.
"""

import contextlib
import itertools
import logging
import math
from collections.abc import Mapping

from streamagg.engine.chunks import CHUNK_BYTES
from streamagg.errors import StreamaggError
from streamagg.job.names import Names
from streamagg.job.settings import Settings
from streamagg.job.topic import Topic
from streamagg.runtime.retry import monotonic, warn_seldom
from streamagg.worker.interfaces import Log, RefusedError
from streamagg.worker.messages import DEFAULT_MESSAGE_BYTES

logger = logging.getLogger("streamagg")

_AFTER_REFUSAL = 3600  # seconds
_A_DAY = 86_400_000  # milliseconds, and Kafka's default for tombstones
_COMPACT = {"cleanup.policy": "compact"}
# Default retention would delete an idle job's only checkpoint. Workers trim these topics.
_FOR_EVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# A broker may forbid setting these, and still have them by default.
_CLEAN = {"unclean.leader.election.enable": "false"}
_ROOMY = {"max.message.bytes": str(DEFAULT_MESSAGE_BYTES)}
# Kafka frees space a segment at a time. Confluent Cloud's least segment is 50 MiB.
_TINY_SEGMENTS, _SMALL_SEGMENTS = ({"segment.bytes": str(mib << 20)} for mib in (1, 50))


class Topics:
    def __init__(self, log: Log, topic: Topic, names: Names, settings: Settings) -> None:
        self._log, self._topic, self._names, self._settings = log, topic, names, settings
        self._refused_at: dict[str, float] = {}  # when each topic's trim last was

    async def check_input(self, name: str) -> None:
        await self._log.partitions(name)
        policy = (await self._config(name)).get("cleanup.policy", "")
        if "compact" not in policy or self._topic.message_format.deletes_by_key:
            return
        if self._topic.upsert:
            raise StreamaggError(
                f"topic {name!r} is compacted by its messages' keys, so --upsert-key could lose "
                "a row's latest record. Give --upsert, which replaces rows by those keys"
            )
        if not self._settings.allow_compacted:
            raise StreamaggError(
                f"topic {name!r} is compacted, so reading it again after a crash may "
                "give other records. If each record replaces its key's last, give --upsert. To "
                "count whatever is there when it is read, start the worker with --allow-compacted"
            )

    async def delete_retention(self, name: str) -> float:
        """For how many seconds the cleaner keeps a tombstone that it has met."""
        return int((await self._config(name)).get("delete.retention.ms", _A_DAY)) / 1000

    async def ensure_control(self) -> None:
        await self._ensure_state(self._names.control, 1, _COMPACT, _TINY_SEGMENTS)

    async def ensure_shards(self, shards: int) -> None:
        for topic in self._names.partials, self._names.checkpoints:
            await self._ensure_state(topic, shards, _FOR_EVER, _SMALL_SEGMENTS)

    async def grow_shards(self, shards: int) -> None:
        """A job passes over any partitions that it has no shard for."""
        await self.ensure_shards(1)
        for topic in self._names.partials, self._names.checkpoints:
            await self._log.add_partitions(topic, shards)

    async def ensure_rejected(self) -> int:
        """Returns its limit on the size of a batch."""
        await self._ensure(self._names.rejected, 1, {}, {})
        return _limit(await self._config(self._names.rejected))

    async def ensure_results(self, table: str, partitions: int) -> int:
        """Returns its limit on the size of a batch."""
        topic = self._names.results(table)
        await self._ensure(topic, partitions, _COMPACT, _SMALL_SEGMENTS)
        config = await self._config(topic)
        if "compact" not in config.get("cleanup.policy", "compact"):
            warn_seldom(
                f"compaction of {topic}",
                f"topic {topic!r} is not compacted, so retention will delete rows that stop "
                "changing. A reader that started before the job may have created it. Set its "
                "cleanup.policy=compact",
            )
        return _limit(config)

    async def _ensure_state(
        self, topic: str, partitions: int, required: Mapping[str, str], segments: Mapping[str, str]
    ) -> None:
        await self._ensure(topic, partitions, required, {**_CLEAN, **_ROOMY, **segments})
        config, needed = await self._config(topic), {**_CLEAN, **required}
        wrong = [f"{k}={value}" for k, value in needed.items() if config.get(k, value) != value]
        if _limit(config) < CHUNK_BYTES + 1000:
            wrong.append(f"max.message.bytes={DEFAULT_MESSAGE_BYTES}")
        if wrong:
            raise StreamaggError(
                f"topic {topic!r} holds the job's state, so it needs {', '.join(wrong)}"
            )

    async def _ensure(
        self, topic: str, partitions: int, required: Mapping[str, str], wished: Mapping[str, str]
    ) -> None:
        found = await self._create(topic, partitions, required, wished)
        if found < partitions:
            raise StreamaggError(
                f"topic {topic!r} needs {partitions} partitions, and has {found}. Add the rest"
            )

    async def _create(
        self, topic: str, partitions: int, required: Mapping[str, str], wished: Mapping[str, str]
    ) -> int:
        """With as many of the wished settings as the broker takes."""
        replicas = self._settings.replication_factor
        try:
            return await self._log.ensure_topic(topic, partitions, replicas, {**required, **wished})
        except RefusedError as refusal:
            for count in range(1, len(wished) + 1):
                for left_out in itertools.combinations(wished, count):
                    config = {k: v for k, v in {**required, **wished}.items() if k not in left_out}
                    with contextlib.suppress(RefusedError):
                        found = await self._log.ensure_topic(topic, partitions, replicas, config)
                        logger.warning("%s; made it without %s", refusal, ", ".join(left_out))
                        return found
            raise

    async def _config(self, topic: str) -> Mapping[str, str]:
        try:
            return await self._log.topic_config(topic)
        except RefusedError as refusal:
            warn_seldom(str(refusal), f"{refusal}; going on without checking them")
            return {}

    def may_trim(self, topic: str) -> bool:
        """After a refusal, it is not worth preparing another trim for a while."""
        return monotonic() >= self._refused_at.get(topic, -math.inf) + _AFTER_REFUSAL

    async def trim(self, topic: str, partition: int, before: int) -> None:
        try:
            await self._log.trim(topic, partition, before)
        except RefusedError as refusal:
            warn_seldom(
                f"trimming of {topic}",
                f"{refusal}; going on, but that topic will grow until workers may delete records",
            )
            self._refused_at[topic] = monotonic()


def _limit(config: Mapping[str, str]) -> int:
    return int(config.get("max.message.bytes", DEFAULT_MESSAGE_BYTES))
