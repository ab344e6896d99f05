"""The readers for schemas that have no kernel of their own."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from streamagg.columns.arrays import Bytes
from streamagg.columns.column import BIG, Column
from streamagg.columns.fields import FieldPath
from streamagg.columns.json import _json
from streamagg.formats.binary.reader import Reader
from streamagg.formats.matching import rows_starting_with
from streamagg.formats.registry.frames import Id

Readers: TypeAlias = Callable[[tuple[int, ...]], Reader]  # of one schema, by a frame's indexes

_UNFIT = 128  # which is none of the JSON reader's faults


class Refusal(Reader):
    """It rejects every message."""

    def __init__(self, cause: str) -> None:
        self._cause = cause

    def parse(
        self, values: Column, paths: Sequence[FieldPath], digits: bool = False
    ) -> tuple[list[Column], Bytes]:
        return [Column.blank(len(values)) for _ in paths], _unfit(values)

    def explain(self, fault: int) -> str:
        return self._cause


class JsonReader(Reader):
    """Under a JSON Schema, which is not checked. Only `records` have to be objects."""

    def __init__(self, id: Id, *, records: bool) -> None:
        self._id, self._records = id, records

    def parse(
        self, values: Column, paths: Sequence[FieldPath], digits: bool = False
    ) -> tuple[list[Column], Bytes]:
        fitting = np.full(len(values), not self._records)
        fitting[rows_starting_with(b"{", values)] = True
        distinct = list(dict.fromkeys(paths))
        texts = Column(values.kinds * fitting, values.cells, values.heap)
        columns, faults = _json.parse(texts, distinct, digits, self._records)
        faults[~fitting] = _unfit(values)[~fitting]
        return [columns[distinct.index(path)] for path in paths], faults

    def explain(self, fault: int) -> str:
        return f"it does not fit JSON schema {self._id}" if fault == _UNFIT else _json.FAULTS[fault]


def _unfit(values: Column) -> Bytes:
    return (values.kinds >= BIG) * np.uint8(_UNFIT)
