"""A batch: the piece of input that `seq` folds in."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Self, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from streamagg.columns.arrays import Ints, Mask, Rows
from streamagg.columns.column import BAD, FALSE, INT, JSON, NULL, TRUE, Column
from streamagg.columns.decimals import as_decimal, as_floats
from streamagg.columns.fields import (
    OFFSET,
    PARTITION,
    RECORD,
    TIMESTAMP,
    Field,
    Root,
    parse_field,
)
from streamagg.columns.needs import Need, meet
from streamagg.columns.plain import PlainData
from streamagg.columns.types import Type
from streamagg.columns.unfit import unfit
from streamagg.columns.usage import FieldUsage

if TYPE_CHECKING:
    import pyarrow

_NUMERIC = Need.NUMBER, Need.DIGITS


class BadValueError(ValueError):
    """A field holds a value that cannot serve where it is needed."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause


class Computed(ABC):
    """A column that is made from others.

    Two are the same if they are spelt the same, under the same `settings`, such as a time zone.
    """

    type = Type.ANY
    scale: int | None = None  # if every value is a decimal of this one
    spelt_in: "Expression | None" = None  # whose text this is made of, with its decimal mark

    def __init__(
        self, text: str, operands: Sequence["Operand"], settings: Mapping[str, str] = {}
    ) -> None:
        self._text, self.operands, self.settings = text, operands, dict(settings)
        for operand, _ in operands:
            if isinstance(operand, Computed):
                self.settings |= operand.settings

    @abstractmethod
    def compute(self, batch: "Batch") -> Column:
        """BAD where a row has no value and must be rejected."""

    def convert(self, batch: "Batch", need: Need) -> Column:
        column = batch.column(self)
        return self.meet(batch, need, _as_ones(column) if need in _NUMERIC else column)

    def meet(self, batch: "Batch", need: Need, column: Column) -> Column:
        """Values made to meet a need. Text is read as this expression's text is."""
        if isinstance(self.spelt_in, Computed):
            return self.spelt_in.meet(batch, need, column)
        return batch.meet(need, column, self.spelt_in)

    def explain(self, batch: "Batch") -> list[str]:
        """Why each row is BAD, though its operands are not."""
        return []

    def causes(self, batch: "Batch", need: Need | None) -> dict[int, str]:
        """Of a batch in which every row fails the need. One that is left out is merely unfit."""
        causes: dict[int, str] = {}
        rows = np.flatnonzero(batch.column(self).kinds == BAD)
        for operand in self.operands:
            inner = batch.take(rows).faults(*operand)
            causes |= zip(rows[list(inner)].tolist(), inner.values(), strict=True)
            rows = np.delete(rows, list(inner))
        if len(rows):
            causes |= zip(rows.tolist(), self.explain(batch.take(rows)), strict=True)
        return causes

    def __str__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        same_text = isinstance(other, Computed) and self._text == other._text
        return same_text and self.settings == cast(Computed, other).settings

    def __hash__(self) -> int:
        return hash(self._text)


Expression: TypeAlias = Field | Computed
Operand: TypeAlias = tuple[Expression, Need | None]


def fields_of(expression: Expression) -> Iterator[Field]:
    if isinstance(expression, Field):
        yield expression
    else:
        yield from (field for inner, _ in expression.operands for field in fields_of(inner))


def type_of(expression: Expression) -> Type:
    return expression.type if isinstance(expression, Computed) else Type.ANY


