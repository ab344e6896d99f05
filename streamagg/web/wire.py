"""HTTP, for the server and its clients: requests, and errors as statuses."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any, TypeVar

import aiohttp
import msgspec
from aiohttp import web

from streamagg.errors import StreamaggError, UnavailableError, UsageError
from streamagg.job.definition import UnknownTableError
from streamagg.job.position import BehindError, Position
from streamagg.web.access import HostError, TokenError
from streamagg.web.bodies import COLUMNS, JSON, decode, encode

_Body = TypeVar("_Body")
_DECODED_IN_TURN = 4 << 20  # bytes; more would hold up the loop


class AbsentError(UnavailableError):
    """Nothing listens at a worker's URL."""


# The most particular first.
_STATUSES: dict[type[StreamaggError], int] = {
    UnknownTableError: 404,
    UsageError: 400,
    TokenError: 401,
    HostError: 403,
    BehindError: 504,
    UnavailableError: 503,
    StreamaggError: 500,
}


class Failure(msgspec.Struct, omit_defaults=True):
    error: str
    position: Position | None = None
    status: int | None = None  # in a stream, whose own status has been sent

    @staticmethod
    def of(error: Exception, *, with_status: bool = False) -> "Failure":
        ours = isinstance(error, StreamaggError)
        return Failure(
            str(error) if ours else f"{type(error).__name__}: {error}",
            error.position if isinstance(error, BehindError) else None,
            status_of(error) if with_status else None,
        )

    def as_error(self, status: int | None) -> StreamaggError:
        kind = next((kind for kind, s in _STATUSES.items() if s == status), StreamaggError)
        return BehindError(self.error, self.position) if kind is BehindError else kind(self.error)


def status_of(error: Exception) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


def response(body: Any, status: int = 200) -> web.Response:
    return web.Response(body=encode(body), status=status, content_type=JSON)


@contextlib.asynccontextmanager
async def request(
    session: aiohttp.ClientSession, method: str, base: str, path: str, **options: Any
) -> AsyncIterator[aiohttp.ClientResponse]:
    """Make a request of a worker. Raises the error that it answered with."""
    try:
        async with session.request(method, base + path, allow_redirects=False, **options) as answer:
            try:
                if answer.status != 200:
                    raise decode(await answer.read(), Failure).as_error(answer.status)
                yield answer
            except msgspec.DecodeError:
                message = f"{base} answered {answer.status}, and not as a worker does"
                raise UnavailableError(message) from None
    except BehindError:
        raise
    except TimeoutError:
        raise UnavailableError(
            f"cannot reach a worker at {base}; it did not answer in time"
        ) from None
    except aiohttp.ClientError:
        raise AbsentError(f"cannot reach a worker at {base}; is one running there?") from None


async def call(
    session: aiohttp.ClientSession,
    method: str,
    base: str,
    path: str,
    type: type[_Body],
    **options: Any,
) -> _Body:
    async with request(
        session, method, base, path, headers={"Accept": COLUMNS}, **options
    ) as answer:
        return await decoded(await answer.read(), type, answer.content_type)


async def decoded(data: bytes, type: type[_Body], content_type: str) -> _Body:
    if len(data) > _DECODED_IN_TURN:
        return await asyncio.to_thread(decode, data, type, content_type)
    return decode(data, type, content_type)
