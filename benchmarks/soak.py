"""A worker's memory and the disk that its topics take, under steady load on a fixed set of keys."""

import sys
import time
from pathlib import Path

import click
import psutil

from benchmarks.workload import JOB, PARTITIONS, Orders, cluster, totals_of

TOPICS = ("_partials", "_checkpoints", "_control", "result")
STEP = 0.1  # seconds between sends


@click.command(help=__doc__)
@click.option("--minutes", default=10, show_default=True)
@click.option("--rate", default=50_000, show_default=True, help="Events a second.")
def main(minutes: int, rate: int) -> None:
    second = Orders.skewed(rate).users.reshape(round(1 / STEP), -1)
    steps = [Orders(users) for users in second]
    with cluster() as (server, kafka):
        kafka.create("orders", PARTITIONS, retention_ms="60000", segment_bytes=str(16 << 20))
        worker, producer = kafka.worker("--topic", "orders", *JOB), kafka.producer()
        worker.table()
        process = psutil.Process(worker.process.pid)

        def sizes() -> list[int]:
            logs = (server.data.glob(f"streamagg.orders.{name}-0/*.log") for name in TOPICS)
            return [process.memory_info().rss, *(sum(map(_size, files)) for files in logs)]

        print("| Minute | Worker memory | " + " | ".join(f"`{name}`" for name in TOPICS) + " |")
        print("|--:" * (2 + len(TOPICS)) + "|")
        due = time.monotonic()
        for minute in range(1, minutes + 1):
            samples = []
            for _ in range(60):
                for orders in steps:
                    orders.send(producer, "orders")
                    time.sleep(max(0, (due := due + STEP) - time.monotonic()))
                samples.append(sizes())
            peaks = (f"{max(column) / 1e6:.1f} MB" for column in zip(*samples, strict=True))
            print(f"| {minute} | {' | '.join(peaks)} |", flush=True)

        if sum(n for n, _ in totals_of(worker).values()) != 60 * minutes * rate:
            sys.exit("the count is wrong")


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:  # the broker has just deleted it
        return 0


if __name__ == "__main__":
    main()
