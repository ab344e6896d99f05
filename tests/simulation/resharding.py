"""Runs in which the job is resharded: by commands that stall, die and race, past stalled workers.

The oracle goes by a job's id. At each commit, the new id inherits all that the old one was known to
have at the fence, so the children are held to whatever their parents had merged, sent and said.
"""

import dataclasses
from functools import partial

from simulation.checks import Checks
from simulation.jobs import topic_of
from simulation.topics import TopicsWorld
from simulation.upserts import UpsertChecks, UpsertWorld
from simulation.world import World
from streamagg import Position
from streamagg.errors import StreamaggError, UsageError
from streamagg.job.job import Job
from streamagg.job.revisions import define
from streamagg.runtime.retry import retry_forever
from streamagg.testing.simulation.partitions import Fetched
from streamagg.testing.simulation.process import Process
from streamagg.worker.context import Context
from streamagg.worker.control import Control, LostDefinitionError
from streamagg.worker.resharding import OvertakenError, Resharding

MOST_SHARDS = 6


class Command(Process):
    """`streamagg reshard`, in a process that runs no worker."""

    def __init__(self, host, topic, settings, shards):
        self.settings, self.shards, self.done, self._started = settings, shards, False, False
        super().__init__(host, "reshard", topic, settings)
        self._started = True
        context = Context(topic, settings, self, self._log)
        self.control = context.control
        self.spawn(self._run(Resharding(context, topic, shards)))

    def spawn(self, work):
        return super().spawn(work) if self._started else work.close()

    async def _run(self, resharding):
        await retry_forever(resharding.look)
        await resharding.run()
        self.done = True


class Lineage:
    """Follows the control topic, to know which job is the one."""

    def __init__(self, world):
        super().__init__(world)
        self._log = self._control = None
        self._at_fence, self._outdated, self.commits = {}, [], 0
        self._superseded = set()

    @property
    def logged(self):
        topic = self.world.brokers.topics.get(self.names.control)
        return self._control.definition if topic and topic.partitions[0] is self._log else None

    def on_append(self, writer, topic, partition, records, headers):
        super().on_append(writer, topic, partition, records, headers)
        if topic == self.names.control:
            self._follow(records)

    def _follow(self, records):
        before, log = self.logged, self.world.brokers.partition(self.names.control, 0)
        if log is not self._log:
            self._log, self._control = log, Control(None, self.names.control)
        self._control._take(Fetched("", 0, records[0].offset, log.end, False, records))
        if (after := self.logged) is before:
            return
        self.world.have_shards(after.shards)
        if after.successor and after.successor != before.successor:
            self._at_fence = dict(self.furthest)
        if before and after.id != before.id:
            self._inherit(before, after)

    def _inherit(self, old, new):
        self.commits += 1
        self._superseded.add(old.id)
        self.letters[new.id] = self.letters[old.id]
        if old.id in self.damaged:
            self.damaged.add(new.id)
        for name, table in old.tables.items():
            was, now = ((each.id, name, table.since) for each in (old, new))
            self.counted[now] = self.counted[was]
            for (id, row), sent in list(self.finals.items()):
                if id == was:
                    self.finals[now, row] = sent
            parents = {s: at for (id, s), at in self._at_fence.items() if id == was}
            for child in range(new.shards):
                self.furthest[now, child] = parents.get(child % old.shards, Position())
            for partition, entries in enumerate(self.world.input.entries):
                end = min((at.get(partition, 0) for at in parents.values()), default=0)
                for entry in entries[:end]:
                    if entry.merged_by and was in entry.merged_by:
                        entry.merged_by.add(now)
            topic = self.world.brokers.topics.get(self.names.results(name))
            if topic and any(log.end for log in topic.partitions) and self._is_split(name):
                self._outdated.append(topic)

    def _is_split(self, name):
        spec = self.world.specs.get(name)
        return spec and spec.by and not spec.upsert and not self.world.ends_when_added

    def merged_by(self, partition, offset):
        """No worker may have joined the new job yet, or those that have may be gone."""
        ids = super().merged_by(partition, offset)
        return {id for id in ids if id[0] not in self._superseded}

    def on_trim(self, writer, shard):
        """Whoever trims, and however late, the job of the moment must lose nothing."""
        job = writer.worker.joined
        if job and job.id in self.retired:
            super().on_trim(writer, shard)
        elif not job and writer.resets < self.world.resets:
            self.world.lose_state()
        elif self.logged and self.logged.id not in self.damaged:
            self.check_covered(self.logged, shard)

    def unfinished(self, process, name, shard, reading):
        topic = self.world.brokers.topics.get(self.names.results(name))
        assert all(topic is not each for each in self._outdated), "a results topic has old rows"
        return super().unfinished(process, name, shard, reading)


