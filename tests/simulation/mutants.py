"""The worker with one of its rules taken out. The simulator must notice each."""

import traceback

import msgspec

from simulation.deploys import Deployed
from simulation.failing import FailingWorld
from simulation.resharding import Resharded
from simulation.topics import TopicsWorld
from simulation.upserts import UpsertWorld
from streamagg import Position
from streamagg.engine import chunks
from streamagg.engine.carrying import CarriedTables
from streamagg.engine.checkpoints import Furthest, TrimPoint
from streamagg.engine.combiner import Combiner
from streamagg.engine.messages import Report, Stopped
from streamagg.engine.processor import Processor
from streamagg.engine.shard_table import ShardTable
from streamagg.engine.splitting import Split
from streamagg.engine.upsert_table import UpsertShardTable
from streamagg.engine.windowed_table import WindowedShardTable
from streamagg.errors import UnavailableError
from streamagg.expressions.times import MAX_TIME
from streamagg.job import revisions
from streamagg.job.definition import Definition
from streamagg.job.inputs import Life
from streamagg.job.job import Job
from streamagg.job.roster import Roster
from streamagg.job.subscription import Subscription
from streamagg.tables.result_set import ResultSet
from streamagg.tables.state import StoredState
from streamagg.tables.upserts.state import UpsertState
from streamagg.worker import control, joining, resharding
from streamagg.worker.combiner import emitting
from streamagg.worker.combiner.checkpointing import Checkpoints
from streamagg.worker.combiner.shard import Shard
from streamagg.worker.context import Context
from streamagg.worker.input_log import InputLog
from streamagg.worker.processor.dead_letters import DeadLetters
from streamagg.worker.processor.delete_guard import DeleteGuard
from streamagg.worker.processor.processing import Processing
from streamagg.worker.worker import JobWorker

MUTANTS = {}


def resets(world):
    return "reset" in world.faults and world.settings.least_between_checkpoints < 1000


def idles(world):
    return "throttle" in world.faults and world.specs["first"].idle and len(world.input.entries) > 1


def meets(fault):
    return lambda world: fault in world.faults


def deletes_under_windows(world):
    spans = world.specs["first"].spans
    return "delete_topic" in world.faults and spans and spans.grace is not None


def fails(world):
    return isinstance(world, FailingWorld)


def upserts(world):
    return isinstance(world, UpsertWorld)


def deploys(world):
    return isinstance(world, Deployed)


def stands_by(wanted):
    return lambda world: world.standbys and wanted(world)


def drops_windows(world):
    return (spans := world.specs["first"].spans) and spans.keep is not None


# Some rules matter only in some runs, so a search passes over the others.
RUNS = {
    "carrying a table's state": deploys,
    "carrying a table's partials": deploys,
    "waiting for a table that is building": deploys,
    "noticing a copy that has missed partials": stands_by(meets("lose_checkpoint")),
    "keeping a standby's windows until they are emitted": stands_by(drops_windows),
    "giving up a spoilt state": fails,
    "logging a lost state": fails,
    "trying again in a new processor": fails,
    "noticing missed deletes": upserts,
    "the time of a frontier": upserts,
    "the tombstone of a group that is forgotten": upserts,
    "an old row leaving its group": upserts,
    "the job's id in a checkpoint": resets,
    "the job's id in a report": resets,
    "confirming before a trim": resets,
    "the lead in a heartbeat": idles,
    "topic ids": meets("replace_topic"),
    "the topic's id after a fetch": meets("replace_topic"),
    "going on with a topic that comes back": meets("hide_topic"),
    "retiring a deleted topic": deletes_under_windows,
    "telling shards with no partial to send": deletes_under_windows,
    "looking for topics before a fresh read": meets("create_topic"),
    "leaving out the job's own topics": lambda world: isinstance(world, TopicsWorld),
}


def without(rule, owner, name):
    """The decorated function takes the place of a method, and is given the real one first."""

    def register(broken):
        def apply(monkeypatch):
            real = getattr(owner, name)
            monkeypatch.setattr(owner, name, lambda *args, **named: broken(real, *args, **named))

        MUTANTS.setdefault(rule, []).append(apply)
        return broken

    return register


# The protocol


@without("the frontier", Combiner, "_continues")
def merge_whatever_comes(real, self, merged, partial):
    return True


@without("repair", Processor, "_repair")
def never_repair(real, self, shard, moved):
    pass


@without("chunks", chunks, "split")
def send_whole(real, pieces, job, attempt, consumed=0, size=None):
    return real(pieces, job, attempt, consumed)