class Batch(ABC):
    """Some records of one partition, in order. A field is decoded when it is first asked for."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._columns: dict[Operand, Column] = {}
        self.keyed: dict[Hashable, tuple[Ints | None, Column]] = {}  # for tables to share
        self.views: dict[Hashable, Batch] = {}  # which they share too

    @staticmethod
    def of(data: Any, *, partition: int = 0, offset: int = 0) -> "Batch":
        """A batch from a list of records, a dict of columns, or an Arrow table.

        Its records stand in `partition` from `offset` on, unless they have a `_partition` and an
        `_offset` of their own.
        """
        return PlainBatch(data, partition, offset)

    def __len__(self) -> int:
        return self._size

    if not TYPE_CHECKING:

        def __getitem__(self, _):
            raise TypeError("a batch is not one record: use batch.records() or batch.values(field)")

    def numbers(self, field: str) -> NDArray[np.float64]:
        """A field as a read-only NumPy array of floats, NaN where it is null.

        Text that spells a number is read as one. Any other value rejects its record.
        """
        floats = self.read(parse_field(field), Need.NUMBER).to_floats().view()
        floats.flags.writeable = False  # other tables share the memory
        return floats

    def values(self, field: str) -> list[Any]:
        """A field as a list of Python values."""
        return as_floats(self.read(parse_field(field), Need.VALUE)).to_list()

    def decimals(self, field: str) -> list[Decimal | None]:
        """A field's numbers with all the digits that they were written with."""
        self.read(parse_field(field), Need.NUMBER)
        numbers = self.column(parse_field(field), Need.DIGITS).to_list()
        return [None if number is None else as_decimal(number) for number in numbers]

    def arrow(self, field: str) -> "pyarrow.Array":
        """A field as an Arrow array, typed by the values in this batch."""
        from streamagg.columns.arrow import to_arrow

        return to_arrow(as_floats(self.read(parse_field(field), Need.VALUE)))

    def records(self) -> list[dict[str, Any]]:
        """The whole records, as dicts."""
        return self.column(RECORD).to_list()

    def take(self, rows: Rows) -> "Batch":
        """Some of the records, picked by a mask, indexes or a slice."""
        if not (isinstance(rows, np.ndarray) and rows.dtype == np.int64):
            rows = np.arange(len(self))[rows]
        return Picked(self, rows.view(np.int64))

    # The rest is for the engine and the built-in aggregators.

    @abstractmethod
    def _decode(self, field: Field) -> Column: ...

    def _convert(self, field: Expression, need: Need) -> Column:
        if isinstance(field, Computed):
            return field.convert(self, need)
        return self.meet(need, self.column(field), field)

    def meet(self, need: Need, column: Column, source: Field | None) -> Column:
        """Values made to meet a need. Text is read as the `source` field's text is."""
        return meet(need, column)

    def column(self, field: Expression, need: Need | None = None) -> Column:
        """A field as it was found or, given a need, with BAD for each value that fails it."""
        if (field, need) not in self._columns:
            if need is not None:
                column = self._convert(field, need)
            else:
                column = self._decode(field) if isinstance(field, Field) else field.compute(self)
            self._columns[field, need] = column
        return self._columns[field, need]

    def read(self, field: Expression, need: Need) -> Column:
        """A field whose every value meets the need."""
        column = self.column(field, need)
        if BAD in column.kinds:
            raise BadValueError(next(iter(self.faults(field, need).values())))
        return column

    def faults(self, field: Expression, need: Need | None) -> dict[int, str]:
        """The rows whose value fails the need, each with the cause."""
        rows = np.flatnonzero(self.column(field, need).kinds == BAD)
        if not len(rows):
            return {}
        found = self.column(field).take(rows)
        faults = {
            row: self.why_unread(field, row) or unfit(str(field), kind, value, need or Need.VALUE)
            for row, kind, value in zip(rows.tolist(), found.kinds, found.to_list(), strict=True)
        }
        if isinstance(field, Computed):
            causes = field.causes(self.take(rows), need)
            faults |= zip(rows[list(causes)].tolist(), causes.values(), strict=True)
        return faults

    def why_unread(self, field: Expression, row: int) -> str | None:
        """The cause, if a field's bytes could not be decoded in this row, as a key's may not."""
        return None

    def with_event_number(self, row: int, cause: str) -> str:
        """A row's cause, with the row's place in its message if that holds several."""
        return cause

    def has_nulls(self) -> Mask:
        """Whether each row has a null in a field that has been asked for so far.

        Anything in a whole record, an array or an object may be null.
        """
        found = np.zeros(len(self), bool)
        for column in self._columns.values():
            found |= (column.kinds == NULL) | (column.kinds == JSON)
        return found

    def fields_read(self) -> set[Field]:
        return {field for field, _ in self._columns if isinstance(field, Field)}

    def usage(self) -> FieldUsage:
        """Of the fields that have been asked for so far."""
        asked = self._columns.items() if len(self) else ()
        columns = {field: column for (field, _), column in asked if isinstance(field, Field)}
        named = (f for f in columns if f.in_value or f.root in (Root.KEY, Root.HEADER))
        read = frozenset(field for field in named if field.path)
        usage = FieldUsage(read, frozenset(field for field in read if columns[field].kinds.max()))
        for view in self.views.values():
            usage |= view.usage()
        return usage

    @property
    def input(self) -> int:
        """The job's number for the partition that the rows are from. There must be a row."""
        return int(self.partitions[0])

    @property
    def rival_topic(self) -> str | None:
        """The rows' topic, if the job has several. It orders rows before `partitions` does."""
        return None

    @property
    def partitions(self) -> Ints:
        return self.column(PARTITION).cells

    @property
    def offsets(self) -> Ints:
        """With `partitions`, what orders the rows. Rows that tie keep the order that they have."""
        return self.column(OFFSET).cells

    @property
    def times(self) -> Column:
        """Each row's event time in microseconds since the epoch, or null."""
        stamps = self.column(TIMESTAMP)
        return Column.of_numbers(stamps.cells.clip(-(2**53), 2**53) * 1000, stamps.kinds == INT)


