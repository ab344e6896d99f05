"""Times as values: `time(f)`, its parts, and its text."""

import functools
import re

import numpy as np

from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Batch, Computed, Expression, fields_of, type_of
from streamagg.columns.column import BAD, FLOAT, INT, Column
from streamagg.columns.needs import Need
from streamagg.columns.types import NUMERIC, Type
from streamagg.errors import UsageError
from streamagg.expressions.operation import Constant, spelt
from streamagg.expressions.scope import Scope
from streamagg.expressions.times import EventTime, parse_time
from streamagg.expressions.zones import DAY, SECOND, Zone

TIME_FORMAT = "time format"
_TOO_SMALL = re.compile(r"[1-9]\d{0,5}(?:\.\d+)?").fullmatch  # to be meant as epoch seconds


class Time(Computed):
    type = Type.TIME

    def __init__(self, source: Expression, scope: Scope, format: str | None = None) -> None:
        """With no `format` of its own, it has the table's."""
        text = f"time({spelt(source)}, {Constant(format)})" if format else f"time({spelt(source)})"
        settings = zone_setting(scope.zone)
        if scope.time_format and not format:
            settings[TIME_FORMAT] = scope.time_format
        self.reading = EventTime(source, format or scope.time_format, scope.zone, None)
        super().__init__(text, self.reading.operands, settings)
        self._zone = scope.zone

    def compute(self, batch: Batch) -> Column:
        return as_iso(batch.column(self, Need.TIME), self._zone)

    def convert(self, batch: Batch, need: Need) -> Column:
        return batch.column(self.reading) if need is Need.TIME else super().convert(batch, need)

    def explain(self, batch: Batch) -> list[str]:
        return self.reading.explain(batch)


def zone_setting(zone: Zone) -> dict[str, str]:
    return {} if zone.name == "UTC" else {"zone": zone.name}


def zone_of(time: Computed) -> Zone:
    return _zone(time.settings.get("zone", "UTC"))


_zone = functools.cache(Zone)  # since a zone remembers its changes


def as_time(expression: Expression, scope: Scope) -> Expression:
    """Where a time is needed, anything else is read as one."""
    if type_of(expression) in (Type.TIME, Type.NULL):
        return expression
    if _is_unmeant_epoch(expression):
        raise UsageError(
            f"{expression} is a number, not a time; put a whole date in quotes, as '2026-03-29', "
            "or compare a part of the time, as in year(t) >= 2026"
        )
    if isinstance(expression, Constant):
        parse_time(str(expression.value), scope.zone, "a constant that stands for a time")
        return Time(expression, scope._replace(time_format=None))
    return Time(expression, scope)


def _is_unmeant_epoch(expression: Expression) -> bool:
    """Such as 2027, or the subtraction 2026-10-15."""
    if isinstance(expression, Constant):
        return bool(_TOO_SMALL(str(expression.value)))
    return type_of(expression) in NUMERIC and not any(fields_of(expression))


def as_iso(times: Column, zone: Zone) -> Column:
    """With the zone's offset, and with no zeros at the end of a fraction."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from streamagg.columns.arrow import from_arrow

    present = times.kinds == INT
    instants = times.cells[present]
    offsets = zone.offsets(instants)
    clock = pa.array(instants + offsets, pa.timestamp("us")).cast(pa.string())
    clock = pc.ascii_rtrim(pc.ascii_rtrim(pc.binary_replace_slice(clock, 10, 11, "T"), "0"), ".")
    _, firsts, inverse = np.unique(offsets, return_index=True, return_inverse=True)
    ends = [zone.moment(t).isoformat(timespec="seconds")[19:] for t in instants[firsts].tolist()]
    texts = pc.binary_join_element_wise(clock, pa.array(ends, pa.string()).take(inverse), "")
    result = Column.of_parts(len(times), [(present, from_arrow(texts))])
    result.kinds[times.kinds == BAD] = BAD
    return result


def seconds_between(a: Column, b: Column) -> Column:
    """An integer, where they are whole."""
    elapsed = a.cells - b.cells
    seconds, fraction = np.divmod(elapsed, SECOND)
    result = Column.of_numbers(np.where(fraction, (elapsed / SECOND).view(np.int64), seconds))
    result.kinds[fraction != 0] = FLOAT
    return result


def part(name: str, zone: Zone, times: Column) -> Column:
    days, of_day = np.divmod(times.cells + zone.offsets(times.cells), DAY)
    if name == "hour":
        return Column.of_numbers(of_day // (3600 * SECOND))
    if name == "weekday":
        return Column.of_numbers((days + 3) % 7 + 1)  # the epoch was a Thursday
    starts = days.view("M8[D]").astype("M8[M]")
    months: Ints = starts.view(np.int64)
    if name == "day":
        return Column.of_numbers(days - starts.astype("M8[D]").view(np.int64) + 1)
    return Column.of_numbers(months % 12 + 1 if name == "month" else months // 12 + 1970)
