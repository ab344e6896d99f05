"""What queries are answered from: a worker, or the local engine."""

from typing import Protocol

from streamagg.engine.reading import Reading, Wanted
from streamagg.formats.rejected import RejectedPage
from streamagg.job.job import Job
from streamagg.job.position import Position
from streamagg.job.topic import Topic
from streamagg.worker.query_budget import QueryBudget
from streamagg.worker.stats import Stats


class Source(Protocol):
    """Its coroutines may raise UnavailableError."""

    @property
    def name(self) -> str:
        """The job's, which tells it from any other that a URL might lead to."""

    @property
    def topic(self) -> Topic: ...

    @property
    def queries(self) -> QueryBudget: ...

    async def job(self) -> Job: ...

    def readers(self, shard: int, table: str) -> list[str | None]:
        """The URLs at which to try a shard of the table with this id. None is to read it here."""

    def lacking(self, table: str) -> list[str]:
        """The URLs of the workers that lack the table with this id."""

    async def read(
        self, shard: int, name: str, wanted: Wanted, at_least: Position, wait: float
    ) -> Reading:
        """Wait up to so many seconds for a position, then read, at whatever position there is."""

    async def end(self) -> Position:
        """Where the committed input ends now."""

    async def rejected(self, name: str, before: int | None, limit: int) -> RejectedPage:
        """Some of a table's rejected records: the newest, or those before a page's `next`."""

    def stats(self) -> Stats: ...
