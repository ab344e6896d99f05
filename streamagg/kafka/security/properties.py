"""Kafka client properties, in Java's names or librdkafka's, from a file and the environment.

Any value may be a secret, or may have swallowed one through a stray backslash. So messages name
a property and where it was set, and never quote a value.
"""

import difflib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from streamagg.errors import UsageError

PREFIX = "STREAMAGG_KAFKA_"
_MOST_BYTES = 16 << 20

# What each property gives. Those that give the same thing take each other's place.
_GIVES = {
    "bootstrap.servers": "servers",
    "metadata.broker.list": "servers",
    "session.timeout.ms": "session",
    "security.protocol": "protocol",
    "sasl.mechanism": "mechanism",
    "sasl.mechanisms": "mechanism",
    "sasl.username": "username",
    "sasl.password": "password",
    "sasl.jaas.config": "username password",
    "sasl.login.callback.handler.class": "handler",
    "sasl.oauthbearer.method": "oauth_method",
    "sasl.oauthbearer.grant.type": "grant",
    "sasl.oauthbearer.jwt.retriever.class": "retriever",
    "sasl.oauthbearer.token.endpoint.url": "endpoint",
    "sasl.oauthbearer.client.id": "client_id",
    "sasl.oauthbearer.client.credentials.client.id": "client_id",
    "sasl.oauthbearer.client.secret": "client_secret",
    "sasl.oauthbearer.client.credentials.client.secret": "client_secret",
    "sasl.oauthbearer.scope": "scope",
    "sasl.oauthbearer.extensions": "extensions",
    "sasl.oauthbearer.header.urlencode": "urlencode",
    "https.ca.location": "endpoint_trust",
    "https.ca.pem": "endpoint_trust",
    "ssl.ca.location": "trust",
    "ssl.ca.pem": "trust",
    "ssl.truststore.location": "trust",
    "ssl.truststore.certificates": "trust",
    "ssl.truststore.password": "trust_password",
    "ssl.certificate.location": "certificate",
    "ssl.certificate.pem": "certificate",
    "ssl.keystore.certificate.chain": "certificate",
    "ssl.key.location": "key",
    "ssl.key.pem": "key",
    "ssl.keystore.key": "key",
    "ssl.keystore.location": "certificate key",
    "ssl.key.password": "key_password",
    "ssl.keystore.password": "store_password",
    "ssl.enabled.protocols": "versions",
    "ssl.endpoint.identification.algorithm": "check_name",
    "enable.ssl.certificate.verification": "check_certificate",
}
# The same, for the options of each module that sasl.jaas.config may name. Some give nothing.
_PASSWORD_OPTIONS = {"username": "username", "password": "password", "serviceName": ""}
_MODULES = {
    "PlainLoginModule": _PASSWORD_OPTIONS,
    "ScramLoginModule": _PASSWORD_OPTIONS,
    "OAuthBearerLoginModule": {
        "clientId": "client_id",
        "clientSecret": "client_secret",
        "scope": "scope",
        "ssl.truststore.location": "endpoint_trust",
        "ssl.truststore.certificates": "endpoint_trust",
        "ssl.truststore.password": "endpoint_trust_password",
        "ssl.truststore.type": "",
        "ssl.protocol": "",
    },
    "IAMLoginModule": {
        **{name: name for name in ("awsProfileName", "awsRoleArn", "awsRoleSessionName")},
        **dict.fromkeys(["awsStsRegion", "awsDebugCreds", "awsMaxRetries"], ""),
    },
}
# These tune another client's insides, or a mechanism that is refused where it is chosen.
_IDLE = re.compile(
    r"ssl\.((key|trust)(store\.type|manager\.algorithm)|protocol|providers?|client\.auth)"
    r"|ssl\.(secure\.random\.implementation|ca\.certificate\.stores)|security\.providers"
    r"|sasl\.(kerberos|login|oauthbearer|client\.callback)\..*"
)
_OF_SECURITY = re.compile(r"\b(ssl|tls|sasl|security|jaas)\b")

_QUOTED = r""" "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*' """
_OPTION = re.compile(rf"""([\w.-]+) \s*=\s* ({_QUOTED} | [^\s"';=]++)""", re.VERBOSE)
_LOGIN = re.compile(
    rf"""(?P<module>[\w.$]+) \s+ (?i:required|requisite|sufficient|optional)
    (?P<options>(?:\s*{_OPTION.pattern})*+) \s*;?""",
    re.VERBOSE,
)
_ESCAPES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


@dataclass(frozen=True)
class Property:
    name: str
    where: str
    value: str = field(repr=False)

    def __str__(self) -> str:
        return self.where

    def choice(self, *choices: str) -> str:
        for choice in choices:
            if choice.lower() == self.value.lower():
                return choice
        raise UsageError(f"{self} must be {', '.join(choices[:-1])} or {choices[-1]}")


Properties = dict[str, Property]  # by what they give


def read_properties(file: str | os.PathLike[str] | None) -> Properties:
    """The file's properties, overridden by the environment's."""
    file = file or os.environ.get("STREAMAGG_CLIENT_CONFIG")
    layers = [list(_in_file(file)) if file else [], list(_in_environment())]
    properties = _understood(layers[0]) | _understood(layers[1])
    if "protocol" not in properties:
        for each in layers[0] + layers[1]:
            name = _plain(each.name)
            if _OF_SECURITY.search(name) and "schema.registry" not in name:
                raise UsageError(
                    f"{each} is set, but security.protocol is not, so nothing would be secured. "
                    "Set it to SSL, SASL_SSL or SASL_PLAINTEXT"
                )
    return properties


