"""`streamagg produce`."""

import itertools
import shlex
import sys
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Unpack

import click

from streamagg.cli import format_flags, options, progress
from streamagg.cli.allocator import keep_freed_memory
from streamagg.cli.format_flags import FormatFlags, options_given
from streamagg.cli.output import warn
from streamagg.columns.fields import Field, parse_field
from streamagg.errors import StreamaggError, UsageError
from streamagg.files.reader import Block, FileReader
from streamagg.files.rejections import Rejections
from streamagg.formats.advice import rejects
from streamagg.formats.csv import Csv, normalised
from streamagg.job.position import Position
from streamagg.kafka.cluster import Broker
from streamagg.kafka.log import BlockingCluster
from streamagg.kafka.outgoing import keyless, outgoing
from streamagg.kafka.writer import TopicWriter
from streamagg.worker.messages import Messages

_SENT_AS = {"json": "", "text": "", "json-batch": ", each as a message"}


@click.command()
@click.argument("topic")
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=options.FILE)
@format_flags.of_files
@click.option("--key", metavar="FIELD", help="The field that keys each message.")
@click.option(
    "--partitions", type=click.IntRange(1), metavar="N", help="If the topic has to be created."
)
@options.broker
def command(
    topic: str,
    files: tuple[str, ...],
    encoding: str,
    key: str | None,
    partitions: int | None,
    broker: str | None,
    client_config: str | None,
    **flags: Unpack[FormatFlags],
) -> None:
    """Send one message for each record of some files, or of - for standard input.

    A line of text or JSON goes as it is, and a row of CSV, Parquet or Avro as a JSON object. Prints
    a position that covers the records, for `query --at-least`.
    """
    reader = FileReader(flags["format"], encoding=encoding, **options_given(flags))
    if key and reader.key_format not in (None, "text"):
        raise UsageError("--key writes each key as text; --key-format is for reading keys")
    field, rejections = None if key is None else parse_field(key), Rejections()
    for file in files:
        if reader.format_of(file) == "csv" and Path(file).is_file():  # a wrong call sends nothing
            next(_checked(reader.read(file)), None)
    keep_freed_memory()
    with progress.reading(files) as advance, _Sender(Broker.at(broker, client_config)) as sender:
        blocks = _checked(block for file in files for block in reader.read(file, advance))
        first, unkeyed = next(blocks, None), 0
        if first and field:
            first.format.check(field)
        writer = sender.open(topic, partitions or (first and first.partitions))
        if partitions not in (None, writer.partitions):
            warn(f"Warning: {topic!r} exists already, with {writer.partitions} partitions.")
        try:
            for block in itertools.chain([first] if first else [], blocks):
                messages = _messages(writer, block, field, rejections)
                sender.send(writer, messages, block.partition)
                unkeyed += keyless(messages)
        except StreamaggError:
            sender.finish()  # so that all before the fault is sent
            raise
        position = sender.finish()
    if rejections.count:
        warn(rejections)
    for warning in rejections.csv_warnings.warnings():
        warn(f"Warning: {warning}")
    if key and unkeyed:
        warn(f"Warning: {unkeyed:,} records have no {key!r}, and went with no key.")
    as_json = ""
    if first and first.partition is None:
        as_json = _SENT_AS.get(reader.format_of(files[0]), ", as JSON objects")
        if isinstance(first.format, Csv):
            for note in _notes(first.format):
                warn(note)
    warn(f"Sent {rejections.records - rejections.count:,} records to {topic!r}{as_json}.")
    click.echo(position or "0:0")
    sys.exit(options.REJECTED if rejections.count else 0)


def _checked(blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block.format, Csv) and block.partition is None:
            try:
                block.format.check_objects()
            except UsageError as error:
                raise UsageError(f"{block.file}: {error}") from None
        yield block


def _notes(csv: Csv) -> Iterator[str]:
    """How a job will find the rows other than `replay` does."""
    plain = [normalised(name).replace(" ", "_") for name in csv.names]
    if odd := [name for name, other in zip(csv.names, plain, strict=True) if name != other]:
        yield (
            f"Note: a job must spell {', '.join(map(repr, odd))} as the header does, in case and "
            f"spacing. To send other names, give --columns {shlex.quote(','.join(plain))}"
        )
    if markers := csv.survey.markers:
        yield (
            f"Note: {', '.join(map(repr, markers))} went as text, in a column of numbers. To send "
            f"null for such cells, give {rejects.null_flags(markers)}"
        )
    if csv.decimal:
        numeric = [name for index, name in enumerate(csv.names) if index not in csv.survey.texts]
        yield f"Note: numbers went as in 1234.5 in these columns: {', '.join(numeric) or 'none'}."


class _Sender(BlockingCluster):
    """Sends one block while the next is read."""

    def __init__(self, broker: Broker) -> None:
        super().__init__(broker)
        self._position = Position()
        self._sending: Future[Position] | None = None

    def open(self, topic: str, partitions: int | None) -> TopicWriter:
        return self._wait(TopicWriter.open(self._cluster, topic, partitions))

    def send(self, writer: TopicWriter, messages: Messages, partition: int | None) -> None:
        self.finish()
        self._sending = self._start(writer.write(messages, partition))

    def finish(self) -> Position:
        """The position that covers all that was sent."""
        if self._sending:
            self._position |= self._sending.result()
        return self._position


def _messages(
    writer: TopicWriter, block: Block, key: Field | None, rejections: Rejections
) -> Messages:
    dumped = block.partition is not None
    if dumped and key:
        raise UsageError("a dump's records have their keys already; leave out --key")
    if not dumped and block.format.deletes_by_key:
        raise UsageError("change events are sent as they are; leave out --envelope debezium")
    if writer.partitions < (block.partitions or 0):
        raise StreamaggError(
            f"{block.file} needs {block.partitions} partitions; the topic has {writer.partitions}"
        )
    return outgoing(block, key, writer.limit, rejections, as_is=dumped)
