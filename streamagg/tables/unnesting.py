"""`--unnest`: a row for each member of an array, with the record's other fields."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Batch, Computed, Expression, Picked, fields_of
from streamagg.columns.column import BAD, TEXT, Column
from streamagg.columns.decimals import as_floats
from streamagg.columns.fields import RECORD, Field
from streamagg.columns.json._json import members
from streamagg.columns.needs import Need
from streamagg.columns.unfit import brief
from streamagg.columns.usage import FieldUsage
from streamagg.expressions.paths import follow

MOST_ROWS = 1_000_000  # of one record


class Unnest(NamedTuple):
    name: str
    array: Expression
    reads: tuple[Field, ...] = ()  # inside the members, to be decoded in one pass

    def gives(self, field: Field) -> bool:
        return field.in_value and field.path[:1] == (self.name,)


def with_reads(
    unnests: Sequence[Unnest], fields: Sequence[Field]
) -> tuple[tuple[Unnest, ...], list[Field]]:
    """Share out the fields that the last rows need. Also returns those that are the record's."""
    shared: list[Unnest] = []
    for each in reversed(unnests):
        shared.append(each._replace(reads=tuple(dict.fromkeys(filter(each.gives, fields)))))
        fields = [*(field for field in fields if not each.gives(field)), *fields_of(each.array)]
    return tuple(reversed(shared)), list(dict.fromkeys(fields))


class UnnestedRows(NamedTuple):
    batch: Batch
    records: Ints | None  # the record that each row is from, unless they are the same
    faults: dict[int, str]  # of the records that cannot be unnested


def unnested(records: Batch, unnests: Sequence[Unnest]) -> UnnestedRows:
    rows = UnnestedRows(records, None, {})
    for each in unnests:
        origins = np.arange(len(records)) if rows.records is None else rows.records
        view = _Unnested.shared(rows.batch, each, each, origins)
        rows = UnnestedRows(view, origins[view.origins], view.unfit | rows.faults)
    return rows


class _Unnested(Picked):
    """What does not depend on the member is worked out once for each row of the `whole`."""

    def __init__(self, whole: Batch, unnest: Unnest, records: Ints) -> None:
        self._unnest, arrays = unnest, whole.column(unnest.array, Need.VALUE)
        # An earlier unnest repeats each array, so they are cut once, and counted before they grow.
        firsts = np.ones(len(arrays), bool)
        firsts[1:] = (arrays.cells[1:] != arrays.cells[:-1]) | (
            arrays.kinds[1:] != arrays.kinds[:-1]
        )
        self._firsts, which = np.flatnonzero(firsts), np.cumsum(firsts) - 1
        inner = [field for field in unnest.reads if field.path[1:]]
        found, inside, owners = members(arrays.take(self._firsts), [f.path[1:] for f in inner])
        sizes = np.bincount(owners, minlength=len(self._firsts))
        counts, starts = sizes[which], (np.cumsum(sizes) - sizes)[which]
        others = np.flatnonzero(np.isin(which, owners[found.kinds == BAD]))
        self.unfit = _no_arrays(whole.take(others), unnest.array, records[others])
        for record in np.flatnonzero(np.bincount(records, counts) > MOST_ROWS).tolist():
            self.unfit[record] = f"--unnest makes over {MOST_ROWS:,} rows of it, which is the limit"
        counts[np.isin(records, list(self.unfit))] = 0
        self._places: Ints | slice = slice(None)
        self.origins = owners
        if self.unfit or not firsts.all():
            self.origins = np.repeat(np.arange(len(arrays)), counts)
            shifts = np.repeat(starts - np.cumsum(counts) + counts, counts)
            self._places = np.arange(len(self.origins)) + shifts
        super().__init__(whole, self.origins)
        self._members = found.take(self._places)
        self._inside = {f: each.take(self._places) for f, each in zip(inner, inside, strict=True)}

    def _is_inner(self, expression: Expression) -> bool:
        return expression == RECORD or any(map(self._unnest.gives, fields_of(expression)))

    def column(self, field: Expression, need: Need | None = None) -> Column:
        if (field, need) not in self._columns and not self._is_inner(field):
            self._columns[field, need] = self._whole.column(field, need).take(self.origins)
        return super().column(field, need)

    def _decode(self, field: Field) -> Column:
        if field == RECORD:
            plain = as_floats(self._members).to_list()
            pairs = zip(super()._decode(field).to_list(), plain, strict=True)
            return Column.of([record | {self._unnest.name: member} for record, member in pairs])
        if field in self._inside:
            return self._inside[field]
        return follow(self._members, [field.path[1:]])[0] if field.path[1:] else self._members

    def _convert(self, field: Expression, need: Need) -> Column:
        if isinstance(field, Computed):
            return field.convert(self, need)
        if need is Need.DIGITS and field.path[1:]:
            return follow(self._members, [field.path[1:]], digits=True)[0]
        if need is Need.DIGITS:
            arrays = self._whole.column(self._unnest.array, Need.VALUE).take(self._firsts)
            return self.meet(need, members(arrays, digits=True)[0].take(self._places), field)
        return self.meet(need, self.column(field), field)

    def meet(self, need: Need, column: Column, source: Field | None) -> Column:
        """The pieces of a text have its decimal mark."""
        if source is not None and self._unnest.gives(source):
            array = self._unnest.array
            if isinstance(array, Computed):
                return array.meet(self._whole, need, column)
            source = None
        return super().meet(need, column, source)

    def usage(self) -> FieldUsage:
        """The record's own fields are counted where all the records are."""
        read, seen = super().usage()[:2]
        asked = (field for field, _ in self._columns if isinstance(field, Field))
        outer = {field for field in asked if not self._unnest.gives(field)}
        return FieldUsage(read - outer, seen - outer)


def _no_arrays(rows: Batch, array: Expression, records: Ints) -> dict[int, str]:
    if not len(rows):
        return {}
    values = rows.column(array, Need.VALUE)
    causes = dict(enumerate(f"{array} is {brief(v)}, not an array" for v in values.to_list()))
    for row in np.flatnonzero(values.kinds == TEXT).tolist():
        causes[row] += f"; a text becomes one with json({array}) or split({array}, ',')"
    causes |= rows.faults(array, Need.VALUE)
    return {int(records[row]): cause for row, cause in causes.items()}
