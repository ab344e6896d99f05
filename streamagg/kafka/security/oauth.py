"""Tokens from an OAuth 2 endpoint, for a client's id and secret."""

import base64
import contextlib
import http.client
import re
import ssl
import time
import urllib.request
from urllib.parse import quote_plus, urlencode, urlsplit

import msgspec

from streamagg.errors import StreamaggError, UnavailableError, UsageError
from streamagg.kafka.security.properties import Properties
from streamagg.kafka.security.tls import tls_context
from streamagg.kafka.security.tokens import Token, TokenLogin

_TIMEOUT = 10  # seconds
_LONGEST_ANSWER = 1 << 20
_UNSTATED_LIFE = 300
_NEEDED = {
    "endpoint": "sasl.oauthbearer.token.endpoint.url",
    "client_id": "sasl.oauthbearer.client.id, or clientId in sasl.jaas.config",
    "client_secret": "sasl.oauthbearer.client.secret, or clientSecret in sasl.jaas.config",
}
# Any other value asks for another way to get a token.
_ONLY = {
    "oauth_method": ["oidc"],
    "grant": ["client_credentials"],
    "handler": ["OAuthBearerLoginCallbackHandler"],
    "retriever": ["ClientCredentialsJwtRetriever", "DefaultJwtRetriever"],
}
# The codes of RFC 6749. The rest of a refusal may echo a secret.
_ERRORS = re.compile(
    rb"invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type"
)


class _Granted(msgspec.Struct):
    access_token: str
    expires_in: float | None = None


class _Claims(msgspec.Struct):
    exp: float


def oauth_login(properties: Properties) -> TokenLogin:
    for role, known in _ONLY.items():
        given = properties.get(role)
        if given and given.value.rpartition(".")[2].lower() not in map(str.lower, known):
            raise UsageError(f"{given} must be {known[0]}: OAuth is by client credentials only")
    for role, name in _NEEDED.items():
        if role not in properties:
            raise UsageError(f"OAUTHBEARER needs {name}")
    return TokenLogin(_Endpoint(properties).fetch, _extensions(properties))


def _extensions(properties: Properties) -> dict[str, str]:
    given = [
        (each, role.removeprefix("extension_"), each.value)
        for role, each in properties.items()
        if role.startswith("extension_")
    ]
    if listed := properties.get("extensions"):
        pairs = (pair.strip().partition("=") for pair in listed.value.split(","))
        given += [(listed, name, value) for name, _, value in pairs]
    for source, name, value in given:
        if name == "auth" or not re.fullmatch("[A-Za-z]+=[ -~]+", f"{name}={value}"):
            raise UsageError(f"each extension in {source} is NAME=VALUE, with a name of letters")
    return {name: value for _, name, value in given}


class _Endpoint:
    def __init__(self, properties: Properties) -> None:
        self._url, self._name = properties["endpoint"].value, f"the {properties['endpoint']}"
        if not _is_url(self._url):
            raise UsageError(f"{self._name} must be an https or http URL, with no credentials")
        pair = [properties[role].value for role in ("client_id", "client_secret")]
        if (encoded := properties.get("urlencode")) and encoded.choice("true", "false") == "true":
            pair = [quote_plus(each) for each in pair]
        self._credentials = base64.b64encode(":".join(pair).encode(errors="replace")).decode()
        scope = {"scope": properties["scope"].value} if "scope" in properties else {}
        self._form = urlencode({"grant_type": "client_credentials", **scope}).encode()
        own = {r.removeprefix("endpoint_"): p for r, p in properties.items() if "endpoint_" in r}
        self._opener = urllib.request.OpenerDirector()  # this one follows no redirect
        self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler(context=tls_context(own)))
        self._has_answered = False

    def fetch(self) -> Token:
        """A failure is raised anew, because the frames of the first hold secrets."""
        try:
            return self._token()
        except StreamaggError as error:
            kind, complaint = type(error), str(error)
        raise kind(complaint)

    def _token(self) -> Token:
        asked = time.time()
        status, body = self._post()
        if status >= 500 or status in (408, 429):
            raise UnavailableError(f"{self._name} answered {status}")
        if (code := _ERRORS.search(body)) and status != 200:
            raise StreamaggError(
                f"{self._name} refused the client's id, secret or scope ({code[0].decode()})"
            )
        with contextlib.suppress(msgspec.DecodeError):
            granted = msgspec.json.decode(body, type=_Granted, strict=False)
            if status == 200 and re.fullmatch("[!-~]+", granted.access_token):
                self._has_answered = True
                return Token(granted.access_token, _expiry(granted, asked))
        raise self._fault(f"{self._name} answered {status}, with no token")

    def _post(self) -> tuple[int, bytes]:
        headers = {"Authorization": f"Basic {self._credentials}", "Accept": "application/json"}
        request = urllib.request.Request(self._url, self._form, headers)
        try:
            with self._opener.open(request, timeout=_TIMEOUT) as response:
                return response.status, response.read(_LONGEST_ANSWER)
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", error)
        if isinstance(reason, ssl.SSLCertVerificationError):
            raise self._fault(
                f"the certificate of {self._name} is refused ({reason.verify_message}). Name a "
                "private authority in https.ca.location"
            )
        cause = reason if isinstance(reason, OSError) else type(reason).__name__
        raise UnavailableError(f"cannot reach {self._name}: {cause}")

    def _fault(self, complaint: str) -> StreamaggError:
        """If it has worked before, the endpoint has changed, and it will be mended there."""
        return (UnavailableError if self._has_answered else StreamaggError)(complaint)


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        plain = re.fullmatch("[!-~]+", text) and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        return False
    return bool(plain and parts.scheme in ("http", "https") and parts.hostname)


def _expiry(granted: _Granted, asked: float) -> float:
    """The stated lifetime comes first, because it holds even if the clocks differ."""
    if granted.expires_in is not None:
        return asked + granted.expires_in
    with contextlib.suppress(ValueError, IndexError, msgspec.DecodeError):
        claims = base64.urlsafe_b64decode(granted.access_token.split(".")[1] + "==")
        return msgspec.json.decode(claims, type=_Claims).exp
    return asked + _UNSTATED_LIFE
