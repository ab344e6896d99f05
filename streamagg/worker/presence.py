"""Which workers are there, and what each of them holds.

Each worker logs its presence in the control topic, whenever that changes and at a steady beat.
Another's silence is timed by our own beats as they come back through the log. So nobody seems
silent because the brokers are away, or because we have stalled ourselves.
"""

import msgspec

from streamagg.runtime.retry import monotonic, warn_seldom

_BEATS = 4  # in the time for which a worker may be silent
WITH_STANDBYS, WITHOUT_STANDBYS = 0.8, 6.0  # that time, in seconds


class Presence(msgspec.Struct, frozen=True, tag="presence"):
    url: str
    standbys: int = 0
    working: bool = False  # the group has given it a share
    leaving: bool = False
    live: frozenset[int] = frozenset()  # the shards that it can answer for
    lacks: frozenset[str] = frozenset()  # the ids of the job's tables that it does not have
    process: bytes = b""  # random, to tell two workers that were given one URL
    wants: frozenset[int] = frozenset()  # the shards that it cannot restore with no new checkpoint

    @property
    def timeout(self) -> float:
        return WITH_STANDBYS if self.standbys else WITHOUT_STANDBYS

    @property
    def beat(self) -> float:
        return self.timeout / _BEATS


class Presences:
    def __init__(self) -> None:
        self.url, self.process = "", b""  # ours, once they are known
        self._namesakes = 0  # messages of another process with our URL, each after one of ours
        self.present: dict[str, Presence] = {}  # by URL; ours too, as it was last logged
        self._heard: dict[str, float] = {}  # on the clock below
        self._clock = self._ticked = 0.0

    @property
    def own(self) -> Presence | None:
        return self.present.get(self.url)

    def forget_all(self) -> None:
        self.present, self._heard = {}, {}

    def hear(self, presence: Presence) -> bool:
        """Returns whether anything has changed."""
        if presence.url == self.url and presence.process != self.process:
            if self.own and self.own.process == self.process:
                self._namesakes += 1
            if self._namesakes > 1:  # one may be a late write of the process before ours
                warn_seldom(
                    "namesake",
                    f"another worker of this job also gives its URL as {self.url}, so they cannot "
                    "reach each other. Give each its own with --advertise",
                )
        changed = self.present.get(presence.url) != presence
        self.present[presence.url] = presence
        now = self._clock + (min(monotonic() - self._ticked, self.own.beat) if self.own else 0)
        if presence.url == self.url:
            self._clock, self._ticked = now, monotonic()
        self._heard[presence.url] = now
        silent = [
            url for url, at in self._heard.items() if self._clock - at > self.present[url].timeout
        ]
        if presence.url == self.url:
            for url in silent:
                del self.present[url], self._heard[url]
        return changed or bool(silent)
