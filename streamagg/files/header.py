"""Finding the delimiter and the header of a CSV file, as people and spreadsheets save one."""

import codecs
import csv
import io
import itertools
import shlex
import statistics
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamagg.columns.arrays import Ints
from streamagg.columns.column import Column
from streamagg.errors import StreamaggError
from streamagg.formats._matching import rows_equal_to
from streamagg.formats.csv import Csv, check_delimiter, normalised
from streamagg.formats.decimals import is_number, is_word, survey
from streamagg.formats.options import FormatOptions

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200
_SURVEYED_ROWS = 1000
_MOST_TITLES = 10


class _Row(NamedTuple):
    cells: list[str]
    last_line: int

    @property
    def used(self) -> int:
        """Its width without the empty cells at its end."""
        return max((i + 1 for i, cell in enumerate(self.cells) if cell), default=0)


class _Reading(NamedTuple):
    """The start of a file, as one delimiter cuts it."""

    delimiter: str
    header: _Row  # on line 0 if it was given, and is not in the file
    agreement: float  # the share of rows that fit the header


def find_header(sample: str, options: FormatOptions) -> tuple[Csv, int]:
    """The format of a file that starts with `sample`, and how many lines come before its data."""
    names, decimal = options.get("columns"), options.get("decimal")
    given = options.get("delimiter")
    delimiter = check_delimiter(given) if given else None
    no_quotes = options.get("no_quotes", False)
    spelt = partial(Csv, decimal=decimal, null=options.get("null", ()), no_quotes=no_quotes)
    rows_of = partial(_rows, quoting=csv.QUOTE_NONE if no_quotes else csv.QUOTE_MINIMAL)
    declared = sample[4] if sample[:4] == "sep=" and sample[5:6] in ("\r", "\n") else None
    candidates = delimiter or declared or _DELIMITERS
    lines = io.StringIO(sample, newline="").readlines()
    sep_lines = 1 if declared else 0
    samples = {d: rows_of(lines, d, _SAMPLE_ROWS)[sep_lines:] for d in candidates}
    readings = [_read(rows, d, names) for d, rows in samples.items() if rows]
    if not readings:
        return spelt(names or [], candidates[0]), sep_lines
    delimiter, header, _ = _best(readings)
    gaps = lines[header.last_line - 1].count(delimiter + " ") if header.last_line else 0
    padded = gaps >= header.used - 1 > 0 and delimiter != " "
    format = spelt(header.cells, delimiter, padded=padded)
    skipped, width = max(header.last_line, sep_lines), len(header.cells)
    rows = [row.cells for row in rows_of(lines[skipped:], delimiter, _SURVEYED_ROWS)]
    filled = [["" if cell in format.null else cell for cell in row] for row in rows]
    columns = [[cells[index] for cells in filled if len(cells) >= width] for index in range(width)]
    format.survey, format.first_rows = survey(columns, delimiter, decimal), rows[:_MOST_TITLES]
    if rows:  # one with more than is usual has had a cell split, even if its last is empty
        format.widest = max(width, statistics.mode(sorted(map(len, rows))))
    if not names and (rival := _rival(header, samples[delimiter])):
        raise StreamaggError(
            f"line {header.last_line} may be a title, and line {rival.last_line} the header. Say "
            f"which with --columns, as in --columns {shlex.quote(','.join(rival.cells[:width]))}"
        )
    return format, skipped


def repeats(header: bytes, values: Column) -> Ints:
    """The rows that are the header again, as where files were joined."""
    return np.concatenate(
        [rows_equal_to(each, values) for each in (header, codecs.BOM_UTF8 + header) if each]
    )


def _best(readings: list[_Reading]) -> _Reading:
    # A delimiter that cuts nothing agrees with every row, so it counts only if no other does.
    cutting = [r for r in readings if len(r.header.cells) > 1 and r.agreement > 0.5]
    best, *others = sorted(cutting, key=_merit, reverse=True) or readings[:1]
    if others and _merit(others[0]) == _merit(best):
        raise StreamaggError(
            f"its cells may be separated by {best.delimiter!r} or by {others[0].delimiter!r}; "
            "say which with --delimiter"
        )
    return best


def _merit(reading: _Reading) -> tuple[int, float, int]:
    """Of delimiters that cut rows evenly, the one that also cuts the line above them is right."""
    return -reading.header.last_line, reading.agreement, len(reading.header.cells)


def _read(rows: list[_Row], delimiter: str, names: Sequence[str] | None) -> _Reading:
    header = _header(rows)
    if names:
        below_titles = sum(row.last_line <= header.last_line for row in rows)
        near = [*rows[: below_titles + 1], *filter(None, [_rival(header, rows)])]
        own = (row for row in near if _spells(row, names))
        header = _Row(list(names), next((row.last_line for row in own), 0))
    below = [row for row in rows if row.last_line >= header.last_line]
    fitting = sum(row.used <= len(header.cells) and header.used <= len(row.cells) for row in below)
    return _Reading(delimiter, header, fitting / len(below))


def _spells(row: _Row, names: Sequence[str]) -> bool:
    return [*map(normalised, row.cells[: row.used])] == [*map(normalised, names)]


def _header(rows: list[_Row]) -> _Row:
    """The first row that is no title. A title is narrower than the table, or is one lone cell."""
    widths = Counter(len(row.cells) for row in rows)
    usual = max(widths, key=lambda width: (widths[width], width))
    used = max(row.used for row in rows if len(row.cells) == usual)
    wide = [row for row in rows if len(row.cells) >= used and row.used >= min(used, 2)]
    header = next(itertools.filterfalse(_is_label, wide[:_MOST_TITLES]), wide[0])
    return header._replace(cells=header.cells[: max(header.used, used)])


def _is_label(row: _Row) -> bool:
    """Such as `From:,2026-03-01`."""
    return row.used > 1 and row.cells[0].endswith(":") and not row.cells[row.used - 1].endswith(":")


def _rival(header: _Row, rows: list[_Row]) -> _Row | None:
    """A full row of words after a gap, over a column of numbers that starts below it."""
    rows = [row for row in rows if row.last_line >= header.last_line]
    for at, (before, row) in enumerate(itertools.pairwise(rows[:_MOST_TITLES]), 1):
        words = [cell for cell in row.cells if is_word(cell)]
        after_gap = row.last_line - "".join(row.cells).count("\n") > before.last_line + 1
        if after_gap and len(words) == row.used >= header.used and not _spells(row, header.cells):
            for index in range(row.used):
                above, below = (
                    [each.cells[index] for each in some if each.used > index]
                    for some in (rows[:at], rows[at + 1 :])
                )
                if below and all(map(is_number, below)) and not any(map(is_number, above)):
                    return row
    return None


def _rows(lines: list[str], delimiter: str, most: int, quoting: Any) -> list[_Row]:
    """A quote that is left open spoils only its own line, as it will when the file is read."""
    read = partial(csv.reader, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows: list[_Row] = []
    start = 0
    while start < len(lines) and len(rows) < most:
        reader = read(map(lines.__getitem__, range(start, len(lines))), quoting=quoting)
        cells, end = next(reader), start + reader.line_num
        if lines[start].count('"') % 2 and rows and len(cells) < (width := len(rows[-1].cells)):
            plain = [*read(lines[start:end][:2], quoting=csv.QUOTE_NONE)]
            if all(len(each) == width for each in plain):
                cells, end = plain[0], start + 1
        if (row := _Row([cell.strip() for cell in cells], end)).used:
            rows.append(row)
        start = end
    return rows