def _as_ones(column: Column) -> Column:
    """The result of a test counts as 1 or 0."""
    if not (truths := (column.kinds == FALSE) | (column.kinds == TRUE)).any():
        return column
    cells = np.where(truths, column.kinds == TRUE, column.cells)
    return Column(np.where(truths, np.uint8(INT), column.kinds), cells, column.heap)


class PlainBatch(Batch):
    """Of data that is already in memory."""

    def __init__(self, data: Any, partition: int, offset: int | None) -> None:
        self.data, self._partition, self._offset = PlainData(data), partition, offset
        super().__init__(self.data.size)

    def _decode(self, field: Field) -> Column:
        column = self.data.column(field, self.records)
        if field == PARTITION:
            cells = np.full(len(self), self._partition, np.int64)
        elif field == OFFSET and self._offset is not None:
            cells = np.arange(self._offset, self._offset + len(self))
        else:
            return column
        np.copyto(cells, column.cells, where=column.kinds == INT)
        return Column.of_numbers(cells)


class Picked(Batch):
    def __init__(self, whole: Batch, rows: Ints) -> None:
        super().__init__(len(rows))
        self._whole, self._rows = whole, rows

    @classmethod
    def shared(cls, whole: Batch, name: Hashable, *more: Any) -> Self:
        """Made once for a batch, which keeps a twin that does not point back and make a cycle."""
        if name not in whole.views:
            whole.views[name] = twin = cls(whole, *more)
            del twin._whole
        view = cast(Self, copy.copy(whole.views[name]))
        view._whole = whole
        return view

    def _decode(self, field: Field) -> Column:
        return self._whole.column(field).take(self._rows)

    def _convert(self, field: Expression, need: Need) -> Column:
        return self._whole.column(field, need).take(self._rows)

    def meet(self, need: Need, column: Column, source: Field | None) -> Column:
        return self._whole.meet(need, column, source)

    def why_unread(self, field: Expression, row: int) -> str | None:
        return self._whole.why_unread(field, int(self._rows[row]))

    def with_event_number(self, row: int, cause: str) -> str:
        return self._whole.with_event_number(int(self._rows[row]), cause)

    @property
    def input(self) -> int:
        return self._whole.input

    @property
    def rival_topic(self) -> str | None:
        return self._whole.rival_topic

    @property
    def partitions(self) -> Ints:
        return self._whole.partitions[self._rows]

    @property
    def offsets(self) -> Ints:
        return self._whole.offsets[self._rows]

    @property
    def times(self) -> Column:
        return self._whole.times.take(self._rows)
