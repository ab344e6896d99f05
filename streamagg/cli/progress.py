"""A progress bar, on a terminal only."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeAlias

Advance: TypeAlias = Callable[[int], None]


def reading(files: Sequence[str]) -> AbstractContextManager[Advance]:
    """Gives the function to tell of bytes that have been read."""
    if "-" in files and sys.stdin.isatty():
        return contextlib.nullcontext(lambda _: None)
    paths = [Path(file) for file in files]
    total = sum(path.stat().st_size for path in paths) if all(map(Path.is_file, paths)) else None
    return bar(total, of_bytes=True)


@contextlib.contextmanager
def bar(total: int | None, *, of_bytes: bool = False) -> Iterator[Advance]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import console, progress

    sizes = progress.DownloadColumn(), progress.TransferSpeedColumn()
    with progress.Progress(
        progress.BarColumn(),
        *(sizes if of_bytes else [progress.MofNCompleteColumn()]),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
    ) as shown:
        task = shown.add_task("", total=total)
        yield lambda size: shown.advance(task, size)