@without("unique attempts", Context, "split")
def name_all_attempts_alike(real, self, pieces, job, consumed=0):
    return chunks.split(pieces, job, bytes(16), consumed, self._chunk_bytes)


@without("the furthest checkpoint", Furthest, "add")
def restore_the_latest(real, self, offset, message):
    self.consumed = -1
    real(self, offset, message)


@without("careful trimming", TrimPoint, "add")
def trim_without_looking(real, self, offset, message):
    pass


@without("catching up before serving", Shard, "_serve")
def serve_at_once(real, self, combiner, end):
    return real(self, combiner, 0)


# Workers that outlive their job


@without("ids", revisions, "build_of")
def number_tables_by_revision(real, id):
    return ""


@without("ids", Combiner, "_is_ours")
def merge_from_any_job(real, self, chunk):
    return True


@without("the job's id in a checkpoint", Furthest, "add")
def restore_from_any_job(real, self, offset, message):
    self._jobs.add(chunks.parse(message).job)
    real(self, offset, message)


@without("the job's id in a report", joining.Context, "announce")
async def report_to_any_job(real, self, entry, job):
    if isinstance(entry, Report):
        anew = type(self.control)(self.log, self.names.control)
        await anew.catch_up()
        job = anew.definition.id if anew.definition else job
    await real(self, entry, job)


@without("confirming before a trim", Checkpoints, "_trim")
async def trim_on_trust(real, self, topic, before):
    await self._context.topics.trim(topic, self._shard, before)


@without("sweeping the results topic", emitting._Sweep, "stale_keys")
def leave_strays(real, self):
    return real(self).take(slice(0))


@without("noticing foreign offsets", emitting.Emitter, "_round")
async def take_any_offset_for_ours(real, self, catch_up):
    if self._end is not None:
        self._end = await emitting.offset_of(self._log, self._topic, self._shard, emitting.MAX_TIME)
    await real(self, catch_up)


# Windows


@without("keeping late records out of rows", WindowedShardTable, "_without_overdue")
def count_as_late_and_merge(real, self, stored):
    real(self, stored)
    return stored


@without("telling shards of added partitions", Processor, "_unreported")
def let_partials_tell(real, self, shard):
    return []


@without("looking for partitions before closing a window", Processing, "_flush")
async def wait_for_the_rebalance(real, self, *, beating):
    for partition in self._processor._partitions.values():
        for fold in partition.folds.values():
            fold.closes_windows = False
    await real(self, beating=beating)


@without("idleness under tombstones", WindowedShardTable, "merge")
def take_any_partial_for_activity(real, self, partial, stored):
    real(self, msgspec.structs.replace(partial, active=True), stored)


@without("the lead in a heartbeat", WindowedShardTable, "mark_idle")
def let_old_heartbeats_excuse(real, self, heartbeat, lead):
    real(self, heartbeat, MAX_TIME)


# Several topics


@without("topic ids", Life, "is_of")
def go_by_the_name(real, self, listed):
    return True


@without("the topic's id after a fetch", InputLog, "present")
async def confirm_once(real, self, numbers, broker=None):
    known = self._confirmed.get(broker, set()) & set(numbers)
    return known | await real(self, set(numbers) - known, broker)


@without("going on with a topic that comes back", Life, "is_of")
def retire_for_good(real, self, listed):
    return real(self, listed) and not self.retired


@without("retiring a deleted topic", Roster, "merged")
def hold_windows_for_ever(real, self, other):
    return msgspec.structs.replace(real(self, other), retired=frozenset())


@without("telling shards with no partial to send", Processor, "_untold")
def wait_for_a_partial(real, self):
    return []


@without("looking for topics before a fresh read", JobWorker, "end")
async def end_of_known_topics(real, self):
    inputs = self.joined.inputs
    log = InputLog(self._context.log, lambda: inputs)
    return inputs.roster.position(await log.offsets(self.topic.name, emitting.MAX_TIME))


@without("leaving out the job's own topics", Subscription, "matches")
def match_dead_letters(real, self, topic):
    return real(self, topic) or bool(self.pattern and topic.endswith(".rejected"))


# Added tables, and dead letters


@without("a table's own start", joining, "revise")
def start_where_the_job_did(real, *args):
    return real(*args[:-1], revisions.Extent())


@without("keeping dead letters through a failure", Processing, "_fold")
def lose_letters(real, self, fetched):
    try:
        real(self, fetched)
    except UnavailableError:
        self._letters = DeadLetters(self._context)
        raise


