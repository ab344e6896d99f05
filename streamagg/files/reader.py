"""Files as blocks of records, in bounded memory."""

import codecs
import contextlib
import functools
import gzip
import itertools
import os
import re
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from streamagg.columns.arrays import Ints, Rows
from streamagg.columns.column import Column
from streamagg.columns.fields import RECORD, Field
from streamagg.errors import StreamaggError, UsageError
from streamagg.files import cutting, dump, hints
from streamagg.files.header import find_header, repeats
from streamagg.formats.debezium import underlying
from streamagg.formats.format import Format
from streamagg.formats.json import Json, Narrowed
from streamagg.formats.named import MESSAGE_FORMATS, check_format, check_options, message_format
from streamagg.formats.options import FormatOptions
from streamagg.formats.records import Origin, Records

BLOCK_BYTES = 4 << 20
_LOOK_AHEAD = 1 << 14
_SAMPLE_CHARACTERS = 120_000  # below the csv module's limit for a cell

FILE_FORMATS = (*MESSAGE_FORMATS, "parquet", "dump")
_EXTENSIONS = {
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".txt", ".text", ".log", ".md"], "text"),
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    ".avro": "avro",
    ".dump": "dump",
}
_ARRAY = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*[{\]]")
_ARRAY_ON_A_LINE = re.compile(rb"[\xef\xbb\xbf\s]*\[[^\r\n]*][ \t]*(\r|\n|\Z)")
_ARRAY_OR_NOT = re.compile(rb"[\xef\xbb\xbf\s]*(\[\s*)?")


