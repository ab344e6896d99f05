"""What a table of upserts keeps of each row: all that its aggregators need to fold it again."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from streamagg.aggregators.builtin import Builtin
from streamagg.algebra.aggregator import Aggregator, named_fields
from streamagg.columns.arrays import Ints
from streamagg.columns.batch import BadValueError, Batch, Expression, Operand
from streamagg.columns.column import BAD, NULL, TRUE, Column
from streamagg.columns.fields import KEY, OFFSET, PARTITION, RECORD, TIMESTAMP, Field, parse_field
from streamagg.columns.needs import Need, meet
from streamagg.expressions.paths import follow

# A row's place is its offset, and then its rank among the rows of that offset. So rows never tie,
# in whatever order they are folded.
_PLACE, _TIME = Field(("\0place",)), Field(("\0time",))
_RANK_BITS = 20
_ORDER: list[Operand] = [(PARTITION, None), (_PLACE, None), (_TIME, None)]


class Keeping:
    """`operands` are the columns to keep. Stored rows have them in this order."""

    def __init__(
        self,
        select: Mapping[str, Aggregator[Any]],
        tests: Mapping[str, Expression],
        *,
        mapped: bool,
    ) -> None:
        self._select, self._tests = select, tests
        wanted: list[Operand] = [(test, Need.TRUTH) for test in tests.values()]
        self._counted: set[Operand] = set()  # of which it matters only whether they are null
        theirs: list[Operand] = []
        for each in select.values():
            if isinstance(each, Builtin):
                counted = [(field, None) for field in each.fields[len(each.operands) :]]
                self._counted.update(counted)
                wanted += [*each.operands, *counted]
                if each.orders_rows:
                    wanted += _ORDER
            else:
                theirs += [*_ORDER, *_asked_by(each, mapped=mapped)]
        if theirs:  # a user's code may read any field, and must then find its value
            self._counted.clear()
        self.operands = list(dict.fromkeys([*wanted, *theirs]))
        self.is_ordered = (_PLACE, None) in self.operands

    def columns_of(self, rows: Batch) -> list[Column]:
        return [self._column(rows, *operand).compact() for operand in self.operands]

    def _column(self, rows: Batch, field: Expression, need: Need | None) -> Column:
        if field == _PLACE:
            ranks = np.arange(len(rows)) - rows.offsets.searchsorted(rows.offsets)
            return Column.of_numbers(rows.offsets << _RANK_BITS | ranks.clip(0, 2**_RANK_BITS - 1))
        if field == _TIME:
            return rows.times
        if field == PARTITION and need is None:
            return Column.of_numbers(rows.partitions)
        column = rows.column(field, need)
        if (field, need) in self._counted:
            present = (column.kinds != NULL) * np.uint8(TRUE)
            return Column(present, np.zeros(len(rows), np.int64), column.heap[:0])
        return column

    def load(self, stored: Sequence[Any], size: int) -> list[Column]:
        """Raises ValueError unless the built-in aggregators can fold these rows without fail."""
        columns: dict[Operand, Column] = {}
        for (field, need), each in zip(self.operands, stored, strict=True):
            column = Column.load(each, size)
            columns[field, need] = column if need is None else meet(need, column)
        for name, each in self._select.items():
            if not isinstance(each, Builtin):
                continue
            test = self._tests.get(name)
            folded = True if test is None else columns[test, Need.TRUTH].kinds == TRUE
            for operand in each.operands:
                if ((columns[operand].kinds == BAD) & folded).any():
                    raise ValueError("a stored row is damaged")
        return list(columns.values())


def _asked_by(aggregator: Aggregator[Any], *, mapped: bool) -> list[Operand]:
    if (names := named_fields(aggregator)) is not None:
        needs = None, Need.NUMBER, Need.DIGITS
        return [(parse_field(name), need) for name in names for need in needs]
    return [(field, None) for field in ([RECORD] if mapped else [RECORD, KEY, TIMESTAMP])]


class KeptRows(Batch):
    """Some of the rows that were kept, as a batch. Only a user's aggregator asks for more."""

    def __init__(self, kept: Mapping[Operand, Column], rows: Ints, topic: str | None) -> None:
        super().__init__(len(rows))
        self._kept, self._rows, self._topic = kept, rows, topic

    def _decode(self, field: Field) -> Column:
        if (field, None) in self._kept:
            return self._kept[field, None].take(self._rows)
        if field == OFFSET:
            return Column.of_numbers(self.offsets >> _RANK_BITS)
        if field.in_value and (RECORD, None) in self._kept:
            return follow(self.column(RECORD), [field.path])[0]
        raise BadValueError(_not_kept(field))

    def column(self, field: Expression, need: Need | None = None) -> Column:
        if (field, need) in self._kept and (field, need) not in self._columns:
            self._columns[field, need] = self._kept[field, need].take(self._rows)
        return super().column(field, need)

    def _convert(self, field: Expression, need: Need) -> Column:
        in_record = need is Need.DIGITS and (RECORD, None) in self._kept
        if in_record and isinstance(field, Field) and field.in_value:
            return follow(self.column(RECORD), [field.path], digits=True)[0]
        return super()._convert(field, need)

    def check_against(self, original: Callable[[Field, Need | None], Column]) -> None:
        """A whole record is kept as JSON, which cannot hold all that its format knew of it."""
        for (field, need), column in self._columns.items():
            if (field, need) in self._kept or need is Need.DIGITS or not isinstance(field, Field):
                continue
            if field.in_value and (original(field, need).kinds != column.kinds).any():
                raise BadValueError(_not_kept(field))

    @property
    def rival_topic(self) -> str | None:
        return self._topic

    @property
    def offsets(self) -> Ints:
        return self.column(_PLACE).cells

    @property
    def times(self) -> Column:
        return self.column(_TIME)


def _not_kept(field: Field) -> str:
    if field == RECORD:
        return "an aggregator that names its `fields` cannot read whole records; name none"
    return (
        f"an aggregator reads {field}, which a table of upserts does not keep. List all that it "
        f"reads in its attribute `fields`, as in fields = [{str(field)!r}]"
    )
