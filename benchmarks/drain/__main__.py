"""Drain the same topics with streamagg and with its peers, and check every answer. Linux only.

Each engine has one core to itself, and the broker and this program have the rest. A message holds
one event, a batch holds 500, and a slow engine is given only the start of a topic.

Start-up is apart. A peer's clocks stop at its last update, before any final commit, and it writes
no results topic. streamagg's CPU time runs on until its results topic has the final rows.
"""

import gc
import os
import signal
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import click

from benchmarks.drain import chart, report
from benchmarks.drain.engines import ENGINES, Engine, Peer, baseline
from benchmarks.drain.measuring import measure
from benchmarks.drain.results import Outcomes, Results
from benchmarks.drain.workloads import HEADLINES, WORKLOADS, SkippedError, Workload
from benchmarks.meter import OTHER_CORES
from benchmarks.workload import cluster

_FACTOR = click.FloatRange(0.001)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--workload", "-w", "names", type=click.Choice(WORKLOADS), multiple=True)
@click.option("--engine", "-e", "picked", type=click.Choice(ENGINES), multiple=True)
@click.option("--scale", type=_FACTOR, default=1.0, help="Multiplies events, keys and vertices.")
@click.option("--key-scale", type=_FACTOR, help="Another factor, for keys and vertices alone.")
@click.option("--repeats", type=click.IntRange(1), default=1, help="The median counts.")
@click.option(
    "--chart",
    "chart_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"Write an SVG of {' and '.join(HEADLINES)}, or else of all that ran.",
)
@click.option(
    "--results",
    "results_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Add the results to this file. The summary and the chart are of all that it holds.",
)
@click.option("--report", "report_only", is_flag=True, help="Run nothing, and show --results.")
@click.option(
    "--baseline",
    "other",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Another checkout of streamagg to run too, with its kernels built in place.",
)
def main(
    names: tuple[str, ...],
    picked: tuple[str, ...],
    scale: float,
    key_scale: float | None,
    repeats: int,
    chart_file: Path | None,
    results_file: Path | None,
    report_only: bool,
    other: Path | None,
) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the broker is stopped
    gc.disable()  # it would walk answers of millions of rows, again and again
    os.sched_setaffinity(0, OTHER_CORES)
    engines = [engine for name, engine in ENGINES.items() if name in (picked or ENGINES)]
    if other:
        engines.append(baseline(other))
    results = Results.load(results_file) if results_file and results_file.exists() else Results()
    if report_only:
        if not results.outcomes:
            raise click.UsageError("--report needs the --results of an earlier drain")
        for name, outcomes in results.outcomes.items():
            print(f"### {name}: {results.titles[name]}\n\n{report.workload(outcomes)}")
    else:
        topics: dict[object, dict[str, Workload]] = {}
        for name in names or WORKLOADS:
            full = WORKLOADS[name]
            keys = max(2, round(full.keys * (key_scale or scale)))
            topics.setdefault(full.topic, {})[name] = full._replace(keys=keys)
        with cluster() as (_, kafka):
            for workloads in topics.values():
                for name, outcomes in _drain(kafka, workloads, engines, scale, repeats).items():
                    title = workloads[name].title.format(workloads[name].keys)
                    print(f"### {name}: {title}\n\n{report.workload(outcomes)}", flush=True)
                    results.add(name, title, outcomes)
                if results_file:
                    results.save(results_file)
                gc.collect()
    _conclude(results, engines, chart_file)


def _drain(
    kafka: Any, workloads: dict[str, Workload], engines: list[Engine], scale: float, repeats: int
) -> dict[str, Outcomes]:
    """The workloads share one topic, and a peer's runs count for them all."""
    entrants: dict[str, list[Engine]] = {name: [] for name in workloads}
    sizes: dict[Engine, int] = {}
    for (name, workload), engine in product(workloads.items(), engines):
        entrant = engine if isinstance(engine, Peer) else replace(engine, own=workload.own)
        if events := round(entrant.events(name, workload) * scale):
            entrants[name].append(entrant)
            sizes[entrant] = max(events, sizes.get(entrant, 0))
    if not sizes:
        return {}
    topic, workload = next(iter(workloads.items()))
    most = max(each.events for each in workloads.values())
    try:
        whole = workload._replace(events=round(most * scale))
        outcomes = dict(measure(kafka, topic, whole, sizes, repeats))
    except SkippedError as reason:
        print(f"### {topic}\n\nSkipped: {reason}.\n")
        return {}
    return {name: {e.title: outcomes[e] for e in each} for name, each in entrants.items()}


def _conclude(results: Results, engines: list[Engine], chart_file: Path | None) -> None:
    ran = {name: results.outcomes[name] for name in WORKLOADS if name in results.outcomes}
    print(f"### Events for each CPU-second, and streamagg's ratio\n\n{report.summary(ran)}")
    print(f"### Setting\n\n{report.setting(engines)}")
    if chart_file:
        shown = [name for name in ran if name in HEADLINES] or ran
        chart_file.write_text(chart.svg({results.titles[n]: ran[n] for n in shown}), "utf-8")
    if failures := [
        f"{engine} failed on {name}: {outcome}"
        for name, outcomes in ran.items()
        for engine, outcome in outcomes.items()
        if isinstance(outcome, str)
    ]:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
