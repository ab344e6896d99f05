"""Recomputing a table from the log, to compare with snapshots of its shards.

This uses a table's `seq` and `comb` and nothing else of the engine: no partials, frontiers or
checkpoints. It is also the second pass that a majority needs, for its candidate's exact count.
"""

import copy
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from streamagg.aggregators.count import Count
from streamagg.aggregators.majority import Majority
from streamagg.columns.arrays import Ints
from streamagg.columns.column import Column
from streamagg.columns.json.exact import ENCODER
from streamagg.columns.keys import _keys
from streamagg.columns.keys._index import KeyIndex
from streamagg.engine.processor import FLUSH_BYTES
from streamagg.engine.reading import Reading
from streamagg.engine.step import step
from streamagg.expressions.choices import Conditional
from streamagg.expressions.operation import Constant
from streamagg.expressions.scope import NO_TABLE
from streamagg.formats.format import Format
from streamagg.formats.records import Records
from streamagg.formats.resolving import with_retries
from streamagg.tables.assembly.assembly import Assembly
from streamagg.tables.assembly.choosing import assembly_of
from streamagg.tables.clauses import Key
from streamagg.tables.keeping import Keeping
from streamagg.tables.query.query import PAGE_ROWS
from streamagg.tables.result_set import Row
from streamagg.tables.state import StoredState, TableState
from streamagg.tables.table import Table
from streamagg.tables.upserts.latest import empty_state
from streamagg.tables.upserts.state import UpsertState
from streamagg.tables.windows.watermark import Watermark
from streamagg.tables.windows.window import FIRST


class Election(NamedTuple):
    """The exact count of a majority's candidate."""

    key: Row
    column: str
    candidate: object
    votes: int
    total: int


class _Recount:
    """Counts the votes for one majority column's candidates, in one shard."""

    def __init__(self, live: Assembly, groups: Ints, column: str) -> None:
        rows = live.result_rows(groups).columns([*live.table.by, column])
        candidates = Column.of([result["candidate"] for result in rows[column].to_list()])
        keys = _keys.encode([*(rows[key] for key in live.table.by), candidates], len(groups))
        self._places, self._keys = live.pane_keys(groups, keys)
        self.votes: Ints = np.zeros(len(groups), np.int64)

    def add(self, ballots: TableState) -> None:
        groups = ballots.index.find(self._keys)
        votes = ballots.states[""].results(groups[groups >= 0]).cells
        np.add.at(self.votes, self._places[groups >= 0], votes)


def _ballots(table: Table, column: str, majority: Majority) -> Table:
    """The table, keyed by the vote too. It keeps its columns, so it rejects the same records."""
    ballots = copy.copy(table)
    vote = majority.fields[0]
    if column in table.tests:
        vote = Conditional(vote, table.tests[column], Constant(None), NO_TABLE)
    ballots.by, ballots.select = {**table.by, "": Key(vote)}, {**table.select, "": Count(vote)}
    if table.upsert:
        keeping = Keeping(ballots.select, table.tests, mapped=bool(table.map))
        ballots.upsert = table.upsert._replace(keeping=keeping)
    return ballots


