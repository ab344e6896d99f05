"""A connection to the worker in this process.

It takes a request's parameters and gives a response's body, so each answer is a client's.
"""

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TypeVar

from multidict import MultiDict

from streamagg.embedded.background import Background
from streamagg.engine.answer import Answer, Changes
from streamagg.engine.summary import Summary
from streamagg.errors import StreamaggError, UnavailableError
from streamagg.web import bodies, events, wire
from streamagg.web.client.connection import BRIEF, Connection, Feed, Options, parameters_of
from streamagg.web.server.catalogue import Catalogue
from streamagg.web.server.routes import Routes

_Result = TypeVar("_Result")


class LocalConnection(Connection):
    def __init__(self, background: Background) -> None:
        self._background = background
        self._routes: Routes | None = None

    @contextlib.contextmanager
    def answering_from(self, catalogue: Catalogue) -> Iterator[None]:
        self._routes = Routes(catalogue)
        try:
            yield
        finally:
            self._routes = None  # which frees the tables

    async def _page(self, table: str, key: Sequence[str], options: Options) -> Answer:
        given = MultiDict(parameters_of(key, options))

        async def read() -> Answer:
            async with self._open().page(table, given, bodies.packing) as body:
                return await wire.decoded(body, Answer, bodies.COLUMNS)

        return await self._call(read)

    async def tables(self) -> list[Summary]:
        listed = await self._call(lambda: self._open().summaries(MultiDict(timeout=str(BRIEF))))
        return bodies.decode(bodies.encode(listed), list[Summary])

    async def _feed(self, table: str, key: Sequence[str], options: Options) -> Feed:
        async with contextlib.aclosing(self._events(table, key, options)) as feed:
            while True:
                yield await self._call(feed.__anext__)

    async def _events(self, table: str, key: Sequence[str], options: Options) -> Feed:
        given = MultiDict(parameters_of(key, options))
        async with self._open().subscription(table, given) as feed:
            async for event in events.decode(feed):
                if isinstance(event, bytes):
                    yield bodies.decode(event, Changes)
                else:
                    yield UnavailableError(event.error)

    def _open(self) -> Routes:
        if self._routes is None:
            raise StreamaggError("the worker has stopped")
        return self._routes

    async def _call(self, read: Callable[[], Awaitable[_Result]]) -> _Result:
        try:
            return await self._background.meanwhile(read)
        except StreamaggError:
            raise
        except Exception as error:  # of a user's code
            raise StreamaggError(wire.Failure.of(error).error) from error
