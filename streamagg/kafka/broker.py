"""How to reach a cluster: its bootstrap addresses, and what the client properties say."""

import os
import re
from dataclasses import dataclass, field
from typing import Self

from streamagg.errors import UsageError
from streamagg.kafka.security.properties import Property, read_properties
from streamagg.kafka.security.security import PROTOCOLS, Security

_SCHEMES = ("", *PROTOCOLS)
_SESSION_MS = 6000  # the least that a default broker takes


@dataclass(frozen=True)
class Broker:
    address: str
    security: Security = field(default_factory=Security)
    session_ms: int = _SESSION_MS  # how soon the group replaces a dead worker

    @classmethod
    def at(cls, address: str | None, client_config: str | os.PathLike[str] | None = None) -> Self:
        """What is not given comes from the environment, and then from the client properties."""
        try:
            return cls._at(address or os.environ.get("STREAMAGG_BROKER"), client_config)
        except UsageError as error:
            complaint = str(error)
        raise UsageError(complaint)  # anew, because the first one's frames and causes hold secrets

    @classmethod
    def _at(cls, address: str | None, client_config: str | os.PathLike[str] | None) -> Self:
        properties = read_properties(client_config)
        what = "a broker's address"
        if not address and (servers := properties.get("servers")):
            address, what = servers.value, f"each of {servers}"
        address = address or "localhost:9092"
        security = Security.of(properties, str(address))
        session_ms = _session_ms(properties.get("session"))
        return cls(_checked(address, what, security), security, session_ms)


def _session_ms(given: Property | None) -> int:
    if given is None:
        return _SESSION_MS
    if not re.fullmatch("[1-9][0-9]{3,8}", given.value):
        raise UsageError(f"{given} must be a whole number of milliseconds, from 1000 up")
    return int(given.value)


def _checked(address: str, what: str, security: Security) -> str:
    """Providers write a server as SASL_SSL://HOST:PORT too."""
    if not isinstance(address, str):
        raise UsageError(f"brokers are named in one text, as 'a:9092,b:9092', not {address!r}")
    servers = []
    for server in address.split(","):
        scheme, _, rest = server.strip().rpartition("://")
        host, _, port = rest.rpartition(":")
        named = re.fullmatch(r"[\w.:%-]+|\[[\w.:%]+]", host)
        if not (named and port.isdecimal() and int(port) < 65536 and scheme.upper() in _SCHEMES):
            shown = "" if re.search("[@=]", server) else f", not {server!r}"  # it may hold a secret
            raise UsageError(f"{what} is HOST:PORT{shown}")
        if scheme and scheme.upper() != security.protocol:
            raise UsageError(
                f"{server.strip()} asks for {scheme}, but security.protocol is {security.protocol}"
            )
        servers.append(rest)
    return ",".join(servers)
