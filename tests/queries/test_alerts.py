"""Rows that come and go: `having` and trailing spans, on real workers in the simulated cluster."""

import contextlib
import json
import random
from collections import defaultdict

import pytest
from session_oracle import Gaps
from session_oracle import brute_force as sessions_of
from test_windows_under_faults import WatchedBrokers
from window_oracle import Spans, brute_force

from streamagg import Position, Session, Topic, Trailing, UnavailableError, UsageError
from streamagg.engine.combining import combine, shards_to_read
from streamagg.job.settings import Settings
from streamagg.tables import result_rows
from streamagg.tables.assembly import assembly, having, trailing
from streamagg.tables.query import window_changes
from streamagg.tables.query.query import Query
from streamagg.tables.snapshot import Snapshot
from streamagg.testing import Driver, replay
from streamagg.testing.simulation.cluster import Cluster
from streamagg.testing.simulation.partitions import Record

SPANS, GAPS = Spans(4, 2, 30, 0), Gaps(3, 30, 0)
KINDS = {
    "plain": {},
    "hopping": {"window": SPANS.window},
    "sessions": {"session": Session("3s", grace="30s", keep="0s")},
    "trailing": {"trailing": Trailing("6s", every="2s")},
}


@pytest.fixture(autouse=True, scope="module")
def few_rows_at_once():
    with pytest.MonkeyPatch.context() as patch:
        for module in assembly, result_rows, window_changes:
            patch.setattr(module, "ROWS_AT_ONCE", 2)
        yield


def rows_of(kind, partitions):
    """With no `having`. Each has a `total` and `all` of its values."""
    if kind == "hopping":
        return brute_force(SPANS, partitions)[0]
    if kind == "sessions":
        return [{c: row[c] for c in row if c != "ids"} for row in sessions_of(GAPS, partitions)[0]]
    records, values = [record for each in partitions for record in each], defaultdict(list)
    for record in records:
        if kind == "plain" or record["t"] // 2 > max(each["t"] for each in records) // 2 - 3:
            values[record["k"]].append(record["x"])
    return [{"k": k, "total": sum(xs), "all": xs} for k, xs in sorted(values.items())]


class World(Cluster):
    def __init__(self, seed):
        choose = random.Random(seed)
        self.kind, self.tested = [*KINDS][seed % 4], seed % 8 != 7
        topic, select = Topic("input"), ["total=sum(x)", "all=collect(x)"]
        test = "total % 3 != 0" if self.tested else None
        topic.table("t", by="k", select=select, time="t", having=test, **KINDS[self.kind])
        settings = Settings(
            shards=choose.randint(1, 2),
            emit_every=0.1,
            least_between_checkpoints=choose.choice([1, 1 << 20]),
            send_every_fetch=True,
            stride=1,
        )
        brokers = WatchedBrokers("input", choose.randint(1, 2), choose)
        brokers.on_rows = self.on_rows
        super().__init__(topic, settings, brokers, 2)
        self.records, self.answered = [[] for _ in brokers.input], 0

    def produce(self):
        partition = self.random.randrange(len(self.records))
        log = self.brokers.input[partition]
        for _ in range(self.random.randint(1, 5)):
            count = sum(map(len, self.records))
            time = count // 2 - self.random.choice([0, 0, 2, 7])
            record = {"t": time, "k": self.random.choice("abcdefg"), "x": count, "id": count}
            self.records[partition].append(record)
            log.append([Record(log.end, json.dumps(record).encode())])

    def expected(self, position, shard=None, *, tested=True):
        rows = rows_of(self.kind, [each[: position[p]] for p, each in enumerate(self.records)])
        table, tested = self.job.table("t"), tested and self.tested
        return [
            row
            for row in rows
            if row["total"] % 3 or not tested
            if shard in (None, *shards_to_read(self.job, table, Query(key=[row["k"]])))
        ]

    def on_rows(self, position, records):
        for row in (json.loads(record.value) for record in records if record.value):
            assert row in self.expected(position) or row["final"]
            assert row["total"] % 3 or not self.tested

    def query(self):
        self.produce()
        if (process := self.random.choice(self.processes)).worker.joined:
            process.spawn(self._query(process, self.random.choice([None, ["k"]])))

    async def _query(self, process, rollup):
        """Merging goes on between its steps. Each shard's part is exact at its own position."""
        table, query = self.job.table("t"), Query(rollup=rollup)
        with contextlib.suppress(UnavailableError):
            shards, deadline = range(self.job.shards), self.scheduler.time + 1
            readings = await process.gatherer.read(shards, "t", query, Position(), deadline)
            for shard, reading in readings.items():
                found = combine(table, query, {shard: reading}).rows
                if rollup is None:
                    assert found == self.expected(reading.position, shard)
                else:
                    values = defaultdict(set)
                    for row in self.expected(reading.position, shard, tested=False):
                        values[row["k"]].update(row["all"])
                    assert {row["k"]: row["total"] for row in found} == {
                        key: sum(each) for key, each in values.items()
                    }
            self.answered += 1

    def results(self):
        logs = self.brokers.topic(self.names.results("t")).partitions
        latest = {record.key: record.value for log in logs for record in log.records}
        rows = map(json.loads, filter(None, latest.values()))
        return sorted(rows, key=lambda row: (row.get("window_start"), row["k"]))

    def run(self):
        self.brokers.faulty = True
        events = ["produce", "query", "restart", "stall"]
        for event in self.random.choices(events, [8, 8, 1, 1], k=30):
            if event in ("produce", "query"):
                getattr(self, event)()
            else:
                getattr(self, event)(self.random.choice(self.processes))
            self.scheduler.run(self.random.expovariate(6))
        self.heal()
        self.settle()
        self.scheduler.run(5)
        answer = self.table("t")
        assert answer.rows == self.results() == self.expected(answer.position)


