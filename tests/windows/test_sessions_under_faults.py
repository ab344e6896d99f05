"""Sessions on real workers in the simulated cluster: answers, emitted rows and tombstones."""

import contextlib
import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from session_oracle import Gaps, brute_force, identity
from test_sessions import gaps, logs
from test_windows_under_faults import WatchedBrokers

from streamagg.engine.combining import combine, shards_to_read
from streamagg.job.settings import Settings
from streamagg.tables.assembly import assembly
from streamagg.tables.assembly.session import SessionAssembly
from streamagg.tables.query.picking import Picker
from streamagg.tables.query.query import Query
from streamagg.tables.sessions import SessionState
from streamagg.testing.simulation.cluster import Cluster
from streamagg.testing.simulation.partitions import Record
from streamagg.worker.combiner import emitting


@pytest.fixture(autouse=True, scope="module")
def few_rows_at_once():
    """So that merging goes on in the middle of a round."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assembly, "ROWS_AT_ONCE", 2)
        yield


class World(Cluster):
    def __init__(self, gaps, partitions, choose):
        self.gaps, self.final_only = gaps, gaps.grace is not None and choose.random() < 0.3
        settings = Settings(
            shards=choose.randint(1, 2),
            emit_every=0.1,
            emit_final=self.final_only,
            least_between_checkpoints=choose.choice([1, 1 << 20]),
        )
        brokers = WatchedBrokers("input", partitions, choose)
        brokers.on_rows = self.on_rows
        super().__init__(gaps.topic("input"), settings, brokers, 2)
        self.records, self.sent_as_final = [[] for _ in range(partitions)], {}

    def write(self, partition, records):
        log = self.brokers.input[partition]
        for record in records:
            self.records[partition].append(record)
            log.append([Record(log.end, json.dumps(record).encode())])

    def expected(self, position, **changes):
        records = [each[: position[p]] for p, each in enumerate(self.records)]
        return brute_force(self.gaps._replace(**changes), records)

    def on_rows(self, position, records):
        exact, _ = self.expected(position, keep=None)
        for row in (json.loads(record.value) for record in records if record.value):
            assert row in exact
            assert row["final"] or not self.final_only
            if row["final"]:
                self.sent_as_final[identity(row)] = row

    def look(self):
        """Each shard has the rows of its keys at its position, and no others."""
        table = self.job.table("t")
        for shard, combiner in self.live().items():
            answer = combine(table, Query(), {shard: combiner.read("t", Query())})
            rows, late = self.expected(answer.position)
            ours = [
                r for r in rows if shard in shards_to_read(self.job, table, Query(key=[r["k"]]))
            ]
            assert (answer.rows, answer.late) == (ours, late)

    def results(self):
        logs = self.brokers.topic(self.names.results("t")).partitions
        latest = {record.key: record.value for log in logs for record in log.records}
        return sorted(map(json.loads, filter(None, latest.values())), key=identity)

    def converge(self):
        self.heal()
        self.settle()
        self.scheduler.run(5)
        answer = self.table("t")
        assert (answer.rows, answer.late) == brute_force(self.gaps, self.records)
        assert self.results() == [row for row in answer if row["final"] or not self.final_only]
        ever, _ = self.expected(answer.position, keep=None)
        finals = [row for _, row in sorted(self.sent_as_final.items())]
        assert finals == [row for row in ever if row["final"]]


@settings(max_examples=30)
@given(gaps(), logs(), st.integers(), st.data())
def test_rows_and_the_results_topic_equal_brute_force_in_any_order_cut_and_crash(
    gaps, partitions, seed, data
):
    with contextlib.closing(World(gaps, len(partitions), random.Random(seed))) as world:
        while behind := [p for p, each in enumerate(partitions) if each != world.records[p]]:
            start = len(world.records[partition := data.draw(st.sampled_from(behind))])
            world.write(partition, partitions[partition][start:][: data.draw(st.integers(1, 9))])
            world.scheduler.run(data.draw(st.sampled_from([0.3, 0.05, 0])))
            world.look()
            if crashing := data.draw(st.sampled_from([None, None, *world.processes])):
                world.restart(crashing)
        world.converge()


def simulate(seed):
    """Requests are delayed, failed and logged late. Workers crash and stall as they write."""
    choose = random.Random(seed)
    grace = choose.choice([None, 0, 6, 12])
    gaps = Gaps(choose.randint(2, 5), grace, None if grace is None else choose.choice([None, 0, 4]))
    with contextlib.closing(World(gaps, choose.randint(1, 2), choose)) as world:
        world.brokers.faulty = True
        for event in choose.choices(
            ["produce", "restart", "stall", "compact"], [15, 1, 2, 1], k=30
        ):
            if event == "produce":
                partition = choose.randrange(len(world.records))
                for _ in range(choose.randint(1, 3)):
                    count = sum(map(len, world.records))
                    time = count - choose.choice([0, 0, 2, 4, 6, 9, 14])
                    record = {"t": time, "k": choose.choice("aabc"), "x": count, "id": count}
                    world.write(partition, [record])
            elif event == "compact":
                topic = world.brokers.topics.get(world.names.results("t"))
                for log in topic.partitions if topic else ():
                    log.compact()
            else:
                getattr(world, event)(choose.choice(world.processes))
            world.scheduler.run(choose.expovariate(6))
            world.look()
        world.converge()


@pytest.mark.parametrize(
    "seed", [*range(20), *(pytest.param(n, marks=pytest.mark.slow) for n in range(20, 300))]
)
def test_sessions_equal_brute_force_under_faults(seed):
    simulate(seed)


def send_no_tombstones(real, self, groups, belong):
    return (emission for emission in real(self, groups, belong) if not emission.dropped)


def sweep_nothing(real, self):
    return real(self).take(slice(0))


def checkpoint_removed_rows(real, self):
    return np.arange(len(self))


def answer_without_a_row(real, self):
    return real(self).take(slice(1, None))


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        (SessionAssembly, "_emit", send_no_tombstones),
        (Picker, "result", answer_without_a_row),
        (SessionState, "groups", checkpoint_removed_rows),
        pytest.param(emitting._Sweep, "stale_keys", sweep_nothing, marks=pytest.mark.slow),
    ],
)
def test_the_simulator_notices_a_rule_that_is_taken_out(owner, name, broken, monkeypatch):
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: broken(real, *arguments))
    with pytest.raises(AssertionError):
        for seed in range(100):
            simulate(seed)
