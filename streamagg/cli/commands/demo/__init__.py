"""`streamagg demo`."""

import contextlib
import math
import time
from typing import Any

import click
from rich.console import Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table as Grid
from rich.text import Text

from streamagg.cli import options
from streamagg.cli.commands.demo.playing import Player, players
from streamagg.cli.output import shown, warn
from streamagg.cli.serving import Server
from streamagg.cli.stopping import until_stopped
from streamagg.engine.answer import Answer
from streamagg.errors import StreamaggError
from streamagg.offline.local import LocalEngine
from streamagg.tables.query.query import Query
from streamagg.web.access import Access, token_of

_HISTORY = 240  # seconds that are played at once, at the start or after the machine has slept
_LONGEST_STRIDE = 20  # seconds, so that the partitions keep in step
_TICK = 0.25
_ROWS = 4
_SHOWN = {  # in the terminal, two to a line
    "sales": Query(last="1m", rollup=["country"], top=_ROWS),
    "declines": Query(),
    "words": Query(top=_ROWS),
    "votes": Query(),
    "points": Query(rollup=[""]),
    "edges": Query(),
    "vehicles": Query(),
    "enrolments": Query(limit=_ROWS),
}


@click.command()
@click.option(
    "--seconds",
    type=click.FloatRange(0),
    metavar="N",
    help="Play for so many seconds, print the tables, and end.",
)
@options.server
def command(
    seconds: float | None, host: str, port: int, token: str | None, allow_anonymous: bool
) -> None:
    """Play the example topics through the engine, and show their tables as they change.

    The dashboard and the tables are served over HTTP, so `streamagg query` works on them.
    """
    access = Access(host, port, token_of(token), allow_anonymous)
    topics = players()
    engines, played = [each.engine for each in topics], _play(topics, 0)
    with contextlib.ExitStack() as stack, until_stopped():
        note = ""
        try:
            url = stack.enter_context(Server(engines, access)).url
            warn(f"Serving at {url}")
            note = f"Open {url} for the dashboard. Ctrl-C stops."
        except StreamaggError as error:
            warn(f"Warning: {error}")
        end = math.inf if seconds is None else time.monotonic() + seconds
        with Live(auto_refresh=False) as live:
            while time.monotonic() < end:
                live.update(_screen(engines, note), refresh=True)
                time.sleep(_TICK)
                played = _play(topics, played)
            live.update(_screen(engines, ""))


def _play(topics: list[Player], played: float) -> float:
    """From the time that has been `played` until now, which it returns."""
    now = max(played, time.time())
    start = max(played, now - _HISTORY)
    while start < now:
        for topic in topics:
            topic.play(start, min(start + _LONGEST_STRIDE, now))
        start += _LONGEST_STRIDE
    return now


def _screen(engines: list[LocalEngine], note: str) -> RenderableType:
    homes = {name: engine for engine in engines for name in engine.job.topic.tables}
    panels = [_panel(homes[name], name, query) for name, query in _SHOWN.items()]
    pairs = Grid.grid(expand=True)
    pairs.add_column(ratio=1)
    pairs.add_column(ratio=1)
    for pair in zip(panels[::2], panels[1::2], strict=True):
        pairs.add_row(*pair)
    return Group(pairs, Text(note, "bold"))


def _panel(engine: LocalEngine, name: str, query: Query) -> Panel:
    answer = engine.read(name, query)
    columns = ", ".join(column for column in answer.columns if column not in answer.by)
    by = "".join(f" by {key}" for key in answer.by)
    return Panel(
        _grid(answer),
        title=Text.assemble((name, "bold cyan"), f"  {columns}{by}"),
        title_align="left",
        subtitle=Text(f"{f'last {query.last}, ' if query.last else ''}at {answer.position}", "dim"),
        subtitle_align="right",
        border_style="dim",
        height=_ROWS + 3,
    )


def _grid(answer: Answer) -> Grid:
    """Rows as they are; but a lone result that is an object gets a line for each of its parts."""
    rows: list[Any] = [row.values() for row in answer.rows]
    if rows and not answer.by:
        (result,) = answer.row.values()
        rows = (
            list(result.items())
            if isinstance(result, dict)
            else [(f"{len(result)} vertices", result)]
        )
    grid = Grid.grid(padding=(0, 2), expand=True)
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(no_wrap=len(rows) > 1, ratio=1)
    for row in rows or [("no rows",)]:
        grid.add_row(*(Text(shown(value)) for value in row))
    return grid
