"""A run in which a user's code fails on a few records, and an operator does as the message says.

The other tables must converge while it is broken. Whatever the table itself answers must be exact,
although its `comb` spoils a state before it raises.
"""

import dataclasses
import traceback
from types import SimpleNamespace

from simulation.checks import Checks
from simulation.jobs import windows_of
from simulation.world import World
from streamagg import Aggregator, Fold, StreamaggError
from streamagg.tables.query.query import Query
from streamagg.tables.table import Table

METHODS = ["seq", "comb", "comb", "comb", "dump", "load"]


class Fragile(Aggregator):
    """A sum. Its state is a list, so that some merges wait until it is read."""

    def __init__(self, world):
        self._world, self.version = world, world.version

    def _meet(self, method, state):
        if self._world.bug and self._world.bug[0] == method and self._world.bug[1] & {*state}:
            state.append(1)
            raise SystemExit if method == "seq" else ValueError(method)

    def zero(self):
        return []

    def seq(self, state, batch):
        self._meet("seq", twins := [int(twin) for twin in batch.values("twin")])
        return state + twins

    def comb(self, a, b):
        a += b
        self._meet("comb", a)
        return a

    def result(self, state):
        return sum(state)

    def dump(self, state):
        self._meet("dump", [*state])
        return state

    def load(self, stored):
        self._meet("load", stored)
        return stored

    def describe(self):
        return "Fragile"


_IF_EVEN = Fold(0, lambda n, _: n + 1, int.__add__, lambda n: n // (1 - n % 2), field="k")


def _fragile_table(world, name, spec):
    select = {"bits": Fragile(world), "n": "count()", "even": _IF_EVEN}
    (table := Table(name, select, spec.by, **windows_of(spec))).tolerate_results()
    return table


def _cause(combiner, name):
    """Reading may be what finds it."""
    try:
        combiner.read(name, Query())
    except StreamaggError as error:
        assert str(error) == combiner.merged(name).stopped
    return combiner.merged(name).stopped


def _without_the_stopped(combiner):
    tables = {id: t for id, t in combiner.tables.items() if not _cause(combiner, t.table.name)}
    return SimpleNamespace(
        job=combiner.job,
        shard=combiner.shard,
        read=combiner.read,
        tables=tables,
        positions=lambda: {each.table.name: each.position for each in tables.values()},
    )


class FailingChecks(Checks):
    def reading(self, process, name, shard, reading):
        super().reading(process, name, shard, reading)
        for row in reading.rows if process.specs[name].own else ():
            assert row["even"] == (None if row["n"] % 2 else row["n"]), f"{row} has a wrong cell"

    def _look_at(self, process, combiner, floor):
        super()._look_at(process, _without_the_stopped(combiner), floor)
        for merged in combiner.tables.values():
            if cause := merged.stopped:
                assert process.specs[merged.table.name].own, f"a sound {cause}"
                assert self.world.has_had_a_bug, cause
                self.world.causes.add(cause)


class FailingWorld(World):
    checks_type = FailingChecks

    def prepare_input(self, choose):
        self.bug, self.version, self.has_had_a_bug = None, 1, False
        self.causes, self._sparing = set(), False
        self.specs = {**self.specs, "second": self.random_spec()._replace(by="k", field="twin")}
        self.faults = ["break_code", *self.faults[:2], "request_checkpoints", "break_code"]

    def _new_process(self):
        process = super()._new_process()
        for name, spec in self.specs.items():
            if spec.own:
                process.worker.topic.tables[name] = _fragile_table(self, name, spec)
        return process

    def break_code(self):
        """Mostly on records that have yet to come. If not, it is as if bad code were deployed."""
        if self.bug is None:
            method, record = self.random.choice(METHODS), self.records
            if self.random.random() < 0.25:
                record = self.random.randint(0, record)
                if method == "load":  # which passes over partials that were merged before
                    self.lose_state()
                    self.restart_one()
            self.bug, self.has_had_a_bug = (method, {-1 << record + n for n in (0, 2, 5)}), True
        for _ in range(2):
            self.produce()
            self.scheduler.run(0.1)

    def on_warning(self, subject, message):
        if not (self.bug and self.bug[0] == "load" and "does not load" in message):
            super().on_warning(subject, message)

    def on_exit(self, process, error):
        """A refused read is an error for its caller alone."""
        callers = {frame.name for frame in traceback.extract_tb(error.__traceback__)}
        if not ("has stopped" in str(error) and callers & {"_query", "_answer"}):
            super().on_exit(process, error)

    # Running

    def live(self):
        live = super().live()
        return {n: _without_the_stopped(c) for n, c in live.items()} if self._sparing else live

    def _stops(self):
        """Of each copy of each shard."""
        return {
            (number, name, _cause(shard.live, name))
            for process in self.processes
            for number, shard in process.worker.shards.items()
            if process.alive and shard.live
            for name in shard.live.positions()
            if _cause(shard.live, name)
        }

    def _lost(self):
        return {stop for stop in self._stops() if "Its state is lost" in stop[2]}

    def _restart_all(self):
        for process in self.processes:
            self.restart(process)

    def _converge_without_the_stopped(self):
        self._sparing = True
        super().converge()
        self._sparing = False

    def converge(self):
        self._converge_without_the_stopped()
        if self._lost():
            self.scheduler.run(6)  # in which a shard reports, and a processor logs what it has lost
        lost, self.bug = self._lost(), None
        assert len(lost) == len({stop[:2] for stop in lost}), "two owners give different causes"
        if not self._stops():
            super().converge()
            return
        self._restart_all()
        self._converge_without_the_stopped()
        assert self._lost() >= lost or self.checks.damaged, "a new owner has a table that was lost"
        self.scheduler.run(1)
        if causes := " ".join(cause for *_, cause in self._stops()):
            assert "Nothing is lost" not in causes, f"mending the code did not help: {causes}"
            if "--allow-missing" in causes:
                self.settings = dataclasses.replace(self.settings, allow_missing=True)
            if "Its state is lost" in causes:
                self.version, self.changed = self.version + 1, True
            self._restart_all()
            self._converge_without_the_stopped()
            self.scheduler.run(1)
        assert not self._stops(), "the remedy did not work"
        super().converge()
