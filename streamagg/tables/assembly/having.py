"""Keeping a results topic to the rows that exist, and that pass a table's `having`."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamagg.columns.arrays import Mask, grown
from streamagg.columns.keys._index import KeyIndex
from streamagg.tables.result_rows import ResultBatch, ResultRows


class Emission(NamedTuple):
    """Rows for the results topic."""

    results: ResultRows
    dropped: bool = False  # they get tombstones
    may_wait: bool = False  # they are of open hopping windows, which outnumber their records


class Having:
    """It knows which rows the topic has, so that a row that never passed gets no tombstone."""

    def __init__(self) -> None:
        self._keys = KeyIndex()
        self._in_topic: Mask = np.zeros(0, bool)

    def filter(self, emissions: Iterable[Emission]) -> Iterator[Emission]:
        """Rows go first, since merging may go on before the tombstones, which need no states."""
        for emission in emissions:
            rows, keys = emission.results, emission.results.sort_keys()
            passing = np.zeros(len(rows), bool)
            if not emission.dropped:
                passing = rows.exist()
                passing[passing] = ResultBatch(rows.take(passing.copy())).pass_having()
            sent, known = self._keys.add(keys.take(passing)), self._keys.find(keys)
            self._in_topic = grown(self._in_topic, len(self._keys))
            gone = np.flatnonzero(~passing & (known >= 0))
            gone = gone[self._in_topic[known[gone]]]
            self._in_topic[sent], self._in_topic[known[gone]] = True, False
            yield emission._replace(results=rows.take(passing))
            if len(gone):
                yield Emission(rows.take(gone), dropped=True)
        self._forget_the_gone()

    def _forget_the_gone(self) -> None:
        if 2 * len(kept := np.flatnonzero(self._in_topic)) < len(self._keys):
            keys, self._keys = self._keys.keys.take(kept), KeyIndex()
            self._keys.add(keys)
            self._in_topic = np.ones(len(kept), bool)
