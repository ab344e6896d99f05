"""The parameters of a request."""

import time
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec
from aiohttp import web
from multidict import MultiMapping

from streamagg.errors import UsageError, unknown
from streamagg.tables.query.query import LISTS, Query

LONGEST_WAIT = 3600
MOST_REJECTED = 100  # in a page

_Struct = TypeVar("_Struct", bound=msgspec.Struct)
_Timeout: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=LONGEST_WAIT)]


class Wait(msgspec.Struct):
    at_least: str = ""
    fresh: bool = False
    timeout: _Timeout = 30

    def deadline(self) -> float:
        return time.monotonic() + self.timeout


class RejectedQuery(msgspec.Struct):
    limit: Annotated[int, msgspec.Meta(ge=1, le=MOST_REJECTED)] = 25
    after: Annotated[int, msgspec.Meta(ge=0)] | None = None
    timeout: _Timeout = 30


def parameters(texts: MultiMapping[str]) -> tuple[Query, Wait]:
    lists = {name: texts.getall(name) for name in LISTS if name in texts}
    given: dict[str, Any] = {**texts, **lists}
    fields = *Query.__struct_fields__, *Wait.__struct_fields__
    _check_names(given, [name for name in fields if name != "now"])
    return _converted(given, Query), _converted(given, Wait)


def rejected_query(request: web.Request) -> RejectedQuery:
    _check_names(request.query, RejectedQuery.__struct_fields__)
    return _converted({**request.query}, RejectedQuery)


def _check_names(given: Mapping[str, Any], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise UsageError(unknown("parameter", name, known))


def _converted(given: dict[str, Any], kind: type[_Struct]) -> _Struct:
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(str(error).replace("`$.", "`")) from None
