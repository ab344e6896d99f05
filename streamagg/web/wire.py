"""JSON over HTTP, for the server and its clients: bodies, and errors as statuses."""

from typing import Any, TypeVar

import aiohttp
import msgspec

from streamagg.engine.job import UnknownTableError
from streamagg.engine.position import Position
from streamagg.errors import StreamaggError, UnavailableError, UsageError

_Body = TypeVar("_Body")


class BehindError(UnavailableError, TimeoutError):
    """A table did not reach a position in time."""

    def __init__(self, message: str, position: Position | None = None) -> None:
        super().__init__(message)
        self.position = position


# The most particular first.
_STATUSES: dict[type[StreamaggError], int] = {
    UnknownTableError: 404,
    UsageError: 400,
    BehindError: 504,
    UnavailableError: 503,
    StreamaggError: 500,
}


class Failure(msgspec.Struct, omit_defaults=True):
    error: str
    position: Position | None = None


def encode(body: Any) -> bytes:
    return msgspec.json.encode(body, enc_hook=str)  # a position goes as text


def decode(data: bytes, type: type[_Body]) -> _Body:
    return msgspec.json.decode(data, type=type, dec_hook=lambda type, text: type(str(text)))


def status_of(error: StreamaggError) -> int:
    return next(status for kind, status in _STATUSES.items() if isinstance(error, kind))


async def call(
    session: aiohttp.ClientSession,
    method: str,
    base: str,
    path: str,
    type: type[_Body],
    **options: Any,
) -> _Body:
    """Make a request of a worker. Raises the error that it answered with."""
    try:
        async with session.request(
            method, base + path, allow_redirects=False, **options
        ) as response:
            status, data = response.status, await response.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        cause = (
            "it did not answer in time"
            if isinstance(error, TimeoutError)
            else "is one running there?"
        )
        raise UnavailableError(f"cannot reach a worker at {base}; {cause}") from None
    try:
        if status == 200:
            return decode(data, type)
        failure = decode(data, Failure)
    except ValueError:
        raise UnavailableError(f"{base} answered {status}, and not as a worker does") from None
    if status == _STATUSES[BehindError]:
        raise BehindError(failure.error, failure.position)
    raise next((kind for kind, s in _STATUSES.items() if s == status), StreamaggError)(
        failure.error
    )
