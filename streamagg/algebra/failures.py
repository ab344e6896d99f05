"""What a failure of a user's code means, and telling them where it was."""

import contextlib
import errno
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from streamagg.columns.batch import BadValueError
from streamagg.columns.causes import Cause, Code
from streamagg.errors import InternalError, StreamaggError, UnavailableError

_PACKAGE = Path(__file__).parents[1]
_DECIDED = BadValueError, UnavailableError, InternalError, MemoryError  # these keep their meaning
_NO_RETURN = " (a state is None if `seq` or `comb` lacks its `return`)"


class CodeError(StreamaggError):
    """A failure of a user's code that can neither reject a record nor be tried again.

    Each layer that it passes through adds what it knows of where it was.
    """

    method = ""
    home: object = None  # the `States` that it was working on
    group: int | None = None  # in that home
    table = column = key = ""
    offset: int | None = None  # if one record causes it

    @property
    def within_table(self) -> str:
        column = f", in column {self.column!r}" if self.column else ""
        return f"{self.args[0]}{column}" + (f", for the key {self.key}" if self.key else "")

    def __str__(self) -> str:
        return self.within_table + (f", in table {self.table!r}" if self.table else "")

    def __reduce__(self) -> tuple[type[StreamaggError], tuple[str]]:
        return StreamaggError, (str(self),)


def cause(error: BaseException) -> str:
    """The error, with the first line outside streamagg that led to it."""
    frames = traceback.walk_tb(error.__traceback__)
    files = [(Path(frame.f_code.co_filename), line) for frame, line in frames]
    theirs = [f" ({file.name}:{line})" for file, line in files if not _is_ours(file)]
    return f"{type(error).__name__}: {str(error)[:200]}{theirs[0] if theirs else ''}"


def _is_ours(file: Path) -> bool:
    return _PACKAGE in file.parents or file.suffix == ".pyx"  # a kernel's path is relative


def _raise_if_no_memory(error: BaseException) -> None:
    if isinstance(error, OSError) and error.errno == errno.ENOMEM:
        raise MemoryError(str(error)) from error


class UserCode:
    """A context for a `map` or a `seq`, which take records.

    A failure comes out as UnavailableError if it may pass, and otherwise as BadValueError, which
    rejects a record. To exit is to ask for neither, so that comes out as CodeError.

    It is a class because it is entered for each key, and a generator is slower.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is None or isinstance(error, _DECIDED):
            return
        _raise_if_no_memory(error)
        if isinstance(error, ConnectionError | TimeoutError):
            raise UnavailableError(cause(error)) from error
        if isinstance(error, SystemExit):
            raise CodeError(f"its code tried to exit: {cause(error)}") from error
        if isinstance(error, Exception):
            raise BadValueError(Cause(cause(error), Code.USER_CODE)) from error


@contextlib.contextmanager
def blaming(
    aggregator: object,
    method: str,
    home: object = None,
    group: Callable[[], int | None] = lambda: None,
) -> Iterator[None]:
    """A context for any other method. After a failure, `group` finds whose state it was."""
    try:
        yield
    except (CodeError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        _raise_if_no_memory(error)
        ours = isinstance(error, StreamaggError) and not isinstance(error, UnavailableError)
        name = type(aggregator).__name__
        hint = _NO_RETURN if "NoneType" in str(error) else ""
        told = f"the `{method}` of {name} failed: {cause(error)}{hint}"
        failure = CodeError(error if ours else told)
        failure.method, failure.home, failure.group = method, home, group()
        raise failure from error


def first_failing(size: int, attempt: Callable[[slice], object]) -> int | None:
    """Of so many items, one on which an attempt fails by itself. It is found by halving."""

    def fails(part: slice) -> bool:
        try:
            attempt(part)
        except MemoryError:
            raise
        except (Exception, SystemExit):
            return True
        return False

    start, stop = 0, size
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (start, middle) if fails(slice(start, middle)) else (middle, stop)
    return start if size and fails(slice(start, stop)) else None