class Verification:
    """Give it the records of each partition, from the job's start; then ask for its verdicts."""

    def __init__(self, table: Table, format: Format, snapshots: Mapping[int, Reading]) -> None:
        table.tolerate_results()  # as the workers do
        given, table = table, table.without_upsert()
        self._table, self._format, self._snapshots = table, format, snapshots
        self._live = {s: _assembled(table, each.first_kept) for s, each in snapshots.items()}
        for shard, snapshot in snapshots.items():
            self._live[shard].comb(StoredState.load(table, snapshot.state))
        self._groups = {shard: self._comparable(shard, live) for shard, live in self._live.items()}
        self._needed = {shard: live.first_needed() for shard, live in self._live.items()}
        self._again = {shard: _assembled(table, FIRST) for shard in snapshots}
        majorities = {c: a for c, a in table.select.items() if isinstance(a, Majority)}
        self._tables = [given, *(_ballots(given, *pair) for pair in majorities.items())]
        self._live_rows = [UpsertState(each) for each in self._tables if each.upsert]
        self._recounts = {
            shard: {column: _Recount(live, self._groups[shard], column) for column in majorities}
            for shard, live in self._live.items()
        }
        self._open = [*map(empty_state, self._tables)]
        self._open_for: list[int] = []  # the shards that the open states' records count for
        self._open_partition = -1

    def _comparable(self, shard: int, assembly: Assembly) -> Ints:
        """Without the windows that the live shard has dropped.

        After a reshard, one shard has the count of the overdue records of several.
        """
        overdue = any(snapshot.overdue for snapshot in self._snapshots.values())
        return assembly.comparable(self._snapshots[shard].first_kept, overdue=overdue)

    def add(self, partition: int, records: Records) -> None:
        ends = {s: snapshot.position.get(partition, 0) for s, snapshot in self._snapshots.items()}
        for end in sorted(set(ends.values())):
            piece, records = records.before(end), records.since(end)
            if not len(piece):
                continue
            shards = [shard for shard in ends if ends[shard] >= end]
            full = sum(each.nbytes for each in self._open) > FLUSH_BYTES
            if full or (shards, partition) != (self._open_for, self._open_partition):
                self._merge()
            self._open_for, self._open_partition = shards, partition
            attempt = partial(step, self._format, self._open, partition, piece)
            with_retries(self._format, piece, attempt)

    def _merge(self) -> None:
        closed, self._open = self._open, [*map(empty_state, self._tables)]
        for each in self._open:
            each.greatest = dict(closed[0].greatest)
        if not self._live_rows:
            self._add_states(*closed)
        for rows, latest in zip(self._live_rows, closed, strict=False):
            rows.comb(StoredState.load(rows.table, latest.dump(latest.groups())))

    def _finish(self) -> None:
        """The states of upserts can be added up only once no more rows can go."""
        self._merge()
        if self._live_rows:
            self._add_states(*map(_without_upsert, self._live_rows))
            self._tables, self._live_rows = [each.without_upsert() for each in self._tables], []
            self._open, self._open_for = [*map(TableState, self._tables)], []

    def _add_states(self, state: TableState, *ballots: TableState) -> None:
        groups = dict(zip(sorted(self._snapshots), state.split(len(self._snapshots)), strict=True))
        for shard in self._open_for:
            self._again[shard].comb(StoredState.load(self._table, state.dump(groups[shard])))
            self._again[shard].trim(self._needed[shard])
            for recount, cast in zip(self._recounts[shard].values(), ballots, strict=True):
                recount.add(cast)

    @property
    def rows(self) -> int:
        return sum(map(len, self._groups.values()))

    def differences(self) -> Iterator[str]:
        self._finish()
        for shard, live in self._live.items():
            again = self._again[shard]
            has, should = live.state.rejected, again.state.rejected
            if has != should and not self._format.deletes_by_key:  # compaction removes rejects too
                yield f"it rejected {has:,} records, and the log gives {should:,}"
            if (has := live.state.late) != (should := again.state.late):
                yield f"it has {has:,} late records, and the log gives {should:,}"
            yield from self._different_rows(shard, live, again)
        for election, result in self._elections():
            if not result["at_least"] <= election.votes <= result["at_most"]:
                yield f"{_brief(result)} has {election.votes:,} votes in the log"

    def _different_rows(self, shard: int, live: Assembly, again: Assembly) -> Iterator[str]:
        ours, theirs, index = self._groups[shard], self._comparable(shard, again), KeyIndex()
        index.add(again.identities(theirs))
        twins = index.find(live.identities(ours))
        for row in _rows(again, np.delete(theirs, twins[twins >= 0])):
            yield f"it lacks {_brief(row)}"
        for row in _rows(live, ours[twins < 0]):
            yield f"the log does not give {_brief(row)}"
        pairs = _rows(live, ours[twins >= 0]), _rows(again, theirs[twins[twins >= 0]])
        for has, should in zip(*pairs, strict=True):
            select = self._table.select.items()
            if has != should and not all(a.agrees(has[c], should[c]) for c, a in select):
                yield f"it has {_brief(has)}, and the log gives {_brief(should)}"

    def elections(self) -> Iterator[Election]:
        return (election for election, _ in self._elections() if election.total)

    def _elections(self) -> Iterator[tuple[Election, Row]]:
        self._finish()
        for shard, recounts in self._recounts.items():
            live = self._live[shard]
            for column, recount in recounts.items():
                rows = _rows(live, self._groups[shard])
                for row, votes in zip(rows, recount.votes.tolist(), strict=True):
                    key, result = {name: row[name] for name in self._table.key_columns}, row[column]
                    yield Election(key, column, result["candidate"], votes, result["total"]), result


def _without_upsert(rows: UpsertState) -> TableState:
    state = TableState(rows.table.without_upsert())
    state.comb(StoredState.load(state.table, rows.dump(rows.groups())))
    return state


def _assembled(table: Table, floor: int) -> Assembly:
    return assembly_of(table)(TableState(table), Watermark(floor=floor))


def _rows(assembly: Assembly, groups: Ints) -> Iterator[Row]:
    """With every aggregate, shown or not, and nothing that is computed from them."""
    for start in range(0, len(groups), PAGE_ROWS):
        rows = assembly.result_rows(groups[start : start + PAGE_ROWS])
        yield from rows.rows([*rows.key_columns(), *assembly.table.select])


def _brief(row: Row) -> str:
    text = ENCODER.encode(row).decode()
    return text if len(text) <= 200 else text[:197] + "..."
