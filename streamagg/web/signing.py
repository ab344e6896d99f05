"""Showing that one knows the token, without sending it.

A URL may lead to anyone: a peer's comes from the Kafka group, and a client's may have changed
hands. So our own programs sign each request with the token. A signature is good for that request
alone, and for a few minutes.

Between workers it also names the `recipient`, by its advertised URL, so no other worker takes it.
The recipient signs the signature in return, which a stranger can neither do nor have done for it.
A client's signature names nobody, since no worker knows every proxy and port that leads to it.
"""

import hashlib
import hmac
import time

import msgspec
from yarl import URL

SCHEME = "Streamagg-HMAC-SHA256"
RECEIPT = "Authentication-Info"  # the header
MOST_SKEW = 300  # seconds


def signature(
    token: str, method: str, target: URL, body: bytes, recipient: str, when: int | None = None
) -> str:
    """It covers the path and the query as they decode, because a proxy may spell them anew."""
    when = int(time.time()) if when is None else when
    asked = method, target.path, [*target.query.items()], hashlib.sha256(body).hexdigest()
    return f"{when}.{_digest(token, 'request', when, _plain(recipient), *asked)}"


def receipt(token: str, signed: str) -> str:
    return _digest(token, "receipt", signed)


def same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _digest(token: str, *parts: object) -> str:
    return hmac.new(token.encode(), msgspec.json.encode(parts), hashlib.sha256).hexdigest()


def _plain(url: str) -> str:
    """As Faust's assignor passes it on."""
    return str(URL(url)).rstrip("/")
