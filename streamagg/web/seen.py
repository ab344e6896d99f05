"""How far a client's answers have come, which it shows to the next worker that it asks.

A position would not do: it goes back for good cause when a job is reset or a table is built again.
A shard's `progress` never does, under one job's id, and it is one number for all tables.
"""

from typing import TypeAlias

import msgspec

from streamagg.errors import UsageError

Seen: TypeAlias = dict[str, dict[int, int]]  # by the job's id, and then by shard

HEADER = "Streamagg-Seen"
LONGEST_HEADER = 1 << 16  # bytes; a job of the most shards needs a third of it


def encode(seen: Seen) -> str:
    return msgspec.json.encode(seen).decode()


def decode(header: str) -> Seen:
    try:
        return msgspec.json.decode(header or "{}", type=Seen)
    except ValueError:
        raise UsageError(f"the header {HEADER} must be sent as an answer gave it") from None


def furthest(known: Seen, latest: Seen) -> Seen:
    """Of the job that answered last. Answers that were asked for at once may come in any order."""
    return {
        job: {
            shard: max(places.get(shard, 0), known.get(job, {}).get(shard, 0))
            for shard in {*places, *known.get(job, ())}
        }
        for job, places in latest.items()
    }
