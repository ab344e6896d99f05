"""`streamagg verify`."""

import asyncio
import functools
import itertools
import operator
import sys
from typing import Unpack

import click
import msgspec

from streamagg.cli import options
from streamagg.cli.jobs import LiveJobFlags, live_job, live_topics_of
from streamagg.cli.output import shown
from streamagg.errors import UnavailableError, UsageError
from streamagg.job.definition import differences, fingerprint
from streamagg.job.position import EARLIEST, least
from streamagg.job.topic import Topic
from streamagg.kafka.cluster import Broker
from streamagg.kafka.log import KafkaLog
from streamagg.offline.verifying import Election, Verification
from streamagg.web.client.remote import RemoteConnection
from streamagg.worker.fetching import read_log
from streamagg.worker.input_log import InputLog

_DIFFERENCES_SHOWN = 20


@click.command()
@live_job
@options.broker
@options.url
def command(
    broker: str | None,
    client_config: str | None,
    url: str | None,
    token: str | None,
    tls_ca: str | None,
    **job: Unpack[LiveJobFlags],
) -> None:
    """Recompute each live table from the log, up to its position, and fail if they differ.

    For a majority this is the second pass: it counts the candidate's votes exactly.
    """
    topics, connection = live_topics_of(job), RemoteConnection(url, token, tls_ca)
    verdicts = [
        asyncio.run(_verify(Broker.at(broker, client_config), connection, topic, name))
        for topic in topics
        for name in topic.tables
    ]
    sys.exit(0 if all(verdicts) else 1)


async def _verify(broker: Broker, connection: RemoteConnection, topic: Topic, name: str) -> bool:
    try:
        status = next((each.status for each in await connection.tables() if each.name == name), "")
        if status in ("paused", "building"):
            click.echo(f"cannot verify {name!r}: it is {status}", err=True)
            return False
        snapshots = await connection.snapshots(name)
    finally:
        await connection.close()
    if snapshots.topic != topic.name:
        raise UsageError(f"live table {name!r} is of topic {snapshots.topic!r}, not {topic.name!r}")
    live, shards = snapshots.definition, snapshots.shards
    if changes := differences(live.tables[name].fingerprint, fingerprint(topic, name)):
        raise UsageError(f"table {name!r} differs from the live one:{changes}")
    inputs, starts = live.inputs_of(topic), live.starts | live.tables[name].starts
    positions = [reading.position for reading in shards.values()]
    numbered = {
        shard: msgspec.structs.replace(reading, position=inputs.roster.by_number(reading.position))
        for shard, reading in shards.items()
    }
    if sum(map(len, positions)) > sum(len(reading.position) for reading in numbered.values()):
        raise UnavailableError("a topic has just joined the job; try again")
    ends = functools.reduce(operator.or_, (reading.position for reading in numbered.values()))
    ranges = {n: range(starts.get(n, 0), end) for n, end in ends.items() if starts.get(n, 0) < end}
    table = live.tables[name].table(topic.tables[name])
    verification = Verification(table, topic.message_format, numbered)
    async with KafkaLog(broker) as cluster:
        log = InputLog(cluster, lambda: inputs)
        if lost := await _lost(log, ranges):
            click.echo(f"cannot verify {name!r}: {lost}", err=True)
            return False
        for number, offsets in ranges.items():
            async for records in read_log(log, topic.name, number, offsets.start, offsets.stop):
                verification.add(number, records)

    found = list(itertools.islice(verification.differences(), _DIFFERENCES_SHOWN))
    verdict = "DIFFERS from" if found else "equals"
    click.echo(f"{name}: {verdict} the log at {least(positions)}, in {verification.rows:,} rows")
    for difference in found:
        click.echo(f"  {shown(difference)}")
    if found:
        click.echo(f"  If its code has changed, raise its `version` and use --drop-table {name}")
    for election in verification.elections():
        click.echo(f"  {_announce(election)}")
    return not found


async def _lost(log: InputLog, ranges: dict[int, range]) -> str | None:
    """Why some of the offsets that a table has read cannot be read again."""
    inputs, present = log.inputs(), await log.present(ranges)
    earliest = await log.offsets(
        str(inputs.subscription), EARLIEST, present if inputs.several else None
    )
    for number, offsets in ranges.items():
        topic, partition, *_ = inputs.origin(number)
        if number not in present:
            return f"it has records of topic {topic!r}, which has since been deleted"
        if offsets.start < earliest.get(number, offsets.stop):
            return (
                f"partition {partition} of {topic!r} no longer has its records from offset "
                f"{offsets.start}"
            )
    return None


def _announce(election: Election) -> str:
    key, column, candidate, votes, total = election
    verdict = "the majority" if 2 * votes > total else "so there is no majority"
    where = f" of {shown(key)}" if key else ""
    return f"{column}{where}: {shown(candidate)} has exactly {votes} of {total} votes, {verdict}"
