"""A worker's settings."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    app: str = "streamagg"
    shards: int | None = None  # None: as the job has, or 1 for a new job
    start: int | None = None  # of a new job: EARLIEST or None, LATEST, or a time in milliseconds
    table_start: int | None = None  # of an added table; None: where the job did, if that is left
    standbys: int = 0  # copies of each shard, on other workers than its owner
    replication_factor: int | None = None
    emit_every: float | None = 1.0  # seconds; None: no results topics
    emit_final: bool = False  # of a table with a grace, final rows alone
    allow_missing: bool = False
    allow_compacted: bool = False
    drop_tables: tuple[str, ...] = ()
    memory: int | None = None  # bytes of the whole process, near which it takes no more input
    query_memory: int = 1 << 30  # bytes, for all queries together
    cores: int = 1  # that the worker may keep busy
    # The simulator sets these, to meet many partials, chunks, checkpoints and steps in a short run.
    send_every_fetch: bool = False  # even while behind
    chunk_bytes: int | None = None  # None: as many as the format allows
    least_between_checkpoints: int = 1 << 20  # bytes of partials
    stride: int | None = None  # rows in the first step of a read
