"""A topic as it stands, for an engine to drain."""

import functools
from dataclasses import dataclass
from typing import Any

from benchmarks.drain.events import Answer, Events


@dataclass
class Trial:
    kafka: Any
    topic: str
    kind: str
    events: Events
    size: int  # the topic holds the first so many of the events

    @functools.cached_property
    def answer(self) -> Answer:
        return self.events.answer(self.size)
