"""CSV: each record is one row. A cell is text, or null if it is empty or a marker such as NA."""

import json
import re
import shlex
import sys
from collections.abc import Collection, Sequence

import numpy as np

from streamagg.columns._json_rows import json_objects
from streamagg.columns.arrays import Bytes
from streamagg.columns.causes import NOT_UTF8, Cause, Code
from streamagg.columns.column import BAD, NULL, Column
from streamagg.columns.fields import Field
from streamagg.columns.needs import Need, meet
from streamagg.errors import UsageError, unknown
from streamagg.expressions.syntax import unmeant_field
from streamagg.formats import _csv, decimals
from streamagg.formats._matching import rows_equal_to
from streamagg.formats.format import FlatFormat

NO_QUOTES = "if its quotes are plain data, give --no-quotes"


class Csv(FlatFormat):
    """If it is `padded`, as in `a, b`, the spaces that start a cell are no part of it."""

    def __init__(
        self,
        names: Sequence[str],
        delimiter: str = ",",
        *,
        padded: bool = False,
        decimal: str | None = None,
        null: str | Sequence[str] = (),
        no_quotes: bool = False,
    ) -> None:
        self.null, self.quotes = check_null(null), not no_quotes
        self.names, self.delimiter, self._padded = tuple(names), check_delimiter(delimiter), padded
        self.decimal, self.survey = decimals.check_mark(decimal), decimals.Survey()
        self.widest = sys.maxsize  # cells in a row, with the empty ones at its end
        self.first_rows: list[list[str]] = []  # of a file, in case the header is among them

    def index_of(self, field: Field) -> int:
        """Where no column has the very name, case and spacing do not matter."""
        name = field.flat_name
        indexes = [i for i, other in enumerate(self.names) if other == name]
        indexes = indexes or [
            i for i, other in enumerate(self.names) if normalised(other) == normalised(name)
        ]
        if len(indexes) > 1:
            raise UsageError(f"{len(indexes)} columns are named {name!r}; rename all but one")
        if not indexes:
            for cells in self.first_rows:
                if normalised(name) in map(normalised, cells):
                    raise UsageError(
                        f"there is no column {name!r} in {', '.join(self.names)!r}. If that is a "
                        f"title, give --columns {shlex.quote(','.join(filter(None, cells)))}"
                    )
            if advice := unmeant_field(name):
                raise UsageError(f"there is no column {name!r}; {advice}")
            if not self.quotes and normalised(f'"{name}"') in map(normalised, self.names):
                raise UsageError(f"the column {name!r} is in quotes, so leave out --no-quotes")
            if whole := _containing(name, self.names):
                raise UsageError(
                    f"there is no column {name!r}; to read {whole!r} in an expression, write "
                    f"field({json.dumps(whole, ensure_ascii=False)})"
                )
            raise UsageError(unknown("column", name, self.names))
        return indexes[0]

    def split(self, values: Column, indexes: Sequence[int]) -> tuple[list[Column], Bytes]:
        layout = ord(self.delimiter), self._padded, len(self.names), self.widest
        columns, faults = _csv.split(values, *layout, indexes, self.quotes)
        for marker in self.null:
            for column in columns:
                column.kinds[rows_equal_to(marker.encode(), column)] = NULL
        return columns, faults

    def numbers(self, field: Field, column: Column) -> Column:
        doubtful = self.index_of(field) in self.survey.doubtful
        return decimals.read_numbers(column, self.decimal, doubtful=doubtful)

    def digits(self, field: Field, column: Column, values: Column) -> Column:
        return decimals.respell(column, self.decimal)[0] if self.decimal else column

    def check_objects(self) -> None:
        """Raise UsageError if a job could misread these rows as JSON objects."""
        if twice := [name for name in self.names if name and self.names.count(name) > 1]:
            raise UsageError(f"several columns are named {twice[0]!r}; rename all but one")
        if self.survey.example:
            index, cell = self.survey.example
            raise UsageError(f"column {self.names[index]!r} has {cell!r}. {decimals.ADVICE}")

    def objects(self, values: Column) -> tuple[Column, dict[int, str]]:
        """Readable rows as JSON objects, and the cause for each that a job would misread.

        A job cannot know the file's decimal mark, so columns of numbers are respelt.
        """
        columns, causes = self.split(values, range(len(self.names)))[0], dict[int, str]()
        for index, column in enumerate(columns):
            if index in self.survey.texts or not (self.decimal or index in self.survey.doubtful):
                continue
            numbers = decimals.read_numbers(column, self.decimal, doubtful=True)
            rows = np.flatnonzero((numbers.kinds == BAD) & (meet(Need.NUMBER, column).kinds != BAD))
            for row, cell in zip(rows.tolist(), column.take(rows).to_list(), strict=True):
                text = f"{self.names[index]} is {cell!r}, not {Need.NUMBER.value}"
                causes[row] = Cause(text, Code.NOT_A_NUMBER, cell)
            if self.decimal:
                columns[index] = decimals.respell(column, self.decimal)[0]
        return json_objects(dict(zip(self.names, columns, strict=True)), len(values)), causes

    def explain(self, fault: int) -> str:
        if fault == _csv.Fault.NOT_UTF8:
            return NOT_UTF8
        if fault == _csv.Fault.BAD_QUOTES:
            return f"a quoted cell is not closed, or has more after its closing quote; {NO_QUOTES}"
        amount = "fewer" if fault == _csv.Fault.TOO_FEW else "more"
        return f"it has {amount} than {len(self.names)} cells separated by {self.delimiter!r}"

    def diagnose(self, fault: int, value: bytes) -> str:
        """Two stray quotes make one cell of all that lies between them."""
        if fault in (_csv.Fault.TOO_FEW, _csv.Fault.TOO_MANY) and self.quotes and b'"' in value:
            lines = value.splitlines()
            if len(lines) > 1:
                return f"{self.explain(fault)}, on {len(lines):,} lines; {NO_QUOTES}"
            if value.count(self.delimiter.encode()) == len(self.names) - 1:
                return f"{self.explain(fault)}; {NO_QUOTES}"
        return self.explain(fault)

    def describe_values(self) -> str:
        gap = f"{self.delimiter} " if self._padded else self.delimiter
        mark = f" with decimal mark {self.decimal!r}" if self.decimal else ""
        null = f" with null as {list(self.null)}" if self.null else ""
        quotes = "" if self.quotes else " with no quotes"
        return f"csv of {list(self.names)} separated by {gap!r}{mark}{null}{quotes}"


def _containing(term: str, names: Sequence[str]) -> str | None:
    """A name such as bytes-sent, which an expression takes for arithmetic on this term."""
    terms = {name: [*map(normalised, re.split(r"[-+*/%]", name))] for name in names}
    return next((name for name in names if normalised(term) in terms[name]), None)


def check_null(null: str | Sequence[str] | None) -> tuple[str, ...]:
    """The markers in one order. An empty cell is null without one."""
    markers = [null] if isinstance(null, str) else null or ()
    if not isinstance(markers, Collection) or not all(isinstance(each, str) for each in markers):
        raise UsageError(f"null is a cell's text, such as 'NA', or a list of them, not {null!r}")
    return tuple(sorted({*markers} - {""}))


def check_delimiter(delimiter: str) -> str:
    delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise UsageError(f"the delimiter must be one ASCII character or 'tab', not {delimiter!r}")
    return delimiter


def normalised(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())
