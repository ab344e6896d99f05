"""What one worker has done, as opposed to what its tables hold."""

from typing import NamedTuple


class Checkpointed(NamedTuple):
    age: float  # seconds since the shard was checkpointed, or else restored
    bytes_since: int  # of partials, which a new owner would merge again


class Stats(NamedTuple):
    records: int  # that it has folded or rejected
    repairs: int
    shards: dict[int, Checkpointed | None]  # its live ones; None where nothing is stored
    memory_full: bool = False  # it is near its `--memory`
