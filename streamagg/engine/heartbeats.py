"""Telling the shards which partitions have nothing to read, for the tables with an `idle`."""

from collections.abc import Mapping
from typing import NamedTuple

from streamagg.engine.messages import Heartbeat, Report
from streamagg.expressions.times import MIN_TIME
from streamagg.job.job import Job


class Asked(NamedTuple):
    """When a fetch was sent, and what the worker had heard by then."""

    number: int  # which orders fetches, as the wall clock may not
    time: int
    reports: Mapping[int, Report]


class _Sighting(NamedTuple):
    end: int
    asked: Asked
    answered: int


class Heartbeats:
    def __init__(self, job: Job) -> None:
        self._tables: dict[int, list[str]] = {}  # by shard
        for id, table in job.folded.items():
            if table.windowing and table.windowing.idle is not None:
                for shard in job.shards_of(table):
                    self._tables.setdefault(shard, []).append(id)
        self._sightings: dict[int, _Sighting] = {}

    @property
    def due(self) -> bool:
        return bool(self._sightings)

    def note(self, partition: int, end: int, asked: Asked, answered: int) -> None:
        """A fetch found that the partition ends there."""
        if self._tables:
            self._sightings[partition] = _Sighting(end, asked, answered)

    def take(self) -> dict[int, Heartbeat]:
        """One for each shard, of all that was noted since the last."""
        sightings, self._sightings = self._sightings, {}
        if not sightings:
            return {}
        ends = {partition: each.end for partition, each in sightings.items()}
        first = min((each.asked for each in sightings.values()), key=lambda asked: asked.number)
        asked = min(each.asked.time for each in sightings.values())
        answered = max(each.answered for each in sightings.values())
        return {
            shard: Heartbeat(asked, answered, ends, _leads(first.reports.get(shard), ids))
            for shard, ids in self._tables.items()
        }


def _leads(report: Report | None, tables: list[str]) -> dict[str, int]:
    """A shard may keep all that is said of a table that takes no partials, so nothing is."""
    stopped = (report.stopped if report else None) or {}
    deaf = {id for id, each in stopped.items() if each.partitions is None}
    return {id: _lead(report, id) for id in tables if id not in deaf}


def _lead(report: Report | None, table: str) -> int:
    frontiers = report.frontiers.get(table, {}).values() if report else ()
    return max((each.time for each in frontiers if each.time is not None), default=MIN_TIME)
