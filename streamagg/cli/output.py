"""Printing tables, a page at a time."""

import csv
import re
import sys
from typing import Any

import click
import msgspec
from rich.cells import cell_len

from streamagg.engine.answer import Answer

_WIDEST_PADDED = 60
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]+([eE][+-]?\d+)?$)")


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
        click.echo(msgspec.json.Encoder().encode_lines(page.rows), nl=False)

    def _csv(self, page: Answer) -> None:
        rows = [page.columns] * self._first + [list(row.values()) for row in page.rows]
        csv.writer(sys.stdout, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)

    def _table(self, page: Answer) -> None:
        lines = [[shown(value) for value in row.values()] for row in page.rows]
        if self._first:
            lines.insert(0, [shown(column) for column in page.columns])
            self._widths = [
                min(max(map(cell_len, c)), _WIDEST_PADDED) for c in zip(*lines, strict=True)
            ]
            self._numeric = [
                any(type(row[c]) in (int, float) for row in page.rows) for c in page.columns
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
    text = msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _csv_cell(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str):
        return "'" + value if _FORMULA.match(value) else value
    return "" if value is None else msgspec.json.encode(value).decode()


def warn(message: object) -> None:
    lines = (line if line.isprintable() else ascii(line)[1:-1] for line in str(message).split("\n"))
    click.echo("\n".join(lines), err=True)
