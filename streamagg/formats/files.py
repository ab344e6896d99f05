"""Files as blocks of records, in bounded memory."""

import codecs
import contextlib
import io
import itertools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamagg.columns.arrays import Ints, Rows
from streamagg.columns.column import Column
from streamagg.errors import StreamaggError, UsageError, unknown
from streamagg.formats import _csv, dump
from streamagg.formats.csv import Csv, check_delimiter
from streamagg.formats.format import Format
from streamagg.formats.header import find_header
from streamagg.formats.json import Json
from streamagg.formats.records import Records
from streamagg.formats.text import Text

BLOCK_BYTES = 4 << 20
LONGEST_RECORD = 64 << 20
_SAMPLE_CHARACTERS = 120_000  # below the csv module's limit for a cell

FORMATS = ("json", "text", "csv")
_EXTENSIONS = {
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".txt", ".text", ".log", ".md"], "text"),
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    ".dump": "dump",
}


def message_format(name: str, columns: Sequence[str] | None, delimiter: str | None) -> Format:
    """The format of a topic's messages."""
    if name not in FORMATS:
        raise UsageError(unknown("format for messages", name, FORMATS))
    if name != "csv":
        return Json() if name == "json" else Text()
    if not columns:
        raise UsageError("CSV messages have no header: name their columns, as in --columns a,b")
    return Csv(columns, delimiter or ",")


class Block(NamedTuple):
    file: str
    format: Format
    records: Records
    lines: Ints  # where each record starts in the file
    partition: int | None = None  # a dump's records keep their partitions and offsets
    partitions: int | None = None  # of a dumped topic

    def take(self, rows: Rows) -> "Block":
        return self._replace(records=self.records.take(rows), lines=self.lines[rows])


@dataclass(frozen=True)
class FileReader:
    """How to read files. What is None is worked out from each file."""

    format: str | None = None
    default_format: str | None = None  # for a dump's messages, and where a name does not tell
    delimiter: str | None = None
    columns: Sequence[str] | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS, "dump"):
            raise UsageError(unknown("format", str(self.format), [*FORMATS, "dump"]))
        try:
            "".encode(self.encoding)
        except LookupError:
            raise UsageError(f"there is no encoding {self.encoding!r}") from None

    def read(
        self, file: str | os.PathLike[str], progress: Callable[[int], None] = lambda _: None
    ) -> Iterator[Block]:
        """The blocks of a file, or of standard input for `-`. Reports each read's bytes."""
        name, format = "<stdin>" if file == "-" else str(file), self.format_of(file)
        try:
            with (
                contextlib.nullcontext(sys.stdin.buffer)
                if file == "-"
                else Path(file).open("rb") as stream
            ):
                assert isinstance(stream, io.BufferedIOBase)
                pieces = self._as_utf8(stream, progress)
                first = next(pieces, b"")
                pieces = itertools.chain([first], pieces)
                if format == "dump" or first.startswith(dump.MARK):
                    yield from self._dump_blocks(name, pieces)
                elif format == "csv":
                    yield from self._csv_blocks(name, pieces)
                else:
                    messages = message_format(format, None, None)
                    for values, lines in _cut(pieces):
                        yield Block(name, messages, Records.of(values), lines)
        except OSError as error:
            raise StreamaggError(f"{name}: {error.strerror or error}") from None
        except UnicodeError as error:
            raise StreamaggError(
                f"{name}: it is not {self.encoding} ({error}); name its encoding with --encoding"
            ) from None
        except StreamaggError as error:
            raise type(error)(f"{name}: {error}") from None

    def format_of(self, file: str | os.PathLike[str]) -> str:
        extension = _EXTENSIONS.get(Path(file).suffix.lower())
        if extension == "dump":  # so a format that is given is its messages'
            return extension
        if self.format is None and (self.columns or self.delimiter):
            return "csv"
        format = (
            self.format or extension or self.default_format or ("json" if file == "-" else None)
        )
        if format is None:
            raise UsageError(f"{file}: its name does not tell its format; give --format")
        return format

    def _as_utf8(
        self, stream: io.BufferedIOBase, progress: Callable[[int], None]
    ) -> Iterator[bytes]:
        def pieces() -> Iterator[bytes]:
            while piece := stream.read1(BLOCK_BYTES):
                progress(len(piece))
                yield piece

        if codecs.lookup(self.encoding).name == "utf-8":  # each record is checked on its own
            return pieces()
        return (text.encode() for text in codecs.iterdecode(pieces(), self.encoding))

    def _csv_blocks(self, name: str, pieces: Iterator[bytes]) -> Iterator[Block]:
        start = b""
        while len(start) < _SAMPLE_CHARACTERS and (piece := next(pieces, None)):
            start += piece
        sample = start[:_SAMPLE_CHARACTERS].decode("utf-8-sig", "surrogateescape")
        delimiter = self.delimiter and check_delimiter(self.delimiter)
        format, skipped = find_header(sample, delimiter, self.columns)
        "".join(format.names).encode(errors="surrogateescape").decode()
        for values, lines in _cut(itertools.chain([start], pieces), ord(format.delimiter)):
            data = slice(np.searchsorted(lines, skipped, "right"), None)
            yield Block(name, format, Records.of(values.take(data)), lines[data])

    def _dump_blocks(self, name: str, pieces: Iterator[bytes]) -> Iterator[Block]:
        given = None if self.format == "dump" else self.format
        format = message_format(
            given or self.default_format or "json", self.columns, self.delimiter
        )
        heading = None
        for values, lines in _cut(pieces):
            texts, numbers = values.to_list(), lines.tolist()
            if heading is None:
                heading, _ = dump.read_heading(texts.pop(0)), numbers.pop(0)
            for partition, records, found in dump.read_lines(texts, numbers):
                yield Block(name, format, records, np.array(found), partition, heading.partitions)


def _cut(pieces: Iterator[bytes], delimiter: int = -1) -> Iterator[tuple[Column, Ints]]:
    """Whole records, and the line that each starts on."""
    data, line, tried = b"", 1, 0
    for piece in itertools.chain(filter(None, pieces), [b""]):
        data += piece
        if piece and len(data) < 2 * tried and tried > BLOCK_BYTES:
            continue  # a long record is scanned again only when the data has doubled
        if line == 1:
            data = data.removeprefix(codecs.BOM_UTF8)
        values, lines, used, lines_used = _csv.cut(data, delimiter, last=not piece)
        if len(values):
            yield values, line + lines
        data, line = data[used:], line + lines_used
        tried = len(data)
        if tried > LONGEST_RECORD:
            raise StreamaggError(
                f"the record at line {line} is over the limit of {LONGEST_RECORD >> 20} MiB"
                + ("; is a quote left open?" if delimiter >= 0 else "")
            )
