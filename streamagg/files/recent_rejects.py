"""The latest rejected records of a local engine, which has no rejected topic to send them to."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from streamagg.files.reader import Block
from streamagg.formats.events import rejected_values
from streamagg.formats.records import Records
from streamagg.formats.rejected import RejectedPage, RejectedRecord, excerpts, place_in_topic
from streamagg.tables.rejects import Reject

MOST_KEPT = 10_000


class RecentRejects:
    def __init__(self) -> None:
        self._kept: deque[tuple[RejectedRecord, list[str]]] = deque(maxlen=MOST_KEPT)
        self._count = 0  # of all that were ever kept, which numbers them

    def add(
        self, records: Records, rejects: Mapping[Reject, list[str]], block: Block | None
    ) -> None:
        """If the records are those of a `block`, their places are its lines."""
        if not (latest := sorted(rejects, key=lambda reject: reject.offset)[-MOST_KEPT:]):
            return
        rows = np.searchsorted(records.offsets, [reject.offset for reject in latest])
        if block is None:
            assert records.origin
            topic, partition, *_ = records.origin
            places = [place_in_topic(topic, partition, reject.offset) for reject in latest]
        else:
            places = [f"{block.file}:{block.locate(line)}" for line in block.lines[rows].tolist()]
        causes = [reject.cause for reject in latest]
        values = rejected_values(records.values.take(rows), causes)
        found = excerpts(places, causes, records.keys.take(rows), values)
        self._kept += zip(found, map(rejects.__getitem__, latest), strict=True)
        self._count += len(latest)

    def page(self, table: str, before: int | None, limit: int) -> RejectedPage:
        page, last = RejectedPage([]), self._count
        for age, (record, tables) in enumerate(reversed(self._kept), 1):
            number = self._count - age
            if table in tables and (before is None or number < before):
                if len(page.records) == limit:
                    page.next = last
                    break
                page.records.append(record)
                last = number
        return page
