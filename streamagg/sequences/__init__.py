"""Aggregation on plain sequences, with no broker."""

from collections.abc import Iterable
from typing import Any

from streamagg.algebra.aggregator import Aggregator
from streamagg.files.in_memory import Message
from streamagg.offline.history import Solo, batches_of
from streamagg.sequences.cost import Cost, measure
from streamagg.sequences.grouping import collect, collect_by_hash, map_collect_reduce
from streamagg.sequences.reductions import aggregate, iterate, reduce, scan

__all__ = [
    "Cost",
    "aggregate",
    "collect",
    "collect_by_hash",
    "iterate",
    "map_collect_reduce",
    "measure",
    "reduce",
    "run",
    "scan",
]


def run(aggregator: Aggregator[Any], records: Iterable[Message]) -> Any:
    """An aggregator's result over some records, as a table would show it.

    Records are dicts, or JSON text. One that a table would reject raises StreamaggError.
    """
    solo = Solo(aggregator)
    for piece in batches_of(records, solo.topic):
        solo.seq(0, piece)
    return solo.result()
