"""The flag that would read a value for which a record was rejected."""

import re
import shlex
from collections.abc import Iterable

from streamagg.columns.causes import Cause, Code
from streamagg.columns.text.units import removal
from streamagg.formats import decimals
from streamagg.formats.csv import Csv
from streamagg.formats.debezium import ChangeEvents
from streamagg.formats.events import bare
from streamagg.formats.format import NULL_VALUE, Format

_MOST_MARKERS = 5
_SPELT = re.compile(r"[-+\s.,]*\d[\d\s.,'\u2019eE]*").fullmatch  # as a spreadsheet spells a number
_BASE64 = re.compile(r"(?:[A-Za-z\d+/]{4}){0,10}[A-Za-z\d+/]{2}[A-Za-z\d+/=]{2}").fullmatch
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+").fullmatch
_CONNECT = (
    "If that is a decimal of Kafka Connect's, in base64, give --envelope connect, or --envelope "
    "debezium for its change events. That needs the schema in each message; without it, set the "
    "converter's decimal.format to NUMERIC"
)
_TOMBSTONE = (
    "A message whose value is null is a tombstone. If it is to delete its key's row, give --upsert "
    "with no --upsert-key, or --envelope debezium for Debezium's events"
)
NO_SCHEMA = (
    "If that is a decimal in base64, it cannot be read without its schema. Set the converter's "
    "schemas.enable to true, or the connector's decimal.handling.mode to double or string, and "
    "take a new snapshot"
)


class Advice:
    """What to try, given the causes for the records that were rejected so far."""

    def __init__(self) -> None:
        self._markers: dict[str, None] = {}
        self._in_csv = self._has_unit = False
        self._others: dict[str, None] = {}

    def note(self, format: Format, causes: Iterable[str]) -> None:
        csv = isinstance(format, Csv)
        for cause in map(bare, causes):
            if cause == NULL_VALUE:
                self._others[_TOMBSTONE] = None
            if not isinstance(cause, Cause):
                continue
            value, number = cause.value, cause.code is Code.NOT_A_NUMBER
            if isinstance(value, str) and decimals.is_null_marker(value):
                if len(self._markers) < _MOST_MARKERS:
                    self._markers[value], self._in_csv = None, csv
            elif number and csv and isinstance(value, str) and _SPELT(value):
                self._others[decimals.ADVICE] = None
            elif number and isinstance(value, str) and (call := removal(value)):
                if not self._has_unit:  # one example will do, and the units may be countless
                    self._others[f"To read {value!r} without its unit, write {call}"] = None
                self._has_unit = True
            elif number and not csv and is_connect_decimal(value):
                self._others[NO_SCHEMA if isinstance(format, ChangeEvents) else _CONNECT] = None

    def lines(self) -> list[str]:
        if not (markers := sorted(self._markers)):
            return list(self._others)
        found = " or ".join(map(repr, markers))
        if self._in_csv:
            null = f"If {found} means that there is no value, give {null_flags(markers)}"
        else:
            null = (
                f"If {found} was a CSV cell with no value, send it by produce {null_flags(markers)}"
            )
        return [null, *self._others]


def null_flags(markers: Iterable[str]) -> str:
    return " ".join(f"--null {shlex.quote(each)}" for each in markers)


def is_connect_decimal(value: object) -> bool:
    if isinstance(value, dict):  # Debezium's, of any scale
        return value.keys() == {"scale", "value"}
    return isinstance(value, str) and bool(_BASE64(value)) and not _WORD(value)
