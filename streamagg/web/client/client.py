"""Querying live tables from Python."""

import contextlib
from collections.abc import AsyncGenerator, Generator, Sequence
from typing import Any, Self, Unpack

from streamagg.engine.answer import Answer, Changes
from streamagg.engine.summary import Summary
from streamagg.runtime.blocking import Blocking
from streamagg.runtime.retry import warn_of
from streamagg.tables.query.query import typed
from streamagg.web.client.connection import Connection, Options
from streamagg.web.client.duck import Params
from streamagg.web.client.remote import RemoteConnection
from streamagg.web.client.sql_answer import SqlAnswer
from streamagg.web.tls import File


class Reader:
    """The reads that a client and a worker have in common."""

    _connection: Connection

    async def table(self, name: str, *key: Any, **options: Unpack[Options]) -> Answer:
        """A whole table, or the rows whose key starts so, or its `top` rows by the column `sort`.

        `rollup` merges rows down to some key columns, and a `filter` is a test that rows must pass.
        With a `limit`, one page, from the cursor `after`. The answer waits, for up to `timeout`
        seconds, until it covers the position `at_least` or, if `fresh`, all that is committed now.
        Windows are those that start from `since` and before `until`, the `latest` alone, or
        those of the `last` span.
        """
        texts = typed(key)
        if options.get("limit") is not None:
            return await self._connection.page(name, texts, options)
        return await self._connection.table(name, texts, options)

    async def changes(
        self, name: str, *key: Any, **options: Unpack[Options]
    ) -> AsyncGenerator[Changes, None]:
        """The rows now, and then those that change, without end. It takes `table`'s options.

        If the connection is lost, it logs a warning, connects again, and goes on from a `reset`.
        With `removals`, rows that are gone come in `removed`. Without it, they cause a `reset`.
        """
        async with contextlib.aclosing(self._connection.changes(name, typed(key), options)) as feed:
            async for event in feed:
                if isinstance(event, Changes):
                    yield event
                else:
                    warn_of(event)

    async def sql(
        self, statement: str, params: Params = None, *, fresh: bool = False, timeout: float = 30
    ) -> SqlAnswer:
        """Run a query in DuckDB, here, over the live tables and the local files that it names.

        `rollup('geo', 'country')` is a table too. `params` is a list, for each `?`, or a dict, for
        each `$name`. `fresh` and `timeout` are those of `table`. It needs `streamagg[sql]`.
        """
        from streamagg.web.client.sql import run_sql  # which loads Arrow

        options: Options = {"fresh": fresh, "timeout": timeout}
        result, _ = await run_sql(self._connection, statement, params, options)
        return result

    async def tables(self) -> list[Summary]:
        """Each table's name, columns, row count and position."""
        return await self._connection.tables()


class AsyncClient(Reader):
    """Asks any worker of a job.

    `url` defaults to $STREAMAGG_URL, or else http://127.0.0.1:6066; `token` to $STREAMAGG_TOKEN.
    Given several URLs, in a list or with commas, it moves to the next when a worker is unavailable.
    `tls_ca` is a file of the authorities to trust for HTTPS, and defaults to $STREAMAGG_TLS_CA.
    """

    _connection: RemoteConnection

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        tls_ca: File | None = None,
    ) -> None:
        self._connection = RemoteConnection(url, token, tls_ca)

    async def close(self) -> None:
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Client(Blocking):
    """`AsyncClient`, for plain code."""

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        tls_ca: File | None = None,
    ) -> None:
        self._client = AsyncClient(url, token=token, tls_ca=tls_ca)
        super().__init__(self._client.close)

    def table(self, name: str, *key: Any, **options: Unpack[Options]) -> Answer:
        """See `AsyncClient.table`."""
        return self._wait(self._client.table(name, *key, **options))

    def changes(
        self, name: str, *key: Any, **options: Unpack[Options]
    ) -> Generator[Changes, None, None]:
        """See `AsyncClient.changes`."""
        return self._each(self._client.changes(name, *key, **options))

    def sql(
        self, statement: str, params: Params = None, *, fresh: bool = False, timeout: float = 30
    ) -> SqlAnswer:
        """See `AsyncClient.sql`."""
        return self._wait(self._client.sql(statement, params, fresh=fresh, timeout=timeout))

    def tables(self) -> list[Summary]:
        """See `AsyncClient.tables`."""
        return self._wait(self._client.tables())
