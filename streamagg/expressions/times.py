"""Event times, in microseconds since the epoch, from the ways that records spell them."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamagg.columns.batch import Batch, Computed, Expression
from streamagg.columns.column import BAD, INT, NULL, Column
from streamagg.columns.fields import TIMESTAMP
from streamagg.columns.needs import Need, meet
from streamagg.columns.unfit import brief
from streamagg.errors import UsageError
from streamagg.expressions import _iso, epochs, time_advice, zone_names
from streamagg.expressions.time_formats import NAMED, compile_format
from streamagg.expressions.zones import DAY, EPOCH, MICROSECOND, SECOND, Zone

# A longest span on either side of these still fits a datetime.
MIN_TIME, MAX_TIME = (
    (datetime(year, 1, 1, tzinfo=UTC) - EPOCH) // MICROSECOND for year in (1000, 9000)
)
LONGEST_SPAN = 36_600 * DAY
_UNITS = {"d": DAY, "h": 3600 * SECOND, "m": 60 * SECOND, "s": SECOND, "ms": 1000}
_GUESSING = (None, "iso", "epoch")
_BOUNDS = ("since", "until")  # elsewhere, as in a test's timestamp, 2000 may be meant as seconds
_LOST_PLUS = re.compile(r"(\d:\d\d(?:[.,]\d+)?|T\d{4,6}) (\d\d(?::?\d\d)?)$")


def parse_span(span: str | timedelta, what: str) -> int:
    length = span // MICROSECOND if isinstance(span, timedelta) else -1
    if str(span) == "0":
        return 0
    if found := re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?(ms|s|m|h|d)", str(span).strip()):
        length = round(float(found[1]) * _UNITS[found[2]])
    if not 0 <= length <= LONGEST_SPAN or length % 1000:
        raise UsageError(
            f"{what} is a span such as 500ms, 10s, 5m, 1h or 1d, in whole milliseconds and up to "
            f"100 years, not {span!r}"
        )
    return length


def spell_span(length: int) -> str:
    return next(f"{length // size}{unit}" for unit, size in _UNITS.items() if not length % size)


def parse_time(text: str, zone: Zone, what: str) -> int:
    """A + that is not escaped in a URL arrives as a space, which no time has there."""
    year = text.strip()
    if what in _BOUNDS and re.fullmatch(r"(?:19|2[01])\d\d", year):
        raise UsageError(f"{what} is a time, and {year} looks like a year; write {year}-01-01")
    times = read_times(Column.of([_LOST_PLUS.sub(r"\1+\2", text)]), zone)
    if times.kinds[0] != INT and re.fullmatch(r"\d{10,11}|\d{13}", text):  # as 9999999999 is: never
        times = read_times(Column.of([text]), zone, "epoch_s" if len(text) < 13 else "epoch_ms")
    if times.kinds[0] != INT:
        raise UsageError(f"{what} is a time, such as 2026-03-29T12:00:00Z, not {text!r}")
    return int(times.cells[0])


def read_times(
    values: Column,
    zone: Zone,
    format: str | None = None,
    as_numbers: Callable[[], Column] | None = None,  # for a batch that has a decimal mark
) -> Column:
    """Null stays null, and any other value that is no time is BAD."""
    if format in _GUESSING and (unit := epochs.recent_unit(values)):
        return Column.of_numbers(values.cells * unit)
    times, local = _read(values, format, as_numbers or partial(meet, Need.NUMBER, values))
    fit = (times.kinds == INT) & (times.cells >= MIN_TIME) & (times.cells < MAX_TIME)
    if isinstance(local, Column):
        times = zone_names.instants(Column.of_numbers(times.cells, fit), local, zone)
        fit = (times.kinds == INT) & (times.cells >= MIN_TIME) & (times.cells < MAX_TIME)
    elif (local := fit & local).any():
        times.cells[local] = zone.instants(times.cells[local])
    times.kinds[~fit & (values.kinds != NULL)] = BAD
    return times


def _read(
    values: Column, format: str | None, as_numbers: Callable[[], Column]
) -> tuple[Column, Column | NDArray[np.bool_] | bool]:
    """The times, and which of them are on the zone's clock, or else the name of each one's zone."""
    if format in epochs.UNITS:
        return epochs.in_unit(values, as_numbers(), epochs.UNITS[format]), False
    if format == "spreadsheet":
        return epochs.of_spreadsheet(as_numbers()), True
    if format not in _GUESSING:
        pattern = compile_format(str(format))
        times, names = pattern.read(values)
        if "z" in pattern.codes:
            return times, False
        return times, names if "Z" in pattern.codes else True
    times, local = _iso.read(values)
    if (unread := times.kinds != INT).any():
        epoch = epochs.guessed(values, as_numbers(), surely=format == "epoch")
        times = epoch if unread.all() else times.replace(np.flatnonzero(unread), epoch.take(unread))
    return times, local


class EventTime(Computed):
    """A row's time. A window needs one, and no more than `max_ahead` past its Kafka timestamp."""

    def __init__(
        self, source: Expression, format: str | None, zone: Zone, max_ahead: int | None
    ) -> None:
        if format not in (None, *NAMED):
            compile_format(str(format), str(source))
        format = None if format == "iso" else format
        text = f"time({source}, {format!r}, {zone.name}, {max_ahead})"
        super().__init__(text, [(source, Need.VALUE)])
        self.source, self.format, self._zone, self._max_ahead = source, format, zone, max_ahead

    def _read(self, batch: Batch) -> Column:
        values = batch.column(self.source, Need.VALUE)
        if self.source != TIMESTAMP:
            as_numbers = partial(batch.column, self.source, Need.NUMBER)
            return read_times(values, self._zone, self.format, as_numbers)
        times = batch.times
        return Column.of_numbers(times.cells, (times.kinds == INT) & (times.cells < MAX_TIME))

    def compute(self, batch: Batch) -> Column:
        times = self._read(batch)
        if self._max_ahead is not None:
            stamps = batch.times
            ahead = (stamps.kinds == INT) & (times.cells - self._max_ahead > stamps.cells)
            times.kinds[ahead | (times.kinds == NULL)] = BAD
        return times

    def explain(self, batch: Batch) -> list[str]:
        values = batch.column(self.source, Need.VALUE)
        causes = time_advice.causes(values, self.format, str(self.source))
        for row in np.flatnonzero(values.kinds == NULL).tolist():
            advice = "; name a field with --time" if self.source == TIMESTAMP else ""
            causes[row] = (
                f"it has no time in {str(self.source)!r}, so it belongs to no window{advice}"
            )
        rows = np.flatnonzero(self._read(batch).kinds == INT)
        span = spell_span(self._max_ahead or 0)
        for row, value in zip(rows.tolist(), values.take(rows).to_list(), strict=True):
            causes[row] = (
                f"{self.source} is {brief(value)}, over {span} past the record's Kafka timestamp; "
                "see --max-ahead"
            )
        return causes
