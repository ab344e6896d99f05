"""Whether a worker is behind. While it is, queries, emitters and checkpoints yield to merging."""

import math

from streamagg.runtime.retry import monotonic

_LASTS = 1.0  # seconds after the last sign of it


class Backlog:
    def __init__(self) -> None:
        self.until = -math.inf

    def note(self) -> None:
        """A fetch has left records or partials behind."""
        self.until = monotonic() + _LASTS

    @property
    def exists(self) -> bool:
        return monotonic() < self.until
