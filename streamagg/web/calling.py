"""Making requests of workers, as a client or as a peer."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

import aiohttp
import msgspec
from yarl import URL

from streamagg.errors import StreamaggError, UnavailableError
from streamagg.job.position import BehindError
from streamagg.web import bodies, seen, signing
from streamagg.web.wire import AbsentError, Failure, decoded

_Body = TypeVar("_Body")


class Caller:
    """It never sends the token, and follows no redirect."""

    def __init__(self, token: str | None, trust: ssl.SSLContext | None, *, peer: bool) -> None:
        self._token, self._trust, self._is_peer = token, trust, peer
        self._session: aiohttp.ClientSession | None = None
        self._seen: dict[str, seen.Seen] = {}  # by path

    @contextlib.asynccontextmanager
    async def request(
        self,
        base: str,
        path: str,
        timeout: aiohttp.ClientTimeout,
        parameters: Sequence[tuple[str, str]] = (),
        body: bytes = b"",
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A POST if it has a body. Raises the error that the worker answered with."""
        method, headers, signed = "POST" if body else "GET", {"Accept": bodies.COLUMNS}, ""
        try:
            url = URL(base + path).with_query(parameters)
        except ValueError:
            raise AbsentError(f"cannot reach a worker at {base}; it is not a valid URL") from None
        if self._token:
            target = URL("http://worker" + path).with_query(parameters)  # less a proxy's prefix
            recipient = base if self._is_peer else ""
            signed = signing.signature(self._token, method, target, body, recipient)
            headers["Authorization"] = f"{signing.SCHEME} {signed}"
        if path in self._seen:
            headers[seen.HEADER] = seen.encode(self._seen[path])
        async with (
            _explained(base),
            self._open().request(
                method,
                url,
                headers=headers,
                data=body or None,
                timeout=timeout,
                allow_redirects=False,
            ) as answer,
        ):
            try:
                await self._check(base, answer, signed)
                if latest := seen.decode(answer.headers.get(seen.HEADER, "")):
                    self._seen[path] = seen.furthest(self._seen.get(path, {}), latest)
                yield answer
            except msgspec.DecodeError:
                message = f"{base} answered {answer.status}, and not as a worker does"
                raise UnavailableError(message) from None

    async def call(
        self,
        base: str,
        path: str,
        type: type[_Body],
        timeout: aiohttp.ClientTimeout,
        parameters: Sequence[tuple[str, str]] = (),
        body: bytes = b"",
    ) -> _Body:
        async with self.request(base, path, timeout, parameters, body) as answer:
            return await decoded(await answer.read(), type, answer.content_type)

    async def _check(self, base: str, answer: aiohttp.ClientResponse, signed: str) -> None:
        if self._token and self._is_peer and answer.status != 401:
            given = answer.headers.get(signing.RECEIPT, "")
            if not signing.same(given, signing.receipt(self._token, signed)):
                raise UnavailableError(
                    f"{base} answered {answer.status}, and did not prove that it knows the token"
                )
        if answer.status != 200:
            raise _error(base, bodies.decode(await answer.read(), Failure), answer.status, signed)

    async def probe(self, base: str) -> None:
        """A refusal is no hang: a worker that is stopping still finishes its answers."""
        with contextlib.suppress(aiohttp.ClientError):
            async with self._open().get(f"{base}/healthz", allow_redirects=False) as response:
                await response.read()

    def _open(self) -> aiohttp.ClientSession:
        self._session = self._session or aiohttp.ClientSession(
            max_field_size=seen.LONGEST_HEADER,
            connector=aiohttp.TCPConnector(limit=0, ssl=self._trust or True),
        )
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._session.close()
        self._session = None


def _error(base: str, failure: Failure, status: int, signed: str) -> StreamaggError:
    if signed and status == 401 and failure.error.startswith("the token is missing"):
        return UnavailableError(
            f"the worker at {base} takes no signature, and the token itself is never sent. Upgrade "
            "it, if it is of an earlier release, or have its proxy pass Authorization on"
        )
    return failure.as_error(status)


@contextlib.asynccontextmanager
async def _explained(base: str) -> AsyncIterator[None]:
    cannot = f"cannot reach a worker at {base}"
    try:
        yield
    except BehindError:
        raise
    except TimeoutError:
        raise UnavailableError(f"{cannot}; it did not answer in time") from None
    except aiohttp.ClientConnectorCertificateError as error:
        cause = str(getattr(error.certificate_error, "verify_message", "")).rstrip(".")
        raise UnavailableError(
            f"the certificate of the worker at {base} is refused: {cause}. It must be for that "
            "host, and from an authority of the system's or of --tls-ca"
        ) from None
    except aiohttp.ClientSSLError:
        raise UnavailableError(f"{cannot}: the TLS handshake failed. Is its URL http?") from None
    except aiohttp.ServerDisconnectedError:
        hint = ". If it serves HTTPS, its URL must say so" if base.startswith("http:") else ""
        raise AbsentError(f"{cannot}; it closed the connection{hint}") from None
    except aiohttp.ClientError:
        raise AbsentError(f"{cannot}; is one running there?") from None
