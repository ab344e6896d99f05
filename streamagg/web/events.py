"""Server-sent events, for the server and its clients. An event's data is one line of JSON."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from streamagg.web import bodies, wire

HEARTBEAT = 5  # seconds of silence, at most
_DATA, _FAILURE = b"data: ", b"event: failure\n"


def encode(body: Any) -> bytes:
    return of_json(bodies.encode(body))


def of_json(text: bytes) -> bytes:
    return b"".join([_DATA, text, b"\n\n"])


def failure(error: Exception) -> bytes:
    return _FAILURE + encode(wire.Failure.of(error, with_status=True))


async def with_heartbeats(events: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Comments fill the silences, so that both ends notice when the other is gone."""
    while True:
        coming = asyncio.ensure_future(anext(events, None))
        try:
            while not (await asyncio.wait([coming], timeout=HEARTBEAT))[0]:
                yield b":\n\n"
        finally:
            coming.cancel()
        if (event := coming.result()) is None:
            return
        yield event


async def decode(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes | wire.Failure]:
    """The data of each event. aiohttp's own lines are too short for a page of rows."""
    pending = bytearray()
    async for piece in pieces:
        searched = max(len(pending) - 1, 0)
        pending += piece
        while (end := pending.find(b"\n\n", searched)) >= 0:
            event, searched = bytes(pending[:end]), 0
            del pending[: end + 2]
            if event.startswith(_DATA):
                yield event.removeprefix(_DATA)
            elif event.startswith(_FAILURE):
                yield bodies.decode(event.removeprefix(_FAILURE + _DATA), wire.Failure)
