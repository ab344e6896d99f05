"""One seed's run: faults for a while, with every step checked, and then a calm in which all must
converge. Each seed draws its own few kinds of fault, so that the rare ones get room to interact.
"""

import contextlib
import dataclasses
import functools
import json
import random

from simulation.checks import KEYS, CheckedBrokers, Checks, identify
from simulation.jobs import FlakyRegistry, random_spec, topic_of
from simulation.oracle import Input
from streamagg.engine.processor import LostRangeError
from streamagg.errors import UnavailableError
from streamagg.job.job import UnknownTableError
from streamagg.job.position import BehindError, Position
from streamagg.job.settings import Settings
from streamagg.tables.query.query import Query
from streamagg.testing.simulation.cluster import Cluster
from streamagg.testing.simulation.partitions import Partition, Record
from streamagg.testing.simulation.process import Process
from streamagg.worker.control import ChangedJobError, LostDefinitionError

FAULTS = [
    "add_partition",
    "expire",
    "change_tables",
    "reset",
    "lose_checkpoint",
    "compact",
    "throttle",
]
EVENTS = 14
CLOCK_RATE = 4  # the wall clock runs ahead of the loops' clocks, so that idleness comes soon
PATIENCE = 90  # seconds after the last fault


class World(Cluster):
    reads = {}  # noqa: RUF012 (the arguments of its `Topic`, unless it is the one called "input")
    checks_type = Checks
    workers, standbys = 2, 0

    def __init__(self, seed):
        choose = random.Random(seed)
        partitions = choose.randint(1, 2)
        self.random_spec = functools.partial(
            random_spec,
            choose,
            windowed=choose.random() < 0.5,
            keep=choose.choice([None, 0, 0, 2]),
            idle=choose.choice([None, 2]),
        )
        brokers = CheckedBrokers("input", partitions, choose)
        settings = Settings(
            shards=choose.choice([1, 1, 2]),
            emit_every=0.4,
            emit_final=choose.random() < 0.3,
            allow_missing=choose.random() < 0.2,
            drop_tables=("first", "second"),
            chunk_bytes=choose.choice([None, None, 200]),
            least_between_checkpoints=choose.choice([1, 600, 1 << 20]),
            cores=choose.choice([1, 2, 3]),
        )
        self.specs = {"first": self.random_spec()}
        self.registry = FlakyRegistry(brokers) if choose.random() < 0.15 else None
        self.input, self.values = Input(partitions), {}
        self.records = self.event_time = 0
        self.changed = False  # whether any worker may find that its job is not what it was
        self.ends_when_added = {}  # by table
        self.seen, self.answered = {}, {}  # of the one client: as it tells workers; its positions
        self.faults, self._ambushed = choose.sample(FAULTS, 3), False
        self.brokers = brokers
        self.prepare_input(choose)
        settings = dataclasses.replace(settings, standbys=self.standbys)
        super().__init__(topic_of(self.specs, **self.reads), settings, brokers, self.workers)
        self.checks = brokers.checks = self.checks_type(self)

    def prepare_input(self, choose):
        """Before any worker starts."""

    def _new_process(self):
        topic = topic_of(self.specs, self.registry, **self.reads)
        process = Process(self, next(self._urls), topic, self.settings)
        process.specs, process.settings, process.jobs = self.specs, self.settings, {}
        return process

    def now(self):
        return round(self.scheduler.time * CLOCK_RATE * 1e6)

    def on_warning(self, subject, message):
        """While the input lasts, a needless rebuild shows in no answer."""
        super().on_warning(subject, message)
        if "lost its checkpoint" in message and not self.checks.damaged | self.checks.retired:
            self.scheduler.fail(AssertionError("a checkpoint that is there was called lost"))

    def on_exit(self, process, error):
        """Do as an operator would, if the error is one that the worker had cause for."""
        if isinstance(error, LostRangeError):
            self.check_lost(process, error)
            self.settings = dataclasses.replace(self.settings, allow_missing=True)
        elif self.changed and "Add the rest" in str(error):  # a stalled worker made the topic
            self.brokers.topic(str(error).split("'")[1]).partitions.append(Partition())
        elif not (self.changed and isinstance(error, ChangedJobError | LostDefinitionError)):
            self.scheduler.fail(error)
        self.restart(process)

    def check_lost(self, process, error):
        job = process.worker.joined
        name, offset = job.tables[error.table].name, error.offsets[0]
        (partition,) = self.indexed(job, job.inputs.roster.position({error.partition: 0}))
        merged_by = self.input.entries[partition][offset].merged_by
        assert merged_by is not None, "a record that is still there was called lost"
        if job.id not in self.checks.retired | self.checks.damaged:
            assert identify(job, name) not in merged_by, "a record that was merged was called lost"
            if job.definition.tables[name].since > 1 and partition not in self.input.loose:
                ends = self.ends_when_added.get((name, process.specs[name]), {})
                assert offset >= ends.get(partition, 0), "an added table stopped the job"

    # Input

    def note(self, job):
        """A worker of this job has written something."""

    def indexed(self, job, position):
        """A job's position, by the oracle's partitions."""
        return position

    def sources(self, headers, row):
        """The partitions that a dead letter may be from."""
        return [int(headers["partition"].to_list()[row])]

    def present(self):
        return range(len(self.brokers.input))

    async def awaited(self, process, end):
        return end

    def write(self, partition, kind, record=None, key=None):
        log, value = self.brokers.input[partition], record and json.dumps(record).encode()
        if value and self.registry:
            value = b"\0" + (1 + self.records // 3).to_bytes(4) + value
        self.input.write(partition, kind, record, self.now() / 1e6)
        self.values[partition, log.end] = value
        log.append([Record(log.end, value, key, committed=kind != "marker")])

    def produce(self):
        choose = self.random
        for _ in range(choose.randint(1, 5)):
            partition, bit = choose.choice(self.present()), 1 << self.records
            self.event_time += choose.choice([0, 1, 1, 2])
            record = {by: choose.choice(keys) for by, keys in KEYS.items()}
            record |= {"t": 100 + self.event_time - choose.choice([0, 0, 0, 1, 4])}
            if self.records > 60 or (luck := choose.random()) < 0.05:
                self.write(partition, "marker")
            elif luck < 0.15:
                unreadable = record | {"bit": "text", "twin": "text"}
                self.write(partition, "bad", choose.choice([unreadable, None]))
            else:
                self.write(partition, "good", record | {"bit": bit, "twin": -bit})
                self.records += 1

    def query(self):
        process, end = self.random.choice(self.processes), self.end()
        if process.alive and process.worker.joined:
            process.spawn(self._query(process, self.random.choice([*process.specs]), end))

    async def _query(self, process, name, end):
        job, deadline = process.worker.joined, self.scheduler.time + 1
        with contextlib.suppress(UnavailableError, BehindError, UnknownTableError):
            shards, end = job.shards_of(job.table(name)), await self.awaited(process, end)
            seen, before = self.seen.setdefault(job.id, {}), dict(self.answered)
            shown = {shard: seen[shard] for shard in shards if shard in seen}
            await process.gatherer.catch_up(name, shown, deadline)
            wanted = self.random.choice([end, Position()])
            readings = await process.gatherer.read(shards, name, Query(), wanted, deadline)
            for shard in shards:
                assert readings[shard].position.covers(wanted)
                seen[shard] = max(process.gatherer.seen[shard], seen.get(shard, 0))
                self.checks.answer(process, name, shard, readings[shard], before)

    def end(self):
        return Position({p: self.brokers.input[p].end for p in self.present()})

    # Faults

    def restart_one(self):
        self.restart(self.random.choice(self.processes))

    def stall_one(self):
        """Often just as it is about to write, which is when a stall can do most harm."""
        self._ambushed = self.random.random() < 0.7
        for _ in range(10):
            if self._ambushed:
                self.scheduler.run(0.05)
        if not any(process.loop.stalled for process in self.processes):
            self.stall(self.random.choice(self.processes))
        self._ambushed = False

    def before_write(self, process):
        if job := process.worker.joined:
            process.jobs[job] = None
        if self._ambushed and self.random.random() < 0.3:
            self._ambushed = False
            self.stall(process)
        else:
            super().before_write(process)

    def add_partition(self):
        if len(self.brokers.input) < 3:
            self.input.add_partition()
            self.brokers.input.append(Partition())
            self.scheduler.after(self.random.uniform(0, 2), self.rebalance)

    def expire(self):
        """Mostly what has been merged, as retention does."""
        if not self.present():
            return
        partition = self.random.choice(self.present())
        log, careful = self.brokers.input[partition], self.random.random() < 0.7
        for offset in range(log.start, self.random.randint(0, log.end + 2)):
            merged_by = self.checks.merged_by(partition, offset)
            if offset < log.end and (merged_by or not careful):
                self.input.entries[partition][offset].merged_by = merged_by
                log.trim(offset + 1)

    def change_tables(self):
        """One worker is started with a table more, a table less, or a different one."""
        name, self.changed = self.random.choice(["first", "second"]), True
        spec = self.random_spec()
        self.ends_when_added.setdefault((name, spec), self.end())
        self.specs = {**self.specs, name: spec}
        if name == "first" and self.random.random() < 0.3:
            self.specs.pop("second", None)
        if self.random.random() < 0.5:
            self.stall_one()
        self.restart_one()

    def reset(self):
        """The group must be empty, so whatever is not stalled has been stopped."""
        self.produce()
        self.stall_one()
        self.changed, self.checks.retired = True, set(self.checks.jobs)
        for topic in self.brokers.topics.keys() - self.brokers.ids.keys():
            self.brokers.delete_topic(None, topic)
        self.specs = {"first": self.random_spec()}
        self.ends_when_added.setdefault(("first", self.specs["first"]), self.end())
        for process in self.processes:
            if not process.loop.stalled:
                self.restart(process)

    def lose_checkpoint(self):
        if topic := self.brokers.topics.get(self.names.checkpoints):
            log = self.random.choice(topic.partitions)
            log.trim(log.end)
            self.lose_state()
            self.restart_one()

    def lose_state(self):
        self.checks.damaged |= self.checks.jobs

    def throttle(self):
        """What a stalled worker has yet to say of the partition is out of date when it wakes."""
        self.scheduler.run(self.random.choice([0, 1]))
        self.stall_one()
        if self.present():
            self.brokers.throttled = self.brokers.input[self.random.choice(self.present())]
        self.produce()
        self.produce()

    def compact(self):
        for partitions, config in self.brokers.topics.values():
            for log in partitions if config.get("cleanup.policy") == "compact" else ():
                log.compact()

    # Running

    def run(self):
        self.brokers.faulty = self.random.random() < 0.85
        events = {self.produce: 9, self.query: 1, self.restart_one: 1, self.stall_one: 1.5}
        events |= {getattr(self, fault): 1.3 for fault in self.faults}
        for event in self.random.choices([*events], [*events.values()], k=EVENTS):
            event()
            self.scheduler.run(self.random.choice([0, 0.02, 0.2, 0.6]))
            self.checks.look()
        self.converge()
        if self.random.random() < 0.3:  # what is stored must be as good as what is in memory
            for process in self.processes:
                self.restart(process)
            self.converge()

    def converge(self):
        """One partition goes on getting tombstones, which must not keep it from being idle."""
        self.heal()
        end, deadline = self.end(), self.scheduler.time + PATIENCE
        while self.scheduler.time < deadline:
            for process in self.processes:
                if process.specs is not self.specs or self.has_lost_a_table(process):
                    self.restart(process)
            if any(spec.idle for spec in self.specs.values()) and sum(end.values()) % 4 == 0:
                self.write(self.present()[0], "bad")
            self.scheduler.run(0.4)
            self.checks.look()
            if not (unfinished := self.unfinished(end)):
                return
        raise AssertionError(f"{unfinished}. The last warning was: {self.last_warning}")

    @staticmethod
    def has_lost_a_table(process):
        """To a worker with other tables, which joined later."""
        job = process.worker.joined
        return job and len(job.tables) < len(process.specs) and not job.definition.dropping

    def unfinished(self, end):
        live = self.live()
        jobs = [process.worker.joined for process in self.processes]
        if len(live) < self.job.shards or not all(jobs):
            return "a shard has no live owner"
        if any(job.paused & job.tables.keys() for job in jobs):
            return "a table that every worker has is paused"
        if any(
            combiner.job.definition.tables != jobs[0].definition.tables
            for combiner in live.values()
        ):
            return "a shard has yet to take the job's tables"
        if any(
            job.id in self.checks.retired or job.definition != jobs[0].definition for job in jobs
        ):
            return "a worker has not noticed that its job is gone"
        for shard, combiner in live.items():
            for name, position in combiner.positions().items():
                if not self.indexed(jobs[0], position).covers(end):
                    return f"shard {shard} of table {name!r} is at {position}, and not at {end}"
                reading = combiner.read(name, Query())
                if unfinished := self.checks.unfinished(self.processes[0], name, shard, reading):
                    return unfinished
        return None
