"""Keeping one partition of a results topic equal to its shard of the table.

They are equal only while this emitter has written all of the partition since it last sent every
row. A stalled worker may wake and write there too, and a crash may fall between a row's removal and
its tombstone. So on starting, and on finding offsets that are not its own, an emitter sends every
row again. It then *sweeps*: it reads the partition, and deletes each key that it has not sent.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

import numpy as np

from streamagg.algebra.failures import CodeError
from streamagg.columns.arrays import Ints, grown
from streamagg.columns.column import NULL, Column
from streamagg.columns.keys._index import KeyIndex
from streamagg.engine.shard_table import ShardTable
from streamagg.errors import UnavailableError
from streamagg.job.position import EARLIEST, LATEST
from streamagg.runtime.retry import back_off, monotonic, warn_seldom
from streamagg.tables.assembly.having import Emission
from streamagg.worker.combiner.results import Encoder, keys_of
from streamagg.worker.context import Context
from streamagg.worker.control import LEASE
from streamagg.worker.fetching import fetch, offset_of
from streamagg.worker.interfaces import Executor, Fetched, MissingTopicError, OutOfRangeError
from streamagg.worker.messages import Messages

_PAUSE_FOR_COST = 10  # times what encoding the last rows took, so that ingest keeps its speed
_PAUSE_UNDER_BACKLOG = 30  # times as much, since the rows are about to change again
_LONGEST_PAUSE = 30.0
_LONGEST_BURST = 0.05  # CPU seconds, under a backlog, or on rows that may wait while partials come
_BETWEEN_LOOKS = 3.0
_SWEEP_SECONDS = 1.0  # at a time, before the rows that have changed meanwhile get their turn


class _Sweep:
    """Finds the keys that have a row between two offsets, and that we have not written since."""

    def __init__(self, start: int, end: int) -> None:
        self.offset, self.end = start, end
        self._keys = KeyIndex()
        self._has_row, self._ours = np.zeros(0, bool), np.zeros(0, bool)

    def _numbers(self, keys: Column) -> Ints:
        numbers = self._keys.add(keys)
        self._has_row = grown(self._has_row, len(self._keys))
        self._ours = grown(self._ours, len(self._keys))
        return numbers

    def wrote(self, batches: list[Messages]) -> None:
        for batch in batches:
            numbers = self._numbers(batch.keys)
            self._ours[numbers] = True

    def read(self, fetched: Fetched) -> None:
        for _, _, records in fetched.slices():
            records = records.take((records.offsets < self.end) & (records.keys.kinds != NULL))
            numbers, last = np.unique(self._numbers(records.keys)[::-1], return_index=True)
            self._has_row[numbers] = records.values.kinds[::-1][last] != NULL
        self.offset = fetched.end

    def stale_keys(self) -> Column:
        return self._keys.keys.take(np.flatnonzero(self._has_row & ~self._ours))


class Emitter:
    def __init__(
        self,
        context: Context,
        id: str,
        merged: ShardTable,
        shard: int,
        shards: int,
        executor: Executor,
        sweeper: Executor,
    ) -> None:
        """A sweep needs no table, so it runs on the `sweeper`, and delays no merge or read."""
        self._sweeper = sweeper
        self._context, self._log, self._executor = context, context.log, executor
        self._merged, self._shard, self._shards = merged, shard, shards
        self._topic = context.names.results(merged.table.name)
        self._confirm = partial(context.control.confirm_table, id, LEASE)
        self._limit = 0  # of a batch, once the topic is known to be there
        self._end: int | None = None  # of the partition, if all since every row was sent is ours
        self._sweep: _Sweep | None = None
        self._cost, self._has_encoded = 0.0, False

    async def run(self, every: float, catch_up: Callable[[], Awaitable[None]]) -> None:
        """`catch_up` waits until the table has any row that another owner can have written."""
        while self._merged.has_rows:
            try:
                moment = self._merged.moment
                await self._round(catch_up)
            except UnavailableError as error:
                if isinstance(error, MissingTopicError | OutOfRangeError):
                    self._limit, self._end = 0, None
                await back_off(error)
                continue
            if self._merged.has_rows:
                await self._pause(0.01 if self._sweep else every)
                await self._rest(moment, every)
        warn_seldom(f"{self._merged.table.name} has stopped", self._merged.stopped)

    async def _rest(self, moment: object, every: float) -> None:
        """While the table stands still, a round only looks for others' writes."""
        deadline = monotonic() + _BETWEEN_LOOKS
        while self._merged.moment == moment and self._end is not None and not self._sweep:
            if monotonic() + every > deadline:
                return
            await asyncio.sleep(every)

    async def _pause(self, least: float) -> None:
        longest = monotonic() + min(_PAUSE_UNDER_BACKLOG * self._cost, _LONGEST_PAUSE)
        await asyncio.sleep(max(least, min(_PAUSE_FOR_COST * self._cost, _LONGEST_PAUSE)))
        while self._context.backlog.exists and (left := longest - monotonic()) > 0:
            await asyncio.sleep(min(left, 0.25))
        self._cost = 0

    async def _round(self, catch_up: Callable[[], Awaitable[None]]) -> None:
        context, offset = self._context, partial(offset_of, self._log, self._topic, self._shard)
        if not self._limit:
            await self._confirm()
            self._limit = await context.topics.ensure_results(self._merged.table.name, self._shards)
        end = await offset(LATEST)
        if everything := end != self._end:
            self._end, start = None, await offset(EARLIEST)
            await catch_up()
            self._end, self._sweep = end, _Sweep(start, end) if start < end else None
        try:
            await self._emit(everything=everything)
        except UnavailableError:
            self._end = None  # the changes that were taken are lost
            raise
        if self._sweep and self._merged.has_rows:
            await self._go_on_sweeping(self._sweep)

    async def _emit(self, *, everything: bool) -> None:
        merged = self._merged
        changes = merged.changes(
            everything=everything, final_only=self._context.settings.emit_final
        )
        position = await self._executor(lambda: merged.position)
        while encoded := await self._executor(self._encode_next, changes):
            batches, may_wait = encoded
            if self._sweep:
                await self._sweeper(self._sweep.wrote, batches)
            await self._send(batches)
            if (may_wait or self._context.backlog.exists) and self._cost > _LONGEST_BURST:
                earlier, position = position, await self._executor(lambda: merged.position)
                if position != earlier:
                    await self._pause(0)
                self._cost = 0

    def _encoder(self) -> Encoder:
        return Encoder(self._topic, self._limit, self._merged.position)

    def _encode_next(self, changes: Iterator[Emission]) -> tuple[list[Messages], bool] | None:
        cpu_seconds = self._context.environment.cpu_seconds
        started = cpu_seconds()
        try:
            if not self._merged.has_rows or (change := next(changes, None)) is None:
                return None
            encoder, rows = self._encoder(), change.results
            batches = encoder.tombstones(keys_of(rows)) if change.dropped else encoder.rows(rows)
        except CodeError as error:
            self._merged.fail_reading(error)
            return None
        if self._has_encoded:  # the first rows may have paid for importing a library
            self._cost += cpu_seconds() - started
        self._has_encoded = True
        return batches, change.may_wait

    async def _go_on_sweeping(self, sweep: _Sweep) -> None:
        deadline = monotonic() + _SWEEP_SECONDS
        while sweep.offset < sweep.end:
            fetched = await fetch(self._log, self._topic, self._shard, sweep.offset)
            await self._sweeper(sweep.read, fetched)
            if sweep.offset < sweep.end and (
                fetched.end == fetched.offset or monotonic() > deadline
            ):
                return
        stale = await self._sweeper(sweep.stale_keys)
        await self._send(await self._executor(lambda: self._encoder().tombstones(stale)))
        self._sweep = None

    async def _send(self, batches: list[Messages]) -> None:
        for batch in batches:
            offset = await self._append(batch)
            self._end = offset + len(batch) if offset == self._end else None

    async def _append(self, batch: Messages) -> int:
        """A failed try that is logged after all shows later, as offsets that are not ours."""
        while True:
            try:
                await self._confirm()
                return await self._log.append(self._topic, self._shard, batch)
            except MissingTopicError:
                raise
            except UnavailableError as error:
                await back_off(error)
