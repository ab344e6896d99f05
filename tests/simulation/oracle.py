"""What a table must hold at a position, worked out from the input alone.

Each record has a bit of its own, so a row's sum says exactly which records it has. Most records
either must be in a row or must not. The guarantee leaves two kinds open, and for those the oracle
holds the counts to account: one that expired before it was merged, and one whose window may have
been dropped while its partition was idle, not yet there, or away.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from window_oracle import Spans

NEVER = -math.inf


class Spec(NamedTuple):
    """A table."""

    by: str | None
    field: str  # "bit", or "twin", which is its negative
    spans: Spans | None = None
    idle: int | None = None
    upsert: bool = False

    @property
    def own(self):
        """Whether its sum is a user's aggregator, and not the built-in."""
        return (self.by, self.field) == ("k", "twin")


@dataclass
class Entry:
    """An offset of the input."""

    kind: str  # "good", "bad", "delete", or "marker" if it holds no record
    horizon: float  # the furthest that idleness can have moved event time before it was written
    record: dict | None = None
    merged_by: set | None = None  # once it has expired, the tables that had merged it by then


class Input:
    def __init__(self, partitions):
        self.entries = [[] for _ in range(partitions)]
        self.lead_when_added = [NEVER] * partitions
        self.loose = set()  # partitions that have been away, and so may hold no window open
        self._lead = self._horizon = NEVER
        self._written_at = 0

    def horizon(self, now):
        return max(self._horizon, self._lead + (now - self._written_at))

    def add_partition(self):
        self.entries.append([])
        self.lead_when_added.append(self._lead)

    def write(self, partition, kind, record, now):
        self._horizon = self.horizon(now)
        self.entries[partition].append(Entry(kind, self._horizon, record))
        if kind == "good":
            self._lead, self._written_at = max(self._lead, record["t"]), now


@dataclass
class Bounds:
    least: float = 0
    most: float = 0

    def count(self, *, surely, maybe=True):
        self.least, self.most = self.least + surely, self.most + maybe

    def __contains__(self, number):
        return self.least <= number <= self.most


