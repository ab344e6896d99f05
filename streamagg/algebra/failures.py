"""Telling users where their own code failed."""

import contextlib
import traceback
from collections.abc import Iterator
from pathlib import Path

from streamagg.errors import StreamaggError

_PACKAGE = Path(__file__).parents[1]


def cause(error: Exception) -> str:
    """The error, with the first line outside streamagg that led to it."""
    frames = traceback.walk_tb(error.__traceback__)
    files = [(Path(frame.f_code.co_filename), line) for frame, line in frames]
    theirs = [f" ({file.name}:{line})" for file, line in files if not _is_ours(file)]
    return f"{type(error).__name__}: {str(error)[:200]}{theirs[0] if theirs else ''}"


def _is_ours(file: Path) -> bool:
    return _PACKAGE in file.parents or file.suffix == ".pyx"  # a kernel's path is relative


@contextlib.contextmanager
def blaming(aggregator: object, method: str) -> Iterator[None]:
    """For a method that takes no records, so that none can be rejected in its place."""
    try:
        yield
    except (StreamaggError, MemoryError):
        raise
    except Exception as error:
        name = type(aggregator).__name__
        raise StreamaggError(f"the `{method}` of {name} failed: {cause(error)}") from error
