"""How long answers take to come back after a worker is killed, and a large shard to restore."""

import signal
import sys
import time
from typing import Any

import click
import numpy as np

from benchmarks.workload import JOB, PARTITIONS, Orders, cluster, totals_of


def failover(kafka: Any, topic: str) -> float:
    """Seconds from killing one of two workers until the other has all that was sent since."""
    kafka.create(topic, PARTITIONS)
    orders, producer = Orders.skewed(100_000), kafka.producer()
    victim, survivor = (kafka.worker("--topic", topic, "--shards", 2, *JOB) for _ in range(2))
    for worker in victim, survivor:
        worker.says(r"shards \[\d]")
    orders.send(producer, topic)
    survivor.table(top=1)
    victim.stop(signal.SIGKILL)
    killed = time.monotonic()
    orders.send(producer, topic)
    survivor.table(top=1)
    seconds = time.monotonic() - killed
    if totals_of(survivor) != {
        user: (2 * n, 2 * total) for user, (n, total) in orders.totals().items()
    }:
        sys.exit("the answer after a failover is wrong")
    survivor.stop()
    return seconds


def restore(kafka: Any, keys: int) -> float:
    """Seconds from a new worker's being given a shard until it answers."""
    kafka.create("large", PARTITIONS)
    orders = Orders(np.random.default_rng(0).permutation(2 * keys) % keys)
    orders.send(kafka.producer(), "large")
    worker = kafka.worker("--topic", "large", *JOB)
    worker.table("result", "none", timeout=600)
    worker.stop(signal.SIGKILL)
    worker = kafka.worker("--topic", "large", *JOB)
    worker.says(r"shards \[0]")
    assigned = time.monotonic()
    worker.table("result", "none")
    seconds = time.monotonic() - assigned
    if totals_of(worker) != orders.totals():
        sys.exit("the restored table is wrong")
    return seconds


@click.command(help=__doc__)
@click.option("--keys", default=5_000_000, show_default=True)
@click.option("--repeats", default=5, show_default=True, help="Of the failover.")
def main(keys: int, repeats: int) -> None:
    with cluster() as (_, kafka):
        times = sorted(failover(kafka, f"orders{run}") for run in range(repeats))
        print(f"fresh again after SIGKILL: {', '.join(f'{t:.1f}' for t in times)} s", flush=True)
        print(f"a shard of {keys:,} keys restored: {restore(kafka, keys):.1f} s")


if __name__ == "__main__":
    main()
