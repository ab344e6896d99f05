"""A batch: the piece of input that `seq` folds in."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamagg.columns.arrays import Ints, Rows
from streamagg.columns.column import BAD, BYTES, Column
from streamagg.columns.fields import OFFSET, PARTITION, RECORD, Field, parse_field
from streamagg.columns.needs import Need, meet

if TYPE_CHECKING:
    import pyarrow


class BadValueError(ValueError):
    """A field holds a value that cannot serve where it is needed."""


class Batch(ABC):
    """Some records of one partition, in order. A field is decoded when it is first asked for."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._columns: dict[tuple[Field, Need | None], Column] = {}

    @staticmethod
    def of(data: Any, *, partition: int = 0, offset: int = 0) -> "Batch":
        """A batch from a list of records, a dict of columns, or an Arrow table.

        Its records are numbered from `offset`, unless they have an `_offset` of their own.
        """
        if isinstance(data, Batch):
            return data
        return PlainBatch(data, partition, offset, step=1)

    def __len__(self) -> int:
        return self._size

    def numbers(self, field: str) -> NDArray[np.float64]:
        """A field as a read-only NumPy array of floats, NaN where it is null.

        Text that spells a number is read as one. Any other value rejects its record.
        """
        floats = self.read(parse_field(field), Need.NUMBER).to_floats().view()
        floats.flags.writeable = False  # other tables share the memory
        return floats

    def values(self, field: str) -> list[Any]:
        """A field as a list of Python values."""
        return self.read(parse_field(field), Need.VALUE).to_list()

    def arrow(self, field: str) -> "pyarrow.Array":
        """A field as an Arrow array, typed by the values in this batch."""
        from streamagg.columns.arrow import to_arrow

        return to_arrow(self.read(parse_field(field), Need.VALUE))

    def records(self) -> list[dict[str, Any]]:
        """The whole records, as dicts."""
        return self.column(RECORD).to_list()

    def take(self, rows: Rows) -> "Batch":
        """Some of the records, picked by a mask, indexes or a slice."""
        return _Picked(self, np.arange(len(self))[rows] if not _is_indexes(rows) else rows)

    # The rest is for the engine and the built-in aggregators.

    @abstractmethod
    def _decode(self, field: Field) -> Column: ...

    def _convert(self, field: Field, need: Need) -> Column:
        return meet(need, self.column(field))

    def column(self, field: Field, need: Need | None = None) -> Column:
        """A field as it was found or, given a need, with BAD for each value that fails it."""
        if (field, need) not in self._columns:
            column = self._decode(field) if need is None else self._convert(field, need)
            self._columns[field, need] = column
        return self._columns[field, need]

    def read(self, field: Field, need: Need) -> Column:
        """A field whose every value meets the need."""
        column = self.column(field, need)
        if BAD in column.kinds:
            raise BadValueError(next(iter(self.faults(field, need).values())))
        return column

    def faults(self, field: Field, need: Need) -> dict[int, str]:
        """The rows whose value fails the need, each with the cause."""
        rows = np.flatnonzero(self.column(field, need).kinds == BAD)
        if not len(rows):
            return {}
        found = self.column(field).take(rows)
        return {
            row: f"{field} is {_brief(value)}, not {'UTF-8' if kind == BYTES else need.value}"
            for row, kind, value in zip(rows.tolist(), found.kinds, found.to_list(), strict=True)
        }

    @property
    def partitions(self) -> Ints:
        return self.column(PARTITION).cells

    @property
    def offsets(self) -> Ints:
        return self.column(OFFSET).cells


def _is_indexes(rows: Rows) -> bool:
    return isinstance(rows, np.ndarray) and rows.dtype == np.int64


def _brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


class _Picked(Batch):
    def __init__(self, whole: Batch, rows: Any) -> None:
        super().__init__(len(rows))
        self._whole, self._rows = whole, rows

    def _decode(self, field: Field) -> Column:
        return self._whole.column(field).take(self._rows)

    def _convert(self, field: Field, need: Need) -> Column:
        return self._whole.column(field, need).take(self._rows)


class PlainBatch(Batch):
    """A batch of Python, NumPy or Arrow data, whose offsets go up by `step`."""

    def __init__(self, data: Any, partition: int, offset: int, step: int) -> None:
        if hasattr(data, "column_names"):
            data = {name: data[name] for name in data.column_names}
        if isinstance(data, Mapping):
            sizes = {name: len(values) for name, values in data.items()}
            if len(set(sizes.values())) > 1:
                raise ValueError(f"the columns of a batch must have one length, not {sizes}")
            super().__init__(max(sizes.values(), default=0))
        elif isinstance(data, Sequence) and all(isinstance(record, dict) for record in data):
            super().__init__(len(data))
        else:
            raise TypeError(
                "a batch is made from a list of dicts, a dict of columns or an Arrow table, "
                f"not from {_brief(data)}"
            )
        self._data = data
        self._defaults = {
            PARTITION: np.full(len(self), partition, np.int64),
            OFFSET: offset + step * np.arange(len(self)),
        }

    def _decode(self, field: Field) -> Column:
        column = self._find(field)
        if field not in self._defaults:
            return column
        given = meet(Need.NUMBER, column).to_floats()
        return Column.of_numbers(
            np.where(np.isnan(given), self._defaults[field], given).astype("i8")
        )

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


def _to_column(values: Any) -> Column:
    if hasattr(values, "to_pylist"):
        from streamagg.columns.arrow import from_arrow

        return from_arrow(values)
    if isinstance(values, np.ndarray) and values.ndim == 1:
        if values.dtype.kind == "f":  # NaN is null, as `numbers` gives it
            return Column.of_numbers(values.astype(np.float64, copy=False), ~np.isnan(values))
        if values.dtype.kind == "i":
            return Column.of_numbers(values.astype(np.int64, copy=False))
    return Column.of(list(values))