def read_file(path: str | os.PathLike[str], what: str) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {what}: {error.strerror}") from None
    if len(data) > _MOST_BYTES:
        raise UsageError(f"{what} is over {_MOST_BYTES >> 20} MB, so it is not the right file")
    return data


def _in_environment() -> Iterator[Property]:
    for variable, value in sorted(os.environ.items()):
        if variable.startswith(PREFIX) and value.strip():
            yield Property(_plain(variable.removeprefix(PREFIX)), f"${variable}", value.strip())


def _in_file(file: str | os.PathLike[str]) -> Iterator[Property]:
    import javaproperties

    if not isinstance(file, str | os.PathLike) or re.search(r"\n|password\s*=", str(file)):
        raise UsageError("client properties are given as the path of a file")
    try:
        text = read_file(file, f"the client properties in {file}").decode("utf-8-sig")
        if "\0" in text or text.startswith("-----BEGIN"):
            raise UnicodeError
        entries = list(javaproperties.parse(_keep_backslashes(text)))
    except UnicodeError:
        raise UsageError(f"{file} is not a file of NAME=VALUE lines in UTF-8") from None
    except javaproperties.InvalidUEscapeError:
        raise UsageError(f"{file} has a bad \\u escape; write a backslash as \\\\") from None
    line = 1
    for entry in entries:
        if isinstance(entry, javaproperties.KeyValue):
            name, value = entry.key, entry.value.strip()
            # What looks like no name may be a secret, on a line that is broken.
            named = name in _GIVES or (value and re.fullmatch(r"[A-Za-z]+([._-][A-Za-z]+)+", name))
            if value or name not in _GIVES or _GIVES[name] in ("protocol", "check_name"):
                yield Property(
                    name, f"{name} in {file}" if named else f"line {line} of {file}", value
                )
        line += entry.source.count("\n")


def _keep_backslashes(text: str) -> str:
    """librdkafka has no escapes, so a backslash in one of its credentials stands for itself."""
    names = r"sasl\.username|sasl\.password|sasl\.oauthbearer\.client\.(?:id|secret)"
    if re.search(r"(?m)^[ \t]*ssl\.key\.location", text):
        names += r"|ssl\.key\.password"
    return re.sub(rf"(?m)^[ \t]*({names})\b.*", lambda line: line[0].replace("\\", r"\\"), text)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", ".", name.lower()).strip(".")


def _understood(layer: Iterable[Property]) -> Properties:
    properties: Properties = {}
    for each in layer:
        for role, given in _given(each).items():
            if (other := properties.setdefault(role, given)).value != given.value:
                if other.name == given.name:
                    raise UsageError(f"{given} is set twice; keep one")
                raise UsageError(f"{other} contradicts {given}; keep one")
    return properties


def _given(each: Property) -> Properties:
    if each.name == "sasl.jaas.config":
        return _login(each)
    if each.name in _GIVES:
        return dict.fromkeys(_GIVES[each.name].split(), each)
    name = _plain(each.name)
    if name in ("username", "password"):
        raise UsageError(
            f"{each} is a bare {name}. Name it sasl.{name} or, if it is part of sasl.jaas.config, "
            "end the line before it with a backslash"
        )
    if name == "export":
        raise UsageError(f"{each} is for a shell. Write NAME=VALUE, as in security.protocol=SSL")
    anothers = "schema.registry" in name or name.endswith(tuple(f".{known}" for known in _GIVES))
    if not (anothers or _IDLE.fullmatch(each.name)):
        close = difflib.get_close_matches(name, _GIVES, n=1, cutoff=0.88)
        if close and name != "ssl.crl.location":  # which is no slip for ssl.ca.location
            raise UsageError(f"{each} is unknown; did you mean {close[0]}?")
        if _OF_SECURITY.match(name):
            raise UsageError(f"{each} is misspelt or not supported, and is not safe to ignore")
    return {}


def _login(jaas: Property) -> Properties:
    if not (login := _LOGIN.fullmatch(jaas.value)):
        raise UsageError(
            f'{jaas} must read: MODULE required username="..." password="..."; '
            "with a backslash at the end of each line but the last"
        )
    options = {name: _unquoted(value) for name, value in _OPTION.findall(login["options"])}
    module = login["module"].rpartition(".")[2]
    gives = _MODULES.get(module, {})
    if module == "OAuthBearerLoginModule":
        gives = gives | {name: name for name in options if name.startswith("extension_")}
        gives |= _MODULES["IAMLoginModule"]  # AWS has a handler for this module too
    if not gives or options.keys() - gives.keys():
        raise UsageError(
            f"{jaas} must be one of {', '.join(_MODULES)}, with only the options in the manual. "
            "Kerberos, unsecured OAuth tokens and delegation tokens are not supported"
        )
    return {"module": replace(jaas, value=module)} | {
        gives[name]: replace(jaas, name=name if "ssl." in name else jaas.name, value=value)
        for name, value in options.items()
        if gives[name] and value
    }


def _unquoted(value: str) -> str:
    """By the rules of Java's StreamTokenizer, which Kafka reads these with."""

    def unescaped(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 8)) if escape[1] else _ESCAPES.get(escape[2], escape[2])

    if value[0] not in "\"'":
        return value
    return re.sub(r"\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))", unescaped, value[1:-1])
