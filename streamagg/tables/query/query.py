"""What a reader asks of a table."""

import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, Self, TypedDict

import msgspec

from streamagg.columns._values import encode_json
from streamagg.errors import UsageError, unknown
from streamagg.expressions.syntax import LONGEST
from streamagg.expressions.times import parse_span, spell_span

MOST_ROWS = 100_000
PAGE_ROWS = 20_000  # when reading a whole table
LONGEST_SEARCH = 1000
LISTS = "key", "rollup", "filter", "per"


class Picks(TypedDict, total=False):
    """A query, as Python's callers give it."""

    top: int | None
    sort: str | None
    ascending: bool
    per: str | Sequence[str] | None
    search: str | None
    filter: str | Sequence[str] | None
    rollup: str | Sequence[str] | None
    since: str | datetime | None
    until: str | datetime | None
    latest: bool
    last: str | timedelta | None


class Query(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag=True):
    """Which rows, merged down to which columns, and a page of those or the top ones."""

    key: list[str] = []  # as typed: each is read as JSON, or else as text
    top: int | None = None
    sort: str | None = None
    ascending: bool = False
    per: list[str] = []
    search: str | None = None
    filter: list[str] = []
    rollup: list[str] | None = None
    since: str | None = None
    until: str | None = None
    latest: bool = False
    last: str | None = None
    now: int | None = None  # what `last` counts back from, in microseconds, once it is pinned
    limit: int = 1000
    whole: bool = False  # in one answer, whatever the limit
    after: str | None = None
    removals: bool = False  # a subscriber takes the keys of rows that are gone, and needs no reset

    def __post_init__(self) -> None:
        for name, rows in ("top", self.top), ("limit", self.limit):
            if rows is not None and not 1 <= rows <= MOST_ROWS:
                raise UsageError(f"{name} must be from 1 to {MOST_ROWS:,}, not {rows}")
        if self.sort is not None and self.top is None:
            raise UsageError("sort picks the column for top, so give top as well")
        if self.ascending and self.top is None:
            raise UsageError("ascending puts the least rows on top, so give top as well")
        if self.per and self.top is None:
            raise UsageError("per gives the top rows for each value, so give top as well")
        if len(self.search or "") > LONGEST_SEARCH:
            raise UsageError(f"a search has at most {LONGEST_SEARCH:,} characters")
        if sum(map(len, self.filter)) > LONGEST:
            raise UsageError(f"a query's filters may have up to {LONGEST:,} characters in all")
        if self.latest and (self.since is not None or self.until is not None):
            raise UsageError("latest is one window, so it cannot go with since or until")
        if self.last is not None and (self.latest or {self.since, self.until} != {None}):
            raise UsageError("last runs up to now, so it cannot go with since, until or latest")

    @classmethod
    def of(cls, key: Iterable[Any], picks: Mapping[str, Any]) -> Self:
        for name in picks:
            if name not in Picks.__annotations__:
                raise UsageError(unknown("option", name, Picks.__annotations__))
        try:
            return msgspec.convert({"key": typed(key), **as_given(picks)}, cls, strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(str(error).replace("`$.", "`")) from None

    def in_pages(self) -> Self:
        """For all its rows. One that must look at every row for each page has just one page."""
        whole = self.whole or self.rollup is not None or bool(self.per)
        return msgspec.structs.replace(self, limit=PAGE_ROWS, whole=whole)

    def at_this_time(self) -> Self:
        """So that every shard and every page has the same `last`."""
        if self.last is None or self.now is not None:
            return self
        return msgspec.structs.replace(self, now=time.time_ns() // 1000)


def typed(key: Iterable[Any]) -> list[str]:
    return [format(p, "f") if isinstance(p, Decimal) else encode_json(p).decode() for p in key]


def as_given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Python's values as a URL has them: texts, and lists of texts."""
    given: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(value, timedelta):
            given[name] = spell_span(parse_span(value, name))
        elif name in LISTS and isinstance(value, list | tuple):
            given[name] = [*map(str, value)] or ([""] if name == "rollup" else [])
        elif value is not None:
            given[name] = [str(value)] if name in LISTS else str(value)
    return given