# Standbys and deploys


@without("carrying a table's state", CarriedTables, "parts")
def carry_no_state(real, self):
    return []


@without("carrying a table's partials", CarriedTables, "add")
def carry_no_partials(real, self, envelope):
    pass


@without("waiting for a table that is building", Job, "built_at")
def serve_while_building(real, self, name):
    in_a_read = any(frame.name == "read" for frame in traceback.extract_stack(limit=3))
    return Position() if in_a_read else real(self, name)


@without("noticing a copy that has missed partials", Combiner, "has_missed")
def trust_every_copy(real, self, report):
    return False


@without("keeping a standby's windows until they are emitted", Combiner, "stand_by")
def forget_unemitted_windows(real, self, report):
    real(self, msgspec.structs.replace(report, floors=dict.fromkeys(self.tables, MAX_TIME)))


# Upserts


@without("noticing missed deletes", DeleteGuard, "_check_gap")
async def trust_every_gap(real, *args):
    pass


@without("the time of a frontier", Processor, "note_reading")
def begin_with_each_fetch(real, self, number, time):
    self.note_end(number, 0, time)


@without("the tombstone of a group that is forgotten", UpsertShardTable, "_comb")
def forget_at_once(real, self, stored):
    real(self, stored)
    self._assembly.forget_the_gone(emitting=False)


@without("an old row leaving its group", UpsertState, "_replace")
def stamp_only_new_groups(real, *args):
    rows, left = real(*args)
    return rows, left[:0]


# Resharding


def without_in_reshard(rule, owner, name):
    RUNS[rule] = lambda world: isinstance(world, Resharded)
    return without(rule, owner, name)


@without_in_reshard("the fence", control, "_check_shards")
def stop_only_at_the_commit(real, logged, own):
    real(msgspec.structs.replace(logged, successor=own.successor), own)


@without_in_reshard("calling a reshard off", joining, "revise")
def run_under_the_fence(real, logged, *args):
    unfenced = msgspec.structs.replace(logged, successor=msgspec.UNSET)
    return logged if real(unfenced, *args) is unfenced else real(logged, *args)


@without_in_reshard("committing right after the fence", control.Control, "_accept")
def commit_whenever(real, self, chunk, entry):
    known = self.definition
    if known and isinstance(entry, Definition) and entry.shards > known.shards:
        self.definition = msgspec.structs.replace(
            known, revision=entry.revision - 1, successor=entry.id
        )
    real(self, chunk, entry)


@without_in_reshard("the partials past a parent's checkpoint", resharding.Resharding, "_restore")
async def split_the_checkpoint(real, self, job, shard):
    return (await Checkpoints(self._context, job, shard, self._executor).restore())[0]


@without_in_reshard("a child's own offset", Split, "checkpoint")
def keep_the_parents_offset(real, self, child, consumed):
    return real(self, child, self._parent.consumed)


@without_in_reshard("a child's own keys", Split, "_share")
def give_each_child_all(real, self, id, child):
    return self._tables[id].store(id)


@without_in_reshard("a child's counts", Split, "_share")
def count_in_the_first_child_alone(real, self, id, child):
    yield from real(self, id, child)
    self._tables[id].state.rejected = 0


@without_in_reshard("making results topics anew", resharding.Resharding, "outdated_results")
async def leave_old_rows(real, self):
    return []


# Failing code


@without("giving up a spoilt state", ShardTable, "_lose_to")
def keep_the_state(real, *args):
    pass


@without("logging a lost state", Processor, "hear")
def tell_no_other_owner(real, self, report):
    real(self, report)
    self._lost.clear()


@without("trying again in a new processor", Stopped, "holds")
def stop_for_good(real, self, partition, *, tried):
    return True


# The oracle itself


@without("any rows in an answer", Combiner, "read")
def answer_with_no_rows(real, *args):
    return msgspec.structs.replace(real(*args), rows=ResultSet({}))


@without("a row of a partial", Combiner, "_merge")
def lose_a_row(real, self, partial):
    if merged := self.tables.get(partial.table):
        stored = StoredState.load(merged.table, partial.state)
        if self._continues(merged, partial):
            rest = emitting.np.arange(len(stored.keys))[1:]
            merged.merge(partial, stored.only(merged.table, rest))


@without("final rows", WindowedShardTable, "changes")
def drop_unannounced(real, self, **options):
    for emission in real(self, **options):
        gone = emission.results.windows < self._first_kept()
        yield (
            emission
            if emission.dropped
            else emission._replace(results=emission.results.take(~gone))
        )
