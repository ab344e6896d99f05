"""CSV: each record is one row, and every cell is text or, if it is empty, null."""

from collections.abc import Sequence

from streamagg.columns.arrays import Bytes
from streamagg.columns.column import Column
from streamagg.columns.fields import Field
from streamagg.errors import UsageError, unknown
from streamagg.formats import _csv
from streamagg.formats.format import FlatFormat


class Csv(FlatFormat):
    """If it is `padded`, as in `a, b`, the spaces that start a cell are no part of it."""

    def __init__(self, names: Sequence[str], delimiter: str = ",", *, padded: bool = False) -> None:
        self.names, self.delimiter, self._padded = tuple(names), check_delimiter(delimiter), padded

    def place(self, field: Field) -> int:
        """Where no column has the very name, case and spacing do not matter."""
        name = field.flat_name
        places = [i for i, other in enumerate(self.names) if other == name]
        places = places or [i for i, other in enumerate(self.names) if _fold(other) == _fold(name)]
        if len(places) > 1:
            raise UsageError(f"{len(places)} columns are named {name!r}; rename all but one")
        if not places:
            raise UsageError(unknown("column", name, self.names))
        return places[0]

    def split(self, values: Column, places: Sequence[int]) -> tuple[list[Column], Bytes]:
        return _csv.split(values, ord(self.delimiter), self._padded, len(self.names), places)

    def explain(self, fault: int) -> str:
        if fault == _csv.Fault.NOT_UTF8:
            return "it is not UTF-8"
        if fault == _csv.Fault.BAD_QUOTES:
            return "a quoted cell is not closed, or has more after its closing quote"
        amount = "fewer" if fault == _csv.Fault.TOO_FEW else "more"
        return f"it has {amount} than {len(self.names)} cells separated by {self.delimiter!r}"

    def describe(self) -> str:
        return f"csv of {list(self.names)} separated by {self.delimiter + ' ' * self._padded!r}"


def check_delimiter(delimiter: str) -> str:
    delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise UsageError(f"the delimiter must be one ASCII character or 'tab', not {delimiter!r}")
    return delimiter


def _fold(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())
