"""Running blocks of a log through the local engine."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamagg.columns.batch import Expression
from streamagg.columns.fields import TIMESTAMP, Field
from streamagg.columns.usage import FieldUsage
from streamagg.engine.answer import Answer, as_columns
from streamagg.errors import UsageError
from streamagg.files.reader import Block, FileReader
from streamagg.files.rejections import Rejections
from streamagg.formats.advice.misreadings import Misreadings
from streamagg.formats.csv import Csv
from streamagg.formats.debezium import Debezium
from streamagg.formats.format import Decoded
from streamagg.formats.resolving import with_retries
from streamagg.job.suggestions import check_fields, suggest
from streamagg.job.topic import Topic
from streamagg.offline.dealing import MOST_PARTITIONS, Dealer
from streamagg.offline.local import LocalEngine
from streamagg.runtime.parallel import map_ahead, share_out
from streamagg.tables.preparing import precompute_keys
from streamagg.tables.query.query import Query


class _Part(NamedTuple):
    partition: int
    block: Block
    decoded: Decoded


class _Dealt(NamedTuple):
    block: Block
    parts: list[tuple[int, Block]]
    inputs: list[tuple[str, int]]  # as they were then, since dealing runs ahead of folding


class Replay:
    def __init__(self, topic: Topic, partitions: int = 1) -> None:
        self._dealer = Dealer(topic, partitions)
        self.engine = LocalEngine(topic, partitions)
        self.rejections = Rejections()
        self.readable = self.unreadable = 0  # records, apart from those that delete
        self.filled: set[str] = set()  # the tables that have folded a row
        self._usage = FieldUsage()
        job = self.engine.job
        self._misreadings = Misreadings(
            job.fields, [each.describe() for each in job.tables.values()]
        )
        self._misread: list[str] = []
        self._null: dict[str, list[str]] = {}  # each table's columns that had no value
        self._suggestions: dict[str, str] = {}  # about each field that was ever lacking
        self._columns: dict[str, str] = {}  # the CSV column that each field was taken for

    def expect(self, previews: Iterable[Block]) -> None:
        """The topics of these blocks hold windows open, until their turn comes to be read."""
        for block in previews:
            self._dealer.expect(block)
        self.engine.name_inputs(self._dealer.inputs)

    def add(self, blocks: Iterable[Block], *, on_disk: bool = False) -> None:
        """Reading, decoding and folding go on side by side, and blocks are folded in order.

        A pipe or a topic may keep its reader waiting, so only blocks `on_disk` are shared out.
        """
        dealt = (_Dealt(block, list(self._deal(block)), self._dealer.inputs) for block in blocks)
        if on_disk:
            share_out(dealt, self._decode, lambda ready: self.rejections.add(*self._fold(ready)))
            return
        for block, causes in map_ahead(self._fold, map_ahead(self._decode, dealt), in_turn=True):
            self.rejections.add(block, causes)

    def _fold(self, ready: tuple[_Dealt, list[_Part]]) -> tuple[Block, list[tuple[int, str]]]:
        """Also gives the line and the cause of each record that was rejected."""
        (block, _, inputs), parts = ready
        causes: list[tuple[int, str]] = []
        if self.engine.job.inputs.several:
            self.engine.name_inputs(inputs)
        else:
            self.engine.expect(range(min(block.partitions or 0, MOST_PARTITIONS)))
        for partition, part, decoded in parts:
            outcome = self.engine.append(partition, part.records, decoded, part)
            self.readable += len(decoded.batch)
            self.unreadable += len(decoded.unread)
            self.filled |= outcome.filled
            self._usage |= outcome.usage
            for field in set(self._usage.unseen()) - self._suggestions.keys():
                self._suggestions[field] = suggest(
                    self.engine.job, field, block.format, part.records
                )
            self._misread += self._misreadings.note(block.format, part.records)
            rows = np.searchsorted(part.records.offsets, [each.offset for each in outcome.rejects])
            found = (each.cause for each in outcome.rejects)
            causes += zip(part.lines[rows].tolist(), found, strict=True)
        return block, causes

    def _decode(self, dealt: _Dealt) -> tuple[_Dealt, list[_Part]]:
        (block, parts, _), job, ready = dealt, self.engine.job, []
        for partition, part in parts:
            read = partial(block.format.read, part.records, partition, job.fields)
            decoded = with_retries(block.format, part.records, read)
            if job.format.deletes_by_key:
                decoded = decoded._replace(identities=block.format.identities(part.records))
            for table in job.tables.values():
                precompute_keys(table, decoded.batch)
            ready.append(_Part(partition, part, decoded))
        return dealt, ready

    def only_fields(self) -> list[Field] | None:
        """All that the job reads, or None if it has a user's code, which may read any field."""
        return None if self.engine.job.has_users_code else self.engine.job.fields

    def _check_fields(self, block: Block) -> None:
        try:
            check_fields(self.engine.job, block.format)
            for field in self.engine.job.fields:
                if isinstance(csv := block.format, Csv) and field.in_value:
                    self._columns[field.flat_name] = csv.names[csv.index_of(field)]
        except UsageError as error:
            raise UsageError(f"{block.file}: {error}") from None

    def _check_keys(self, block: Block) -> None:
        if self.engine.job.format.deletes_by_key and not block.records.keys.kinds.any():
            remedy = (
                "Give a --topic, or a dump of it from `streamagg dump`"
                if isinstance(block.format, Debezium)
                else "Name the field that tells one row from another with --upsert-key, or in "
                "Python with the topic's upsert_key="
            )
            raise UsageError(
                f"{block.file}: its records have no message keys, which only a topic or a dump "
                f"has. {remedy}"
            )

    def _check_times(self) -> None:
        for table in self.engine.job.tables.values():
            if table.windowing and table.time and table.time.source == TIMESTAMP and not table.map:
                raise UsageError(
                    f"table {table.name!r} has windows by Kafka's timestamps, which only a topic "
                    "or a dump has; name the field that holds the time with --time, or in Python "
                    "with the table's time="
                )

    def _deal(self, block: Block) -> Iterator[tuple[int, Block]]:
        self._check_fields(block)
        if block.partition is None:
            self._check_keys(block)
            self._check_times()
        return self._dealer.deal(block)

    def pages(self, name: str, query: Query) -> Iterator[Answer]:
        """A table's pages. Columns that are null throughout are noted for `warnings`."""
        null: list[str] | None = None
        for page in self.engine.pages(name, query):
            if len(page):
                rows = as_columns(page)
                suspects = page.columns if null is None else null
                null = [c for c in suspects if not any(p.kinds.any() for p in rows.parts(c))]
            yield page
        self._null[name] = null if null and self.readable and query == Query() else []

    def _null_warnings(self) -> Iterator[str]:
        if self._usage.unseen() or self._misread or self.rejections.count:
            return  # they are the likely cause, and have their own words
        for name, columns in self._null.items():
            for column in columns:
                yield f"column {column!r} of table {name!r} is null in every row"

    def warnings(self) -> Iterator[str]:
        """About fields that would be null on a topic of these records."""
        yield from self.rejections.csv_warnings.warnings()
        yield from self._misread
        yield from self._null_warnings()
        tables = self.engine.job.tables.values()
        yield from (warning for table in tables for warning in table.warnings())
        compared = {name for table in tables if table.where for name in _bare_words(table.where)}
        for field in self._usage.unseen():
            warning = f"no record has the field {field!r}; {self._suggestions[field]}"
            if field in compared:
                warning += f" If it is text, write {field!r} with its quotes"
            yield warning
        for field, column in self._columns.items():
            if field != column and self.engine.job.topic.format != "csv":
                yield f"{field!r} was taken for column {column!r}; on a topic, names must be exact"
        empty = [partition for partition, end in self.engine.end.items() if not end]
        if not (empty and self.engine.records):
            return
        for table in tables:
            if (each := table.windowing) and each.grace is not None and each.idle is None:
                yield (
                    f"partition {empty[0]} has no records, and so holds every window of "
                    f"{table.name!r} open; give --idle"
                )


def _bare_words(condition: Expression) -> list[str]:
    """The fields that follow an ==."""
    return re.findall(r"== (\w+)\)", str(condition))


def is_on_disk(file: str | os.PathLike[str]) -> bool:
    return file != "-" and Path(file).is_file()


def previews(reader: FileReader, files: Iterable[str | os.PathLike[str]]) -> Iterator[Block]:
    """The first block of each file that can be read twice, as a pipe cannot."""
    for file in files:
        if is_on_disk(file):
            yield from itertools.islice(reader.read(file), 1)
