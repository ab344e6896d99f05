"""`streamagg sql`."""

import asyncio
import itertools
from typing import Any

import click

from streamagg.cli import options
from streamagg.cli.output import Printer, warn, warn_of_left_out
from streamagg.engine.answer import Answer
from streamagg.formats.typed import spell_float
from streamagg.job.position import Position
from streamagg.tables.query.query import PAGE_ROWS
from streamagg.web.client.connection import Options
from streamagg.web.client.remote import RemoteConnection
from streamagg.web.client.sql import run_sql
from streamagg.web.client.sql_answer import SqlAnswer


@click.command()
@click.argument("statement")
@click.option("--fresh", is_flag=True, help="Wait until each table covers all that is committed.")
@click.option(
    "--timeout",
    type=options.Span(),
    default="30s",
    show_default=True,
    help="The longest wait for a table.",
)
@click.option(
    "--output", type=click.Choice(["table", "jsonl", "csv"]), default="table", show_default=True
)
@options.url
def command(
    statement: str,
    fresh: bool,
    timeout: float,
    output: str,
    url: str | None,
    token: str | None,
    tls_ca: str | None,
) -> None:
    """Run a query in DuckDB, here, over the live tables and the local files that it names.

    A roll-up is a table too: rollup('geo', 'country'), or rollup('geo', '', last := '5m').
    """
    wanted: Options = {"fresh": fresh, "timeout": timeout}
    result, answers = asyncio.run(_run(RemoteConnection(url, token, tls_ca), statement, wanted))
    _print(result, Printer(output))
    for table, position in result.positions.items():
        warn(f"Read {table} at position {position}.")
    for answer in {answer.table: answer for answer in answers}.values():
        warn_of_left_out(answer)


async def _run(
    connection: RemoteConnection, statement: str, wanted: Options
) -> tuple[SqlAnswer, list[Answer]]:
    try:
        return await run_sql(connection, statement, None, wanted)
    finally:
        await connection.close()


def _print(result: SqlAnswer, printer: Printer) -> None:
    rows = ({name: _in_json(value) for name, value in row.items()} for row in result)
    for _ in range(0, max(1, len(result)), PAGE_ROWS):
        page = list(itertools.islice(rows, PAGE_ROWS))
        printer.print(Answer("", Position(), {}, 0, 0, 0, page, None, [], result.columns, []))


def _in_json(value: Any) -> Any:
    return spell_float(value) if isinstance(value, float) else value
