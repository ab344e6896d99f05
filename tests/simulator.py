"""Runs the real processor and combiner under faults, with logs, network and time from a seed.

    python tests/simulator.py 100000      seeds 0 to 99999
    python tests/simulator.py 1 4711      one seed, 4711

A worker's tasks are generators that yield wherever the real ones await, so a crash or a stall can
fall between any two steps. Every merge and restore is checked against a plain fold. Then the
faults stop, and every shard must reach the end of the input.
"""

import json
import random
import sys
from collections import Counter

import numpy as np

from streamagg import Topic
from streamagg.columns.column import Column
from streamagg.engine import chunks
from streamagg.engine.checkpoints import Furthest, TrimPoint
from streamagg.engine.combiner import Combiner
from streamagg.engine.job import Job, define, revise
from streamagg.engine.messages import Frontier, Slice
from streamagg.engine.processor import LostRangeError, Processor
from streamagg.formats.records import Records
from streamagg.tables.query import Query

MESSAGE_LIMIT = 250
KEYS = ["a", "b", "c", "d"]
FAULTY_STEPS = 120
ROUNDS_TO_CONVERGE = 400

# Each record has a bit of its own, so a sum says exactly which records were counted.
FIRST, LATER = Topic("input"), Topic("input")
FIRST.table("keyed", by="key", select="bits=sum(bit)")
LATER.tables = dict(FIRST.tables)
LATER.table("added", select="bits=sum(bit)")


class Log:
    def __init__(self):
        self.start, self.messages = 0, []

    @property
    def end(self):
        return len(self.messages)

    def append(self, message):
        assert message is None or len(message) <= MESSAGE_LIMIT, "a message is over the limit"
        self.messages.append(message)
        return self.end - 1

    def trim(self, before):
        self.start = max(self.start, before)


class Worker:
    def __init__(self, world):
        self.world, self.job, self.random = world, world.job, world.random
        self.stalled = False
        self.partitions, self.combiners = [], {}
        self.tasks = {"processor": self.process()}

    def step(self, task=None):
        next(self.tasks[task or self.random.choice(list(self.tasks))])

    def take_assignment(self):
        self.partitions, shards = self.world.assignment_of(self)
        for shard in range(self.job.shards):
            if shard not in shards and (shard, "follow") in self.tasks:
                del self.tasks[shard, "follow"], self.tasks[shard, "checkpoint"]
                self.combiners.pop(shard, None)
            elif shard in shards and (shard, "follow") not in self.tasks:
                self.tasks[shard, "follow"] = self.follow(shard)
                self.tasks[shard, "checkpoint"] = self.checkpoint(shard)

    def send(self, log, payload, place=0, *, may_lose):
        """Yields between chunks, and returns their offsets."""
        offsets = []
        for chunk in chunks.split(payload, self.random.randbytes(16), place, MESSAGE_LIMIT - 40):
            lost = may_lose and self.world.unlucky(0.04)
            offsets.append(log.append(None if lost else chunk))
            if self.world.unlucky(0.5 if lost else 0.05):
                self.world.delayed.append((log, chunk))
            if self.world.unlucky(0.4):
                yield
        return offsets

    def process(self):
        world, processor = self.world, Processor(self.job)
        while True:
            for report in world.reports.values():
                if not world.unlucky(0.3):
                    processor.hear(report)
            processor.assign(self.partitions)
            for partition, offset in processor.wanted().items():
                if offset < (earliest := world.input[partition].start):
                    processor.skip(partition, earliest, allowed=world.retention == "allowed")
                elif slice := world.fetch(partition, offset):
                    processor.feed(partition, slice)
            if not world.unlucky(0.3):
                for send in processor.flush():
                    offsets = yield from self.send(
                        world.partials[send.shard], send.payload, may_lose=True
                    )
                    processor.sent(send, offsets[-1])
            yield

    def read_checkpoints(self, shard, add, end):
        """Returns False if trimming overtakes it."""
        log = self.world.checkpoints[shard]
        for offset in range(log.start, end):
            if offset < log.start:
                return False
            add(offset, log.messages[offset])
            if self.world.unlucky(0.1):
                yield
        return True

    def follow(self, shard):
        world, log = self.world, self.world.partials[shard]
        while True:
            first, furthest = log.start, Furthest()
            if not (
                yield from self.read_checkpoints(shard, furthest.add, world.checkpoints[shard].end)
            ):
                continue
            combiner = self.combiners[shard] = Combiner(self.job, shard, furthest.checkpoint)
            assert combiner.place >= first, "partials were trimmed that no checkpoint covers"
            checked = None
            while combiner.place >= log.start:
                for offset in range(combiner.place, log.end):
                    combiner.receive(offset, log.messages[offset])
                    if world.unlucky(0.1):
                        break
                report = combiner.report()
                if report.frontiers != checked:
                    world.check(combiner)
                    checked = report.frontiers
                if not world.unlucky(0.3):
                    world.reports[shard] = report  # as compaction does, it keeps only the last
                yield
            del self.combiners[shard]

    def checkpoint(self, shard):
        world, log, place = self.world, self.world.checkpoints[shard], 0
        while True:
            yield
            combiner = self.combiners.get(shard)
            if not combiner or combiner.place == place or not world.unlucky(0.6):
                continue
            place = combiner.place
            offsets = yield from self.send(log, combiner.checkpoint(), place, may_lose=False)
            keep = TrimPoint(place, offsets[0])
            while not (yield from self.read_checkpoints(shard, keep.add, offsets[0])):
                pass
            for trimmed, before in (log, keep.offset), (world.partials[shard], place):
                if world.unlucky(0.3):
                    yield
                trimmed.trim(before)
            world.check_checkpoints(shard)


