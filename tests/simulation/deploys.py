"""Runs with standbys, planned stops and rolling deploys, under a group that is slow to notice."""

import dataclasses
import functools
from functools import partial

from streamagg.tables.query.query import Query

_SESSION = 3  # seconds, at most, before the group expels a silent member


class Deployed:
    """Goes before a `World`."""

    def prepare_input(self, choose):
        super().prepare_input(choose)
        self.standbys, self.workers = choose.choice([0, 1, 1, 2]), choose.choice([2, 3])
        self.faults = [*self.faults[1:], "kill_one", "stop_one", "roll", "roll"]
        self._unnoticed = set()  # members that are dead or stalled
        self._rolled_back = None

    def members(self):
        members = {*super().members(), *self._unnoticed}
        return [each for each in self.processes if each in members]

    def _expel_later(self, process):
        def expel():
            self._unnoticed.discard(process)
            self.rebalance()

        if process in self.members():
            self._unnoticed.add(process)
            self.scheduler.after(self.random.uniform(0, _SESSION), expel)

    def stall(self, process):
        if process in self.processes and not process.loop.stalled:
            self._expel_later(process)
        super().stall(process)

    def kill_one(self):
        self._expel_later(process := self.random.choice(self.processes))
        process.kill()
        self.scheduler.after(self.random.uniform(0, 1.5 * _SESSION), partial(self.restart, process))

    def stop_one(self):
        self._replace(self.random.choice(self.processes))

    def roll(self):
        """Some workers are replaced by ones with the second table, or without it, or drop it."""
        self.changed, drop = True, ("first",)
        if "second" in self.specs:
            self._rolled_back, self.specs = self.specs["second"], {"first": self.specs["first"]}
            drop = self.random.choice([drop, drop, (*drop, "second")])
        else:
            self.specs = {**self.specs, "second": self._rolled_back or self.random_spec()}
            self.ends_when_added.setdefault(("second", self.specs["second"]), self.end())
            drop = *drop, "second"  # in case the job has another of that name
        self.settings = dataclasses.replace(self.settings, drop_tables=drop)
        for process in self.processes[: self.random.randint(1, 3)]:
            self.random.choice([self.restart, self._replace])(process)
            self.produce()
            self.scheduler.run(self.random.choice([0, 0.3, 1]))
            self.request_checkpoints()
            self.query()

    def _replace(self, process):
        async def stop():
            await process.worker.hand_over()
            self.scheduler.after(0, partial(self.restart, process))

        if process.alive:
            process.spawn(stop())

    def change_tables(self):
        self.settings = dataclasses.replace(self.settings, drop_tables=("first", "second"))
        super().change_tables()

    def unfinished(self, end):
        if not all(each.alive and not each.membership.has_left for each in self.processes):
            return "a worker has yet to be started again"
        if unfinished := super().unfinished(end):
            return unfinished
        for number, owned in self.live().items():
            shards = [each.worker.shards.get(number) for each in self.processes]
            copies = [shard.live for shard in shards if shard]
            if len(copies) != min(self.settings.standbys + 1, len(shards)) or not all(copies):
                return f"shard {number} has {len(copies)} copies"
            for name in owned.positions():
                if not all(self._agrees(each, owned, name) for each in copies):
                    return f"the copies of shard {number} differ in table {name!r}"
        return None

    def _agrees(self, copy, owned, name):
        """A copy that outlived a lost checkpoint may have records that the input has no more."""
        ours, theirs = (each.read(name, Query()) for each in (copy, owned))
        if ours.position != theirs.position:
            return owned.job.id in self.checks.damaged and ours.position.covers(theirs.position)
        return ours.missing < theirs.missing or [*ours.rows] == [*theirs.rows]


@functools.cache
def deployed(world):
    return type(f"Deployed{world.__name__}", (Deployed, world), {})
