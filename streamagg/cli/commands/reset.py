"""`streamagg reset`."""

import asyncio
import contextlib
from typing import Unpack

import click

from streamagg.cli import options
from streamagg.cli.jobs import LiveJobFlags, live_job, live_topics_of, subscription_of
from streamagg.job.names import Names
from streamagg.kafka import admin
from streamagg.kafka.cluster import Broker
from streamagg.kafka.log import KafkaLog
from streamagg.worker.control import Control, LostDefinitionError


@click.command()
@live_job
@options.broker
@click.option("--yes", is_flag=True, help="Do not ask first.")
def command(
    broker: str | None,
    client_config: str | None,
    yes: bool,
    **job: Unpack[LiveJobFlags],
) -> None:
    """Delete all of a job's tables: its own topics and its group. The input topic is left alone.

    Name the job as for `worker`, or by --topic or --topic-pattern alone. Stop its workers first.
    """
    if (given := subscription_of(job)) and not job["job_files"]:
        inputs = [given]
    else:
        inputs = [topic.subscription for topic in live_topics_of(job)]
    for subscription in inputs:
        names = Names.of(job["app"], subscription)
        topics = asyncio.run(_own_topics(Broker.at(broker, client_config), names))
        if not topics:
            click.echo(f"There is no job {names.group!r} to reset.")
            continue
        click.echo("".join(f"  {topic}\n" for topic in topics), nl=False)
        if not yes:
            click.confirm(f"Delete these topics, and the group {names.group!r}?", abort=True)
        asyncio.run(_delete(Broker.at(broker, client_config), names.group, topics))
        click.echo(f"Deleted {len(topics)} topics and the group {names.group!r}.")


async def _own_topics(broker: Broker, names: Names) -> list[str]:
    """The definition comes last, so that a reset that is cut short can be run again."""
    async with KafkaLog(broker) as cluster:
        existing = {topic for _, topic, *_ in (await cluster.metadata(None)).topics}
        control = Control(cluster, names.control)
        if names.control in existing:
            with contextlib.suppress(LostDefinitionError):
                await control.catch_up()
    logged = control.definition
    results = map(names.results, sorted({*logged.tables, *logged.dropping}) if logged else ())
    own = [*results, names.rejected, names.partials, names.checkpoints, names.control]
    return [topic for topic in own if topic in existing]


async def _delete(broker: Broker, group: str, topics: list[str]) -> None:
    async with KafkaLog(broker) as cluster:
        await admin.delete_group(cluster, group)
        for topic in topics:
            await admin.delete_topic(cluster, topic)
