"""A job's brokers, workers and group. Every choice and every fault comes from one seed."""

import copy
import itertools
from collections.abc import Mapping
from functools import partial

from streamagg.engine.answer import Answer
from streamagg.engine.combiner import Combiner
from streamagg.engine.combining import pages
from streamagg.errors import StreamaggError, UnavailableError
from streamagg.job.job import Job
from streamagg.job.names import Names
from streamagg.job.position import LATEST, Position
from streamagg.job.revisions import define
from streamagg.job.settings import Settings
from streamagg.job.topic import Topic
from streamagg.tables.query.query import Query
from streamagg.testing.simulation.brokers import Brokers
from streamagg.testing.simulation.process import Process
from streamagg.worker.interfaces import Share

_GIVE_UP_AFTER = 15  # seconds for which a cluster with no faults may make no progress
_LONGEST_STALL = 4.0
_LONGEST_REBALANCE = 0.5


class Cluster:
    """Call `close` at the end, or its workers' tasks are left waiting."""

    def __init__(self, topic: Topic, settings: Settings, brokers: Brokers, workers: int) -> None:
        self.job = Job(topic, define(topic, settings.shards or 0, {}))  # for its tables alone
        self.topic, self.settings, self.brokers = _as_first_started(topic), settings, brokers
        self.names = Names.of(settings.app, topic.subscription)
        self.random, self.scheduler = brokers.random, brokers.scheduler
        self.last_warning = ""
        self._urls = (f"worker-{number}" for number in itertools.count())
        self._expelled: set[Process] = set()
        self._shard_owners: list[Process] = []
        self.processes = [self._new_process() for _ in range(workers)]
        self.rebalance()

    def _new_process(self) -> Process:
        return Process(self, next(self._urls), self.topic, self.settings)

    def close(self) -> None:
        for process in self.processes:
            process.kill()

    # What processes ask and tell

    def now(self) -> int:
        """The wall clock stands still, so no partition is ever idle."""
        return 0

    def find(self, url: str) -> Process | None:
        return next((each for each in self.processes if each.url == url and each.alive), None)

    def before_write(self, process: Process) -> None:
        if self.brokers.unlucky(0.01):
            self.stall(process)
        elif self.brokers.unlucky(0.004):
            process.loop.stalled = True
            self.scheduler.after(0, partial(self.restart, process))

    def on_warning(self, subject: str, message: str) -> None:
        self.last_warning = message
        if subject == self.names.partials:  # a real worker goes on, and its table never moves
            self.scheduler.fail(StreamaggError(message.partition(": ")[2]))

    def on_exit(self, process: Process, error: BaseException) -> None:
        """Start it again, as a supervisor would, so that the next run meets the same error."""
        self.restart(process)
        self.scheduler.fail(error)

    # The group

    def rebalance(self) -> None:
        """Expelled workers lose their work, and do not know it."""
        members = self.members()
        if not members:
            self._shard_owners = []
            return
        partition_owners = self.owners(
            members, 0 if self.names.several else len(self.brokers.input)
        )
        self._shard_owners = self.owners(members, self.job.shards)
        assignment = {
            member.url: Share(
                [p for p, owner in enumerate(partition_owners) if owner is member],
                [s for s, owner in enumerate(self._shard_owners) if owner is member],
            )
            for member in members
        }
        for member in members:
            member.loop.call_soon(member.membership.assign, assignment)

    def members(self) -> list[Process]:
        running = (each for each in self.processes if each.alive and not each.membership.has_left)
        return [each for each in running if each not in self._expelled]

    def owners(self, members: list[Process], count: int) -> list[Process]:
        return [self.random.choice(members) for _ in range(count)]

    def rebalance_soon(self) -> None:
        self.scheduler.after(self.random.uniform(0, _LONGEST_REBALANCE), self.rebalance)

    # Faults

    def crash(self, process: Process) -> None:
        process.kill()
        self.rebalance()

    def restart(self, process: Process) -> None:
        if process in self.processes:
            process.kill()
            self._expelled.discard(process)
            self.processes[self.processes.index(process)] = self._new_process()
            self.rebalance()

    def stall(self, process: Process) -> None:
        if process.loop.stalled:
            return
        process.loop.stalled = True
        self._expelled.add(process)
        self.rebalance_soon()
        self.scheduler.after(self.random.uniform(0, _LONGEST_STALL), partial(self.wake, process))

    def wake(self, process: Process) -> None:
        if process in self._expelled:
            process.loop.stalled = False
            self._expelled.remove(process)
            self.rebalance_soon()

    def request_checkpoints(self) -> None:
        for process in self.processes:
            for shard in process.worker.shards.values() if process.alive else ():
                if shard.role.owns:
                    shard.request_checkpoint()

    def heal(self) -> None:
        self.brokers.faulty = False
        for process in self.processes:
            self.wake(process)

    # Running with no faults

    def end(self) -> Position:
        """Of the input, in which no topic has been made twice."""
        if not self.names.several:
            return self.brokers.offsets(self.names.input, LATEST, None)
        ends = (
            self.brokers.offsets(name, LATEST, None).in_topic(name) for name in self.brokers.ids
        )
        return Position({key: at for end in ends for key, at in end.items()})

    def settle(self) -> None:
        """Run until every table has reached the end of the input, or has stopped."""
        end = self.end()
        known, deadline = list[Position](), self.scheduler.time + _GIVE_UP_AFTER
        while self.scheduler.time < deadline:
            self.scheduler.run(0.25)
            live = self.live().values()
            parts = [each.merged(name) for each in live for name in each.positions()]
            positions = [part.position for part in parts if not part.stopped]
            if len(live) == self.job.shards and all(each.covers(end) for each in positions):
                return
            if positions != known:
                known, deadline = positions, self.scheduler.time + _GIVE_UP_AFTER
        reason = self.last_warning.removesuffix("; trying again")
        raise UnavailableError(f"the tables did not reach the end of the input: {reason}")

    # Reading

    def live(self) -> Mapping[int, Combiner]:
        """The combiner of each shard whose owner has restored it."""
        shards = {n: owner.worker.shards.get(n) for n, owner in enumerate(self._shard_owners)}
        return {number: shard.live for number, shard in shards.items() if shard and shard.live}

    def table(self, name: str, query: Query | None = None) -> Answer:
        table, live = self.job.table(name), self.live()
        shards = self.job.shards_of(table)
        if absent := [shard for shard in shards if shard not in live]:
            raise UnavailableError(f"shard {absent[0]} is restoring; let the workers take a step")
        return Answer.of_pages(
            pages(table, lambda q: {s: live[s].read(name, q) for s in shards}, query)
        )


def _as_first_started(topic: Topic) -> Topic:
    """A real restart loads the user's code afresh. Here it keeps whatever it has changed in itself,
    which must not be taken for a changed table.
    """
    topic = copy.copy(topic)
    topic.tables = {name: copy.copy(table) for name, table in topic.tables.items()}
    for table in topic.tables.values():
        vars(table)["describe"] = table.describe().copy
    return topic
