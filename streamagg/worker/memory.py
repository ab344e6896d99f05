"""`--memory`: near it, a worker takes no more input, and goes on answering."""

import asyncio
import mmap
import resource
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from streamagg.engine.processor import FLUSH_BYTES
from streamagg.runtime.retry import warn_seldom

NEAR = 0.8  # of the limit. The rest is for a growing table, a checkpoint and queries
CLEAR = 0.7  # below which it takes input again
_PAUSE = 1.0  # seconds


def resident_bytes() -> int:
    """Where the system does not say what the process has now, the most that it has had."""
    if sys.platform == "linux":
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class MemoryLimit:
    def __init__(self, limit: int | None) -> None:
        self._limit, self._is_near = limit, False
        # A state is copied several times on its way to a shard, and that must fit what is left.
        self.flush_bytes = FLUSH_BYTES if limit is None else min(FLUSH_BYTES, limit // 256)
        self._sizes: list[Mapping[str, int]] = []  # from each shard that is held now

    @property
    def is_near(self) -> bool:
        if self._limit is not None:
            self._is_near = resident_bytes() > (CLEAR if self._is_near else NEAR) * self._limit
        return self._is_near

    async def holds(self, sizes: Callable[[], Awaitable[Mapping[str, int]]] | None = None) -> bool:
        """Ask before taking input. If that must wait, this returns True after a pause.

        A shard gives the `sizes` of its tables.
        """
        if self._limit is None or not self.is_near:
            return False
        own = await sizes() if sizes else {}
        self._sizes.append(own)
        try:
            await asyncio.sleep(_PAUSE)  # in which the other shards tell their sizes too
            subject = "memory of tables" if any(self._sizes) else "memory"
            warn_seldom(subject, self._explained(self._limit))
        finally:
            self._sizes.remove(own)
        return True

    def _explained(self, limit: int) -> str:
        tables = sum(map(Counter, self._sizes), Counter[str]()).most_common(1)
        largest = [f" Its largest table is {name!r}, at {n >> 20:,} MiB." for name, n in tables]
        return (
            f"this worker has {resident_bytes() >> 20:,} MiB, which is near its --memory of "
            f"{limit >> 20:,} MiB, so it takes no input and only answers.{''.join(largest)} Raise "
            "--memory, add workers if the job has more shards than workers, or drop a table"
        )
