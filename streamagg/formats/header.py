"""Finding the delimiter and the header of a CSV file, as people and spreadsheets save one."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from streamagg.errors import StreamaggError
from streamagg.formats.csv import Csv

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200


class _Row(NamedTuple):
    cells: list[str]
    last_line: int

    @property
    def used(self) -> int:
        """Its width without the empty cells at its end."""
        return max((i + 1 for i, cell in enumerate(self.cells) if cell.strip()), default=0)


class _Reading(NamedTuple):
    """The start of a file, as one delimiter cuts it."""

    delimiter: str
    header: _Row
    agreement: float  # the share of rows that fit the header


def find_header(sample: str, delimiter: str | None, names: Sequence[str] | None) -> tuple[Csv, int]:
    """The format of a file that starts with `sample`, and how many lines come before its data."""
    declared = sample[4] if sample[:4] == "sep=" and sample[5:6] in ("\r", "\n") else None
    candidates = delimiter or declared or _DELIMITERS
    samples = {d: _rows(sample, d)[bool(declared) :] for d in candidates}
    readings = [_read(rows, d, names) for d, rows in samples.items() if rows]
    if not readings:
        return Csv(names or [], candidates[0]), 0
    # A delimiter that cuts nothing agrees with every row, so it counts only if no other does.
    cutting = [r for r in readings if len(r.header.cells) > 1 and r.agreement > 0.5]
    best, *others = sorted(cutting, key=_merit, reverse=True) or readings[:1]
    if others and _merit(others[0]) == _merit(best):
        raise StreamaggError(
            f"its cells may be separated by {best.delimiter!r} or by {others[0].delimiter!r}; "
            "say which with --delimiter"
        )
    if names:
        return Csv(names, best.delimiter), int(bool(declared))
    header = [cell.strip() for cell in best.header.cells[: best.header.used]]
    return Csv(header, best.delimiter), best.header.last_line


def _merit(reading: _Reading) -> tuple[int, float, int]:
    """Of delimiters that cut rows evenly, the one that also cuts the line above them is right."""
    return -reading.header.last_line, reading.agreement, len(reading.header.cells)


def _read(rows: list[_Row], delimiter: str, names: Sequence[str] | None) -> _Reading:
    header = _Row(list(names), 0) if names else _header(rows)
    below = [row for row in rows if row.last_line >= header.last_line]
    fitting = sum(row.used <= len(header.cells) and header.used <= len(row.cells) for row in below)
    return _Reading(delimiter, header, fitting / len(below))


def _header(rows: list[_Row]) -> _Row:
    """The first row that is no title. A title is narrower than the table, or is one lone cell."""
    widths = Counter(len(row.cells) for row in rows[1:] or rows)
    usual = max(widths, key=lambda width: (widths[width], width))
    used = max(row.used for row in rows if len(row.cells) == usual)
    fitting = (row for row in rows if len(row.cells) >= used and row.used >= min(used, 2))
    return next(fitting)


def _rows(sample: str, delimiter: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = (_Row(cells, reader.line_num) for cells in reader)
    return list(itertools.islice((row for row in rows if row.used), _SAMPLE_ROWS))
