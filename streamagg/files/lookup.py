"""Reading a lookup's file, whole. A row that cannot be used refuses the file."""

import contextlib
import dataclasses
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Expression
from streamagg.columns.column import BAD, NULL, Column
from streamagg.columns.fields import Field, Root
from streamagg.columns.growing import GrowingColumn
from streamagg.columns.keys import _keys
from streamagg.columns.keys._sorting import sort_order
from streamagg.columns.needs import Need
from streamagg.columns.unfit import brief
from streamagg.errors import StreamaggError, UsageError, unknown
from streamagg.expressions.lookup import FileRows, Lookup, first_repeat
from streamagg.files.lookup_digest import digest_of
from streamagg.files.reader import Block, FileReader
from streamagg.files.rejections import Rejections
from streamagg.formats.format import FlatFormat, Format
from streamagg.formats.json import Enveloped, JsonBatch
from streamagg.formats.records import Records

MOST_ROWS, MOST_COLUMNS, MOST_BYTES = 1_000_000, 2_000, 1 << 30
_SAMPLED_ROWS = 10_000
_FLAGS = ("format", "delimiter", "columns", "encoding", "decimal", "null", "no-quotes")
_OPTIONS = (*_FLAGS, "key")
_FLAG = re.compile(rf"--({'|'.join(_FLAGS)})\b")

logger = logging.getLogger(__name__)
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def read_lookups(
    given: str | Sequence[str] | Mapping[str, str | os.PathLike[str]],
) -> dict[str, Lookup]:
    """From names and their files, or from texts spelt NAME=FILE."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = [given] if isinstance(given, str | os.PathLike) else given
        pairs = [(name.strip(), file) for name, _, file in (str(t).partition("=") for t in texts)]
    lookups: dict[str, Lookup] = {}
    for name, file in pairs:
        if not (file and name.isidentifier()):
            raise UsageError("give a lookup a name of one word, as in --lookup shops=shops.csv")
        if name in lookups:
            raise UsageError(f"two lookups are named {name!r}; rename one")
        lookups[name] = read_lookup(name, file)
    return lookups


def read_lookup(
    name: str, file: str | os.PathLike[str], reader: FileReader | None = None
) -> Lookup:
    """The `reader`'s options may also follow the file's name: `a.csv?decimal=,&null=NA`.

    There, `key=COLUMN` takes the key from another column than the first.
    """
    try:
        path, options = _split_options(os.fspath(file))
        chosen = options.pop("key", None)
        reader = dataclasses.replace(reader or FileReader(), fields=None, **options)
        rows, locate = _read(name, path, reader)
        key = _first_column(rows, path) if chosen is None else _column_named(rows, chosen)
        _check_keys(rows, key, path, locate)
        order = sort_order(_keys.encode([rows.column(key, Need.SCALAR)], len(rows)))
        digest = digest_of(rows.format, rows.raw.take(order), key, rows.fields())
        return Lookup(name, rows, key, digest)
    except StreamaggError as error:
        message = f"the lookup {name!r}: {error}"
        if _FLAG.search(message):
            example = f"{name}={os.fspath(file).partition('?')[0]}?decimal=,&encoding=cp1252"
            message += f"\nA lookup's flags follow its file's name, as in --lookup {example!r}"
        raise type(error)(message) from None


def _split_options(text: str) -> tuple[str, dict[str, Any]]:
    path, mark, query = text.rpartition("?")
    if not mark or Path(text).exists():
        return text, {}
    options: dict[str, Any] = {}
    for part in query.split("&"):
        option, equals, value = part.partition("=")
        option = option.replace("_", "-")
        if option not in _OPTIONS:
            raise UsageError(unknown("option", option, _OPTIONS))
        if bool(equals) == (option == "no-quotes"):
            raise UsageError(f"{option} takes {'no value' if equals else 'a value, after ='}")
        if option in options and option != "null":
            raise UsageError(f"{option} is given twice")
        if option == "null":
            options.setdefault(option, []).append(value)
        elif option == "columns":
            options[option] = [each.strip() for each in value.split(",")]
        else:
            options[option.replace("-", "_")] = value if equals else True
    return path, options


class _Rows(FileRows):
    """Every field is the file's own, even one named as `_key` is."""

    def __init__(self, format: Format, values: Column, names: Sequence[str]) -> None:
        super().__init__(len(values))
        self.format, self.raw, self.names = format, values, names
        self._parsed = format.read(Records.of(values), 0, []).batch

    def __reduce__(self) -> tuple[Any, ...]:
        return _Rows, (self.format, self.raw, self.names)

    def _decode(self, field: Field) -> Column:
        return self._parsed.column(_own(field))

    def _convert(self, field: Expression, need: Need) -> Column:
        if isinstance(field, Field):
            return self._parsed.column(_own(field), need)
        return super()._convert(field, need)

    def meet(self, need: Need, column: Column, source: Field | None) -> Column:
        return self._parsed.meet(need, column, source and _own(source))

    def check(self, field: Field) -> None:
        if isinstance(self.format, FlatFormat):
            self.format.check(_own(field))
        elif field.path and field.path[0] not in self.names:
            raise UsageError(unknown("column", str(field.path[0]), self.names))
        elif field.path[1:] and not self.column(field).kinds.any():
            raise UsageError(f"no row has a value at {field}")

    def fields(self) -> list[Field]:
        """The columns, by name. One that shares its name, or is a blank margin, is left out."""
        fields = []
        for field in (Field((name,), Root.OWN) for name in sorted(self.names)):
            with contextlib.suppress(UsageError):
                self.check(field)
                if field.flat_name or self.column(field).kinds.any():
                    fields.append(field)
        return fields

    def sample(self) -> Iterator[tuple[str, Column]]:
        fields, some = self.fields(), self.raw.take(slice(_SAMPLED_ROWS)).compact()
        batch = self.format.read(Records.of(some), 0, fields).batch
        return ((field.flat_name, batch.column(field, Need.SCALAR)) for field in fields)


