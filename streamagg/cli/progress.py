"""A progress bar, on a terminal only."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path


@contextlib.contextmanager
def reading(files: Sequence[str]) -> Iterator[Callable[[int], None]]:
    """Gives the function to tell of bytes that have been read."""
    if not sys.stderr.isatty() or ("-" in files and sys.stdin.isatty()):
        yield lambda _: None
        return
    from rich import console, progress

    paths = [Path(file) for file in files]
    total = sum(path.stat().st_size for path in paths) if all(map(Path.is_file, paths)) else None
    with progress.Progress(
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda size: bar.advance(task, size)
