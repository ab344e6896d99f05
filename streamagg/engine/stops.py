"""Why a table has stopped in a shard, and what to do about it.

A fault stops its own table and no other. The table refuses reads, and loses as little as it can:

- If the next partial of a partition cannot be made or loaded, the state is still exact. The table
  waits at that frontier, and goes on when a partial that starts there is merged.
- If merging or storing fails, the state may be spoilt. It is *lost*, and must be built again.
- If an owner's code cannot read the state, that owner keeps it as it is, for one whose code can.

The first two are in the shard's log and checkpoints, so they are the same for every owner.
"""

import re

import msgspec

from streamagg.algebra.failures import CodeError, cause

GO_ON = "Nothing is lost. Mend the code and start the workers again, and the table goes on"
_REMEDY = re.compile(r" (Nothing is lost|Its state is lost)\. Mend the code.*")


class Stops(msgspec.Struct, omit_defaults=True):
    lost: str = ""
    logged: bool = False  # whether an envelope has said that it is lost
    failures: dict[int, str] = {}  # by partition

    def __bool__(self) -> bool:
        return bool(self.lost or self.failures)

    @property
    def cause(self) -> str:
        return self.lost or (self.failures[min(self.failures)] if self.failures else "")


def rebuild(table: str) -> str:
    return (
        "raise the aggregator's `version`, and start the workers with "
        f"--drop-table {table} to build the table again from the log"
    )


def explained(error: Exception, where: str, remedy: str) -> str:
    what = error.within_table if isinstance(error, CodeError) else cause(error)
    return f"{what}, {where}. {remedy}".encode(errors="backslashreplace").decode()


def without_remedy(stopped: str) -> str:
    """For a replay, which has no workers and stores nothing."""
    return _REMEDY.sub("", stopped)


def at_offsets(start: int, end: int, partition: str) -> str:
    offsets = f"offsets {start} to {end - 1}" if end > start + 1 else f"offset {start}"
    return f"at {offsets} of {partition}"


def partition_named(topic: str, partition: int) -> str:
    return f"partition {partition} of {topic!r}" if topic else f"partition {partition}"