def _own(field: Field) -> Field:
    return field if field.in_value else Field(field.path, Root.OWN)


def _read(name: str, path: str, reader: FileReader) -> tuple[_Rows, Callable[[int], str]]:
    """The rows, and a function that says where one is in the file."""
    values, format, rejections = GrowingColumn(), None, Rejections()
    names: dict[str, object] = {}
    places: list[tuple[int, Ints, Callable[[int], str]]] = []
    for block in reader.read(path):
        if block.partition is not None or isinstance(block.format, JsonBatch | Enveloped):
            raise UsageError(f"{path} holds messages; a lookup is CSV, JSON Lines or Parquet")
        format = block.format
        causes = format.read(block.records, 0, []).causes
        lines = block.lines[block.records.offsets.searchsorted(list(causes))].tolist()
        rejections.add(block, dict(zip(lines, causes.values(), strict=True)))
        places.append((len(values), block.lines, block.locate))
        values.extend(block.records.values)
        if not rejections.count:
            names |= _names_in(block)
        _check_size(path, values, len(names))
    if rejections.count:
        raise StreamaggError(f"every row must be readable, but {rejections}")
    if format is None or not names:
        raise StreamaggError(f"{path} is empty")
    if not len(values):  # which a list of exceptions may well be, and so is a failed export
        logger.warning("the lookup %r: %s has a header and no rows, so it gives null", name, path)
    for warning in rejections.csv_warnings.warnings():
        if "totals" not in warning:  # which are one more key here, and are never added up
            logger.warning("the lookup %r: %s", name, warning)

    def locate(row: int) -> str:
        start, lines, spell = next(place for place in reversed(places) if place[0] <= row)
        return spell(int(lines[row - start]))

    return _Rows(format, values.column.compact(), list(names)), locate


def _names_in(block: Block) -> dict[str, object]:
    if isinstance(block.format, FlatFormat):
        return dict.fromkeys(block.format.names)
    names: dict[str, object] = {}
    for line, record in zip(block.lines.tolist(), block.records.values.to_list(), strict=True):
        try:
            names.update(_members(record))
        except (ValueError, RecursionError) as error:
            raise StreamaggError(f"{block.file}:{block.locate(line)}: {error}") from None
    return names


def _check_size(path: str, values: GrowingColumn, columns: int) -> None:
    limits = {
        f"{MOST_ROWS:,} rows": len(values) > MOST_ROWS,
        f"{MOST_COLUMNS:,} columns": columns > MOST_COLUMNS,
        f"{MOST_BYTES >> 20:,} MiB of rows, as text": values.nbytes > MOST_BYTES,
    }
    for limit, passed in limits.items():
        if passed:
            raise StreamaggError(
                f"{path} has over {limit}, which is the limit, since every worker holds all of it; "
                "keep only the rows and columns that the table needs"
            )


def _first_column(rows: _Rows, path: str) -> Field:
    name = next(filter(None, rows.names), "")
    if isinstance(format := rows.format, FlatFormat):  # a spreadsheet's table may start in column B
        margin, _ = format.split(rows.raw, range(format.names.index(name)))
        if not name or any(column.kinds.any() for column in margin):
            raise StreamaggError(
                f"{path}: its first column is the key, and has no name. Name it or, if it only "
                "numbers the rows, remove it (in pandas, save with index=False) or name another, "
                f"as in {path + '?key=' + name!r}"
            )
    return _column_named(rows, name)


def _column_named(rows: _Rows, name: str) -> Field:
    if name not in rows.names:
        raise UsageError(unknown("column", name, rows.names))
    rows.check(Field((name,)))
    return Field((name,))


def _check_keys(rows: _Rows, key: Field, path: str, locate: Callable[[int], str]) -> None:
    keys = rows.column(key, Need.SCALAR)
    rule = f"The key is the column {key.flat_name!r}"
    other = f"or name another, as in {path + '?key=COLUMN'!r}"
    if len(unfit := np.flatnonzero((keys.kinds == NULL) | (keys.kinds == BAD))[:1]):
        (value,) = rows.column(key).take(unfit).to_list()
        fault = "it has no key" if value is None else f"{brief(value)} cannot be a key"
        raise StreamaggError(
            f"{path}:{locate(int(unfit[0]))}: {fault}. {rule}; give each row a text, a number or "
            f"a boolean there, {other}"
        )
    if pair := first_repeat(keys, rows.column(key, Need.NUMBER)):
        later, first = map(brief, keys.take(np.array(pair)).to_list())
        raise StreamaggError(
            f"{path}:{locate(pair[0])}: the key {later} repeats {first} of {path}:"
            f"{locate(pair[1])}. {rule}; keep one row for each key, {other}"
        )
