"""What the parts of one worker share."""

from collections.abc import Iterable, Iterator

from streamagg.engine import chunks
from streamagg.job.definition import Definition
from streamagg.job.job import Job
from streamagg.job.names import Names
from streamagg.job.settings import Settings
from streamagg.job.topic import Topic
from streamagg.runtime.parallel import MOST_THREADS
from streamagg.worker.backlog import Backlog
from streamagg.worker.control import Control, Entry
from streamagg.worker.interfaces import Environment, Executor, Log
from streamagg.worker.memory import MemoryLimit
from streamagg.worker.query_budget import QueryBudget
from streamagg.worker.topics import Topics


class Context:
    def __init__(
        self, topic: Topic, settings: Settings, environment: Environment, log: Log
    ) -> None:
        self.settings, self.environment, self.log = settings, environment, log
        self.names = Names.of(settings.app, topic.subscription)
        self.control = Control(log, self.names.control)
        self.topics = Topics(log, topic, self.names, settings)
        self.backlog = Backlog()
        self.queries = QueryBudget(settings, self.backlog, environment.cpu_seconds)
        self.memory = MemoryLimit(settings.memory)
        for table in topic.tables.values():
            table.tolerate_results()
        self._chunk_bytes = settings.chunk_bytes or chunks.CHUNK_BYTES

    def executors(self, name: str, job: Job) -> list[Executor]:
        """One for each core. A user's code has one, as it need not be safe for threads."""
        count = 1 if job.has_users_code else min(self.settings.cores, MOST_THREADS)
        return [self.environment.executor(name) for _ in range(count)]

    def split(self, pieces: Iterable[bytes], job: bytes, consumed: int = 0) -> Iterator[bytes]:
        """The chunks of a new attempt."""
        return chunks.split(pieces, job, self.environment.new_id(), consumed, self._chunk_bytes)

    async def propose(self, definition: Definition) -> None:
        """Another worker's proposal may be logged first, and then it is that one which holds."""
        await self.announce(definition, definition.id)
        await self.control.confirm()

    async def announce(self, entry: Entry, job: bytes, log: Log | None = None) -> None:
        await self.control.write(entry, job, self.environment.new_id(), self._chunk_bytes, log)
