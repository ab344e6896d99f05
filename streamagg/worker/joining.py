"""Starting a job, or joining one: agreeing on its definition, and making its topics."""

import logging

import msgspec

from streamagg.job.definition import Definition, differences, fingerprint
from streamagg.job.job import Job
from streamagg.job.position import EARLIEST, LATEST, Position
from streamagg.job.revisions import Extent, after_dropping, define, revise, with_topics
from streamagg.job.topic import Topic
from streamagg.worker.context import Context
from streamagg.worker.control import LEASE
from streamagg.worker.discovery import Discovery, list_topics
from streamagg.worker.input_log import InputLog

logger = logging.getLogger("streamagg")


class Joining:
    def __init__(self, context: Context, topic: Topic, discovery: Discovery) -> None:
        self._context, self._topic, self._discovery = context, topic, discovery
        self._log, self._control = context.log, context.control
        self._names, self._settings = context.names, context.settings

    async def join(self) -> Job:
        """Safe to run again, and beside other workers that are running it."""
        topics = self._context.topics
        await self._check_input()
        await topics.ensure_control()
        job = Job(self._topic, await self._agree())
        await topics.ensure_shards(job.shards)
        await topics.ensure_rejected()
        if self._settings.emit_every is not None:
            for table in job.tables.values():
                await self._control.confirm(LEASE)
                await topics.ensure_results(table.name, len(job.shards_of(table)))
        self._control.follow(job)
        self._warn_of_tables(job)
        if job.inputs.several:
            logger.info("the job of %r is named %s", self._topic.name, self._names.group)
        return job

    async def _check_input(self) -> None:
        """A new job waits for each topic that it names. An old one may have outlived some."""
        subscription, control = self._topic.subscription, self._names.control
        names = list(subscription.names)
        if subscription.pattern or (subscription.several and await self._log.topics([control])):
            names = list(await list_topics(self._log, subscription))
        for name in names:
            await self._context.topics.check_input(name)

    async def _agree(self) -> Definition:
        await self._control.confirm()
        if self._control.definition:
            self._warn_of_idle_flags(self._control.definition)
        while True:
            if self._topic.subscription.several:
                await self._discovery.log_changes()
            logged = self._control.definition
            wanted = await (self._revise(logged) if logged else self._define())
            if wanted is logged:
                if not logged.dropping:
                    return logged
                wanted = await self._drop_results(logged)
            await self._context.propose(wanted)

    async def _define(self) -> Definition:
        settings, id = self._settings, self._context.environment.new_id()
        start = EARLIEST if settings.start is None else settings.start
        if not self._topic.subscription.several:
            starts = await self._log.offsets(self._topic.name, start)
            return define(self._topic, settings.shards or 1, dict(starts), id)
        listed = await list_topics(self._log, self._topic.subscription)
        first = with_topics(define(self._topic, settings.shards or 1, {}, id), listed)
        starts = await self._offsets(first, start)
        return msgspec.structs.replace(first, revision=1, starts=dict(starts))

    async def _offsets(self, definition: Definition, when: int) -> Position:
        inputs = definition.inputs_of(self._topic)
        return await InputLog(self._log, lambda: inputs).offsets(self._topic.name, when)

    async def _revise(self, logged: Definition) -> Definition:
        settings, id = self._settings, self._context.environment.new_id()
        times = [at for at in (EARLIEST, LATEST, settings.table_start) if at is not None]
        extent = Extent(*[await self._offsets(logged, at) for at in times])
        return revise(logged, self._topic, settings.shards, settings.drop_tables, id, extent)

    async def _drop_results(self, logged: Definition) -> Definition:
        """The definition lists them until they are gone, so any worker may finish the work."""
        for name in logged.dropping:
            await self._control.confirm()
            if self._control.definition is logged:
                logger.info("deleting the old results topic of table %r", name)
                await self._log.delete_topic(self._names.results(name))
        return after_dropping(logged)

    def _warn_of_tables(self, job: Job) -> None:
        for name in job.lacked.values():
            logger.warning(
                "this worker lacks the job's table %r, which is paused until every worker has it "
                "again. To delete it, give --drop-table %s",
                *(name, name),
            )
        for name in self._topic.tables:
            table = job.definition.tables[name]
            for warning in job.table(name).warnings():
                logger.warning("in table %r, %s", name, warning)
            if any(table.starts.values()):
                logger.warning(
                    "table %r starts at %s, which is not where the job did",
                    name,
                    job.inputs.roster.position(job.starts(job.id_of(name))),
                )
            if changes := differences(table.fingerprint, fingerprint(self._topic, name)):
                logger.warning(
                    "table %r was built by an earlier release, so it goes on although its "
                    "parameters have changed:%s\nIf they change what it counts, it now mixes old "
                    "and new states. Rebuild it with --drop-table %s",
                    *(name, changes, name),
                )

    def _warn_of_idle_flags(self, logged: Definition) -> None:
        """They are no error, so that a worker can be started again as it was."""
        if self._settings.start is not None:
            logger.warning(
                "--from does nothing: job %s began at %s. To begin again, run `streamagg reset`",
                self._names.group,
                logged.inputs_of(self._topic).roster.position(logged.starts),
            )
        for name in self._settings.drop_tables:
            if name not in logged.tables:
                reason = "it has no such table"
            elif name in self._topic.tables and (
                not differences(logged.tables[name].fingerprint, fingerprint(self._topic, name))
            ):
                reason = "the table is unchanged. If its code has changed, raise its `version`"
            else:
                continue
            job = self._names.group
            logger.warning("--drop-table %s does nothing to job %s: %s", name, job, reason)
