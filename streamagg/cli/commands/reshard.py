"""`streamagg reshard`."""

import asyncio
from typing import Unpack

import click

from streamagg.cli import options
from streamagg.cli.jobs import LiveJobFlags, live_job, subscription_of, topics_of
from streamagg.errors import UsageError
from streamagg.job.definition import MOST_SHARDS
from streamagg.job.names import Names
from streamagg.job.settings import Settings
from streamagg.job.topic import Topic
from streamagg.kafka import admin
from streamagg.kafka.cluster import Broker
from streamagg.kafka.environment import KafkaEnvironment
from streamagg.worker.context import Context
from streamagg.worker.resharding import Resharding


@click.command()
@live_job
@options.broker
@click.option(
    "--shards",
    type=click.IntRange(1, MOST_SHARDS),
    required=True,
    metavar="N",
    help="How many the job is to have: a multiple of what it has.",
)
@click.option("--yes", is_flag=True, help="Do not ask first.")
def command(
    broker: str | None,
    client_config: str | None,
    shards: int,
    yes: bool,
    **job: Unpack[LiveJobFlags],
) -> None:
    """Split a job's shards, from its stored state alone, and make its results topics anew.

    Stop its workers first, and give the same tables as to them. If it is cut short, run it again.
    """
    if not (job["job_files"] or job["agg"]):
        raise UsageError(
            "splitting a table's states takes its aggregators, so give the same --job, or --agg "
            "and the other flags, as to the job's workers"
        )
    cluster, app = Broker.at(broker, client_config), job["app"]
    topics = topics_of(job, subscription_of(job))
    questions = [asyncio.run(_question(cluster, app, topic, shards)) for topic in topics]
    for question in questions:
        if question and not yes:
            click.confirm(question, abort=True)
    for topic in topics:
        asyncio.run(_reshard(cluster, app, topic, shards))
        click.echo(f"Job {Names.of(app, topic.subscription).group!r} has {shards} shards.")
        for table in topic.tables.values():
            if table.upsert or not table.by:
                reason = "is a table of upserts" if table.upsert else "has no key"
                click.echo(f"Table {table.name!r} stays whole in one shard, since it {reason}.")


async def _question(broker: Broker, app: str, topic: Topic, shards: int) -> str | None:
    """None if the job has these shards already."""
    environment = KafkaEnvironment(broker)
    async with environment.connect() as log:
        context = Context(topic, Settings(app=app), environment, log)
        names, resharding = context.names, Resharding(context, topic, shards)
        if (logged := await resharding.look()).shards == shards:
            return None
        await admin.require_no_members(log, names.group)
        results = "".join(f"  {names.results(n)}\n" for n in await resharding.outdated_results())
    heading = "These results topics will be deleted, and filled again by the workers:\n"
    question = f"Split job {names.group!r} from {logged.shards} shards into {shards}?"
    return heading + results + question if results else question


async def _reshard(broker: Broker, app: str, topic: Topic, shards: int) -> None:
    """It looks again, since a question may have waited long for its answer."""
    environment, names = KafkaEnvironment(broker), Names.of(app, topic.subscription)
    async with environment.connect() as log:
        settings = Settings(app=app, replication_factor=await admin.replicas(log, names.control))
        resharding = Resharding(Context(topic, settings, environment, log), topic, shards)
        if (await resharding.look()).shards < shards:
            await admin.require_no_members(log, names.group)
        await resharding.run()
