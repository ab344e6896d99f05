"""`streamagg worker`."""

import asyncio
import gc
import logging
from typing import Any, cast
from urllib.parse import urlsplit

import click

from streamagg.cli import options
from streamagg.cli.allocator import keep_freed_memory, release_memory_when_quiet
from streamagg.cli.jobs import LiveJobFlags, live_job, live_topics_of
from streamagg.cli.processes import run_processes
from streamagg.cli.stopping import run_until_stopped
from streamagg.embedded.worker import Worker
from streamagg.errors import UsageError
from streamagg.job.definition import MOST_SHARDS
from streamagg.runtime.parallel import cores
from streamagg.web.access import check_url

logger = logging.getLogger("streamagg")


@click.command()
@live_job
@options.broker
@click.option(
    "--shards",
    type=click.IntRange(1, MOST_SHARDS),
    metavar="N",
    help="Split a new job's keyed tables, to share among workers.  [default: 1]",
)
@click.option(
    "--from",
    "from_",
    metavar="WHEN",
    help="Where a new job starts: earliest, latest, or an ISO 8601 time.  [default: earliest]",
)
@click.option(
    "--table-from",
    metavar="WHEN",
    help="Where an added table starts, as for --from.  [default: where the job did]",
)
@click.option(
    "--standbys",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Keep so many warm copies of each shard on other workers.  [default: 0]",
)
@options.server
@click.option("--tls-cert", metavar="FILE", help="Serve HTTPS, with this certificate chain in PEM.")
@click.option("--tls-key", metavar="FILE", help="The key of --tls-cert.")
@options.tls_ca
@click.option(
    "--processes",
    type=click.IntRange(1, 256),
    default=1,
    metavar="N",
    help="Run so many workers, on ports counting up from --port.",
)
@click.option("--advertise", metavar="URL", help="Where other workers can reach this one.")
@click.option("--emit/--no-emit", default=True, help="Whether to write each table to a topic.")
@click.option(
    "--emit-every",
    type=options.Span(),
    default="1s",
    show_default=True,
    help="The least time between two messages for one row.",
)
@click.option("--emit-final", is_flag=True, help="Of a table with --grace, emit final rows alone.")
@click.option(
    "--replication-factor",
    type=click.IntRange(1),
    metavar="N",
    help="Of the job's own topics.  [default: the broker's]",
)
@click.option(
    "--allow-missing", is_flag=True, help="Go on past records deleted before they were read."
)
@click.option(
    "--allow-compacted", is_flag=True, help="Read a compacted topic, giving up exactness."
)
@click.option(
    "--drop-table",
    multiple=True,
    metavar="NAME",
    help="Delete a table that this worker lacks or has changed.",
)
@click.option(
    "--memory", type=options.Size(), help="Near this, a worker takes no input, and only answers."
)
@click.option(
    "--query-memory",
    type=options.Size(),
    default="1GB",
    show_default=True,
    help="What all queries together may hold.",
)
def command(processes: int, port: int, advertise: str | None, **flags: Any) -> None:
    """Keep a topic's tables live and serve them over HTTP, until stopped.

    Start more workers with the same job, anywhere, and they share the work.

    \b
      streamagg worker --topic orders --by user --agg 'total=sum(amount)' --name spend
      streamagg worker --topic-pattern 'logs.*' --by 'topic=topic()' --agg 'count()'
      streamagg worker --job orders.py --port 6067
    """
    # Each flag that is not about the job is the argument of Worker that has its name.
    job = {name: flags.pop(name) for name in LiveJobFlags.__annotations__ if name in flags}
    topics = live_topics_of(cast(LiveJobFlags, job))
    url = advertise and check_url(advertise)
    if url and processes > 1 and not (port and urlsplit(url).port):
        raise UsageError("with --processes, give --advertise the port of the first worker")
    workers = [
        Worker(
            topics,
            app=job["app"],
            port=port and port + number,
            advertise=url and _with_port_raised(url, number),
            cores=max(cores() // processes, 1),
            **flags,
        )
        for number in range(processes)
    ]

    def work(number: int) -> None:
        keep_freed_memory()
        run_until_stopped(_work(workers[number]))
        logger.info("stopped, as asked")

    if processes == 1:
        work(0)
    else:
        run_processes(work, processes)


def _with_port_raised(url: str, step: int) -> str:
    parts = urlsplit(url)
    return url.replace(f":{parts.port}", f":{parts.port + step}", 1) if parts.port else url


async def _work(worker: Worker) -> None:
    async with worker:
        gc.freeze()  # or each full collection would walk all the modules, and hold up queries
        await release_memory_when_quiet()
        await asyncio.Event().wait()  # where there is no glibc
