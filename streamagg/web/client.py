"""Querying live tables from Python."""

from typing import Any, Self, Unpack

from streamagg.blocking import Blocking
from streamagg.columns._values import encode_json
from streamagg.engine.answer import Answer, Summary
from streamagg.web.connection import Connection, Options


class AsyncClient:
    """Asks any worker of a job. `url` defaults to $STREAMAGG_URL, or else http://127.0.0.1:6066."""

    def __init__(self, url: str | None = None) -> None:
        self._connection = Connection(url)

    async def table(self, name: str, *key: Any, **options: Unpack[Options]) -> Answer:
        """A whole table, or the row of one key, or its `top` rows by the column `sort`.

        With a `limit`, one page, from the cursor `after`. The answer waits, for up to `timeout`
        seconds, until it covers the position `at_least` or, if `fresh`, all that is committed now.
        Windows are those that start from `since` and before `until`, or the `latest` alone.
        """
        typed = [encode_json(part).decode() for part in key]
        if options.get("limit") is not None:
            return await self._connection.page(name, typed, options)
        return Answer.of_pages(
            [page async for page in self._connection.pages(name, typed, options)]
        )

    async def tables(self) -> list[Summary]:
        """Each table's name, columns, row count and position."""
        return await self._connection.tables()

    async def close(self) -> None:
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Client(Blocking):
    """`AsyncClient`, for plain code."""

    def __init__(self, url: str | None = None) -> None:
        self._client = AsyncClient(url)
        super().__init__(self._client.close)

    def table(self, name: str, *key: Any, **options: Unpack[Options]) -> Answer:
        """See `AsyncClient.table`."""
        return self._wait(self._client.table(name, *key, **options))

    def tables(self) -> list[Summary]:
        """See `AsyncClient.tables`."""
        return self._wait(self._client.tables())
