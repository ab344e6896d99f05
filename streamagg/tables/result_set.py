"""Rows that have been read, as columns. They stay so until someone wants a dict for each."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from streamagg.algebra import storage
from streamagg.columns.arrays import Rows
from streamagg.columns.column import Column

Row: TypeAlias = dict[str, Any]


class ResultSet:
    """A column may be in parts, which are copied into one only when it is wanted whole."""

    def __init__(self, columns: Mapping[str, Column | list[Column]]) -> None:
        self._parts = {n: c if isinstance(c, list) else [c] for n, c in columns.items()}

    @staticmethod
    def of_rows(names: Iterable[str], rows: Sequence[Row]) -> "ResultSet":
        return ResultSet({n: Column.of([row[n] for row in rows], decimals=True) for n in names})

    @staticmethod
    def joined(sets: Sequence["ResultSet"]) -> "ResultSet":
        """Of one or more. A column is null in those that lack it."""
        sets = [each for each in sets if len(each)] or sets[:1]
        names = dict.fromkeys(name for each in sets for name in each.names)
        return ResultSet({n: [part for each in sets for part in each.parts(n)] for n in names})

    @property
    def names(self) -> list[str]:
        return list(self._parts)

    @property
    def columns(self) -> dict[str, Column]:
        return {name: self[name] for name in self._parts}

    def parts(self, name: str) -> list[Column]:
        return self._parts.get(name) or [Column.blank(len(self))]

    def __len__(self) -> int:
        return sum(map(len, next(iter(self._parts.values()), ())))

    def __getitem__(self, name: str) -> Column:
        if len(parts := self.parts(name)) > 1:
            parts = self._parts[name] = [Column.with_heaps_joined(parts)]
        return parts[0]

    def __iter__(self) -> Iterator[Row]:
        values = zip(*(column.to_list() for column in self.columns.values()), strict=True)
        return map(dict, map(zip, itertools.repeat(self.names), values))

    def rows(self) -> list[Row]:
        return list(self)

    def take(self, rows: Rows) -> "ResultSet":
        return ResultSet({name: column.take(rows) for name, column in self.columns.items()})

    def first(self, count: int) -> "ResultSet":
        return ResultSet({name: [*_first(parts, count)] for name, parts in self._parts.items()})

    def only(self, names: Iterable[str]) -> "ResultSet":
        return ResultSet({name: self.parts(name) for name in names})

    def compact(self) -> "ResultSet":
        """It then shares no heap with a table."""
        return self.map(lambda part: part.compact() if len(part.heap) else part)

    def map(self, change: Callable[[Column], Column]) -> "ResultSet":
        """With a change to each part of each column."""
        return ResultSet({name: [*map(change, parts)] for name, parts in self._parts.items()})

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for each in self._parts.values() for part in each)

    def dump(self) -> bytes:
        return storage.to_bytes([[name, _dump(parts)] for name, parts in self._parts.items()])

    @staticmethod
    def load(data: bytes | memoryview) -> "ResultSet":
        columns = {str(name): Column.load(stored) for name, stored in storage.from_bytes(data)}
        if len({*map(len, columns.values())}) > 1:
            raise ValueError("the columns of an answer differ in length")
        return ResultSet(columns)


def _first(parts: Sequence[Column], count: int) -> Iterator[Column]:
    for part in parts:
        yield part.take(slice(count))
        if (count := count - len(part)) <= 0:
            return


def _dump(parts: Sequence[Column]) -> list[Any]:
    """A dump has lengths in place of spans, so those of parts can go end to end."""
    return [np.concatenate(each) for each in zip(*(part.dump() for part in parts), strict=True)]
