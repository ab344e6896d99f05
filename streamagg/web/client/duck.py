"""DuckDB, which is optional, on a thread that a cancellation interrupts."""

import asyncio
import contextlib
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from streamagg.errors import UsageError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Database: TypeAlias = "DuckDBPyConnection"
Params: TypeAlias = Sequence[Any] | Mapping[str, Any] | None
_Result = TypeVar("_Result")
_INTERRUPT_EVERY = 0.02  # seconds


async def with_database(work: Callable[[Database], _Result]) -> _Result:
    """Do some work in a new, empty database."""
    abandoned = threading.Event()
    try:
        return await asyncio.to_thread(_run, work, abandoned)
    finally:
        abandoned.set()


def _run(work: Callable[[Database], _Result], abandoned: threading.Event) -> _Result:
    try:
        import duckdb
    except ImportError:
        raise UsageError(
            "sql needs DuckDB; install it with: pip install 'streamagg[sql]'"
        ) from None

    with (
        tempfile.TemporaryDirectory(prefix="streamagg-") as spill,  # or it uses the working folder
        duckdb.connect(config={"temp_directory": spill}) as database,
        _interrupting(database, abandoned),
    ):
        try:
            database.execute(
                "SET autoinstall_known_extensions = false; SET python_enable_replacements = false;"
                "SET enable_progress_bar = false; SET TimeZone = 'UTC'; SET Calendar = 'gregorian'"
            )
            return work(database)
        except duckdb.Error as error:
            raise UsageError(str(error).strip()) from None


@contextlib.contextmanager
def _interrupting(database: Database, abandoned: threading.Event) -> Iterator[None]:
    """Again and again, since DuckDB forgets an interrupt that comes between two statements."""
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(_INTERRUPT_EVERY):
            if abandoned.is_set():
                database.interrupt()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
