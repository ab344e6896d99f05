"""The errors that streamagg raises on purpose. Each says what was wrong, where, and what to do."""

import difflib
from collections.abc import Iterable


class StreamaggError(Exception):
    """Something failed for a reason that the message explains."""


class UsageError(StreamaggError, ValueError):
    """The call itself was wrong: a bad expression, option or name."""


class UnavailableError(StreamaggError):
    """Something cannot answer now. The same call may work later.

    A `map` or a `seq` raises it to be given the same records again, with none rejected.
    """


class TooLongError(StreamaggError):
    """A value is longer than a column can hold."""


class InternalError(RuntimeError):
    """A bug in streamagg, met under a user's code. It must not pass for a failure of that code."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among the known ones."""
    names = list(known)
    if close := difflib.get_close_matches(name, names, n=1):
        return f"there is no {what} {name!r}; did you mean {close[0]!r}?"
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return f"there is no {what} {name!r}" + (f"; the choices are {listed}" if names else "")
