"""`streamagg dump`."""

import asyncio
import sys

import click

from streamagg.cli import options
from streamagg.files import dump
from streamagg.job.position import EARLIEST, LATEST
from streamagg.job.topic import check_name
from streamagg.kafka.cluster import Broker
from streamagg.kafka.log import KafkaLog
from streamagg.worker.fetching import read_log


@click.command()
@click.argument("topic")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Stop after so many records.")
@options.broker
def command(topic: str, limit: int | None, broker: str | None, client_config: str | None) -> None:
    """Print a topic's committed records, with their keys, headers, partitions, offsets and times.

    Save it as a .dump file, and `replay` and `produce` can read it.
    """
    asyncio.run(
        _dump(
            Broker.at(broker, client_config),
            check_name("topic", topic),
            sys.maxsize if limit is None else limit,
        )
    )


async def _dump(broker: Broker, topic: str, limit: int) -> None:
    async with KafkaLog(broker) as cluster:
        starts, ends = await cluster.offsets(topic, EARLIEST), await cluster.offsets(topic, LATEST)
        click.echo(dump.write_heading(topic, len(starts)), nl=False)
        for partition, start in starts.items():
            async for records in read_log(cluster, topic, partition, start, ends[partition]):
                click.echo(dump.write_lines(partition, records.take(slice(limit))), nl=False)
                if (limit := limit - len(records)) <= 0:
                    return
