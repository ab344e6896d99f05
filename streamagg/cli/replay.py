"""`streamagg replay`."""

import sys
from dataclasses import replace
from typing import Unpack

import click

from streamagg.cli import options, progress
from streamagg.cli.allocator import keep_freed_memory
from streamagg.cli.jobs import JobFlags, topics_of
from streamagg.cli.output import Printer, warn, warn_of_late
from streamagg.engine.replay import Replay
from streamagg.engine.topic import Topic
from streamagg.errors import UsageError
from streamagg.tables import reading
from streamagg.tables.query import Query


@click.command()
@click.argument("files", nargs=-1, metavar="FILE...", type=options.FILE)
@options.files
@click.option("--topic", "topic_name", metavar="TOPIC", help="Read a topic, in place of files.")
@options.broker
@options.job
@click.option(
    "--partitions",
    default=1,
    show_default=True,
    metavar="N",
    help="Records are dealt to them in turn.",
)
@options.rows
def command(
    files: tuple[str, ...],
    format: str | None,
    delimiter: str | None,
    columns: list[str] | None,
    decimal: str | None,
    schema_registry: str | None,
    encoding: str,
    topic_name: str | None,
    broker: str | None,
    client_config: str | None,
    partitions: int,
    since: str | None,
    until: str | None,
    latest: bool,
    top: int | None,
    sort: str | None,
    output: str,
    **job: Unpack[JobFlags],
) -> None:
    """Run files, or - for standard input, through the engine, and print the tables.

    With --topic, it reads a topic as it stands, and writes nothing to Kafka.

    \b
      streamagg replay book.txt --by 'word=words(line)' --agg 'count()' --top 10
      streamagg replay orders.jsonl --job orders.py --table spend --output jsonl
      streamagg replay --topic orders --where 'amount > 0' --window 1h --agg 'sum(amount)'
    """
    if bool(files) == bool(topic_name):
        raise UsageError("give either files to read, or - for standard input, or a --topic")
    if topic_name and (partitions != 1 or format in ("dump", "parquet")):
        raise UsageError("a topic has its own partitions, and its --format is that of its messages")
    if topic_name:
        topic, *others = topics_of(
            job, topic_name, format, columns, delimiter, decimal, schema_registry
        )
    else:
        topic, *others = topics_of(job, None if job["job_files"] else "replay")
    query = Query(top=top, sort=sort, since=since, until=until, latest=latest)
    if others or (output != "table" and len(topic.tables) > 1):
        names = ", ".join(name for each in (topic, *others) for name in each.tables)
        reason = "the job has several topics" if others else f"--output {output} prints one table"
        raise UsageError(f"{reason}; pick with --table from {names}")
    for table in topic.tables.values():
        reading.check(table, query)

    keep_freed_memory()
    run = Replay(topic, partitions)
    reader = topic.file_reader(
        format=format,
        delimiter=delimiter,
        columns=columns,
        encoding=encoding,
        decimal=decimal,
        schema_registry=schema_registry,
    )
    if job["agg"] and not job["job_files"]:  # no topic says what to take an unknown file for
        reader = replace(reader, default_format=None)
    reader = replace(reader, fields=run.only_fields())
    if topic_name:
        _read_topic(run, topic, broker, client_config)
    else:
        with progress.reading(files) as advance:
            for file in files:
                run.add(reader.read(file, advance))
    run.engine.finish()

    for number, name in enumerate(topic.tables):
        if len(topic.tables) > 1:
            click.echo("\n" * bool(number) + click.style(name, bold=True))
        printer = Printer(output)
        for page in run.engine.pages(name, query):
            printer.print(page)
        warn_of_late(page)
    for warning in run.warnings():
        warn(f"Warning: {warning}")
    if run.rejections.count:
        warn(run.rejections)
        sys.exit(options.REJECTED)


def _read_topic(run: Replay, topic: Topic, broker: str | None, client_config: str | None) -> None:
    from streamagg.kafka.cluster import Broker  # which a replay of files need not wait for
    from streamagg.kafka.logs import TopicLog

    with (
        TopicLog(Broker.at(broker, client_config), topic) as log,
        progress.bar(log.offsets) as advance,
    ):
        run.add(log.blocks(advance))
