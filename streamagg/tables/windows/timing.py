"""Giving a batch's records their panes, and finding those that are late."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Batch
from streamagg.columns.column import INT, Column
from streamagg.columns.keys import _keys
from streamagg.expressions.times import MIN_TIME
from streamagg.tables.windows._lagging import lagging
from streamagg.tables.windows.window import Windowing


class Timing(NamedTuple):
    panes: Ints  # of every row
    late: Ints  # among the rows that pass the filter
    greatest: dict[int, int]  # the partition's time after this batch, if there is a grace
    arrivals: dict[int, int]  # how many records enter each pane, if panes can be dropped

    def into_panes(self, origins: Ints | None, keys: Column) -> tuple[Ints | None, Column]:
        """The keys of some rows, less the late ones, with their panes in front."""
        if len(self.late):
            origins = np.arange(len(keys)) if origins is None else origins
            timely = np.isin(origins, self.late, invert=True, kind="table")
            origins, keys = origins[timely], keys.take(timely)
        return origins, _keys.prefixed(self.panes if origins is None else self.panes[origins], keys)


def time_rows(
    windowing: Windowing, batch: Batch, passing: Ints | None, greatest: Mapping[int, int]
) -> Timing:
    """A row that is filtered out still moves time on, or a narrow filter would hold windows."""
    column = batch.times
    times = (
        column.cells if passing is None else np.where(column.kinds == INT, column.cells, MIN_TIME)
    )
    panes, late = windowing.panes_at(times), np.zeros(0, np.int64)
    if windowing.grace is None or not len(batch):
        return Timing(panes, late, {}, {})
    partition = batch.input
    rows, leads, latest = lagging(times, greatest.get(partition, MIN_TIME), windowing.grace)
    late, arrivals = rows[windowing.are_late(panes[rows], leads)], {}
    if passing is not None:
        late = np.intersect1d(late, passing, assume_unique=True)
    if windowing.keep is not None and windowing.counts_arrivals:
        entering = np.full(len(batch), passing is None)
        if passing is not None:
            entering[passing] = True
        entering[late] = False
        distinct, counts = np.unique(panes[entering], return_counts=True)
        arrivals = dict(zip(distinct.tolist(), counts.tolist(), strict=True))
    return Timing(panes, late, {partition: latest} if latest > MIN_TIME else {}, arrivals)