class Resharded:
    """Goes before a `World`. Old workers may stay stalled through a reshard, or wake during it."""

    def prepare_input(self, choose):
        super().prepare_input(choose)
        self.faults = [*self.faults, "reshard", "reshard"]
        self.commands, self.resets = [], 0
        self._supervised = True  # whether a worker that stops is started again at once
        self._holding = False  # whether a worker that stalls now stays so
        self._at_write = 0, None  # at which of its next writes a command is interrupted

    def close(self):
        super().close()
        for command in self.commands:
            command.kill()

    def have_shards(self, shards):
        if shards != self.job.shards:
            self.settings = dataclasses.replace(self.settings, shards=shards)
            self.job = Job(self.job.topic, define(self.job.topic, shards, {}))
            self.rebalance()

    def reset(self):
        self.resets += 1
        super().reset()

    # The command

    def _start(self, shards):
        topic = topic_of(self.specs, self.registry, **self.reads)
        self.commands.append(command := Command(self, topic, self.settings, shards))
        command.resets = self.resets
        return command

    def _run_until(self, over, seconds):
        for _ in range(round(seconds / 0.05)):
            if not over():
                self.scheduler.run(0.05)
                self.checks.look()

    def reshard(self):
        choose, self.changed = self.random, True
        if not (counts := range(2 * self.job.shards, MOST_SHARDS + 1, self.job.shards)[:2]):
            return
        self.produce()
        self._run_until(lambda: False, choose.choice([0, 0.2, 1]))
        self.produce()
        self.request_checkpoints()
        self._stop_workers()
        shards = choose.choice(counts)
        self._supervised = choose.random() < 0.25
        for _ in range(choose.randint(1, 3)):
            self._interrupt(self._start(choose.choice([shards, shards, counts[0]])))
        self._supervised = True
        for process in self.processes:
            if not process.alive or choose.random() < 0.3:
                self.restart(process)
            elif choose.random() < 0.5:
                self.scheduler.after(choose.uniform(0, 3), partial(self.wake, process))

    def _stop_workers(self):
        """One or both may be stalled, often on the brink of a write, or even left running."""
        for _ in range(self.random.choice([0, 1, 1, 2])):
            self._holding = True
            self.stall_one()
        self._holding = False
        for process in self.processes:
            if not process.loop.stalled and self.random.random() < 0.85:
                self.crash(process)

    def stall(self, process):
        """One that is held sleeps until it is woken, and not for a few seconds."""
        if not (self._holding and process in self.processes):
            super().stall(process)
        elif process.alive:
            process.loop.stalled = True
            self._expelled.add(process)
            self.rebalance_soon()

    def _interrupt(self, command):
        """Most commands run to their end. A second may start beside one that does not."""
        choose = self.random
        if choose.random() < 0.5:
            self._at_write = choose.randint(1, 5 + 3 * command.shards), command
        self._run_until(lambda: command.done or not command.alive or command.loop.stalled, 10)

    def before_write(self, process):
        writes, command = self._at_write
        self._at_write = writes - (process is command), command
        if process is not command or writes != 1:
            super().before_write(process)
        elif (luck := self.random.random()) < 0.3:
            process.loop.stalled = True
            self.scheduler.after(0, process.kill)
        else:
            self.stall(process)
            for each in self.processes if luck < 0.7 else ():
                self.scheduler.after(0, partial(self.wake, each))

    def restart(self, process):
        if process in self.commands:
            process.kill()
        elif self._supervised:
            super().restart(process)
        else:
            self.crash(process)

    def on_exit(self, process, error):
        if process in self.commands:
            self._check_refusal(process, error)
            process.kill()
        elif isinstance(error, UsageError) and process.settings.shards != self.job.shards:
            assert "Leave out --shards" in str(error)
            self.restart(process)
        else:
            super().on_exit(process, error)

    def _check_refusal(self, command, error):
        causes = {
            OvertakenError: True,
            UsageError: True,  # there may be no job yet, or it may have other tables or shards
            LostDefinitionError: command.resets < self.resets,
            StreamaggError: "Add the rest" in str(error) or self.checks.damaged or self.resets,
        }
        if not next((cause for kind, cause in causes.items() if isinstance(error, kind)), False):
            self.scheduler.fail(error)

    def converge(self):
        """A command that is left may yet stop the workers, or split the job."""
        if not self.checks.commits:
            self.reshard()
        self.heal()
        for command in self.commands:
            self.wake(command)
        self._run_until(lambda: all(each.done or not each.alive for each in self.commands), 30)
        for command in self.commands:
            if not command.done:
                assert self.resets or not command.alive, "a reshard does not end"
                command.kill()
        super().converge()

    def unfinished(self, end):
        jobs = [process.worker.joined for process in self.processes]
        if any(job and job.definition != self.checks.logged for job in jobs):
            return "a worker has not noticed the last definition"
        return super().unfinished(end)


class _Checks(Lineage, Checks):
    pass


class _UpsertChecks(Lineage, UpsertChecks):
    pass


class ReshardedWorld(Resharded, World):
    checks_type = _Checks


class ReshardedTopicsWorld(Resharded, TopicsWorld):
    checks_type = _Checks


class ReshardedUpsertWorld(Resharded, UpsertWorld):
    checks_type = _UpsertChecks


RESHARDED = {
    World: ReshardedWorld,
    TopicsWorld: ReshardedTopicsWorld,
    UpsertWorld: ReshardedUpsertWorld,
}
