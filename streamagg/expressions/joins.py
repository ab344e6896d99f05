"""`NAME[key].column`: a value from the row of a lookup that has a record's key."""

from functools import partial

import numpy as np

from streamagg.columns.batch import Batch, Computed, Expression
from streamagg.columns.column import BAD, INT, Column
from streamagg.columns.fields import Field, FieldPath
from streamagg.columns.needs import Need
from streamagg.columns.types import Type
from streamagg.columns.unfit import brief
from streamagg.errors import UsageError, unknown
from streamagg.expressions import syntax
from streamagg.expressions.comparing import Comparison
from streamagg.expressions.lookup import AMBIGUOUS, Lookup
from streamagg.expressions.operation import spelt
from streamagg.expressions.scope import Scope


def joined(name: str, key: Expression, steps: FieldPath, scope: Scope) -> Computed:
    text = f"{name}[{spelt(key)}]"
    if scope.lookups is None:
        return _Unbound(text + syntax.spell_steps(steps), [(key, None)])
    if name not in scope.lookups:
        raise UsageError(
            f"{unknown('lookup', name, scope.lookups)}. Give its file with --lookup {name}=FILE; "
            "an array's index is a constant"
        )
    if not steps:
        raise UsageError(f"say which column of the lookup, as in {text}.name")
    return _Joined(_Row(text, key, scope.lookups[name]), Field(steps))


class _Unbound(Computed):
    """An aggregator's argument is read again once it has a table, and so lookups."""

    def compute(self, batch: Batch) -> Column:
        raise UsageError(f"{self} needs a table with that `lookup`")


class _Row(Comparison):
    """The number of the row, which all of its columns share."""

    def __init__(self, text: str, key: Expression, lookup: Lookup) -> None:
        settings = {f"lookup {lookup.name}": lookup.digest}
        find = partial(_find, lookup)
        super().__init__(text, [(key, Need.SCALAR)], find, Type.INTEGER, settings=settings)
        self.lookup = lookup

    def arguments(self, batch: Batch) -> list[Column]:
        if self.lookup.needs_numbers:
            return super().arguments(batch)
        return [batch.column(*self.operands[0])] * 2

    def explain(self, batch: Batch) -> list[str]:
        keys = batch.column(*self.operands[0]).to_list()
        return [f"in {self}, {self.lookup.explain(key)}" for key in keys]


def _find(lookup: Lookup, keys: Column, numbers: Column) -> Column:
    rows = lookup.find(keys, numbers)
    result = Column.of_numbers(rows, rows >= 0)
    result.kinds[rows == AMBIGUOUS] = BAD
    return result


class _Joined(Computed):
    def __init__(self, row: _Row, field: Field) -> None:
        row.lookup.check(field)
        super().__init__(f"{row}{syntax.spell_steps(field.path)}", [(row, None)])
        self._row, self._field = row, field

    def compute(self, batch: Batch) -> Column:
        return self.convert(batch, None)

    def convert(self, batch: Batch, need: Need | None) -> Column:
        rows, values = batch.column(self._row), self._row.lookup.rows.column(self._field, need)
        if not (found := rows.kinds == INT).any():
            return Column(rows.kinds, rows.cells, values.heap)
        result = values.take(rows.cells * found)
        np.copyto(result.kinds, rows.kinds, where=~found)
        return result

    def meet(self, batch: Batch, need: Need, column: Column) -> Column:
        return self._row.lookup.rows.meet(need, column, self._field)

    def causes(self, batch: Batch, need: Need | None) -> dict[int, str]:
        """The input's --decimal and --null would not help, so these have no code to offer them."""
        causes = super().causes(batch, need)
        for row, value in enumerate(batch.column(self).to_list() if need is Need.NUMBER else ()):
            if isinstance(value, str):
                advice = self._row.lookup.explain_unread(value, str(self))
                causes[row] = f"{self} is {brief(value)}, not {Need.NUMBER.value}; {advice}"
        return causes
