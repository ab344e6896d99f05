"""Logging in with a token that expires (SASL OAUTHBEARER), and keeping one that is fresh."""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

from streamagg.errors import UnavailableError
from streamagg.runtime.retry import warn_of

_BETWEEN_FETCHES = 1.0  # seconds, at least, so that retries do not flood the issuer
_WAIT_FOR_NEW_TOKEN = 0.5  # seconds, while the old one is good, since heartbeats may wait


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)
    expires: float  # on the wall clock, which goes on while a machine sleeps


class TokenLogin:
    """All connections share one token, on any event loop.

    Half way through its life, a login fetches another. If the issuer is away, the old one serves
    until it expires.
    """

    mechanism = "OAUTHBEARER"

    def __init__(self, fetch: Callable[[], Token], extensions: Mapping[str, str]) -> None:
        self._fetch, self._extensions = fetch, extensions
        self.has_worked = False
        self._token: Token | None = None
        self._stale_at = self._fetched_at = 0.0
        self._lock = threading.Lock()
        self._fetching: Future[Token] | None = None

    async def token(self) -> Token:
        held = self._token
        if held and time.time() < self._stale_at:
            return held
        coming = asyncio.wrap_future(self._next())
        coming.add_done_callback(lambda done: done.exception())  # it may be given up on
        await asyncio.wait([coming], timeout=_WAIT_FOR_NEW_TOKEN)
        if held and time.time() < held.expires - _WAIT_FOR_NEW_TOKEN:
            if not coming.done():
                return held
            if isinstance(error := coming.exception(), UnavailableError):
                warn_of(error)
                return held
        return await asyncio.shield(coming)

    def discard(self, token: Token) -> None:
        if self._token is token:
            self._token = None

    def greeting(self, token: Token) -> bytes:
        """As RFC 7628 has it."""
        pairs = {"auth": f"Bearer {token.value}", **self._extensions}.items()
        return "".join(["n,,\1", *(f"{name}={value}\1" for name, value in pairs), "\1"]).encode()

    def _next(self) -> Future[Token]:
        with self._lock:
            due = time.monotonic() >= self._fetched_at + _BETWEEN_FETCHES
            if self._fetching is None or (self._fetching.done() and due):
                self._fetching = Future()
                self._fetching.set_running_or_notify_cancel()
                threading.Thread(target=self._refresh, args=[self._fetching], daemon=True).start()
            return self._fetching

    def _refresh(self, fetching: Future[Token]) -> None:
        try:
            token = self._fetch()
        except Exception as error:
            self._fetched_at = time.monotonic()
            fetching.set_exception(error)
        else:
            self._fetched_at = time.monotonic()
            self._token, self._stale_at = token, (time.time() + token.expires) / 2
            fetching.set_result(token)
