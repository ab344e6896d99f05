"""Holding all that workers answer, emit, reject and trim to the oracle."""

import contextlib
import functools
import json
from collections import Counter, defaultdict

from simulation.oracle import expect
from streamagg import Position, Topic
from streamagg.engine import chunks
from streamagg.engine.checkpoints import Furthest
from streamagg.engine.combining import shards_to_read
from streamagg.job.job import Job
from streamagg.job.revisions import define
from streamagg.tables.query.query import Query
from streamagg.testing.simulation.brokers import Brokers

KEYS = {"k": "abcd", "c": "xy"}


@functools.cache
def keys_in(shard, shards, by):
    if by is None:
        return {None}
    topic = Topic("input")
    topic.table("t", by=by, select="count()")
    job, table = Job(topic, define(topic, shards, {})), topic.tables["t"]
    return {key for key in KEYS[by] if shards_to_read(job, table, Query(key=[key])) == [shard]}


class CheckedBrokers(Brokers):
    """They show each write to the checks, once it is logged."""

    checks = None
    throttled = None  # a partition of the input, which builds up a backlog

    def fetch_size(self, topic, partition, backlog):
        held_back = self.faulty and self.partition(topic, partition) is self.throttled
        return 0 if held_back else super().fetch_size(topic, partition, backlog)

    def append(self, writer, topic, partition, messages):
        offset = super().append(writer, topic, partition, messages)
        records = self.partition(topic, partition).read(offset, len(messages))
        self.checks.on_append(writer, topic, partition, records, messages.headers)
        return offset

    def trim(self, writer, topic, partition, before):
        super().trim(writer, topic, partition, before)
        self.checks.on_trim(writer, partition)


