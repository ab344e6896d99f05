"""Prometheus metrics. A worker tells only of its own shards, so sums over workers are right."""

import contextlib
from collections.abc import Iterable, Sequence

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.process_collector import ProcessCollector
from prometheus_client.registry import Collector

from streamagg.engine.reading import Reading
from streamagg.errors import UnavailableError
from streamagg.job.position import Position
from streamagg.web.server.source import end_of
from streamagg.worker.source import Source

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Metrics(Collector):
    def __init__(self) -> None:
        self._families: list[Metric] = []
        topic, table = ["topic"], ["topic", "table"]
        shard, part = [*topic, "shard"], [*table, "shard"]
        gauge, counter = self._gauge, self._counter
        self.records = counter("records", "Records that this worker has read.", topic)
        self.repairs = counter("repairs", "Times that it went back or ahead to a frontier.", topic)
        self.full = gauge("memory_full", "1 while --memory keeps it from taking input.", topic)
        self.rejected = counter("rejected", "Records that a table has rejected.", table)
        self.late = counter("late", "Records that came too late for their windows.", table)
        self.missing = counter("missing", "Offsets deleted before they were read.", table)
        self.stopped = gauge("stopped", "1 if the table has stopped in the shard.", part)
        self.causes = gauge("stopped_info", "Why it has, and what to do.", [*part, "cause"])
        self.nulls = counter("failed_results", "Calls of a result that raised.", [*table, "column"])
        self.lag = gauge("lag_offsets", "Committed offsets past the shard's position.", part)
        self.rows = gauge("rows", "Rows, or panes' rows, in the shard.", part)
        self.state = gauge("state_bytes", "Memory that the shard's states take.", part)
        self.age = gauge("checkpoint_age_seconds", "Since a checkpoint or a restore.", shard)
        self.unstored = gauge("checkpoint_behind_bytes", "Partials since the checkpoint.", shard)
        self.subscribers = gauge("subscribers", "Open streams of changes.", [])

    def _gauge(self, name: str, meaning: str, labels: list[str]) -> GaugeMetricFamily:
        family = GaugeMetricFamily(f"streamagg_{name}", meaning, None, labels)
        self._families.append(family)
        return family

    def _counter(self, name: str, meaning: str, labels: list[str]) -> CounterMetricFamily:
        family = CounterMetricFamily(f"streamagg_{name}", meaning, None, labels)
        self._families.append(family)
        return family

    def collect(self) -> Iterable[Metric]:
        return [*self._families, *ProcessCollector(registry=None).collect()]

    async def add(self, source: Source) -> None:
        topic, stats = source.topic.name, source.stats()
        self.records.add_metric([topic], stats.records)
        self.repairs.add_metric([topic], stats.repairs)
        self.full.add_metric([topic], stats.memory_full)
        for name, table in source.topic.tables.items():
            for column, count in (table.failed_results or {}).copy().items():
                self.nulls.add_metric([topic, name, column], count)
        end = await end_of(source) if stats.shards else None
        for shard, stored in stats.shards.items():
            if stored:
                self.age.add_metric([topic, str(shard)], stored.age)
                self.unstored.add_metric([topic, str(shard)], stored.bytes_since)
            with contextlib.suppress(UnavailableError):  # it has just moved
                job = await source.job()
                for table in job.tables.values():
                    if shard in job.shards_of(table):
                        reading = await source.read(shard, table.name, "counts", Position(), 0)
                        self._add_part([topic, table.name], shard, reading, end)

    def _add_part(
        self, table: list[str], shard: int, reading: Reading, end: Position | None
    ) -> None:
        part = [*table, str(shard)]
        self.rows.add_metric(part, reading.row_count)
        self.state.add_metric(part, reading.state_bytes)
        self.stopped.add_metric(part, bool(reading.stopped))
        if reading.stopped:
            self.causes.add_metric([*part, reading.stopped], 1)
        if end is not None:
            self.lag.add_metric(part, reading.position.distance_to(end))
        if shard == 0:  # every shard has the same counts
            self.rejected.add_metric(table, reading.rejected)
            self.late.add_metric(table, reading.late)
            self.missing.add_metric(table, reading.missing)


async def exposition(sources: Sequence[Source], subscribers: int) -> bytes:
    metrics = _Metrics()
    metrics.subscribers.add_metric([], subscribers)
    for source in sources:
        await metrics.add(source)
    return generate_latest(metrics)
