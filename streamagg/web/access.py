"""Who may ask. The server is closed by default:

- Beyond loopback it needs a bearer token, unless that is waived.
- On loopback it answers only to its own names, so that a web page cannot reach it by pointing a
  name of its own at 127.0.0.1.
"""

import hmac
import ipaddress
import os
import re
from dataclasses import dataclass, field

from aiohttp import web

from streamagg.errors import StreamaggError, UsageError


class TokenError(StreamaggError):
    """A request's token is missing or wrong."""


class HostError(StreamaggError):
    """A request was addressed to a name that is not the server's."""


def token_of(given: str | None) -> str | None:
    token = (given or os.environ.get("STREAMAGG_TOKEN", "")).strip()
    if not re.fullmatch(r"[!-~]{0,4096}", token):
        raise UsageError("a token has up to 4,096 letters, digits and ASCII signs, and no spaces")
    return token or None


def credentials(token: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}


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
    advertised: str | None = None  # a host name

    def __post_init__(self) -> None:
        if self.is_open and not self.waived:
            raise UsageError(
                f"--host {self.host} would show the tables to the network. Set $STREAMAGG_TOKEN to "
                "a secret that every worker and client has, or give --allow-anonymous"
            )

    @property
    def is_open(self) -> bool:
        return not (self.token or is_loopback(self.host))

    def check_host(self, request: web.Request) -> None:
        name = re.sub(r":\d*$", "", request.host).strip("[]").lower()
        if is_loopback(self.host) and not (is_loopback(name) or name == self.advertised):
            raise HostError(
                f"this server is on loopback, and does not go by the name {name[:100]!r}. Ask for "
                "localhost, or give the worker that name in --advertise"
            )

    def check_token(self, request: web.Request) -> None:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        given = token.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""
        if self.token and not hmac.compare_digest(given, self.token.encode()):
            raise TokenError(
                f"the token is {'wrong' if given else 'missing'}. Give the server's with --token, "
                "$STREAMAGG_TOKEN, or the header `Authorization: Bearer TOKEN`"
            )
