"""A trailing span: of hopping windows, only the one that ends with the newest pane.

Its time is the greatest of any partition, so no record is ahead of it, and one that is older than
the span is no loss. Panes are dropped as soon as the span has left them.
"""

from collections.abc import Iterable

import msgspec
import numpy as np

from streamagg.columns.arrays import Ints, Mask
from streamagg.errors import UsageError
from streamagg.expressions.times import MIN_TIME, parse_span, spell_span
from streamagg.tables.windows.fixed import FixedWindowing
from streamagg.tables.windows.window import Rules, Span, WindowSummary, length_of

_ROUND_STEPS = "1d", "6h", "1h", "30m", "10m", "5m", "1m", "30s", "10s", "5s", "1s", "100ms"
_FEWEST_STEPS = 10  # in a span, unless the step is given


class TrailingWindowing(FixedWindowing):
    in_key = False

    def __init__(self, span: Span, every: Span | None, rules: Rules) -> None:
        size = length_of(span, "a trailing span")
        super().__init__(span, _round_step(size) if every is None else every, rules)
        if self.size % self.step:
            raise UsageError(
                f"a trailing span is a whole number of steps, unlike {span} of {every}"
            )

    def describe(self) -> str:
        steps = f"{spell_span(self.size)} every {spell_span(self.step)}"
        start = " from Monday" if self._origin else ""
        return f"trailing {steps}{start} in {self.zone.name}, {spell_span(self.max_ahead)} ahead"

    def summary(self) -> WindowSummary:
        return msgspec.structs.replace(super().summary(), grace=None, kind="trailing")

    def reached(self, times: Iterable[int]) -> int:
        return max(times, default=MIN_TIME)

    def are_late(self, panes: Ints, greatest: Ints) -> Mask:
        return np.zeros(len(panes), bool)


def _round_step(size: int) -> str:
    for step in _ROUND_STEPS:
        count, left = divmod(size, parse_span(step, "a step"))
        if count >= _FEWEST_STEPS and not left:
            return step
    raise UsageError("say by what steps this trailing span moves on, with --every")
