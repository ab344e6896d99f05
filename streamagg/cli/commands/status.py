"""`streamagg status`."""

import click
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from streamagg.cli import options
from streamagg.web import bodies
from streamagg.web.client.client import Client


@click.command()
@options.url
@click.option("--output", type=click.Choice(["table", "jsonl"]), default="table", show_default=True)
def command(url: str | None, token: str | None, tls_ca: str | None, output: str) -> None:
    """Show each live table's rows, state size, lag in offsets, records left out, and status."""
    with Client(url, token=token, tls_ca=tls_ca) as client:
        summaries = client.tables()
    if output == "jsonl":
        click.echo(b"\n".join(map(bodies.encode, summaries)))
        return
    grid = Table("table", "topic", box=None, pad_edge=False)
    for heading in "rows", "state", "lag", "rejected", "late", "missing":
        grid.add_column(heading, justify="right")
    grid.add_column("status")
    for table in summaries:
        lag = "unknown" if table.lag is None else f"{table.lag:,}"
        counts = f"{table.rejected:,}", f"{table.late:,}", f"{table.missing:,}"
        sizes = f"{table.rows:,}", decimal(table.state_bytes)
        grid.add_row(table.name, table.topic, *sizes, lag, *counts, table.status)
    Console(markup=False, width=1000).print(grid)
    for table in summaries:
        if table.stopped:
            click.echo(table.stopped)
