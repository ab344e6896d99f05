"""Pausing a table while any worker lacks it, and resuming it once none does.

A worker that lacks a table folds nothing for it, so the table cannot be whole. The pause is in the
job's definition, so it outlasts the workers. A table that resumes is building, until it reaches
where the input ended at that moment.
"""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from streamagg.job.definition import Definition
from streamagg.job.position import LATEST
from streamagg.runtime.retry import retry_forever
from streamagg.worker.context import Context
from streamagg.worker.input_log import InputLog
from streamagg.worker.placement import Placement

logger = logging.getLogger("streamagg")

_BETWEEN_REVISIONS = 0.5  # seconds, since workers may disagree on who is present


class Pausing:
    def __init__(self, context: Context, placed: Callable[[], Placement]) -> None:
        self._context, self._control, self._placed = context, context.control, placed

    async def run(self) -> None:
        while True:
            await self._control.news.until(lambda: self._to_pause() or self._to_resume())
            await retry_forever(self._revise)
            await asyncio.sleep(_BETWEEN_REVISIONS)

    def _to_pause(self) -> list[str]:
        """Others must read our presence before the pause, or they would resume the table."""
        job, said = self._control.job, self._control.presences.own
        lacks = said.lacks if said else ()
        return [name for id, name in job.lacked.items() if id in lacks and id not in job.paused]

    def _to_resume(self) -> list[str]:
        job = self._control.job
        if not job.paused or not (placement := self._placed()).me.working:
            return []
        paused = (id for id in job.tables if id in job.paused)
        return [job.tables[id].name for id in paused if not placement.lacking(id)]

    async def _revise(self) -> None:
        """The definition is taken before the brokers are asked, so a stalled revision loses."""
        job = self._control.job
        logged, inputs = job.definition, job.inputs
        if names := self._to_pause():
            await self._propose(
                logged, names, "pausing table %r, which this worker lacks", paused=True
            )
        elif names := self._to_resume():
            ends = await InputLog(self._context.log, lambda: inputs).offsets(job.topic.name, LATEST)
            news = "table %r goes on, since every worker has it"
            await self._propose(logged, names, news, paused=False, backfill=dict(ends))

    async def _propose(
        self, logged: Definition, names: list[str], news: str, **changes: Any
    ) -> None:
        tables = logged.tables | {name: replace(logged.tables[name], **changes) for name in names}
        await self._context.propose(replace(logged, revision=logged.revision + 1, tables=tables))
        for name in names:
            logger.info(news, name)
