"""HTTP, for the server and its clients: bodies, and errors as statuses."""

import asyncio
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from streamagg.errors import StreamaggError, UnavailableError, UsageError
from streamagg.job.job import UnknownTableError
from streamagg.job.position import BehindError, Position
from streamagg.web.access import HostError, TokenError
from streamagg.web.bodies import JSON, decode, encode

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


async def decoded(data: bytes, type: type[_Body], content_type: str) -> _Body:
    if len(data) > _DECODED_IN_TURN:
        return await asyncio.to_thread(decode, data, type, content_type)
    return decode(data, type, content_type)
