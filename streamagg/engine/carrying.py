"""The tables that a worker lacks, which its combiner carries unread into each checkpoint.

It keeps such a table as it was last stored, and all that the partials have said of it since. A
worker that has the table merges those in turn, and so gets what any other copy of the shard has.
They are few, because a table is paused as soon as a worker lacks it.
"""

from collections.abc import Container, Iterable, Iterator

from msgspec.structs import replace

from streamagg.engine.checkpoints import Carried, Checkpoint, TableHead
from streamagg.engine.messages import Envelope
from streamagg.job.roster import Roster


class CarriedTables:
    def __init__(self, checkpoint: Checkpoint, roster: Roster) -> None:
        self.stored = checkpoint.tables
        self.since = {id: Carried(roster, []) for id in self.stored} | (checkpoint.carried or {})

    def new_tables(self, envelope: Envelope, own: Container[str]) -> list[str]:
        """The tables that the envelope is the first to name."""
        leads = envelope.heartbeat.leads if envelope.heartbeat else ()
        named = dict.fromkeys([*(each.table for each in envelope.partials), *leads, *envelope.lost])
        return [id for id in named if id not in own and id not in self.since]

    def add(self, envelope: Envelope) -> None:
        for id, carried in self.since.items():
            if (part := _part_for(id, envelope)) != Envelope():
                carried.envelopes.append(part)

    def forget(self, ids: Iterable[str]) -> None:
        for id in ids:
            self.stored.pop(id, None)
            self.since.pop(id, None)

    def parts(self) -> Iterator[TableHead | bytes]:
        for id, stored in self.stored.items():
            yield from stored.parts(id)


def _part_for(id: str, envelope: Envelope) -> Envelope:
    beat = envelope.heartbeat
    return replace(
        envelope,
        partials=[each for each in envelope.partials if each.table == id],
        heartbeat=replace(beat, leads={id: beat.leads[id]}) if beat and id in beat.leads else None,
        lost={id: envelope.lost[id]} if id in envelope.lost else {},
    )
