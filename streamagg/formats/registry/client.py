"""Asking a Confluent Schema Registry for schemas: all the requests and all the waiting.

Only the registry's own word that it lacks something counts as an answer. Any other failure is an
UnavailableError, since records must not be rejected for it. No message holds the credentials.
"""

import base64
import contextlib
import re
import time
from urllib.parse import quote, unquote_to_bytes
from uuid import UUID

import msgspec

from streamagg.columns.arrays import Ints
from streamagg.errors import UnavailableError, UsageError

MOST_REFERENCES = 1000
_TIMEOUT = 10  # seconds
_LONGEST_ANSWER = 16 << 20
_PAUSE_AFTER_MISS = 0.05  # seconds
_FRESH, _REPLICATION = 5, 1  # seconds: a fresh record's schema gets time to reach every replica
_NO_SUBJECT, _NO_VERSION, _NO_SCHEMA = 40401, 40402, 40403

# A secret often has a "/" in it that nobody escaped, so the host starts after the last "@".
_URL = re.compile(r"(https?://)(?:(.*)@)?((?:[\w.-]+|\[[\da-f:]+])(?::\d{1,5})?(?:/[\w.~%:/-]*)?)")


class _Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int
    name: str = ""  # by which Protobuf imports it


class Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None  # which means Avro
    references: list[_Reference] | None = None
    id: int | None = None
    max_id: int | None = None


class _Refusal(msgspec.Struct):
    error_code: int


class Registry:
    def __init__(self, url: str, *, compiled: bool = False) -> None:
        """It asks for `compiled` schemas of Protobuf, which a registry is free to ignore."""
        if not (parts := _URL.fullmatch(url.strip())) or not parts[3].isascii():
            raise UsageError(
                "the schema registry must be one URL, such as http://localhost:8081 or "
                "https://KEY:SECRET@host"
            )
        self._url = parts[1] + parts[3].rstrip("/")
        self._credentials = parts[2] and base64.b64encode(unquote_to_bytes(parts[2])).decode()
        self._rested_at, self._compiled = 0.0, compiled

    def __str__(self) -> str:
        return f"the schema registry at {self._url}"

    def schema(self, id: int | UUID) -> Schema | None:
        path = f"schemas/{'ids' if isinstance(id, int) else 'guids'}/{id}"
        if self._compiled:
            path += "?format=serialized"
        return self._get(path, _NO_SCHEMA)

    def greatest_id(self, known_id: int) -> int | None:
        """None if this kind of registry does not tell."""
        schema = self._get(f"schemas/ids/{known_id}?fetchMaxId=true", _NO_SCHEMA)
        return schema.max_id if schema else None

    def latest_id(self, subject: str) -> int | None:
        path = f"subjects/{quote(subject, safe='')}/versions/latest"
        schema = self._get(path, _NO_SUBJECT, _NO_VERSION)
        return schema.id if schema else None

    def wait_for_replicas(self, timestamps: Ints) -> bool:
        """Wait if a schema of records this new may not be on every replica yet. True if it did."""
        if fresh := bool((abs(time.time() - timestamps / 1000) < _FRESH).any()):
            time.sleep(_REPLICATION)
        return fresh

    def references(self, schema: Schema) -> list[tuple[str, Schema]]:
        """All the schemas that it uses, with their names, each after those that it uses in turn."""
        found: dict[_Reference, Schema] = {}
        ordered: dict[_Reference, Schema] = {}
        waiting = list(reversed(schema.references or ()))
        while waiting:
            if (reference := waiting[-1]) in found:
                ordered.setdefault(waiting.pop(), found[reference])
            elif len(found) == MOST_REFERENCES:
                raise ValueError(f"it refers to more than {MOST_REFERENCES} others")
            else:
                found[reference] = self._version(reference)
                waiting += reversed(found[reference].references or ())
        return [(reference.name, each) for reference, each in ordered.items()]

    def _version(self, reference: _Reference) -> Schema:
        subject, version = reference.subject, reference.version
        path = f"subjects/{quote(subject, safe='')}/versions/{version}?deleted=true"
        if self._compiled:
            path += "&format=serialized"
        if schema := self._get(path, _NO_SUBJECT, _NO_VERSION):
            return schema
        raise UnavailableError(f"{self} lacks version {version} of {subject!r}, which is in use")

    def _get(self, path: str, *codes_for_none: int) -> Schema | None:
        time.sleep(max(0, self._rested_at - time.monotonic()))
        status, body = self._request(path)
        with contextlib.suppress(ValueError, RecursionError):
            if status == 200:
                return msgspec.json.decode(body, type=Schema)
            refusal = msgspec.json.decode(body, type=_Refusal)
            if status == 404 and refusal.error_code in codes_for_none:
                self._rested_at = time.monotonic() + _PAUSE_AFTER_MISS
                return None
        if status in (401, 403):
            advice = "; give it credentials that may read schemas, as in https://KEY:SECRET@host"
        else:
            advice = "" if status == 429 or status >= 500 else ", and no schema; check its URL"
        raise UnavailableError(f"{self} answers with status {status}{advice}")

    def _request(self, path: str) -> tuple[int, bytes]:
        import http.client
        import urllib.error
        import urllib.request

        accept = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        request = urllib.request.Request(f"{self._url}/{path}", headers=accept)
        if self._credentials:
            request.add_unredirected_header("Authorization", f"Basic {self._credentials}")
        try:
            try:
                response = urllib.request.urlopen(request, timeout=_TIMEOUT)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                return response.status, response.read(_LONGEST_ANSWER)
        except (OSError, OverflowError, ValueError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", error)
            cause = reason if isinstance(reason, OSError) else type(error).__name__
            raise UnavailableError(f"cannot reach {self}: {cause}") from None