class World:
    def __init__(self, seed):
        self.random = choose = random.Random(seed)
        shards, partitions = choose.randint(1, 2), choose.randint(1, 2)
        # "safe" removes only what has been merged. The others remove anything.
        self.retention = choose.choice(["none", "none", "safe", "allowed", "forbidden"])
        self.job = Job(FIRST, define(FIRST, shards, dict.fromkeys(range(partitions), 0)))
        self.input = [Log() for _ in range(partitions)]
        self.partials = [Log() for _ in range(shards)]
        self.checkpoints = [Log() for _ in range(shards)]
        self.reports, self.delayed, self.bits = {}, [], 0
        self.faulty = True
        self.workers = [Worker(self) for _ in range(2)]
        self.rebalance()

    def unlucky(self, chance):
        return self.faulty and self.random.random() < chance

    # The input. A message is a record, or None for an offset that holds none.

    def produce(self):
        log = self.random.choice(self.input)
        for _ in range(self.random.randint(1, 4)):
            record = {"key": self.random.choice(KEYS), "bit": 1 << self.bits}
            if self.random.random() < 0.1:
                record["bit"] = "unreadable"
            log.messages.append(None if self.bits > 52 or self.random.random() < 0.1 else record)
            self.bits += 1

    def fetch(self, partition, offset):
        messages = self.input[partition].messages
        end = min(len(messages), offset + self.random.randint(1, 8))
        if end <= offset:
            return None
        start = max(0, offset - self.random.randint(0, 2))  # a batch may begin before the offset
        offsets = [at for at in range(start, end) if messages[at]]
        values = Column.of([json.dumps(messages[at]).encode() for at in offsets])
        nothing = np.full(len(offsets), -1)
        records = Records(Column.blank(len(offsets)), values, nothing, np.array(offsets, np.int64))
        return Slice(start, Frontier(end), records)

    # Faults

    def rebalance(self):
        """Stalled workers lose their work, and do not know it."""
        awake = [worker for worker in self.workers if not worker.stalled] or self.workers
        self.partition_owners = [self.random.choice(awake) for _ in self.input]
        self.shard_owners = [self.random.choice(awake) for _ in self.partials]

    def assignment_of(self, worker):
        owners = self.partition_owners, self.shard_owners
        return [[i for i, owner in enumerate(each) if owner is worker] for each in owners]

    def crash(self):
        self.workers[self.random.randrange(len(self.workers))] = Worker(self)
        self.rebalance()

    def stall_or_wake(self):
        worker = self.random.choice(self.workers)
        worker.stalled = not worker.stalled
        self.rebalance()

    def deliver_late(self):
        if self.delayed:
            log, chunk = self.delayed.pop(self.random.randrange(len(self.delayed)))
            log.append(chunk)

    def expire(self):
        partition = self.random.randrange(len(self.input))
        log = self.input[partition]
        if self.retention == "safe" and len(self.reports) == self.job.shards:
            known = [f for report in self.reports.values() for f in report.frontiers.values()]
            log.trim(min(each.get(partition, Frontier(0)).offset for each in known))
        elif self.retention in ("allowed", "forbidden"):
            log.trim(self.random.randint(0, log.end))

    def change_job(self):
        if self.random.random() < 0.5 and len(self.input) < 3:
            self.input.append(Log())
        elif self.retention != "safe":
            self.job = Job(LATER, revise(self.job.definition, LATER, None, ()))
        self.crash()

    def run(self):
        faults = [self.crash, self.stall_or_wake, self.deliver_late, self.expire, self.change_job]
        events = [None, self.produce, *faults]
        for event in self.random.choices(events, [100, 12, 2, 5, 4, 2, 0.5], k=FAULTY_STEPS):
            if event:
                event()
            elif not (worker := self.random.choice(self.workers)).stalled:
                if not self.unlucky(0.6):
                    worker.take_assignment()
                worker.step()
        self.converge()

    def converge(self):
        self.faulty = False
        self.workers = [w if w.job is self.job else Worker(self) for w in self.workers]
        for worker in self.workers:
            worker.stalled = False
        if not {*self.partition_owners, *self.shard_owners} <= {*self.workers}:
            self.rebalance()
        ends = {partition: log.end for partition, log in enumerate(self.input) if log.end}
        for _ in range(ROUNDS_TO_CONVERGE):
            for worker in self.workers:
                worker.take_assignment()
                for task in worker.tasks:
                    worker.step(task)
            live = [owner.combiners.get(shard) for shard, owner in enumerate(self.shard_owners)]
            if all(live) and all(p.covers(ends) for c in live for p in c.positions().values()):
                return self.check_whole(live)
        raise AssertionError("the tables did not reach the end of the input")

    # Checks

    def records_up_to(self, position):
        return [
            (offset < log.start, record)
            for partition, log in enumerate(self.input)
            for offset, record in enumerate(log.messages[: position.get(partition, 0)])
            if record
        ]

    def check(self, combiner):
        """Each row holds exactly its records up to the position, but for those declared missing."""
        for name in combiner.positions():
            reading = combiner.read(name, Query())
            records = self.records_up_to(reading.position)
            assert not reading.missing or self.retention == "allowed"
            assert reading.missing <= sum(log.start for log in self.input)
            absent = sum(record["bit"] == "unreadable" for _, record in records) - reading.rejected
            assert absent >= 0, "a record was rejected twice"
            for row in reading.rows:
                bits = row["bits"] or 0
                for expired, record in records:
                    if record["bit"] != "unreadable" and row.get("key") in (None, record["key"]):
                        counted = bits & record["bit"]
                        assert counted or expired, "a record was lost"
                        bits, absent = bits - counted, absent + (not counted)
                assert bits == 0, "a record was counted twice, or is past the position"
            assert absent <= reading.missing, "a record was lost"

    def check_whole(self, combiners):
        """No key is in two shards, or in none."""
        readings = [combiner.read("keyed", Query()) for combiner in combiners]
        keys = Counter(row["key"] for reading in readings for row in reading.rows)
        records = self.records_up_to(readings[0].position)
        kept = [r for expired, r in records if not (expired and self.retention == "allowed")]
        assert {record["key"] for record in kept if record["bit"] != "unreadable"} <= set(keys)
        assert set(keys.values()) <= {1}

    def check_checkpoints(self, shard):
        log, furthest = self.checkpoints[shard], Furthest()
        for offset in range(log.start, log.end):
            furthest.add(offset, log.messages[offset])
        assert furthest.place >= self.partials[shard].start, "no checkpoint covers what is trimmed"


def simulate(seed):
    world = World(seed)
    try:
        world.run()
    except Exception as error:
        if not (isinstance(error, LostRangeError) and world.retention == "forbidden"):
            raise AssertionError(f"seed {seed}: {error!r}") from error
    return world


def main(count, first=0):
    for seed in range(first, first + count):
        simulate(seed)
        if (seed + 1) % 5000 == 0:
            print(f"up to seed {seed}", flush=True)
    print(f"{count:,} seeds passed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