class Checks:
    """A worker is held to the job that it joined, even if that has since been changed or reset."""

    def __init__(self, world):
        self.world, self.names = world, world.names
        self.jobs, self.retired = set(), set()  # ids; the retired were reset
        self.damaged = set()  # jobs that have lost a checkpoint
        self.furthest = defaultdict(Position)  # by table and shard
        self.letters = defaultdict(set)  # by job
        self.counted = defaultdict(int)  # by table, the records that any row has had
        self.finals = defaultdict(list)  # by table and row, the records of each emitted one
        self._floors, self._checked = {}, {}  # of each `Shard`
        self._stale_trims = Counter()

    def expect(self, process, name, position, *, whole=False, job=None):
        """If it is `whole`, the table claims to have missed nothing."""
        job = job or process.worker.joined
        id, intact = identify(job, name), job.id not in self.damaged | self.retired
        return expect(
            self.world.input,
            process.specs[name],
            self.world.indexed(job, starts_of(job, name)),
            self.world.indexed(job, position),
            self.world.now() / 1e6,
            lambda entry: whole or (intact and id in entry.merged_by),
        )

    # Answers

    def reading(self, process, name, shard, reading):
        job, spec = process.worker.joined, process.specs[name]
        id = identify(job, name)
        expected = self.expect(process, name, reading.position, whole=not reading.missing)
        self.counted[id] |= expected.check_reading(reading, keys_in(shard, job.shards, spec.by))
        assert expected.letters <= self.letters[job.id], "a reject has no dead letter"
        assert reading.start == {p: at for p, at in starts_of(job, name).items() if at}
        added = job.definition.tables[name].since > 1 or job.was_paused(job.id_of(name))
        assert not reading.missing or added or self.world.settings.allow_missing
        if len(job.shards_of(job.table(name))) == 1 and job.id not in self.damaged:
            in_no_row = (expected.good & ~self.counted[id]).bit_count() + expected.bad_and_late
            assert reading.late <= in_no_row, "a late record has entered a row"

    def answer(self, process, name, shard, reading, before):
        """`before` has the positions of the client's answers until it asked for this one."""
        job = process.worker.joined
        self.reading(process, name, shard, reading)
        assert job.status(name, reading.position) == "live", "a table that is not whole answers"
        part = identify(job, name), shard
        if job.id not in self.damaged | self.retired:
            assert reading.position.covers(before.get(part, Position())), "an answer has gone back"
        self.world.answered[part] = reading.position

    def look(self):
        """Check each copy of each shard that has moved."""
        before = dict(self.furthest)
        for process in (each for each in self.world.processes if each.alive):
            for shard in process.worker.shards.values():
                floor = self._floors.setdefault(shard, before)
                if (live := shard.live) and self._checked.get(shard) != (live, live.consumed):
                    self._checked[shard] = live, live.consumed
                    self._look_at(process, live, floor)

    def _look_at(self, process, combiner, floor):
        job = process.worker.joined
        for id in [id for id in combiner.job.tables if id in job.tables and id in combiner.tables]:
            name, named = job.tables[id].name, combiner.tables[id].position
            position = self.world.indexed(job, named)
            self.reading(process, name, combiner.shard, combiner.read(name, Query()))
            part = identify(job, name), combiner.shard
            if job.id not in self.damaged | self.retired:
                assert position.covers(floor.get(part, Position())), "a new owner is behind"
            if position.covers(self.furthest[part]):
                self.furthest[part] = position

    def merged_by(self, partition, offset):
        """The tables whose every shard is past an offset."""
        return {
            id
            for process in self.world.processes
            if (job := process.worker.joined)
            for table in job.tables.values()
            if (id := identify(job, table.name))
            if all(self.furthest[id, s].get(partition, 0) > offset for s in job.shards_of(table))
        }

    # Writes

    def on_append(self, writer, topic, partition, records, headers):
        if topic in (self.names.control, self.names.partials, self.names.checkpoints):
            if records[0].value is None:  # a worker has left
                return
            chunk = chunks.parse(records[0].value)
            assert len(chunk.data) <= (writer.settings.chunk_bytes or chunks.CHUNK_BYTES)
            self.jobs.add(chunk.job)
            if writer.worker.joined:
                self.world.note(writer.worker.joined)
        elif topic == self.names.rejected:
            world, offsets = self.world, map(int, headers["offset"].to_list())
            for row, (record, offset) in enumerate(zip(records, offsets, strict=True)):
                sources = {
                    (number, offset)
                    for number in world.sources(headers, row)
                    if world.values.get((number, offset), "none") == record.value
                    if world.input.entries[number][offset].kind == "bad"
                }
                assert sources, "a dead letter is of no bad record"
                self.letters[writer.worker.joined.id] |= sources
        else:
            position = Position(headers["position"].to_list()[0])
            self._on_rows(writer, topic.rpartition(".")[2], records, position)

    def _on_rows(self, writer, name, records, position):
        """A stalled write may be logged after its worker has heard that the table is gone."""
        *later, first = [job for job in reversed(writer.jobs) if name in names_in(job)]
        for job in later:
            with contextlib.suppress(AssertionError):
                return self._on_rows_of(job, writer, name, records, position)
        return self._on_rows_of(first, writer, name, records, position)

    def _on_rows_of(self, job, writer, name, records, position):
        id, expected = identify(job, name), self.expect(writer, name, position, job=job)
        for record in (each for each in records if each.value):
            row = json.loads(record.value)
            assert json.loads(record.key) == key_of(row, expected.spec)
            assert is_emitted(row, expected.spec, writer.settings)
            identity, bits = expected.check_row(row)
            self.counted[id] |= bits
            if row.get("final"):
                self.finals[id, identity].append(bits)

    def on_trim(self, writer, shard):
        job = writer.worker.joined
        if job.id in self.retired:
            # The race that the guarantee allows: it had confirmed the job before the reset.
            self._stale_trims[writer, shard] += 1
            assert self._stale_trims[writer, shard] == 1, "a worker goes on trimming another job"
            self.world.lose_state()
        elif job.id not in self.damaged:
            self.check_covered(job.definition, shard)

    def check_covered(self, definition, shard):
        brokers, furthest = self.world.brokers, Furthest(definition)
        for record in brokers.partition(self.names.checkpoints, shard).records:
            furthest.add(record.offset, record.value)
        trimmed = brokers.partition(self.names.partials, shard).start
        assert max(furthest.consumed, 0) >= trimmed, "no checkpoint covers what is trimmed"

    # What must hold in the end

    def unfinished(self, process, name, shard, reading):
        """What has yet to happen, if anything."""
        job, spec = process.worker.joined, process.specs[name]
        if spec.idle and not all(row["final"] for row in reading.rows):
            return "idleness closes no window"
        topic = self.world.brokers.topics.get(self.names.results(name))
        records = topic.partitions[shard].records if topic else []
        emitted = [*map(json.loads, filter(None, {r.key: r.value for r in records}.values()))]
        rows = [
            {column: row[column] for column in job.table(name).columns}
            for row in reading.rows
            if is_emitted(row, spec, process.settings)
        ]
        if _in_order(emitted) != _in_order(rows):
            return f"the results topic has {emitted}, and table {name!r} has {rows}"
        expected = self.expect(process, name, reading.position, whole=not reading.missing)
        closed = expected.watermark.most if spec.idle else expected.watermark.least
        for row, bits in expected.required.items():
            if expected.closes_at(row[0]) <= closed and row[1] in keys_in(
                shard, job.shards, spec.by
            ):
                sent = self.finals[identify(job, name), row]
                if job.id not in self.damaged and all(bits & ~each for each in sent):
                    return f"row {row} of table {name!r} was never emitted as final"
        return None


def identify(job, name):
    """One build of a table."""
    return job.id, name, job.definition.tables[name].since


def names_in(job):
    return [table.name for table in job.tables.values()]


def starts_of(job, name):
    return job.inputs.roster.position(job.starts(job.id_of(name)))


def key_of(row, spec):
    return [row[column] for column in ("window_start", spec.by) if column in row]


def is_emitted(row, spec, settings):
    has_grace = spec.spans and spec.spans.grace is not None
    return not (settings.emit_final and has_grace) or row["final"]


def _in_order(rows):
    return sorted(json.dumps(row, sort_keys=True) for row in rows)