class Block(NamedTuple):
    file: str
    format: Format
    records: Records
    lines: Ints  # where each record starts in the file, or else its number there
    partition: int | None = None  # a dump's records keep their partitions and offsets
    partitions: int | None = None  # of a dumped topic
    locate: Callable[[int], str] = str  # one of `lines`, for a message
    of_frame: bool = False  # in which a gap turns a column of integers into floats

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
    decimal: str | None = None
    schema_registry: str | None = field(default=None, repr=False)  # for a dump's messages
    fields: Sequence[Field] | None = None  # if no others will be read
    key_format: str | None = None
    envelope: str | None = None
    null: str | Sequence[str] = ()
    no_quotes: bool = False
    upsert: bool = False
    upsert_key: str | None = None
    proto: str | os.PathLike[str] | None = None
    message: str | None = None
    key_message: str | None = None

    def __post_init__(self) -> None:
        check_format(self.format or "json", FILE_FORMATS)
        check_options(self._options)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise UsageError(f"there is no encoding {self.encoding!r}") from None

    @property
    def _options(self) -> FormatOptions:
        given = {name: getattr(self, name) for name in FormatOptions.__annotations__}
        return cast(FormatOptions, given)

    def read(
        self, file: str | os.PathLike[str], progress: Callable[[int], None] = lambda _: None
    ) -> Iterator[Block]:
        """The blocks of a file, or of standard input for `-`. Reports each one's bytes."""
        name, format = "<stdin>" if file == "-" else str(file), self.format_of(file)
        try:
            with contextlib.ExitStack() as stack:
                raw = (
                    sys.stdin.buffer if file == "-" else stack.enter_context(Path(file).open("rb"))
                )
                stream: Any = gzip.GzipFile(fileobj=raw) if _is_gzip(file) else raw
                told = 0
                for block in self._blocks(name, format, stream):
                    size = raw.tell() - told if raw.seekable() else len(block.records.values.heap)
                    progress(size)
                    told += size
                    yield block
        except EOFError:
            raise StreamaggError(f"{name}: it is cut short; copy it again") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise StreamaggError(f"{name}: it is damaged, or is not gzip ({error})") from None
        except OSError as error:
            raise StreamaggError(f"{name}: {error.strerror or error}") from None
        except UnicodeError as error:
            raise StreamaggError(
                f"{name}: it is not {self.encoding} ({error}); name its encoding with --encoding"
            ) from None
        except StreamaggError as error:
            raise type(error)(f"{name}: {error}") from None

    def format_of(self, file: str | os.PathLike[str]) -> str:
        path = Path(Path(file).stem if _is_gzip(file) else file)
        extension = _EXTENSIONS.get(path.suffix.lower())
        if extension == "dump":  # so a format that is given is its messages'
            return extension
        if extension == "json" and self.default_format == "json-batch":
            extension = self.default_format
        binary = extension in ("avro", "parquet")
        if self.format is None and (self.columns or self.delimiter) and not binary:
            return "csv"
        format = (
            self.format or extension or self.default_format or ("json" if file == "-" else None)
        )
        if format is None:
            raise UsageError(f"{file}: its name does not tell its format; give --format")
        return format

    def _blocks(self, name: str, format: str, stream: Any) -> Iterator[Block]:
        if format == "parquet":
            return self._parquet_blocks(name, stream)
        # A pipe gives what it has, so that its records do not wait. Gzip would give crumbs.
        read = stream.read if isinstance(stream, gzip.GzipFile) else stream.read1
        if not isinstance(stream, gzip.GzipFile) and _is_regular(stream):
            read = functools.partial(_to_end_of_line, stream)
        first = read(BLOCK_BYTES)
        if format == "avro" and not first.startswith(dump.MAGIC):
            from streamagg.files import avro

            return _numbered(name, Json(), avro.read(first, stream))
        pieces: Iterator[bytes] = itertools.chain([first], iter(lambda: read(BLOCK_BYTES), b""))
        if codecs.lookup(self.encoding).name != "utf-8":  # of which each record is checked alone
            pieces = (text.encode() for text in codecs.iterdecode(pieces, self.encoding))
        start = next(pieces, b"")
        while _ARRAY_OR_NOT.fullmatch(start) and len(start) < _SAMPLE_CHARACTERS:
            if not (piece := next(pieces, b"")):
                break
            start += piece
        pieces = itertools.chain([start], pieces)
        if format == "dump" or start.removeprefix(codecs.BOM_UTF8).startswith(dump.MAGIC):
            return self._dump_blocks(name, pieces)
        if format == "protobuf":
            raise UsageError(
                "Protobuf has no format for files, and this is no dump. Read the topic with "
                "--topic, or save it with `streamagg dump`"
            )
        if format == "csv":
            return self._csv_blocks(name, pieces)
        messages = message_format(format, self._options)
        batches = format == "json-batch" and _ARRAY_ON_A_LINE.match(start)
        if isinstance(underlying(messages), Json) and _ARRAY.match(start) and not batches:
            return _array_blocks(name, messages, pieces)
        return (
            Block(name, messages, Records.of(each), lines) for each, lines in cutting.lines(pieces)
        )

    def _parquet_blocks(self, name: str, stream: Any) -> Iterator[Block]:
        from streamagg.files import parquet

        wanted = None
        if self.fields is not None and RECORD not in self.fields:
            wanted = {each.path[0] for each in self.fields if each.in_value}
        with contextlib.ExitStack() as stack:
            if isinstance(stream, gzip.GzipFile) or not stream.seekable():  # its index comes last
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, copy)
                stream = copy
            format = Json() if wanted is None else Narrowed(wanted, parquet.names_in(stream))
            yield from _numbered(name, format, parquet.read(stream, wanted))

    def _csv_blocks(self, name: str, pieces: Iterator[bytes]) -> Iterator[Block]:
        start = b""
        while len(start) < _SAMPLE_CHARACTERS and (piece := next(pieces, None)):
            start += piece
        if re.search(rb"[\0\xff]|\A\x1f", start[:16]) and (hint := hints.for_start(start)):
            raise StreamaggError(f"it is not {self.encoding}. {hint}")
        sample = start[:_SAMPLE_CHARACTERS].decode("utf-8-sig", "surrogateescape")
        format, skipped = find_header(sample, self._options)
        "".join(format.names).encode(errors="surrogateescape").decode()  # raises unless UTF-8
        header, pieces = b"", itertools.chain([start], pieces)
        for values, lines in cutting.lines(pieces, ord(format.delimiter), quotes=format.quotes):
            above = int(np.searchsorted(lines, skipped, "right"))
            if above and len(format.names) > 1:  # a lone name may well be a value too
                (header,) = values.take(slice(above - 1, above)).to_list()
            data: Rows = slice(above, None)
            if len(again := repeats(header, values.take(data))):
                data = np.delete(np.arange(above, len(values)), again)
            yield Block(name, format, Records.of(values.take(data)), lines[data])

    def _dump_blocks(self, name: str, pieces: Iterator[bytes]) -> Iterator[Block]:
        given = (None if self.format == "dump" else self.format) or self.default_format or "json"
        heading = None
        for values, lines in cutting.lines(pieces):
            texts, numbers = values.to_list(), lines.tolist()
            if heading is None:
                heading, _ = dump.read_heading(texts.pop(0)), numbers.pop(0)
                format = message_format(given, self._options, heading.topic)
            for partition, dumped, found in dump.read_lines(texts, numbers):
                records = replace(dumped, origin=Origin(heading.topic, partition))
                yield Block(name, format, records, np.array(found), partition, heading.partitions)


def _is_gzip(file: str | os.PathLike[str]) -> bool:
    return Path(file).suffix.lower() == ".gz"


def _is_regular(stream: Any) -> bool:
    try:
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode) and stream.seekable()
    except OSError:
        return False


def _to_end_of_line(file: Any, size: int) -> bytes:
    """A piece that leaves no part of a line over need not be copied, to be joined to that part."""
    beyond = os.pread(file.fileno(), _LOOK_AHEAD, file.tell() + size)
    piece: bytes = file.read1(size + beyond.find(b"\n") + 1)
    return piece


def _numbered(name: str, format: Format, columns: Iterable[Column]) -> Iterator[Block]:
    count = 0
    for values in columns:
        yield Block(name, format, Records.of(values), count + 1 + np.arange(len(values)))
        count += len(values)


def _array_blocks(name: str, format: Format, pieces: Iterator[bytes]) -> Iterator[Block]:
    """Records may share a line, so they go by their numbers."""
    count = 0
    for values, lines in cutting.elements(pieces):
        numbers = count + 1 + np.arange(len(values))
        locate = functools.partial(_locate_in_array, lines, count + 1)
        yield Block(name, format, Records.of(values), numbers, locate=locate)
        count += len(values)


def _locate_in_array(lines: Ints, first: int, number: int) -> str:
    return f"{lines[number - first]}: record {number:,}"
