"""A shard's checkpoints in the log: restoring from them, writing them, and trimming behind them."""

from collections.abc import Callable, Iterable
from functools import partial

from streamagg.engine.checkpoints import Furthest, TrimPoint
from streamagg.engine.combiner import Combiner
from streamagg.errors import StreamaggError
from streamagg.job.job import Job
from streamagg.job.position import EARLIEST, LATEST
from streamagg.runtime.retry import retry_for, retry_forever, warn_seldom
from streamagg.worker.context import Context
from streamagg.worker.fetching import offset_of, scan
from streamagg.worker.interfaces import Executor, Fetched
from streamagg.worker.messages import Messages

_LONGEST_FAILURE = 5  # seconds for which a request is tried again, while merging waits for it


class Checkpoints:
    def __init__(self, context: Context, job: Job, shard: int, executor: Executor) -> None:
        self._context, self._job, self._shard, self._executor = context, job, shard, executor
        self._log, self._names = context.log, context.names

    async def _offset(self, topic: str, when: int) -> int:
        """A failure here must not cost a restore all that it has read."""
        return await retry_forever(partial(offset_of, self._log, topic, self._shard, when))

    async def _read(self, add: Callable[[int, bytes | None], None], end: int | None = None) -> None:
        """Another owner may write a checkpoint and trim the rest at any moment.

        With the start taken before the end, that fails a fetch. The other way round, it would
        leave a range that is empty or cut short, and looks like a lost checkpoint.
        """

        def take(fetched: Fetched) -> None:
            for offset, message in fetched.messages():
                add(offset, message)

        start = await self._offset(self._names.checkpoints, EARLIEST)
        if end is None:
            end = await self._offset(self._names.checkpoints, LATEST)
        async for fetched in scan(self._log, self._names.checkpoints, self._shard, start, end):
            await self._executor(take, fetched)

    async def restore(self) -> tuple[Combiner, int]:
        """The combiner at the furthest checkpoint, and where its partials end."""
        context, names, shard = self._context, self._names, self._shard
        # Partials are trimmed only once a checkpoint covers them, so look at them first.
        first = await self._offset(names.partials, EARLIEST)
        furthest = Furthest(self._job.definition)
        await self._read(furthest.add)
        combiner = await self._executor(
            Combiner,
            self._job.with_no_tables(),
            shard,
            furthest.checkpoint,
            emitting=context.settings.emit_every is not None,
            yield_to_reads=self._executor.yield_to_reads,
        )
        settled = await self._offset(names.partials, LATEST)
        await retry_forever(context.control.confirm)
        await self.adopt(combiner)
        await self._executor(combiner.settle, settled)
        known = max(combiner.consumed, context.control.reports.get(shard, combiner).consumed)
        end = await self._offset(names.partials, LATEST)
        if known > end or combiner.consumed < first:
            await context.control.confirm()  # a reset would explain either
        if known > end:
            raise StreamaggError(
                f"{names.partials!r} was re-created or truncated. Stop the job's workers, and "
                "start afresh after `streamagg reset`"
            )
        if combiner.consumed < first:
            warn_seldom(
                f"checkpoint {shard}",
                f"shard {shard} has lost its checkpoint, and will be rebuilt from the input",
            )
            combiner.consumed = first
            combiner.add_inputs(self._job.inputs.numbers)
        return combiner, end

    async def adopt(self, combiner: Combiner) -> None:
        """Give it the job's tables as they are now. Other shards go on between the steps."""
        steps = combiner.adopting(self._context.control.job)
        while not await self._executor(next, steps, True):
            pass

    async def write(self, combiner: Combiner) -> int:
        """Returns its first offset. Nothing may be merged meanwhile.

        Partials of a table that the combiner has not heard of are left out. So it first hears of
        every table that there was when the last of them was sent.
        """
        await retry_for(_LONGEST_FAILURE, self._context.control.confirm)
        await self.adopt(combiner)
        return await self.append(combiner.checkpoint(), combiner.consumed)

    async def append(self, pieces: Iterable[bytes], consumed: int) -> int:
        append, offsets = partial(self._log.append, self._names.checkpoints, self._shard), []
        chunks = self._context.split(pieces, self._job.id, consumed)
        while chunk := await self._executor(lambda: next(chunks, None)):
            offsets.append(await retry_for(_LONGEST_FAILURE, partial(append, Messages.of(chunk))))
        return offsets[0]

    async def trim(self, consumed: int, first_offset: int, read: int | None = None) -> None:
        """Delete what a whole checkpoint has made needless, and every copy will have `read`."""
        if not self._context.topics.may_trim(self._names.checkpoints):
            first_offset = 0  # or each checkpoint would read all the earlier ones, for nothing
        needless = consumed if read is None else read
        keep = TrimPoint(self._job.id, consumed, first_offset)
        await retry_forever(partial(self._read, keep.add, first_offset))
        await retry_forever(partial(self._trim, self._names.checkpoints, keep.offset))
        await retry_forever(partial(self._trim, self._names.partials, needless))

    async def _trim(self, topic: str, before: int) -> None:
        """After a reset, the same offsets hold another job's state."""
        if before:
            await self._context.control.confirm()
            await self._context.topics.trim(topic, self._shard, before)
