"""A simulated cluster that a test scripts, one fault at a time."""

import json
import random

import pytest

from streamagg import Position, StreamaggError, Topic
from streamagg.engine.combining import combine
from streamagg.job.settings import Settings
from streamagg.tables.query.query import Query
from streamagg.testing.simulation.brokers import Brokers
from streamagg.testing.simulation.cluster import Cluster
from streamagg.testing.simulation.partitions import Record
from streamagg.testing.simulation.process import Process


class ScriptedBrokers(Brokers):
    unread = frozenset()  # partitions of the input whose fetches give nothing

    def fetch_size(self, topic, partition, backlog):
        return 0 if topic == self.input_name and partition in self.unread else backlog


class Script(Cluster):
    """A worker that stops stays stopped, and its error is kept in `exits`."""

    def __init__(self, tables, partitions=1, reads=(), config=(), **settings):
        self.exits = []
        brokers = ScriptedBrokers("input", partitions, random.Random(0))
        brokers.topics["input"].config.update(config)
        super().__init__(
            topic_of(tables, **dict(reads)), Settings(**{"shards": 1, **settings}), brokers, 1
        )

    def now(self):
        return round(self.scheduler.time * 1e6)

    def on_exit(self, process, error):
        self.exits.append(error)
        self.crash(process)

    def run(self, seconds):
        self.scheduler.run(seconds)

    def send(self, *records, partition=0):
        log = self.brokers.input[partition]
        for record in records:
            log.append([Record(log.end, record and json.dumps(record).encode())])

    def new_process(self, tables, **settings):
        return Process(self, next(self._urls), topic_of(tables), Settings(**settings))

    def start(self, tables, **settings):
        """Another worker."""
        self.processes.append(self.new_process(tables, **settings))
        self.rebalance()
        self.run(1)
        self.job = self.processes[-1].worker.joined or self.job

    def stop(self, process):
        """As SIGTERM does."""

        async def stop():
            await process.worker.hand_over()
            self.scheduler.after(0, process.kill)

        process.spawn(stop())

    def ask(self, process, name="result", *, fresh=True, timeout=1, seen=None):
        """The rows, through one worker."""
        outcome, end, deadline = (
            [],
            self.end() if fresh else Position(),
            self.scheduler.time + timeout,
        )

        async def ask():
            try:
                await process.gatherer.catch_up(name, seen or {}, deadline)
                readings = await process.gatherer.read([0], name, Query(), end, deadline)
                outcome.append(combine(process.worker.topic.tables[name], Query(), readings).rows)
            except StreamaggError as error:
                outcome.append(error)

        process.spawn(ask())
        while not outcome:
            self.run(0.01)
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]

    def freeze(self, process):
        """Until `wake`."""
        process.loop.stalled = True
        self._expelled.add(process)
        self.rebalance()

    def reset(self):
        for topic in self.brokers.topics.keys() - {"input"}:
            self.brokers.delete_topic(None, topic)

    def emitted(self, name="result"):
        (log,) = self.brokers.topic(self.names.results(name)).partitions
        return [(r.key, r.value and json.loads(r.value)) for r in log.records]

    def results(self, name="result"):
        """As a reader of the compacted topic would have them."""
        return [row for _, row in sorted(dict(self.emitted(name)).items()) if row]


def topic_of(tables, **reads):
    topic = Topic(None if "topic_pattern" in reads else "input", **reads)
    for name, arguments in tables.items():
        topic.table(name, **arguments)
    return topic


@pytest.fixture
def script():
    made = []
    yield lambda *args, **named: made.append(Script(*args, **named)) or made[-1]
    for each in made:
        each.close()
