"""Noticing that a user's code hangs.

A thread that is busy is looked at now and then, which costs its work nothing. The code hangs if
one call of it stays on the stack. So a long restore or merge, which makes many calls, does not.
"""

import sys
import sysconfig
import time
import traceback
import weakref
from pathlib import Path
from types import FrameType

from streamagg.errors import UnavailableError
from streamagg.runtime.retry import warn_seldom

HUNG_SECONDS = 30.0
_OURS, _STANDARD = Path(__file__).parents[1], Path(sysconfig.get_path("stdlib"))
_hung: "weakref.WeakSet[Watchdog]" = weakref.WeakSet()


def check_not_hung() -> None:
    """For the probes. Anyone may ask them, so the error tells nothing of the code."""
    if _hung:
        raise UnavailableError(
            f"a call of the job's code has not returned in {HUNG_SECONDS:g} s; the worker's log "
            "has its stack"
        )


class Watchdog:
    """Of one thread."""

    def __init__(self, thread: int) -> None:
        self._thread, self._since = thread, 0.0
        self._call: FrameType | None = None

    def look(self) -> None:
        innermost = sys._current_frames().get(self._thread)
        frames = [frame for frame, _ in traceback.walk_stack(innermost)] if innermost else []
        call = next(filter(_is_theirs, reversed(frames)), None)
        if call is None or call is not self._call:
            self._call, self._since = call, time.monotonic()
            _hung.discard(self)
        elif (seconds := time.monotonic() - self._since) >= HUNG_SECONDS:
            _hung.add(self)
            stack = "".join(traceback.format_stack(innermost, frames.index(call) + 1)).rstrip()
            warn_seldom(
                f"thread {self._thread} hangs",
                f"a call of `{call.f_code.co_name}` has not returned in {seconds:.0f} s. Work "
                f"waits for it, and the probes fail meanwhile. It is at:\n{stack}",
            )


def _is_theirs(frame: FrameType) -> bool:
    file = Path(frame.f_code.co_filename)
    is_standard = _STANDARD in file.parents and "site-packages" not in file.parts
    return not (is_standard or _OURS in file.parents or file.name.startswith("<frozen"))
