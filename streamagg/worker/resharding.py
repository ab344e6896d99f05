"""Splitting a job's shards into a multiple of their number, from its stored state alone.

1. **Fence.** A revision names the new job's id. A worker that reads it stops. A worker that starts
   logs a revision without it, and a rival reshard logs its own, and either ends this one.
2. **Split.** Each shard is restored and takes the rest of its partials. Then its children's
   checkpoints are written under the new id, which the old job ignores.
3. **Commit.** The revision after the fence has the new id. Until then, nothing is deleted.
4. **Finish.** The commit lists the results topics that must go, so a worker or a second run can.

A shard's first child shares its partitions, and no id can fence a trim. But a worker trims only up
to a checkpoint that it wrote before it last confirmed its job, and so before the fence. However
late that trim comes, it stops short of all that is written here.
"""

import asyncio
import logging
from functools import partial

from streamagg.engine.combiner import Combiner
from streamagg.engine.messages import Report
from streamagg.engine.splitting import Split
from streamagg.errors import StreamaggError, UsageError
from streamagg.job import resharding
from streamagg.job.definition import Definition
from streamagg.job.job import Job
from streamagg.job.position import LATEST
from streamagg.job.revisions import after_dropping
from streamagg.job.topic import Topic
from streamagg.runtime.retry import monotonic, retry_forever, warn_seldom
from streamagg.worker.combiner.checkpointing import Checkpoints
from streamagg.worker.context import Context
from streamagg.worker.control import LEASE, ChangedJobError
from streamagg.worker.fetching import offset_of, scan
from streamagg.worker.interfaces import Fetched

logger = logging.getLogger("streamagg")


class OvertakenError(StreamaggError):
    """Another revision was logged before the commit."""

    def __init__(self) -> None:
        super().__init__(
            "a worker or another `streamagg reshard` started meanwhile, so this one has changed "
            "nothing. Stop the workers, and run it again"
        )


class Resharding:
    """Call `look`, and then `run`. The context's settings must emit, to keep unsent final rows."""

    def __init__(self, context: Context, topic: Topic, shards: int) -> None:
        self._context, self._topic, self._shards = context, topic, shards
        self._log, self._control, self._names = context.log, context.control, context.names
        self._executor = context.environment.executor("combiner")

    @property
    def _logged(self) -> Definition:
        assert self._control.definition
        return self._control.definition

    async def look(self) -> Definition:
        """The job as it is. It raises if it cannot be given these shards, and writes nothing."""
        if await self._log.topics([self._names.control]):
            await self._control.confirm()
        if self._control.definition is None:
            raise UsageError(
                f"there is no job {self._names.group!r} to reshard. A new job takes its shards "
                "from `streamagg worker --shards`"
            )
        resharding.check(self._logged, self._topic, self._shards)
        return self._logged

    async def outdated_results(self) -> list[str]:
        """The tables whose results topics exist, and would have keys in the wrong partitions."""
        job = Job(self._topic, self._logged)
        split = [t.name for t in job.tables.values() if t.by and not t.upsert]
        existing = await self._log.topics([*map(self._names.results, split)]) if split else {}
        return [name for name in split if self._names.results(name) in existing]

    async def run(self) -> None:
        """If the job has these shards already, it finishes whatever an earlier run left."""
        job = Job(self._topic, self._logged)
        if job.shards < self._shards:
            job = await self._reshard()
        await retry_forever(partial(self._remake_results, job))

    async def _reshard(self) -> Job:
        context = self._context
        await retry_forever(partial(context.topics.grow_shards, self._shards))
        old = Job(self._topic, await self._fence())
        self._control.follow(old)
        leases_end = monotonic() + LEASE  # until then, a worker may send rows with no check
        try:
            remade = await retry_forever(self.outdated_results)
            new = Job(self._topic, resharding.committed(old.definition, self._shards, remade))
            children = []
            for parent in range(old.shards):
                children += await retry_forever(partial(self._split, old, new, parent))
        except ChangedJobError:
            raise OvertakenError from None
        self._control.follow(None)
        await asyncio.sleep(max(leases_end - monotonic(), 0))
        await retry_forever(partial(context.propose, new.definition))
        if self._logged.id != new.id:
            raise OvertakenError
        await self._tidy(new, children)
        return new

    async def _fence(self) -> Definition:
        fence = resharding.fenced(self._logged, self._context.environment.new_id())
        await retry_forever(partial(self._context.propose, fence))
        if self._logged != fence:
            raise OvertakenError
        return self._logged

    async def _split(self, old: Job, new: Job, parent: int) -> list[tuple[Report, int]]:
        """Returns each child's report, and the first offset of its checkpoint."""
        split, children = await self._executor(Split, await self._restore(old, parent), new), []
        for child in range(parent, new.shards, old.shards):
            children.append(await retry_forever(partial(self._write, split, new, child)))
        logger.info("shard %d is split into %d", parent, len(children))
        return children

    async def _restore(self, job: Job, shard: int) -> Combiner:
        """As far as any owner can have been, since the input that it had merged may be gone."""
        topic, reported = self._names.partials, self._control.reports.get(shard)
        combiner, end = await Checkpoints(self._context, job, shard, self._executor).restore()

        def merge(fetched: Fetched) -> None:
            for offset, message in fetched.messages():
                for problem in combiner.receive(offset, message):
                    where = f"offset {offset} of {topic!r} partition {shard}"
                    warn_seldom(topic, f"ignoring {where}: {problem}")

        async for fetched in scan(self._log, topic, shard, combiner.consumed, end):
            await self._executor(merge, fetched)
        if reported and _is_ahead(reported, combiner):
            await self._control.confirm()
            raise StreamaggError(
                f"shard {shard} has had more records than this command can restore, so nothing "
                "was changed. Run it with the workers' own code and packages. If the shard has "
                "lost its checkpoint, first let the workers build it again"
            )
        return combiner

    async def _write(self, split: Split, job: Job, child: int) -> tuple[Report, int]:
        await self._control.confirm()  # so that a reshard which is called off ends soon
        consumed = await offset_of(self._log, self._names.partials, child, LATEST)
        checkpoints = Checkpoints(self._context, job, child, self._executor)
        first_offset = await checkpoints.append(split.checkpoint(child, consumed), consumed)
        return split.report(child, consumed), first_offset

    async def _tidy(self, job: Job, children: list[tuple[Report, int]]) -> None:
        """Workers would do both in time, but first read the input and the parents for nothing."""
        for report, first_offset in children:
            await retry_forever(partial(self._context.announce, report, job.id))
            checkpoints = Checkpoints(self._context, job, report.shard, self._executor)
            await checkpoints.trim(report.consumed, first_offset)

    async def _remake_results(self, job: Job) -> None:
        """As a worker would, but each topic is made at once, before a reader can make it wrong."""
        await self._control.confirm()
        while (logged := self._logged).dropping and logged.tables == job.definition.tables:
            for name in logged.dropping:
                if await self._still_holds(logged):
                    await self._log.delete_topic(self._names.results(name))
                if name in logged.tables and await self._still_holds(logged):
                    partitions = len(job.shards_of(job.table(name)))
                    await self._context.topics.ensure_results(name, partitions)
            await self._context.propose(after_dropping(logged))

    async def _still_holds(self, logged: Definition) -> bool:
        await self._control.confirm()
        return self._logged is logged


def _is_ahead(report: Report, restored: Combiner) -> bool:
    """Even in a table that has stopped here, which may be for this process's code alone."""
    return any(
        merged.is_behind(report.frontiers.get(id, {}))
        for id, merged in restored.tables.items()
        if merged.has_rows
    )
