"""Keeping subscriptions to a share of a busy worker's time."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from streamagg.job.position import Position

_REST_FOR_COST = 12
_LONGEST_REST = 10.0  # seconds
_BUSY_AFTER_MOVING = 6.0  # seconds, which outlasts a processor's longest pause
_COST_OF_WRITE, _COST_OF_BYTE = 30e-6, 1e-9  # seconds, roughly, most of them in the kernel


class Pacer:
    """Work takes turns. While any table is moving, each turn is paid for with a rest."""

    def __init__(self) -> None:
        self._line = asyncio.Lock()
        self._positions: dict[str, Position] = {}
        self._busy_until = self._resting_until = 0.0

    def saw(self, table: str, position: Position) -> None:
        known = self._positions.setdefault(table, position)
        if not known.covers(position):
            self._positions[table] = known | position
            self._busy_until = time.monotonic() + _BUSY_AFTER_MOVING

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._line:
            await asyncio.sleep(self._resting_until - time.monotonic())
            started = time.monotonic()
            yield
            self._pay(time.monotonic() - started)

    def wrote(self, size: int) -> None:
        self._pay(_COST_OF_WRITE + size * _COST_OF_BYTE)

    def _pay(self, cost: float) -> None:
        if (now := time.monotonic()) < self._busy_until:
            until = max(self._resting_until, now) + _REST_FOR_COST * cost
            self._resting_until = min(until, now + _LONGEST_REST)
