"""Reading the partials of format 1, which had no envelopes and no heartbeats."""

from collections.abc import Iterator

from streamagg.engine.messages import Envelope, Heartbeat, Partial, unpack
from streamagg.expressions.times import MAX_TIME
from streamagg.tables.windows.watermark import IdleSpan


class _Partial(Partial):
    quiet: IdleSpan | None = None  # if there had been nothing to read at `end` for a table's `idle`


def envelopes(data: bytes) -> Iterator[Envelope]:
    """Raises ValueError if the data is not a list of partials."""
    for partial in unpack(data, list[_Partial]):
        yield Envelope([partial.partition], [partial])
        for time in partial.quiet or ():
            ends, leads = {partial.partition: partial.end.offset}, {partial.table: MAX_TIME}
            yield Envelope(heartbeat=Heartbeat(time, time, ends, leads))
