"""`streamagg query`."""

import asyncio
from typing import Any, cast

import click

from streamagg.cli import options
from streamagg.cli.output import Printer, warn, warn_of_times, warn_of_uncounted
from streamagg.cli.stopping import run_until_stopped
from streamagg.engine.answer import Answer
from streamagg.errors import StreamaggError
from streamagg.job.position import Position
from streamagg.tables.query.query import Query
from streamagg.web.client.connection import Options
from streamagg.web.client.remote import RemoteConnection


@click.command()
@click.argument("table")
@click.argument("key", nargs=-1)
@click.option("--at-least", metavar="POSITION", help="Wait until the table covers this position.")
@click.option("--fresh", is_flag=True, help="Wait until it covers all that is committed now.")
@click.option(
    "--timeout", type=options.Span(), default="30s", show_default=True, help="The longest wait."
)
@click.option("--watch", is_flag=True, help="Go on showing the rows as they change.")
@options.rows
@options.url
def command(
    table: str,
    key: tuple[str, ...],
    at_least: str | None,
    fresh: bool,
    timeout: float,
    watch: bool,
    output: str,
    url: str | None,
    token: str | None,
    tls_ca: str | None,
    **picks: Any,
) -> None:
    """Print a live table, or the rows whose key starts with these KEYs, one for each key column.

    A KEY is read as JSON, or else as text. Put -- before one that starts with a dash.
    """
    Query(key=list(key), **picks)  # a wrong call needs no worker to say so
    position = None if at_least is None else Position(at_least)
    wanted = cast(Options, {"at_least": position, "fresh": fresh, "timeout": timeout, **picks})
    connection = RemoteConnection(url, token, tls_ca)
    if watch:
        from streamagg.cli.watching import watch_table

        run_until_stopped(watch_table(connection, table, key, wanted, output))
        return
    last = asyncio.run(_print(connection, table, key, wanted, Printer(output)))
    if output == "table":
        warn(f"At position {last.position}.")
    if key and not last.rows:
        warn(
            "No row has that key, or none that passes a --having or a --filter. Keys are exact; "
            "--search finds a part, in any letter case."
        )
    warn_of_times(last, output)
    warn_of_uncounted(last)


async def _tell_why_it_waits(connection: RemoteConnection) -> None:
    await asyncio.sleep(2)
    try:
        await connection.check_ready()
    except StreamaggError as error:
        warn(f"Waiting: {error}")


async def _print(
    connection: RemoteConnection,
    table: str,
    key: tuple[str, ...],
    wanted: Options,
    printer: Printer,
) -> Answer:
    filled: set[str] = set()
    telling = asyncio.create_task(_tell_why_it_waits(connection))
    try:
        async for page in connection.pages(table, key, wanted):
            telling.cancel()
            printer.print(page)
            filled.update(c for c in page.columns if any(row[c] is not None for row in page))
    finally:
        telling.cancel()
        await connection.close()
    narrowed = key or wanted["filter"] or wanted["last"] or wanted["rollup"] is not None
    if page.rows and not narrowed and any(page.position.values()):
        for column in page.columns:
            if column not in filled:
                warn(f"Warning: {column!r} is null in every row; is a field misspelt?")
    return page
