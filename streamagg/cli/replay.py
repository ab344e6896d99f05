"""`streamagg replay`."""

import sys
from dataclasses import replace
from typing import Unpack

import click

from streamagg.cli import options, progress
from streamagg.cli.allocator import keep_freed_memory
from streamagg.cli.jobs import JobFlags, topics_of
from streamagg.cli.output import Printer, warn
from streamagg.engine.replay import Replay
from streamagg.errors import UsageError, unknown
from streamagg.tables.query import Query


@click.command()
@options.files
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
    partitions: int,
    top: int | None,
    sort: str | None,
    output: str,
    **job: Unpack[JobFlags],
) -> None:
    """Run files, or - for standard input, through the engine, and print the tables.

    \b
      streamagg replay book.txt --by 'word=words(line)' --agg 'count()' --top 10
      streamagg replay orders.jsonl --job orders.py --table spend --output jsonl
    """
    topic, *others = topics_of(job, None if job["job_files"] else "replay")
    query = Query(top=top, sort=sort)
    if others or (output != "table" and len(topic.tables) > 1):
        names = ", ".join(name for each in (topic, *others) for name in each.tables)
        reason = "the job has several topics" if others else f"--output {output} prints one table"
        raise UsageError(f"{reason}; pick with --table from {names}")
    for table in topic.tables.values():
        if sort and sort not in table.columns:
            raise UsageError(unknown(f"column of table {table.name!r} named", sort, table.columns))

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
    with progress.reading(files) as advance:
        for file in files:
            run.add(reader.read(file, advance))

    for number, name in enumerate(topic.tables):
        if len(topic.tables) > 1:
            click.echo("\n" * bool(number) + click.style(name, bold=True))
        printer = Printer(output)
        for page in [run.engine.read(name, query)] if top else run.engine.pages(name):
            printer.print(page)
    for warning in run.warnings():
        warn(f"Warning: {warning}")
    if run.rejections.count:
        warn(run.rejections)
        sys.exit(options.REJECTED)
