"""The control topic: a job's definitions, each shard's latest report, and each worker's presence.

A worker may stall, and wake after its job was changed, or reset and begun again under the same
names. Chunks carry the job's id, so nothing that it sends is merged. But an id cannot fence a trim
or a row in a results topic, so before those a worker must `confirm` that the job is still its own.
"""

import asyncio
import math
from typing import Any, TypeAlias

from streamagg.columns.column import Column
from streamagg.engine import chunks
from streamagg.engine.messages import Report, pack, unpack
from streamagg.errors import StreamaggError
from streamagg.job.definition import Definition
from streamagg.job.job import Job
from streamagg.job.position import LATEST
from streamagg.runtime.news import News
from streamagg.runtime.retry import monotonic, warn_seldom
from streamagg.worker.fetching import LONG_POLL, fetch, offset_of
from streamagg.worker.interfaces import Fetched, Log, MissingTopicError, OutOfRangeError
from streamagg.worker.messages import Messages
from streamagg.worker.presence import Presence, Presences

LEASE = 2.0  # seconds for which a confirmation holds, for writes that a later owner can mend
Entry: TypeAlias = Definition | Report | Presence
_ENTRY: Any = Entry
_LONGEST_ABSENCE = 10  # seconds; a broker may lack a topic for a moment


class LostDefinitionError(StreamaggError):
    """The control topic is not the one that the job began with."""


class ChangedJobError(StreamaggError):
    """The job is no longer one that this worker can work on."""


class ReshardedError(ChangedJobError):
    """The job has other shards than this worker's, or is being given them."""


