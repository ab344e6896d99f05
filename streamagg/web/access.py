"""Who may ask. The server is closed by default:

- Beyond loopback it needs a token, unless that is waived. A request bears it, or is signed with it.
- On loopback it answers only to its own names, so that a web page cannot reach it by pointing a
  name of its own at 127.0.0.1.
"""

import ipaddress
import os
import re
import socket
import ssl
import time
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from aiohttp import web

from streamagg.errors import StreamaggError, UsageError
from streamagg.web import signing

_GIVE = (
    "Give the server's with --token, $STREAMAGG_TOKEN, or the header `Authorization: Bearer TOKEN`"
)


class TokenError(StreamaggError):
    """A request's token is missing or wrong."""


class HostError(StreamaggError):
    """A request was addressed to a name that is not the server's."""


def token_of(given: str | None) -> str | None:
    token = (given or os.environ.get("STREAMAGG_TOKEN", "")).strip()
    if not re.fullmatch(r"[!-~]{0,4096}", token):
        raise UsageError("a token has up to 4,096 letters, digits and ASCII signs, and no spaces")
    return token or None


def check_url(url: str) -> str:
    malformed = UsageError(f"a worker's URL looks like http://127.0.0.1:6066, not {url!r}")
    try:
        parts = urlsplit(url)
    except ValueError:
        raise malformed from None
    if "@" in (parts.netloc or parts.path):
        raise UsageError("a worker's URL holds no credentials; give a token with --token")
    if "," in url:
        raise UsageError("a worker has one URL, with no comma in it")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query:
        raise malformed
    return url.rstrip("/")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


@dataclass(frozen=True)
class Access:
    """Where to listen, and whom to answer."""

    host: str = "127.0.0.1"
    port: int = 0  # any that is free
    token: str | None = field(default=None, repr=False)
    waived: bool = False
    advertised: str | None = None  # a URL
    tls: ssl.SSLContext | None = None
    trust: ssl.SSLContext | None = None  # for asking peers

    def __post_init__(self) -> None:
        if self.is_open and not self.waived:
            raise UsageError(
                f"--host {self.host} would show the tables to the network. Set $STREAMAGG_TOKEN to "
                "a secret that every worker and client has, or give --allow-anonymous"
            )

    @cached_property
    def _name(self) -> str:
        host = socket.getfqdn() if self.host in ("", "0.0.0.0", "::") else self.host
        return f"[{host}]" if ":" in host else host

    def url(self, port: int) -> str:
        """Of the server, once it has its port."""
        return self.advertised or f"{'https' if self.tls else 'http'}://{self._name}:{port}"

    @property
    def is_open(self) -> bool:
        return not (self.token or is_loopback(self.host))

    def check_host(self, request: web.Request) -> None:
        name = re.sub(r":\d*$", "", request.host).strip("[]").lower()
        own = is_loopback(name) or name == urlsplit(self.advertised or "").hostname
        if is_loopback(self.host) and not own:
            raise HostError(
                f"this server is on loopback, and does not go by the name {name[:100]!r}. Ask for "
                "localhost, or give the worker that name in --advertise"
            )

    async def check_token(self, request: web.Request) -> str | None:
        """Gives the receipt for a peer's signature."""
        if not self.token:
            return None
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == signing.SCHEME.lower():
            return await self._check_signature(request, self.token, given.strip())
        given = given.strip() if scheme.lower() == "bearer" else ""
        if not signing.same(given, self.token):
            raise TokenError(f"the token is {'wrong' if given else 'missing'}. {_GIVE}")
        return None

    async def _check_signature(self, request: web.Request, token: str, given: str) -> str | None:
        digits = re.match("[0-9]{1,12}", given)
        when = int(digits[0]) if digits else 0
        from_peer = request.method == "POST"  # which no client sends
        recipient = self.url(request.get_extra_info("sockname", ("", 0))[1]) if from_peer else ""
        asked = request.method, request.rel_url, await request.read()
        if not signing.same(given, signing.signature(token, *asked, recipient, when)):
            astray = ", or the request was meant for another worker" if from_peer else ""
            raise TokenError(f"the token is wrong{astray}. {_GIVE}")
        if (skew := abs(time.time() - when)) > signing.MOST_SKEW:
            raise TokenError(
                f"the request was signed {skew:.0f} s from the worker's time, and the limit is "
                f"{signing.MOST_SKEW} s. Set both clocks right"
            )
        return signing.receipt(token, given) if from_peer else None
