"""The worker that programs use."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from datetime import datetime
from typing import Self

from streamagg.embedded import topics, values
from streamagg.embedded.background import Background, Body
from streamagg.embedded.connection import LocalConnection
from streamagg.errors import UsageError
from streamagg.job.definition import MOST_SHARDS
from streamagg.job.settings import Settings
from streamagg.job.topic import Topic
from streamagg.kafka.broker import Broker
from streamagg.kafka.importing import import_faust
from streamagg.runtime import parallel
from streamagg.runtime.tasks import Tasks
from streamagg.web.access import Access, check_url, token_of
from streamagg.web.client.client import Reader
from streamagg.web.server.app import listening
from streamagg.web.server.catalogue import Catalogue
from streamagg.web.server.peers import HttpPeers, unserved_url
from streamagg.web.tls import File, client_context, server_context
from streamagg.worker.worker import JobWorker

logger = logging.getLogger("streamagg")


class Worker(Reader):
    """Keeps a topic's tables live, for as long as its `async with` block lasts.

    It is read as an `AsyncClient` is. The keyword arguments are the flags of `streamagg worker`,
    but it serves HTTP only if it has a `port`. It may keep so many `cores` busy.
    If it fails, the task that entered the block is cancelled, and the block raises the error.
    """

    _connection: LocalConnection

    def __init__(
        self,
        topic: Topic | Sequence[Topic],
        *,
        broker: str | None = None,
        client_config: File | None = None,
        app: str = "streamagg",
        shards: int | None = None,
        from_: str | datetime | None = None,
        table_from: str | datetime | None = None,
        standbys: int = 0,
        emit: bool = True,
        emit_every: float | str = "1s",
        emit_final: bool = False,
        replication_factor: int | None = None,
        allow_missing: bool = False,
        allow_compacted: bool = False,
        drop_table: str | Sequence[str] = (),
        memory: int | str | None = None,
        query_memory: int | str = "1GB",
        cores: int | None = None,
        host: str = "127.0.0.1",
        port: int | None = None,
        advertise: str | None = None,
        token: str | None = None,
        allow_anonymous: bool = False,
        tls_cert: File | None = None,
        tls_key: File | None = None,
        tls_ca: File | None = None,
    ) -> None:
        self._settings = Settings(
            app=app,
            shards=values.whole(shards, "shards", 1, MOST_SHARDS),
            start=values.start(from_, "--from"),
            table_start=values.past(table_from, "--table-from"),
            standbys=values.whole(standbys, "standbys", 0) or 0,
            replication_factor=values.whole(replication_factor, "replication_factor", 1),
            emit_every=max(values.seconds(emit_every, "emit_every"), 0.01) if emit else None,
            emit_final=emit_final,
            allow_missing=allow_missing,
            allow_compacted=allow_compacted,
            drop_tables=(drop_table,) if isinstance(drop_table, str) else tuple(drop_table),
            memory=values.memory(memory),
            query_memory=values.size(query_memory),
            cores=values.whole(cores, "cores", 1) or parallel.cores(),
        )
        self._topics = topics.checked(topic, self._settings)
        self._broker = Broker.at(broker, client_config)
        if port is None and (advertise or tls_cert or host != "127.0.0.1"):
            raise UsageError("a worker with no port serves no HTTP; give one, or 0 for any")
        self._serves = values.whole(port, "port", 0, 65535) is not None
        self._access = Access(
            host,
            port or 0,
            token_of(token),
            allow_anonymous,
            advertise and check_url(advertise),
            server_context(tls_cert, tls_key),
            client_context(tls_ca),
        )
        self._background, self._url = Background(self._run), ""
        self._connection = LocalConnection(self._background)

    @property
    def url(self) -> str | None:
        """Where it serves HTTP, if it does."""
        return self._url if self._serves and self._background.is_running else None

    async def __aenter__(self) -> Self:
        if self._background.is_running:
            raise UsageError("this worker is running already")
        await self._background.enter()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._background.leave()

    async def _run(self, block: Body) -> None:
        # Faust takes a second to import, which --help and a wrong call should not wait for.
        await import_faust()
        from streamagg.kafka.environment import KafkaEnvironment

        environment = KafkaEnvironment(self._broker)
        async with contextlib.AsyncExitStack() as stack:
            workers = []
            for topic in self._topics:
                connection = await stack.enter_async_context(environment.connect())
                workers.append(JobWorker(topic, self._settings, environment, connection))
            peers = await stack.enter_async_context(contextlib.aclosing(HttpPeers(self._access)))
            catalogue = Catalogue(workers, peers)
            stack.enter_context(self._connection.answering_from(catalogue))
            url = self._url = await self._serve(catalogue, stack)
            topics.tell_of_open_windows(self._topics)
            async with Tasks() as tasks:
                running = {worker: tasks.start(worker.run(url)) for worker in workers}
                await block()
                await _stop(running)

    async def _serve(self, catalogue: Catalogue, stack: contextlib.AsyncExitStack) -> str:
        if not self._serves:
            return unserved_url()
        url = await stack.enter_async_context(listening(catalogue, self._access))
        logger.info("serving at %s", url)
        if self._access.is_open:
            logger.warning("anyone who can reach %s can read the tables", url)
        return url


async def _stop(running: dict[JobWorker, asyncio.Task[None]]) -> None:
    """Every planned stop comes here, while the workers still run and HTTP still serves."""
    await asyncio.gather(*(worker.hand_over() for worker in running))
    for task in running.values():
        task.cancel()
