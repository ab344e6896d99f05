"""What a reader asks of a table."""

from typing import Any, TypeAlias

import msgspec

from streamagg.errors import UsageError

Row: TypeAlias = dict[str, Any]
MOST_ROWS = 100_000
PAGE_ROWS = 20_000  # when reading a whole table


class Query(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The rows of a key, the top rows, or a page."""

    key: list[str] = []  # as typed: each is read as JSON, or else as text
    top: int | None = None
    sort: str | None = None
    limit: int = 1000
    after: str | None = None

    def __post_init__(self) -> None:
        for name, rows in ("top", self.top), ("limit", self.limit):
            if rows is not None and not 1 <= rows <= MOST_ROWS:
                raise UsageError(f"{name} must be from 1 to {MOST_ROWS:,}, not {rows}")
        if self.sort is not None and self.top is None:
            raise UsageError("sort picks the column for top, so give top as well")
        if self.top is not None and (self.key or self.after):
            raise UsageError("top cannot go with a key or a cursor")