class Control:
    """What the control topic has said so far. Several tasks may read it at once."""

    def __init__(self, log: Log, topic: str) -> None:
        self._log, self._topic = log, topic
        self._offset, self._chunks = 0, chunks.Assembler()
        self._absent_since: float | None = None
        self._origin: bytes | None = None  # the attempt of the first definition
        self._job: Job | None = None
        self._confirming, self._confirmed_at = asyncio.Lock(), -math.inf
        self.definition: Definition | None = None
        self.reports: dict[int, Report] = {}
        self.presences = Presences()
        self.news = News()  # of the job's tables, and of who is present

    def follow(self, job: Job | None) -> None:
        """Revise the job by each later definition, or raise from any read if that cannot be."""
        self._job = job

    @property
    def job(self) -> Job:
        assert self._job
        return self._job

    # Reading

    async def catch_up(self) -> None:
        end = await offset_of(self._log, self._topic, 0, LATEST)
        while (before := self._offset) < end:
            await self.read(self._log)
            if self._offset == before:  # the topic may be another by now
                end = await offset_of(self._log, self._topic, 0, LATEST)

    async def read(self, log: Log) -> None:
        """Wait a moment for more entries."""
        self._take(await self._fetch(log, self._offset, LONG_POLL))

    async def _fetch(self, log: Log, offset: int, wait: float, size: int = 2 << 20) -> Fetched:
        try:
            fetched = await fetch(log, self._topic, 0, offset, wait, size)
        except MissingTopicError:
            self._absent_since = self._absent_since or monotonic()
            if monotonic() < self._absent_since + _LONGEST_ABSENCE:
                raise
        except OutOfRangeError:
            pass
        else:
            self._absent_since = None
            return fetched
        raise self._lost()

    def _lost(self) -> LostDefinitionError:
        return LostDefinitionError(
            f"{self._topic!r} was deleted or trimmed, so the job's definition is lost. If the job "
            "was reset, start this worker again with the new job's tables. If not, stop its "
            "workers and run `streamagg reset`"
        )

    def _take(self, fetched: Fetched) -> None:
        for offset, message in fetched.messages():
            if offset < self._offset or message is None:
                continue
            try:
                chunk = chunks.parse(message)
                if payload := self._chunks.add(offset, chunk):
                    self._accept(chunk, unpack(payload.data, _ENTRY))
            except ValueError as error:
                where = f"offset {offset} of {self._topic!r}"
                if isinstance(error, chunks.LaterVersionError):
                    raise StreamaggError(f"{where} is too new: {error}") from None
                warn_seldom(self._topic, f"ignoring {where}: {error}")
        self._offset = max(self._offset, fetched.end)
        self.revise_job()

    def _accept(self, chunk: chunks.Chunk, entry: Entry) -> None:
        known = self.definition
        if isinstance(entry, Presence):
            if known and chunk.job == known.id and self.presences.hear(entry):
                self.news.tell()
        elif isinstance(entry, Report):
            current = self.reports.get(entry.shard, entry)
            if known and chunk.job == known.id and entry.consumed >= current.consumed:
                self.reports[entry.shard] = entry
        elif known is None:
            if entry.revision == 1:
                self.definition, self._origin = entry, chunk.attempt
        elif entry.revision == known.revision + 1 and (
            entry.id == known.id or (entry.upgraded and not known.id)
        ):
            self.definition = entry
        elif entry.revision == known.revision + 1 and entry.id == known.successor:
            self.definition, self.reports = entry, {}
            self.presences.forget_all()

    def revise_job(self) -> None:
        """Raises if the job cannot follow the latest definition that was read."""
        if self._job and self.definition and self.definition is not self._job.definition:
            _check_shards(self.definition, self._job.definition)
            before, self._job = self._job, self._job.revised(self.definition)
            if self._job is not before:
                self.news.tell()
        if self._job and not self._job.tables and not self._job.definition.dropping:
            raise ChangedJobError(
                "another worker has changed the job's tables, and none of this one's is left. "
                "Start it again with the same tables"
            )

    # Confirming

    async def confirm(self, lease: float = 0) -> None:
        """Raise unless the job was this one at most `lease` seconds ago, and revise it to then."""
        if self._confirmed_at < (since := monotonic() - lease) or not lease:
            async with self._confirming:
                if self._confirmed_at < since or not lease:
                    started = monotonic()
                    await self.catch_up()
                    await self._check_origin()
                    self._confirmed_at = started
        self.revise_job()

    async def confirm_table(self, id: str, lease: float) -> None:
        """If the table is gone, it never returns: its writer is about to be cancelled."""
        await self.confirm(lease)
        await self.news.until(lambda: id in self.job.tables)

    async def _check_origin(self) -> None:
        """Our offset may be in range in a topic that was made anew, so read its start again."""
        anew = Control(self._log, self._topic)
        while self._origin and not anew._origin:
            fetched = await self._fetch(self._log, anew._offset, 0, size=1)
            anew._take(fetched)
            if not fetched.behind:
                break
        if anew._origin != self._origin:
            raise self._lost()

    # Writing

    async def write(
        self, entry: Entry, job: bytes, attempt: bytes, size: int, log: Log | None = None
    ) -> None:
        """Compaction keeps a key's last value, and of rival definitions the first must stay."""
        if isinstance(entry, Report):
            name = f"report/{job.hex()}/{entry.shard}"
        elif isinstance(entry, Presence):
            name = f"presence/{entry.url}"
        else:
            name = f"definition/{attempt.hex()}"
        for number, chunk in enumerate(chunks.split([pack(entry)], job, attempt, size=size)):
            await (log or self._log).append(self._topic, 0, Messages.of(chunk, f"{name}/{number}"))

    async def erase_presence(self) -> None:
        """Or the topic would keep a message for each URL that a worker ever had."""
        key = Column.of([f"presence/{self.presences.url}/0"])
        await self._log.append(self._topic, 0, Messages(key, Column.blank(1)))


def _check_shards(logged: Definition, own: Definition) -> None:
    if logged.id != own.id:
        raise ReshardedError(
            f"the job was resharded from {own.shards} shards to {logged.shards}. Start this "
            f"worker again, with --shards {logged.shards} or without that flag"
        )
    if logged.successor != own.successor:
        raise ReshardedError(
            "`streamagg reshard` is splitting the job. Start this worker again once it has ended"
        )
