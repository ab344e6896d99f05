"""How far event time has come in a shard, which decides the windows that are final or dropped.

It is the least of the partitions' greatest times, and it never goes back. An idle partition's time
is *raised* to what the others had reached when it was last seen to be empty, and no further. So
when its heartbeats stop, because it has a backlog or its worker has died, it holds windows again.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec

from streamagg.expressions.times import MAX_TIME, MIN_TIME
from streamagg.tables.windows.window import FIRST, Windowing


class IdleSpan(NamedTuple):
    """A partition got no record with a time between these times on the workers' clocks."""

    since: int
    until: int

    def lasts(self, idle: int) -> bool:
        return self.until - self.since >= max(idle, 1)


class Watermark(msgspec.Struct):
    """It changes only with the shard's log, and is stored in its checkpoints."""

    time: int = MIN_TIME
    raised: dict[int, int] = msgspec.field(name="excused", default_factory=dict)
    spans: dict[int, IdleSpan] = msgspec.field(name="quiet", default_factory=dict)
    floor: int = FIRST  # windows before this one are gone, and so are their rows in Kafka
    # These records were not late, and yet came after a window of theirs was dropped.
    overdue: int = 0

    def extend_spans(self, partitions: Iterable[int], span: IdleSpan) -> None:
        for partition in partitions:
            known = self.spans.get(partition, span)
            since, until = min(known.since, span.since), max(known.until, span.until)
            self.spans[partition] = IdleSpan(since, until)

    def shared_idleness(self, every: Collection[int], idle: int) -> int | None:
        """For how long all partitions were idle at once, if they were."""
        if not every or not all(p in self.spans and self.spans[p].lasts(idle) for p in every):
            return None
        sinces, untils = zip(*(self.spans[p] for p in every), strict=True)
        return min(untils) - max(sinces) if min(untils) >= max(sinces) else None

    def raise_to(self, partitions: Iterable[int], time: int) -> None:
        for partition in partitions:
            self.raised[partition] = max(min(time, MAX_TIME), self.raised.get(partition, MIN_TIME))

    def time_of(self, partition: int, greatest: Mapping[int, int]) -> int:
        return max(greatest.get(partition, MIN_TIME), self.raised.get(partition, MIN_TIME))

    def advance(self, times: Iterable[int], windowing: Windowing) -> None:
        self.time = max(self.time, windowing.reached(times))

    def first_open(self, windowing: Windowing) -> int:
        """The windows before it are final."""
        if windowing.grace is None or self.time == MIN_TIME:
            return FIRST
        return windowing.first_ending_after(self.time - windowing.grace)

    def first_kept(self, windowing: Windowing) -> int:
        if windowing.grace is None or windowing.keep is None or self.time == MIN_TIME:
            return self.floor
        dropped = self.time - windowing.grace - windowing.keep
        return max(self.floor, windowing.first_ending_after(dropped))


def closes_windows(windowing: Windowing, before: int | None, after: int) -> bool:
    """Whether a window may become final, or be dropped, as a partition's time moves on so."""
    old, new = Watermark(MIN_TIME if before is None else before), Watermark(after)
    return before != after and (
        old.first_open(windowing) < new.first_open(windowing)
        or old.first_kept(windowing) < new.first_kept(windowing)
    )