@dataclass
class Expected:
    """Rows go by their window's start, or None, and their key. Sets of records are bits."""

    spec: Spec
    required: dict = field(default_factory=lambda: defaultdict(int))
    allowed: dict = field(default_factory=lambda: defaultdict(int))
    good: int = 0
    bad_and_late: int = 0  # at most
    letters: set = field(default_factory=set)  # the partition and offset of each sure reject
    rejected: Bounds = field(default_factory=Bounds)
    late: Bounds = field(default_factory=Bounds)
    missing: Bounds = field(default_factory=Bounds)
    reached: dict = field(default_factory=dict)  # the time that each partition surely has
    watermark: Bounds = field(default_factory=lambda: Bounds(math.inf, math.inf))

    def closes_at(self, start):
        spans = self.spec.spans
        return math.inf if not spans or spans.grace is None else start + spans.size + spans.grace

    def drops_at(self, start):
        spans = self.spec.spans
        return math.inf if not spans or spans.keep is None else self.closes_at(start) + spans.keep

    def _starts(self, record):
        if not (spans := self.spec.spans):
            return [None]
        t = record["t"]
        return [s for s in range(t - spans.size + 1, t + 1) if s % spans.every == 0]

    def add_bad(self, record, place, *, read, greatest):
        """A user's aggregator never sees a late record, and so cannot reject it."""
        closes = self.closes_at(self._starts(record)[0]) if record and self.spec.own else math.inf
        late, doubtful = closes <= greatest.least, closes <= greatest.most
        self.late.count(surely=late and read, maybe=doubtful)
        self.rejected.count(surely=read and not doubtful, maybe=not late)
        self.bad_and_late += doubtful
        if read and not doubtful:
            self.letters.add(place)

    def add(self, record, *, read, greatest, horizon):
        """`read` says whether it surely was. `greatest` bounds the time before it."""
        starts = self._starts(record)
        late = self.closes_at(starts[0]) <= greatest.least
        doubtful = self.closes_at(starts[0]) <= greatest.most or self.drops_at(starts[0]) <= horizon
        self.late.count(surely=late and read, maybe=doubtful)
        self.good |= record["bit"]
        for start in () if late else starts:
            row = start, record.get(self.spec.by)
            self.allowed[row] |= record["bit"]
            if read and not doubtful:
                self.required[row] |= record["bit"]

    def check_row(self, row):
        """Returns its identity and its records."""
        start = row.get("window_start")
        name = start and int(datetime.fromisoformat(start).timestamp()), row.get(self.spec.by)
        bits = (row["bits"] or 0) * (1 if self.spec.field == "bit" else -1)
        assert not bits & ~self.allowed.get(name, 0), f"{row} has a record that it must not"
        assert not self.required.get(name, 0) & ~bits, f"{row} has lost a record"
        assert row["n"] == bits.bit_count(), f"{row} has counted a record twice"
        assert bits or name == (None, None), f"{row} has no records"
        if start and row["final"]:
            assert self.closes_at(name[0]) <= self.watermark.most, f"{row} is final too soon"
        elif start:
            assert self.closes_at(name[0]) > self.watermark.least, f"{row} should be final"
        return name, bits

    def check_reading(self, reading, keys):
        """All of a shard, which has the rows of these keys. Returns the records in its rows."""
        rows = dict(map(self.check_row, reading.rows))
        assert len(rows) == len(reading.rows), "a row is there twice"
        present = absent = 0
        for (start, key), bits in rows.items():
            assert key in keys, f"key {key} is in the wrong shard"
            assert self.drops_at(start) > self.watermark.least, f"window {start} was not dropped"
            present |= bits
        for name, bits in self.allowed.items():
            if name[1] in keys and (name in rows or self.drops_at(name[0]) > self.watermark.most):
                assert name in rows or name not in self.required, f"row {name} is missing"
                absent |= bits & ~rows.get(name, 0)
        assert not absent & present, "a record is in only some of its windows"
        for count in "rejected", "late", "missing":
            assert getattr(reading, count) in getattr(self, count), f"the {count} count is wrong"
        uncounted = reading.missing + reading.late - self.late.least
        assert absent.bit_count() <= uncounted, "a record was left out, and not counted"
        return present


def expect(input, spec, start, position, now, was_read):
    """`was_read` says of an expired entry whether the table surely has it."""
    expected = Expected(spec)
    watermark = expected.watermark
    for partition, entries in enumerate(input.entries):
        first, greatest = start.get(partition, 0), Bounds(NEVER, NEVER)
        end, lead = position.get(partition, first), input.lead_when_added[partition]
        if partition in input.loose:
            lead = input.horizon(now)
        assert first <= end <= len(entries), f"position {position} is outside the log"
        assert all(e.merged_by is not None for e in entries[:first]), "the table starts too late"
        for offset in range(first, end):
            entry = entries[offset]
            read = entry.merged_by is None or was_read(entry)
            expected.missing.count(surely=False, maybe=not read)
            if entry.kind == "bad":
                expected.add_bad(entry.record, (partition, offset), read=read, greatest=greatest)
            elif entry.kind == "good":
                horizon = max(lead, entry.horizon if spec.idle else NEVER)
                expected.add(entry.record, read=read, greatest=greatest, horizon=horizon)
                greatest.most = max(greatest.most, entry.record["t"])
                greatest.least = max(greatest.least, entry.record["t"] if read else NEVER)
        if spec.idle:
            lead = max(lead, entries[end].horizon if end < len(entries) else input.horizon(now))
        watermark.most = min(watermark.most, max(greatest.most, lead))
        expected.reached[partition] = greatest.least
        if partition in position:
            watermark.least = min(watermark.least, greatest.least)
    if input.loose.issuperset(position):
        watermark.least = NEVER
    return expected
