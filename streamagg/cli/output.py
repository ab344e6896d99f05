"""Printing tables, a page at a time."""

import sys
from decimal import Decimal
from typing import Any

import click
import msgspec
from rich.cells import cell_len

from streamagg.columns.json.exact import ENCODER
from streamagg.engine.answer import Answer
from streamagg.tables.windows.window import START
from streamagg.web import exports

_WIDEST_PADDED = 60


class Printer:
    """Prints the pages of one table as `table`, `jsonl` or `csv`."""

    def __init__(self, output: str) -> None:
        self._print = {"table": self._table, "jsonl": self._jsonl, "csv": self._csv}[output]
        self._first = True
        self._widths: list[int] = []
        self._numeric: list[bool] = []

    def print(self, page: Answer) -> None:
        self._print(page)
        self._first = False

    def _jsonl(self, page: Answer) -> None:
        click.echo(exports.jsonl(page), nl=False)

    def _csv(self, page: Answer) -> None:
        lines = exports.csv_lines(page, header=self._first)
        if sys.stdout.isatty():
            lines = [_printable(line) for line in lines]
        click.echo("".join(line + "\n" for line in lines).encode(), nl=False)

    def _table(self, page: Answer) -> None:
        lines = [[shown(value) for value in row.values()] for row in page.rows]
        if self._first:
            lines.insert(0, [shown(column) for column in page.columns])
            self._widths = [
                min(max(map(cell_len, c)), _WIDEST_PADDED) for c in zip(*lines, strict=True)
            ]
            self._numeric = [
                any(type(row[c]) in (int, float, Decimal) for row in page.rows)
                for c in page.columns
            ]
            lines.insert(1, ["-" * width for width in self._widths])
        click.echo("".join(self._line(cells) for cells in lines), nl=False)

    def _line(self, cells: list[str]) -> str:
        padded = []
        for cell, width, numeric in zip(cells, self._widths, self._numeric, strict=True):
            padding = " " * (width - cell_len(cell))
            padded.append(padding + cell if numeric else cell + padding)
        return "  ".join(padded).rstrip() + "\n"


def shown(value: Any) -> str:
    """A value on one line, with nothing in it that a terminal would obey."""
    if isinstance(value, str) and value and value.isprintable():
        return value
    return _printable(msgspec.json.format(ENCODER.encode(value), indent=0).decode())


def _printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def warn(message: object) -> None:
    click.echo("\n".join(map(_printable, str(message).split("\n"))), err=True)


def warn_of_times(answer: Answer, output: str) -> None:
    if answer.since and output == "table":
        warn(f"From {answer.since} until {answer.until}.")
    last = answer.rows[-1][START] if START in answer.columns and len(answer) else None
    if str(last).startswith(("1969-12", "1970-01")):
        warn(
            "Note: the windows are in 1970, since a small number is read as epoch seconds. "
            "If it counts days, give --time-format epoch_days."
        )
    _warn_of_late(answer)


def _warn_of_late(answer: Answer) -> None:
    if answer.late:
        warn(
            f"Warning: {answer.late:,} late, and left out of table {answer.table!r}. If records "
            "are out of order, or one is dated far ahead, raise --grace or leave it out."
        )


def warn_of_left_out(answer: Answer) -> None:
    """Each warning names its table, since a statement may read several."""
    _warn_of_late(answer)
    warn_of_uncounted(answer, f"Warning: in table {answer.table!r},")


def warn_of_uncounted(answer: Answer, start: str = "Warning:") -> None:
    if answer.missing:
        warn(f"{start} {answer.missing:,} offsets were deleted before they were read.")
    if answer.rejected:
        examples = "".join(f"\n  partition {p} offset {o}: {why}" for p, o, why in answer.rejects)
        warn(f"{start} {answer.rejected:,} rejected, such as:{examples}")
