"""The HTTP server: the routes, behind their guard, with the probes and the dashboard's files."""

import contextlib
import os
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from streamagg.errors import StreamaggError, UnavailableError
from streamagg.runtime.watchdog import check_not_hung
from streamagg.web import seen, signing, wire
from streamagg.web.access import Access, TokenError
from streamagg.web.server.catalogue import Catalogue
from streamagg.web.server.peers import HttpPeers
from streamagg.web.server.routes import Routes
from streamagg.web.server.sending import note_failure
from streamagg.worker.source import Source

_LONGEST_URL = 4 << 20  # a cursor is as long as a key
_RECEIPT: web.RequestKey[str | None] = web.RequestKey("receipt")
_STATIC = Path(__file__).parents[1] / "static"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@contextlib.asynccontextmanager
async def serving(sources: Sequence[Source], access: Access) -> AsyncIterator[str]:
    """Serve the tables of some sources. Gives the URL."""
    async with (
        contextlib.aclosing(HttpPeers(access)) as peers,
        listening(Catalogue(sources, peers), access) as url,
    ):
        yield url


@contextlib.asynccontextmanager
async def listening(catalogue: Catalogue, access: Access) -> AsyncIterator[str]:
    runner = web.AppRunner(
        _application(catalogue, access),
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=0.25,
        max_line_size=_LONGEST_URL,
        max_field_size=seen.LONGEST_HEADER,
    )
    await runner.setup()
    try:
        await _listen(runner, access)
        yield access.url(runner.addresses[0][1])
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, access: Access) -> None:
    try:
        await web.TCPSite(runner, access.host, access.port, ssl_context=access.tls).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise StreamaggError(
            f"cannot serve on {access.host}:{access.port}: {cause}. Try another --port or --host"
        ) from None


def _application(catalogue: Catalogue, access: Access) -> web.Application:
    async def alive(request: web.Request) -> web.Response:
        check_not_hung()
        return wire.response({"alive": True})

    async def ready(request: web.Request) -> web.Response:
        check_not_hung()
        try:
            await catalogue.check_ready()
        except UnavailableError:
            try:
                await access.check_token(request)
            except TokenError:
                raise UnavailableError("not ready; ask with the token for the cause") from None
            raise
        return wire.response({"ready": True})

    unguarded = alive, ready, _file  # none of them shows any data

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        access.check_host(request)
        if request.match_info.handler not in unguarded:
            request[_RECEIPT] = await access.check_token(request)
        return await handler(request)

    app = web.Application(middlewares=[_errors_as_json, guard], client_max_size=2 * _LONGEST_URL)
    app.add_routes(Routes(catalogue).guarded())
    app.add_routes([web.get("/healthz", alive), web.get("/readyz", ready)])
    app.add_routes([web.get("/", _file), web.get(r"/static/{file:[a-z_-]+\.[a-z]+}", _file)])
    app.on_response_prepare.append(_add_headers)
    return app


async def _file(request: web.Request) -> web.Response:
    path = _STATIC / request.match_info.get("file", "index.html")
    if not (path.suffix in _TYPES and path.is_file()):
        raise web.HTTPNotFound
    return web.Response(body=path.read_bytes(), content_type=_TYPES[path.suffix], charset="utf-8")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    if receipt := request.get(_RECEIPT):
        response.headers[signing.RECEIPT] = receipt
    if response.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPException as error:
        return wire.response(wire.Failure(f"{error.reason}; try GET /tables"), error.status)
    except Exception as error:
        note_failure(request, error)
        return wire.response(wire.Failure.of(error), wire.status_of(error))
