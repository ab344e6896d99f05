"""Topics and their tables, from job files and flags."""

import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

import click

from streamagg.cli import format_flags, table_flags
from streamagg.cli.format_flags import FormatFlags, options_given
from streamagg.cli.options import together
from streamagg.cli.table_flags import TableFlags
from streamagg.errors import UsageError, unknown
from streamagg.formats.named import require_registry
from streamagg.job.subscription import Subscription
from streamagg.job.topic import Topic


class JobFlags(TableFlags, FormatFlags):
    job_files: Sequence[str]
    picked: Sequence[str]
    topic_names: Sequence[str]
    topic_pattern: str | None


class LiveJobFlags(JobFlags):
    app: str


job = together(
    click.option(
        "--job",
        "job_files",
        multiple=True,
        type=click.Path(exists=True, dir_okay=False),
        metavar="FILE.py",
        help="A Python file that declares a topic and its tables. May repeat.",
    ),
    click.option(
        "--table", "picked", multiple=True, metavar="NAME", help="Only this table of the job."
    ),
    table_flags.options,
)
topic_pattern = click.option(
    "--topic-pattern",
    metavar="REGEX",
    help="In place of --topic, every topic whose whole name matches.",
)
live_job = together(
    job,
    click.option(
        "--topic",
        "topic_names",
        multiple=True,
        metavar="TOPIC",
        help="The input topic, if no --job names it. May repeat.",
    ),
    topic_pattern,
    click.option(
        "--app",
        default="streamagg",
        show_default=True,
        metavar="NAME",
        help="Starts the names of the job's own topics.",
    ),
    format_flags.of_messages,
)


def subscription_of(flags: JobFlags) -> Subscription | None:
    names, pattern = flags["topic_names"], flags["topic_pattern"]
    return Subscription.of(names, pattern) if names or pattern is not None else None


def live_topics_of(flags: LiveJobFlags) -> list[Topic]:
    topics = topics_of(flags, subscription_of(flags))
    for topic in topics:
        require_registry(topic.message_format)
    return topics


def topics_of(
    flags: JobFlags, given: Subscription | None, *, of_files: bool = False
) -> list[Topic]:
    """What is `given` picks among the files' topics, or replaces the only one. Flags beat files.

    In a job `of_files`, the flags of formats are about those, and not about the topic. But
    those of upserts say what its tables mean.
    """
    topics = _merged([topic for file in flags["job_files"] for topic in _declared(Path(file))])
    if flags["picked"]:
        topics = _picked(topics, flags["picked"])
    if given and len(topics) > 1:
        topics, given = _named(topics, given), None
    if flags["agg"]:
        if len(topics) > 1 or not (topics or given):
            raise UsageError("say which topic to aggregate, with --topic")
        if given and not topics:
            topics = [Topic(given.names, topic_pattern=given.pattern)]
        table_flags.add_table(topics[0], flags)
    elif topics:
        table_flags.refuse_without_agg(flags)
    else:
        raise UsageError("say what to compute, with --agg 'count()' or the like, or --job FILE.py")
    tables = [name for topic in topics for name in topic.tables]
    if twice := [name for name in tables if tables.count(name) > 1]:
        raise UsageError(f"two topics have a table named {twice[0]!r}; rename one")
    formats: FormatFlags = flags
    if of_files:
        upsert = flags.get("upsert", False) or flags.get("envelope") == "debezium"
        formats = FormatFlags(format=None, upsert=upsert, upsert_key=flags.get("upsert_key"))
    return [changed(topic, given, formats) for topic in topics]


def _declared(file: Path) -> list[Topic]:
    sys.path.insert(0, str(file.resolve().parent))  # to import its neighbours, as a script can
    try:
        names = runpy.run_path(str(file), run_name=file.stem.replace(".", "_"))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f":{f.lineno}" for f in reversed(frames) if f.filename == str(file)), "")
        kind = "" if isinstance(error, UsageError) else f"{type(error).__name__}: "
        raise UsageError(f"{file}{line}: {kind}{error}") from None
    topics = [value for value in names.values() if isinstance(value, Topic) and value.tables]
    if not topics:
        raise UsageError(f"{file} has no Topic with a table among its top-level names")
    return topics


def _merged(topics: list[Topic]) -> list[Topic]:
    """One topic for each name, with the tables that all the files give it."""
    merged: dict[Subscription, Topic] = {}
    for topic in topics:
        first = merged.setdefault(topic.subscription, topic)
        if first.message_format.describe() != topic.message_format.describe():
            raise UsageError(f"topic {topic.name!r} is declared with two formats")
        if first.upsert_key != topic.upsert_key:
            raise UsageError(f"topic {topic.name!r} is declared with two values of upsert_key")
        for name, table in topic.tables.items():
            if first.tables.setdefault(name, table) is not table:
                raise UsageError(f"topic {topic.name!r} has two tables named {name!r}")
    return list(merged.values())


def _named(topics: list[Topic], given: Subscription) -> list[Topic]:
    if whole := [topic for topic in topics if topic.subscription == given]:
        return whole
    known = {topic.name: topic for topic in topics}
    names = given.names or [str(given)]
    for name in names:
        if name not in known:
            raise UsageError(unknown("topic in the job", name, known))
    return [known[name] for name in names]


def _picked(topics: list[Topic], picked: Sequence[str]) -> list[Topic]:
    known = [name for topic in topics for name in topic.tables]
    for name in picked:
        if name not in known:
            raise UsageError(unknown("table in the job files", name, known))
    for topic in topics:
        topic.tables = {name: table for name, table in topic.tables.items() if name in picked}
    return [topic for topic in topics if topic.tables]


def changed(topic: Topic, subscription: Subscription | None, flags: FormatFlags) -> Topic:
    format = flags["format"] or ("csv" if flags.get("columns") else topic.format)
    reads, options = subscription or topic.subscription, topic.format_options | options_given(flags)
    twin = Topic(reads.names, format, topic_pattern=reads.pattern, **options)
    upsert = twin.upsert if twin.upsert_key is None else twin.upsert_key
    twin.tables = {name: table.with_upsert(upsert) for name, table in topic.tables.items()}
    return twin
