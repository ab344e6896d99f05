"""What a job of very many partitions and windowed tables costs, when busy and when idle."""

import sys
import tempfile
import time
from pathlib import Path

import click
import psutil

from benchmarks import markdown
from benchmarks.workload import cluster
from tests.wide_job import job_file, records

_SETTLING, _IDLING = 15, 40  # seconds


@click.command(help=__doc__)
@click.option("--partitions", default=1000, show_default=True)
@click.option("--tables", default=50, show_default=True)
def main(partitions: int, tables: int) -> None:
    with cluster() as (_, kafka), tempfile.TemporaryDirectory() as folder:
        kafka.create("wide", partitions)
        kafka.send("wide", records(partitions))
        worker = kafka.worker("--job", job_file(Path(folder), "wide", tables))
        process = psutil.Process(worker.process.pid)
        if any(worker.table(f"t{n}", timeout=600).row["n"] != partitions for n in range(tables)):
            sys.exit("a count is wrong")
        busy = sum(process.cpu_times()[:2])
        time.sleep(_SETTLING)
        before = sum(process.cpu_times()[:2])
        time.sleep(_IDLING)
        idle, began = (sum(process.cpu_times()[:2]) - before) / _IDLING, time.monotonic()
        kafka.send("wide", records(1))
        worker.table(f"t{tables - 1}")
        figures = [
            ("Starting, and folding a record of each partition", f"{busy:.0f} CPU-seconds"),
            ("Idle", f"{idle:.1%} of a core"),
            ("Then from one record to a fresh answer", f"{time.monotonic() - began:.2f} s"),
            ("Memory", f"{process.memory_info().rss / 1e6:.0f} MB"),
        ]
    print(markdown.table(["What", "Figure"], figures))


if __name__ == "__main__":
    main()
