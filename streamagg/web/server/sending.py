"""Sending a body no faster than its reader takes it. What waits counts as a query's memory."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from aiohttp import web

from streamagg.errors import StreamaggError
from streamagg.worker.query_budget import QueryBudget

logger = logging.getLogger("streamagg")

LONGEST_STALL = 300  # seconds for which the reader of a stream may take nothing
_LONGEST_PAUSE = 30  # and the reader of one answer, which no person paces
_WRITE_BYTES = 256 << 10


async def send(
    request: web.Request, headers: dict[str, str], body: bytes, queries: QueryBudget | None
) -> web.StreamResponse:
    if len(body) <= _WRITE_BYTES:
        return web.Response(body=body, headers=headers)
    response = web.StreamResponse(headers=headers)
    response.content_length = len(body)
    with _counted(body, queries):
        async with _whole_or_cut(request, response):
            if request.method != "HEAD":
                await _write(response, body, _LONGEST_PAUSE)
    return response


async def stream(
    request: web.Request,
    headers: dict[str, str],
    pieces: AsyncIterator[bytes],
    queries: QueryBudget | None,
) -> web.StreamResponse:
    response = web.StreamResponse(headers=headers)
    async with _whole_or_cut(request, response):
        async for piece in pieces:
            with _counted(piece, queries):
                await _write(response, piece, LONGEST_STALL)
            del piece
    return response


def _counted(data: bytes, queries: QueryBudget | None) -> contextlib.AbstractContextManager[None]:
    return queries.sharing(data) if queries else contextlib.nullcontext()


@contextlib.asynccontextmanager
async def _whole_or_cut(request: web.Request, response: web.StreamResponse) -> AsyncIterator[None]:
    """If it fails, the connection is cut, so that a part is never taken for the whole."""
    try:
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
        yield
    except Exception as error:
        if not isinstance(error, ConnectionError | TimeoutError):
            note_failure(request, error)
        if request.transport:
            request.transport.abort()


async def _write(response: web.StreamResponse, data: bytes, timeout: float) -> None:
    for start in range(0, len(data), _WRITE_BYTES):
        async with asyncio.timeout(timeout):
            await response.write(memoryview(data)[start : start + _WRITE_BYTES])


def note_failure(request: web.Request, error: Exception) -> None:
    """Our own errors are for the one who asked. A user's `result` may raise any other."""
    if not isinstance(error, StreamaggError):
        logger.error("cannot answer %r", request.path, exc_info=error)
