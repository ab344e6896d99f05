"""`streamagg demo`."""

import asyncio
import contextlib
import importlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from rich.console import Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table as Grid
from rich.text import Text

from streamagg.cli import options
from streamagg.cli.output import shown, warn
from streamagg.cli.stopping import run_until_stopped
from streamagg.engine.answer import Answer
from streamagg.engine.replay import Replay
from streamagg.engine.topic import Topic
from streamagg.errors import StreamaggError
from streamagg.tables.query import Query
from streamagg.web.api import serving
from streamagg.web.source import LocalSource

_EXAMPLES = ("words", "votes", "points", "edges", "enrolments")
_PARTITIONS = 3
_SECONDS = 20  # to play the logs, by default
_ROWS = 6


class _Example:
    """An example topic, and its log, which is played a little at a time."""

    def __init__(self, name: str) -> None:
        module = importlib.import_module(f"streamagg.topics.{name}")
        self.topic: Topic = getattr(module, name)
        (log,) = (
            p for p in Path(str(module.__file__)).parent.glob(f"{name}.*") if p.suffix != ".py"
        )
        (self._log,) = self.topic.file_reader().read(log)
        self._played = 0
        self.replay = Replay(self.topic, _PARTITIONS)

    def play(self, share: float) -> None:
        rows = slice(self._played, round(share * len(self._log.records)))
        self.replay.add([self._log.take(rows)])
        self._played = rows.stop

    def panels(self) -> Iterator[Panel]:
        for name, table in self.topic.tables.items():
            answer = self.replay.engine.read(name, Query(limit=_ROWS))
            if answer.next:
                answer = self.replay.engine.read(name, Query(top=_ROWS))
            what = ", ".join(map(repr, table.select.values()))
            by = "".join(f" by {key}" for key in table.by.values())
            yield Panel(
                _grid(answer),
                title=Text.assemble((name, "bold cyan"), f"  {what}{by}"),
                title_align="left",
                subtitle=Text(f"at {answer.position}", "dim"),
                subtitle_align="right",
                border_style="dim",
            )


def _grid(answer: Answer) -> Grid:
    """Rows as they are; but a lone result that is an object gets a line for each of its parts."""
    rows: list[Any] = [row.values() for row in answer.rows]
    if not answer.by:
        (result,) = answer.row.values()
        rows = (
            list(result.items())
            if isinstance(result, dict)
            else [(f"{len(result)} vertices", result)]
        )
    grid = Grid.grid(padding=(0, 2), expand=True)
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(no_wrap=len(rows) > 1, ratio=1)
    for row in rows:
        grid.add_row(*(Text(shown(value)) for value in row))
    return grid


@click.command()
@click.option(
    "--seconds",
    type=click.FloatRange(0),
    metavar="N",
    help="Play the logs in so many seconds, print the tables, and end.",
)
@options.port
def command(seconds: float | None, port: int) -> None:
    """Play the five example topics through the engine, and show their tables as they change.

    The tables are also served over HTTP, so `streamagg query` works on them.
    """
    run_until_stopped(_demo([_Example(name) for name in _EXAMPLES], seconds, port))


async def _demo(examples: list[_Example], seconds: float | None, port: int) -> None:
    async with contextlib.AsyncExitStack() as stack:
        note = ""
        try:
            sources = [LocalSource(example.replay.engine) for example in examples]
            port = await stack.enter_async_context(serving(sources, "127.0.0.1", port))
            note = (
                f"Try: streamagg query words --top 5 --url http://127.0.0.1:{port}    Ctrl-C stops."
            )
        except StreamaggError as error:
            warn(f"Warning: {error}")
        started = time.monotonic()
        duration = _SECONDS if seconds is None else seconds
        with Live(auto_refresh=False) as live:
            while (elapsed := time.monotonic() - started) < duration:
                live.update(_screen(examples, elapsed / duration, note), refresh=True)
                await asyncio.sleep(0.1)
            live.update(_screen(examples, 1, note if seconds is None else ""))
        if seconds is None:
            await asyncio.Event().wait()


def _screen(examples: list[_Example], share: float, note: str) -> RenderableType:
    for example in examples:
        example.play(share)
    words, votes, points, edges, enrolments = (p for e in examples for p in e.panels())
    pairs = Grid.grid(expand=True)
    pairs.add_column(ratio=1)
    pairs.add_column(ratio=1)
    pairs.add_row(words, votes)
    pairs.add_row(points, edges)
    return Group(pairs, enrolments, Text(note, "dim"))
