"""Long work, done in short steps so that other work can go between them.

It is written as a generator that yields after each step. Whoever runs it may pause it there, or
drop it.
"""

import contextlib
import time
from collections.abc import Callable, Generator, Iterator
from typing import Generic, NamedTuple, TypeAlias, TypeVar

_Result = TypeVar("_Result")
Steps: TypeAlias = Generator[None, None, _Result]

FIRST_STRIDE = 1024  # rows
_STEP_SECONDS = 0.01
_SHORTEST_STRIDE, _LONGEST_STRIDE = 64, 1 << 16


class Done(NamedTuple, Generic[_Result]):
    result: _Result


class Work:
    """What one task has cost so far: CPU seconds, and the bytes that it holds."""

    def __init__(
        self, clock: Callable[[], float] = time.thread_time, first_stride: int | None = None
    ) -> None:
        self._clock, self._resumed = clock, 0.0
        self.first_stride = first_stride or FIRST_STRIDE
        self.spent, self.spent_aside, self.held = 0.0, 0.0, 0

    def advance(self, steps: Steps[_Result]) -> Done[_Result] | None:
        """Take steps for about as long as one should last. On a clock that stands still, one."""
        self._resumed = self._clock()
        try:
            next(steps)
            while 0 < self._clock() - self._resumed < _STEP_SECONDS / 2:
                next(steps)
        except StopIteration as stop:
            return Done(stop.value)
        finally:
            self.spent = self.now()
        return None

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """What others do for its sake between its steps is its cost too."""
        began = self._clock()
        yield
        self.spent_aside += self._clock() - began

    def now(self) -> float:
        """During a step, the seconds spent."""
        return self.spent + self._clock() - self._resumed


def finish(start: Callable[[Work], Steps[_Result]]) -> _Result:
    """Take all the steps at once."""
    work = Work()
    steps = start(work)
    while True:
        if done := work.advance(steps):
            return done.result


class Stride:
    """How many rows a loop takes in a step. It follows what they cost, which a user's code sets."""

    def __init__(self, work: Work) -> None:
        self._work, self.rows = work, work.first_stride

    def spans(self, size: int) -> Iterator[slice]:
        """Each is timed until the next is asked for."""
        start = 0
        while start < size:
            stop, began = min(start + self.rows, size), self._work.now()
            yield slice(start, stop)
            share = (self._work.now() - began) / _STEP_SECONDS
            fitting = min(int((stop - start) / max(share, 1 / 4)), _LONGEST_STRIDE)
            self.rows = max(fitting, _SHORTEST_STRIDE if share > 1 else self.rows)
            start = stop
