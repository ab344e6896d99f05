"""The one step from records to states: decode, reject what is unfit, and fold the rest.

A step is atomic. If it raises, no state has changed and nothing was counted, so the same records
can be given again:

- after MissingSchemaError, once the format has been asked to `resolve` them;
- after any other UnavailableError, by which a `map` or a `seq` says "try again", in a while.

After any other error, trying again will not help, and the states must be discarded: nothing can
undo a kernel that ran out of memory, or a `comb` that spoilt its argument.

A worker takes the step for each table `apart`. Then all this holds of each table by itself, and a
failure of one's code is told in the outcome, while the others go on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from streamagg.algebra.failures import CodeError
from streamagg.columns.usage import FieldUsage
from streamagg.errors import UnavailableError
from streamagg.formats.format import Decoded, Format
from streamagg.formats.records import Records
from streamagg.tables.folding import count_rejects, fold
from streamagg.tables.rejects import Reject
from streamagg.tables.state import TableState
from streamagg.tables.upserts.folding import (
    KeyedRecords,
    by_expression,
    by_message_key,
    fold_changes,
)
from streamagg.tables.upserts.latest import LatestRecords


@dataclass
class Outcome:
    """What became of some records."""

    records: int = 0  # that were folded or rejected
    rejects: dict[Reject, list[str]] = field(default_factory=dict)  # and the tables of each
    filled: set[str] = field(default_factory=set)  # the tables that have folded a row
    usage: FieldUsage = field(default_factory=FieldUsage)
    failures: dict[TableState, CodeError | UnavailableError] = field(default_factory=dict)


def step(
    format: Format,
    states: Sequence[TableState],
    partition: int,
    records: Records,
    decoded: Decoded | None = None,
    *,
    apart: bool = False,
) -> Outcome:
    """Fold records into each state. The caller may have `decoded` them already."""
    fields = [field for state in states for field in state.table.input_fields]
    decoded = decoded or format.read(records, partition, fields)
    batch = decoded.batch
    unreadable = [Reject(partition, *pair) for pair in decoded.unread]
    outcome = Outcome(len(batch) + len(unreadable) + len(decoded.deletes))
    latest = [state for state in states if isinstance(state, LatestRecords)]
    changes = _changes(latest, format, partition, records, decoded) if latest else []
    left_out: dict[TableState, list[Reject]] = {}
    together = [slice(i, i + 1) for i in range(len(states))] if apart else [slice(None)]
    for some in together:
        try:
            if latest:
                unfits = fold_changes(latest[some], partition, changes[some])
            else:
                unfits = fold(states[some], batch)
        except (CodeError, UnavailableError) as error:
            if not apart:
                raise
            outcome.failures[states[some.start]] = error
        else:
            left_out.update(zip(states[some], unfits, strict=True))
    for state, unfit in left_out.items():
        count_rejects(state, unreadable)
        for reject in unreadable + unfit:
            tables = outcome.rejects.setdefault(reject, [])
            if state.table.name not in tables:
                tables.append(state.table.name)
    outcome.filled = {state.table.name for state in left_out if state.has_folded}
    outcome.usage = batch.usage()
    return outcome


def _changes(
    states: Sequence[TableState], format: Format, partition: int, records: Records, decoded: Decoded
) -> list[KeyedRecords]:
    """For each table of upserts. An expression may mean another key under another table's zone."""
    keys = [state.table.upsert and state.table.upsert.key for state in states]
    if not format.deletes_by_key:
        return [by_expression(key, decoded.batch) for key in keys if key is not None]
    changes = by_message_key(
        partition,
        format.identities(records) if decoded.identities is None else decoded.identities,
        records.offsets,
        decoded.batch,
        unread=np.array([offset for offset, _ in decoded.unread], np.int64),
        deletes=decoded.deletes,
        truncates=decoded.truncates,
    )
    return [changes] * len(states)
