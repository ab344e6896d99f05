"""Windows by brute force: every record is put into every window that holds it."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

from streamagg import Window


def spelt(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


class Spans(NamedTuple):
    """In seconds."""

    size: int
    every: int
    grace: int | None = None
    keep: int | None = None

    @property
    def window(self):
        named = {name: f"{span}s" for name, span in self._asdict().items() if span is not None}
        return Window(named.pop("size"), **named)


def brute_force(spans, partitions, passes=lambda record: True):
    """The rows and the late count, for records with a time `t`, a key `k` and a value `x`."""
    size, every, grace, keep = spans
    groups, late, reached = defaultdict(list), 0, []
    for records in partitions:
        greatest = float("-inf")
        for record in records:
            t = record["t"]
            starts = [start for start in range(t - size + 1, t + 1) if start % every == 0]
            if passes(record) and grace is not None and starts[0] + size + grace <= greatest:
                late += 1
            elif passes(record):
                for start in starts:
                    groups[start, record["k"]].append(record["x"])
            greatest = max(greatest, t)
        reached.append(greatest)
    rows = [
        {
            "window_start": spelt(start),
            "window_end": spelt(start + size),
            "k": key,
            "total": sum(values),
            "all": values,
            "final": grace is not None and start + size + grace <= min(reached),
        }
        for (start, key), values in sorted(groups.items())
        if keep is None or start + size + grace + keep > min(reached)
    ]
    return rows, late
