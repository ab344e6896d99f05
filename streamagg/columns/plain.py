"""Batches of data that is already in memory."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np

from streamagg.columns.batch import Batch, brief
from streamagg.columns.column import INT, Column
from streamagg.columns.fields import OFFSET, PARTITION, RECORD, Field


class PlainBatch(Batch):
    """Python, NumPy or Arrow data, as a test or a `map` gives it."""

    def __init__(self, data: Any, partition: int, offset: int | None) -> None:
        if hasattr(data, "column_names"):
            data = {name: data[name] for name in data.column_names}
        if isinstance(data, Mapping) and all(map(_is_column, data.values())):
            sizes = {name: len(values) for name, values in data.items()}
            if len(set(sizes.values())) > 1:
                raise ValueError(f"the columns of a batch must have one length, not {sizes}")
            super().__init__(max(sizes.values(), default=0))
        elif isinstance(data, Sequence) and all(isinstance(record, dict) for record in data):
            super().__init__(len(data))
        else:
            raise TypeError(
                "a batch is made from a list of dicts, a dict of columns or an Arrow table, "
                f"not from {brief(data)}"
            )
        self._data, self._partition, self._offset = data, partition, offset

    def _decode(self, field: Field) -> Column:
        column = self._find(field)
        if field == PARTITION:
            cells = np.full(len(self), self._partition, np.int64)
        elif field == OFFSET and self._offset is not None:
            cells = np.arange(self._offset, self._offset + len(self))
        else:
            return column
        np.copyto(cells, column.cells, where=column.kinds == INT)
        return Column.of_numbers(cells)

    def lacks(self, name: str) -> bool:
        """Whether some record has no such name, not even with a null."""
        records = [self._data] if isinstance(self._data, Mapping) else self._data
        return any(name not in record for record in records)

    def _find(self, field: Field) -> Column:
        if not isinstance(self._data, Mapping):
            return Column.of([field.pick(record) for record in self._data])
        if field == RECORD:
            rows = zip(*(_to_column(v).to_list() for v in self._data.values()), strict=True)
            return Column.of([dict(zip(self._data, row, strict=True)) for row in rows])
        if field.flat_name in self._data:
            return _to_column(self._data[field.flat_name])
        if field.path[0] in self._data:
            return Column.of([field.pick(record) for record in self.records()])
        return Column.blank(len(self))


def _is_column(values: object) -> bool:
    return isinstance(values, Sized) and not isinstance(values, str | bytes | Mapping)


def _to_column(values: Any) -> Column:
    if hasattr(values, "to_pylist"):
        from streamagg.columns.arrow import from_arrow

        return from_arrow(values)
    if type(values) is np.ndarray and values.ndim == 1:  # a subclass may have a mask
        if values.dtype.kind == "f":  # NaN is null, as `numbers` gives it
            return Column.of_numbers(values.astype(np.float64, copy=False), ~np.isnan(values))
        if values.dtype.kind == "i":
            return Column.of_numbers(values.astype(np.int64, copy=False))
    return Column.of(list(values))
