"""`streamagg replay`."""

import contextlib
import sys
import threading
from collections.abc import Generator
from dataclasses import replace
from typing import Any, cast

import click

from streamagg.cli import format_flags, jobs, options, progress
from streamagg.cli.allocator import keep_freed_memory
from streamagg.cli.format_flags import FormatFlags
from streamagg.cli.jobs import JobFlags, subscription_of, topics_of
from streamagg.cli.output import Printer, warn, warn_of_times
from streamagg.errors import UsageError
from streamagg.files.reader import Block, FileReader
from streamagg.job.subscription import Subscription
from streamagg.offline.replay import Replay, is_on_disk, previews
from streamagg.tables.query.plan import Plan
from streamagg.tables.query.query import Picks, Query

_Blocks = Generator[Block, None, None]


@click.command()
@click.argument("files", nargs=-1, metavar="FILE...", type=options.FILE)
@format_flags.of_files
@format_flags.upserts
@click.option(
    "--topic",
    "topic_names",
    multiple=True,
    metavar="TOPIC",
    help="Read a topic, in place of files. May repeat.",
)
@jobs.topic_pattern
@options.broker
@jobs.job
@click.option(
    "--partitions",
    default=1,
    show_default=True,
    metavar="N",
    help="Records are dealt to them in turn.",
)
@click.option(
    "--key",
    multiple=True,
    metavar="KEY",
    help="Only rows whose key starts so. Repeat it for each column.",
)
@options.rows
@click.option("--serve", is_flag=True, help="Serve the dashboard and the tables, until stopped.")
@options.server
def command(
    files: tuple[str, ...],
    encoding: str,
    broker: str | None,
    client_config: str | None,
    partitions: int,
    key: tuple[str, ...],
    output: str,
    serve: bool,
    host: str,
    port: int,
    token: str | None,
    allow_anonymous: bool,
    **flags: Any,
) -> None:
    """Run files, or - for standard input, through the engine, and print the tables.

    With --topic, it reads a topic as it stands, and writes nothing to Kafka.

    \b
      streamagg replay book.txt --by 'word=words(line)' --agg 'count()' --top 10
      streamagg replay orders.jsonl --job orders.py --table spend --output jsonl
      streamagg replay --topic orders --where 'amount > 0' --window 1h --agg 'sum(amount)'
    """
    query = Query(key=list(key), **{name: flags.pop(name) for name in Picks.__annotations__})
    job = cast(JobFlags, flags)
    given, format = subscription_of(job), job["format"]
    if bool(files) == bool(given):
        raise UsageError(
            "give either files to read, or - for standard input, or a --topic or --topic-pattern"
        )
    if given and (partitions != 1 or format in ("dump", "parquet")):
        raise UsageError("a topic has its own partitions, and its --format is that of its messages")
    if given:
        topic, *others = topics_of(job, given)
    else:
        nameless = None if job["job_files"] else Subscription.of("replay")
        topic, *others = topics_of(job, nameless, of_files=True)
    if others or (output != "table" and len(topic.tables) > 1):
        names = ", ".join(name for each in (topic, *others) for name in each.tables)
        reason = "the job has several topics" if others else f"--output {output} prints one table"
        raise UsageError(f"{reason}; pick with --table from {names}")
    for table in topic.tables.values():
        Plan(table, query)

    keep_freed_memory()
    reader = topic.file_reader(format=format, encoding=encoding, **format_flags.options_given(job))
    if job["agg"] and not job["job_files"]:  # no topic says what to take an unknown file for
        reader = replace(reader, default_format=None)
    if not job["job_files"] and len(files) > 1 and (dumped := _dumped_topics(reader, files)):
        topic = jobs.changed(topic, Subscription.of(dumped), FormatFlags(format=None))
    run = Replay(topic, partitions)
    reader = replace(reader, fields=run.only_fields())
    blocks = _of_topic(run, broker, client_config) if given else _of_files(run, reader, files)
    with contextlib.closing(blocks):
        if serve:
            from streamagg.cli.serving import Server  # which a plain replay need not wait for
            from streamagg.cli.stopping import until_stopped
            from streamagg.web.access import Access, token_of

            access = Access(host, port, token_of(token), allow_anonymous)
            with Server([run.engine], access) as server, until_stopped():
                warn(f"Serving at {server.url} while reading.")
                for block in blocks:  # singly, so that none waits for a pipe to give the next
                    run.add([block])
                _finish(run, query, output)
                warn(f"Serving at {server.url} until Ctrl-C.")
                threading.Event().wait()
        else:
            run.add(blocks, on_disk=bool(files) and all(map(is_on_disk, files)))
            _finish(run, query, output)
    if run.rejections.count:
        sys.exit(options.REJECTED)


def _dumped_topics(reader: FileReader, files: tuple[str, ...]) -> list[str]:
    dumps = (file for file in files if reader.format_of(file) == "dump")
    return [origin.topic for block in previews(reader, dumps) if (origin := block.records.origin)]


def _of_files(run: Replay, reader: FileReader, files: tuple[str, ...]) -> _Blocks:
    if run.engine.job.inputs.several:
        run.expect(previews(reader, files))
    with progress.reading(files) as advance:
        for file in files:
            yield from reader.read(file, advance)


def _of_topic(run: Replay, broker: str | None, client_config: str | None) -> _Blocks:
    from streamagg.kafka.cluster import Broker  # which a replay of files need not wait for
    from streamagg.kafka.topic_log import TopicLog

    with (
        TopicLog(Broker.at(broker, client_config), run.engine.job.topic) as log,
        progress.bar(log.offsets) as advance,
    ):
        run.expect(log.previews())
        yield from log.blocks(advance)


def _finish(run: Replay, query: Query, output: str) -> None:
    run.engine.finish()
    names = run.engine.job.topic.tables
    for number, name in enumerate(names):
        if number:
            click.echo()
        if len(names) > 1:
            click.secho(name, bold=True)
        printer = Printer(output)
        for page in run.pages(name, query):
            printer.print(page)
        warn_of_times(page, output)
    for warning in run.warnings():
        warn(f"Warning: {warning}")
    if run.rejections.count:
        warn(run.rejections)