def simulate(seed):
    with contextlib.closing(World(seed)) as world:
        world.run()
    return world


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(24, 240, 24))]
)
def test_answers_and_the_results_topic_equal_brute_force_under_faults(first):
    assert sum(simulate(seed).answered for seed in range(first, first + 24)) > 50


def no_tombstones(real, self, emissions):
    return (emission for emission in real(self, emissions) if not emission.dropped)


def forget_what_the_span_left(real, self, since):
    return real(self, since._replace(first_kept=self.first_kept()))


def save_nothing(real, self, groups):
    real(self, groups[:0])


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        (having.Having, "filter", no_tombstones),
        (trailing.TrailingAssembly, "_keys_with_news", forget_what_the_span_left),
        pytest.param(Snapshot, "save", save_nothing, marks=pytest.mark.slow),
    ],
)
def test_the_simulator_notices_a_rule_that_is_taken_out(owner, name, broken, monkeypatch):
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: broken(real, *arguments))
    with pytest.raises(AssertionError):
        for seed in range(200):
            simulate(seed)


def alert(**table):
    topic = Topic("requests")
    table = {"trailing": Trailing("5m", every="10s"), "having": "rate > 0.25"} | table
    topic.table("t", by="route", select="rate=count(where=bad) / count()", time="t", **table)
    return topic


def requests(route, good, bad, t=1000):
    return [{"route": route, "bad": number >= good, "t": t} for number in range(good + bad)]


def test_an_alert_fires_and_clears_by_the_clock_and_a_quiet_route_sends_nothing():
    driver = Driver(alert())
    driver.send(requests("/pay", 1, 1) + requests("/home", 9, 1))
    assert (driver.emitted("t"), driver.removed("t")) == ([{"route": "/pay", "rate": 0.5}], [])
    driver.wait("290s")
    assert (len(driver.table("t")), driver.emitted("t"), driver.removed("t")) == (1, [], [])
    driver.wait("20s")
    assert (len(driver.table("t")), driver.emitted("t")) == (0, [])
    assert driver.removed("t") == [{"route": "/pay"}]


def test_a_record_is_late_only_if_the_clock_alone_has_left_it_behind():
    driver = Driver(alert(having=None), partitions=1)
    driver.send(requests("/new", 1, 0, t=1000) + requests("/old", 1, 0, t=100))
    assert ([row["route"] for row in driver.table("t")], driver.table("t").late) == (["/new"], 0)
    driver.wait("1h")
    driver.send(requests("/delayed", 2, 0, t=1001))
    assert (driver.table("t").rows, driver.table("t").late) == ([], 2)


def test_a_trailing_table_holds_only_its_span():
    topic = alert(having=None, trailing="10s")
    driver = Driver(topic, partitions=1, shards=1, workers=1)
    for t in range(0, 400, 10):
        driver.send([{"route": f"{t}/{n}", "t": t} for n in range(5)])
        driver.settle()
    assert len(driver.table("t")) == 5
    assert len(driver._cluster.live()[0].merged("t").state) <= 10


def test_a_trailing_table_with_no_key_has_no_row_without_records():
    topic = Topic("t")
    topic.table("t", select="n=count()", time="t", trailing="1m")
    assert replay(topic, [])["t"].rows == []
    assert replay(topic, [{"t": t} for t in (1000, 1004, 1005, 1060)])["t"].rows == [{"n": 2}]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"trailing": Trailing("5m", every="2m")}, "a whole number of steps"),
        ({"trailing": "1mo"}, "give days"),
        ({"trailing": "7ms"}, "with --every"),
        ({"window": "1m"}, "--window or --trailing, not both"),
    ],
)
def test_a_wrong_span_says_why(table, message):
    with pytest.raises(UsageError, match=message):
        alert(**table)
