"""Keeping a job's logged inputs equal to the topics and partitions that there are."""

import asyncio
import logging

from streamagg.job.definition import Definition
from streamagg.job.inputs import Listed, topic_of
from streamagg.job.revisions import with_inputs, with_topics
from streamagg.job.subscription import Subscription
from streamagg.runtime.retry import monotonic, retry_forever, warn_seldom
from streamagg.worker.context import Context
from streamagg.worker.interfaces import Log

logger = logging.getLogger("streamagg")

_EVERY = 2.0  # seconds, unless listing a large cluster takes over a tenth of that
_LONGEST_PAUSE = 30.0
_LONGEST_ABSENCE = 5.0  # seconds; a broker may lack a topic for a moment


async def list_topics(log: Log, subscription: Subscription) -> dict[str, Listed]:
    """The topics of a subscription that exist now."""
    listed = await log.topics(subscription.names or None)
    return {name: listed[name] for name in sorted(listed) if subscription.matches(name)}


def no_match(subscription: Subscription) -> str:
    return f"no topic's whole name matches the regular expression '{subscription}'"


class Discovery:
    def __init__(self, context: Context, subscription: Subscription) -> None:
        self._context, self._subscription = context, subscription
        self.absent: dict[str, float] = {}  # topics that have not retired yet, and since when
        self._cost = 0.0  # the CPU seconds that the last listing took

    async def run(self) -> None:
        """For several topics. Of one topic's added partitions, the group tells."""
        while True:
            await retry_forever(self.log_changes)
            await asyncio.sleep(min(max(_EVERY, 10 * self._cost), _LONGEST_PAUSE))

    async def log_changes(self) -> None:
        """Once it returns, every partition that was there when it was called is an input.

        The definition is taken before the brokers are asked. So if this worker stalls in between,
        what it proposes loses to whatever another has found since.
        """
        while logged := self._context.control.definition:
            if (wanted := await self._revised(logged)) is logged:
                return
            await self._context.propose(wanted)
            if self._subscription.several and self._context.control.definition == wanted:
                _tell_of_changes(logged, wanted)

    async def _revised(self, logged: Definition) -> Definition:
        if not self._subscription.several:
            (name,) = self._subscription.names
            partitions = len(await self._context.log.partitions(name))
            return (
                with_inputs(logged, name, partitions) if partitions > len(logged.inputs) else logged
            )
        started = self._context.environment.cpu_seconds()
        listed, now = await list_topics(self._context.log, self._subscription), monotonic()
        self._cost = self._context.environment.cpu_seconds() - started
        live = {topic_of(name) for name, life in logged.lives.items() if not life.retired}
        self.absent = {name: self.absent.get(name, now) for name in sorted(live - listed.keys())}
        deleted = [name for name, since in self.absent.items() if now >= since + _LONGEST_ABSENCE]
        if self._subscription.pattern and not listed:
            warn_seldom(str(self._subscription), f"{no_match(self._subscription)}; waiting for one")
        wanted = with_topics(logged, listed, deleted)
        for name, life in wanted.lives.items():
            if not life.retired and life != logged.lives.get(name):
                await self._context.topics.check_input(topic_of(name))
        return wanted


def _tell_of_changes(before: Definition, after: Definition) -> None:
    for name, life in after.lives.items():
        if name not in before.lives:
            logger.info("topic %r joins the job, from its start", name)
        elif life.retired and not before.lives[name].retired:
            logger.warning("topic %r was deleted; the tables keep what they had read of it", name)
        elif before.lives[name].retired and not life.retired:
            logger.info("topic %r is back, and goes on from where it was", name)
