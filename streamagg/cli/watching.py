"""`streamagg query --watch`."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from decimal import Decimal

import msgspec
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table as Grid
from rich.text import Text

from streamagg.cli.output import Printer, shown
from streamagg.engine.answer import Changes
from streamagg.errors import UnavailableError
from streamagg.runtime.retry import warn_of
from streamagg.tables.result_set import Row
from streamagg.tables.windows.window import END, START
from streamagg.web.client.connection import Options
from streamagg.web.client.remote import RemoteConnection

_Feed = AsyncIterator[Changes | UnavailableError]
_OTHER_LINES = 4  # of a screen, besides its rows
_WIDEST_CELL = 500


async def watch_table(
    connection: RemoteConnection, table: str, key: Sequence[str], options: Options, output: str
) -> None:
    """A live table on a terminal. Anywhere else, rows are printed as they change."""
    console = Console()
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(connection.close)
        first = await connection.page(table, key, {**options, "limit": 1})
        summary = next(each for each in await connection.tables() if each.name == table)
        windowed = first.columns[0] == START
        sessions = windowed and summary.window is not None and summary.window.kind == "session"
        if output != "table" or not console.is_terminal:
            removes = sessions or summary.trailing or summary.having or options["filter"]
            feed = connection.changes(table, key, {**options, "removals": bool(removes)})
            await _print(_with_removed_rows(feed) if removes else feed, Printer(output))
            return
        room, picked = max(1, console.height - _OTHER_LINES), bool(key or options["top"])
        if not picked and sessions:
            options = {**options, "top": room, "sort": END}
        elif not picked:
            options = {**options, "limit": room}
        if windowed and not (
            sessions or key or options["since"] or options["until"] or options["last"]
        ):
            options = {**options, "latest": True}
        ranked = sessions and not key
        await _show(connection.changes(table, key, options), console, ranked=ranked)


async def _with_removed_rows(feed: _Feed) -> _Feed:
    """A printed row that is gone comes again with only its key, even if a reset hides its going."""
    printed: dict[bytes, Row] = {}
    unconfirmed: dict[bytes, Row] = {}  # since the last reset
    async for event in feed:
        if isinstance(event, Changes):
            if event.reset:
                printed, unconfirmed = {}, unconfirmed | printed
            for row in event.rows:
                key = {column: row[column] for column in event.by}
                name = msgspec.json.encode(key)
                printed[name] = unconfirmed.pop(name, key)
            names = map(msgspec.json.encode, event.removed)
            gone = [printed.pop(name) for name in names if name in printed]
            if not event.more:
                gone, unconfirmed = [*gone, *unconfirmed.values()], {}
            event.rows[:0] = (dict.fromkeys(event.columns) | key for key in gone)
        yield event


async def _print(feed: _Feed, printer: Printer) -> None:
    async for event in feed:
        if isinstance(event, UnavailableError):
            warn_of(event)
        elif event.rows:
            printer.print(event)


async def _show(feed: _Feed, console: Console, *, ranked: bool) -> None:
    rows: list[Row] = []
    last, cut = None, False
    with Live(console=console, auto_refresh=False) as live:
        async for event in feed:
            if isinstance(event, UnavailableError):
                note = Text(f"Trying again: {shown(str(event))}", "bold red")
            else:
                last = event
                if event.reset:
                    rows, cut = event.rows, event.next is not None
                note = _note(event, cut=cut)
            room = max(1, console.height - _OTHER_LINES)
            newest_last = not ranked and len({row.get(START) for row in rows}) > 1
            visible = rows[-room:] if newest_last else rows[:room]
            grid = _grid(last.columns, visible) if last else ""
            live.update(Group(grid, note), refresh=True)


def _grid(columns: list[str], rows: list[Row]) -> RenderableType:
    grid = Grid(box=None, pad_edge=False, header_style="bold cyan")
    for column in columns:
        numeric = any(type(row[column]) in (int, float, Decimal) for row in rows)
        grid.add_column(Text(shown(column)), justify="right" if numeric else "left")
    for row in rows:
        cells = (shown(value)[:_WIDEST_CELL] for value in row.values())
        grid.add_row(*(Text(cell, no_wrap=True, overflow="ellipsis") for cell in cells))
    return grid


def _note(event: Changes, *, cut: bool) -> Text:
    counts = {"rejected": event.rejected, "late": event.late, "missing": event.missing}
    parts = [f"{count:,} {what}" for what, count in counts.items() if count]
    if cut:
        parts.append("more rows below; try --top or --search")
    return Text("   ".join([*parts, f"at {event.position}"]), "dim", no_wrap=True)
