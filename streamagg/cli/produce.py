"""`streamagg produce`."""

import asyncio
import itertools
import sys

import click

from streamagg.cli import options, progress
from streamagg.cli.output import warn
from streamagg.columns.fields import Field, parse_field
from streamagg.engine.position import Position
from streamagg.errors import StreamaggError, UsageError
from streamagg.formats.csv import Csv
from streamagg.formats.files import Block, FileReader
from streamagg.formats.rejections import Rejections
from streamagg.kafka.cluster import Broker, Cluster
from streamagg.kafka.outgoing import keyless, outgoing
from streamagg.kafka.sending import Messages
from streamagg.kafka.writer import TopicWriter


@click.command()
@click.argument("topic")
@options.files
@click.option("--key", metavar="FIELD", help="The field that keys each message.")
@click.option(
    "--partitions", type=click.IntRange(1), metavar="N", help="If the topic has to be created."
)
@options.broker
def command(
    topic: str,
    files: tuple[str, ...],
    format: str | None,
    delimiter: str | None,
    columns: list[str] | None,
    encoding: str,
    key: str | None,
    partitions: int | None,
    broker: str | None,
) -> None:
    """Send one message for each record of some files, or of - for standard input.

    A line of text or JSON goes as it is, and a CSV row as a JSON object. Prints a position that
    covers the records, for `query --at-least`.
    """
    reader = FileReader(format, None, delimiter, columns, encoding)
    field, rejections = None if key is None else parse_field(key), Rejections()
    position, unkeyed = Position(), 0
    for file in files:
        reader.format_of(file)  # a wrong call sends nothing
    # Files are read between runs of the loop, so that Ctrl-C ends a wait for standard input.
    with progress.reading(files) as advance, asyncio.Runner() as runner:
        blocks = (block for file in files for block in reader.read(file, advance))
        first = next(blocks, None)
        if first and field:
            first.format.check(field)
        cluster = runner.run(_connect(Broker.at(broker)))
        try:
            wanted = partitions or (first and first.partitions)
            writer = runner.run(TopicWriter.open(cluster, topic, wanted))
            if partitions not in (None, writer.partitions):
                warn(f"Warning: {topic!r} exists already, with {writer.partitions} partitions.")
            for block in itertools.chain([first], blocks) if first else ():
                messages = _messages(writer, block, field, rejections)
                position |= runner.run(writer.write(messages, block.partition))
                unkeyed += keyless(messages)
        finally:
            runner.run(cluster.close())
    if rejections.count:
        warn(rejections)
    if key and unkeyed:
        warn(f"Warning: {unkeyed:,} records have no {key!r}, and went with no key.")
    as_json = ", as JSON objects" * bool(
        first and isinstance(first.format, Csv) and first.partition is None
    )
    warn(f"Sent {rejections.records - rejections.count:,} records to {topic!r}{as_json}.")
    click.echo(position or "0:0")
    sys.exit(options.REJECTED if rejections.count else 0)


async def _connect(broker: Broker) -> Cluster:
    return Cluster(broker)  # which needs a running loop


def _messages(
    writer: TopicWriter, block: Block, key: Field | None, rejections: Rejections
) -> Messages:
    dumped = block.partition is not None
    if dumped and key:
        raise UsageError("a dump's records have their keys already; leave out --key")
    if writer.partitions < (block.partitions or 0):
        raise StreamaggError(
            f"{block.file} needs {block.partitions} partitions; the topic has {writer.partitions}"
        )
    return outgoing(block, key, writer.limit, rejections, as_is=dumped)
