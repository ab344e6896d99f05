"""Messages that hold several events: an array of objects, or JSON Lines."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from streamagg.columns.arrays import Ints
from streamagg.columns.column import BYTES, TEXT, Column
from streamagg.columns.json import _json
from streamagg.formats import _events
from streamagg.formats.matching import rows_starting_with
from streamagg.formats.records import Records, raw

_UNCLOSED = "its array never ends: the message is cut short, or a bracket or a quote is left open"


class EventCause(str):
    """The cause for one of a message's several events. Only the text is stored."""

    cause: str  # as it would be for a message of this event alone
    number: int  # from 1
    event: bytes

    def __new__(cls, cause: str, number: int, count: int, event: bytes) -> Self:
        text = super().__new__(cls, f"event {number:,} of {count:,}: {cause}")
        text.cause, text.number, text.event = cause, number, event
        return text

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def bare(cause: str) -> str:
    """Without which event of its message it is about."""
    return cause.cause if isinstance(cause, EventCause) else cause


def event_number(cause: str) -> int:
    """0 if it is about a whole message."""
    return cause.number if isinstance(cause, EventCause) else 0


def rejected_values(messages: Column, causes: Sequence[str]) -> Column:
    """What each cause is about: its message, or one event of it. The others may have counted."""
    events = {row: each.event for row, each in enumerate(causes) if isinstance(each, EventCause)}
    if not events:
        return messages
    return messages.replace(np.array(list(events)), Column.of(list(events.values())))


class Events(NamedTuple):
    records: Records  # each with all that its message has besides its value
    origins: Ints  # the row of each one's message
    causes: dict[int, str]  # by row, for those that are known to be broken

    def with_event_number(self, row: int, cause: str) -> str:
        """The cause, with which event it was if its message has several."""
        origin = self.origins[row]
        first, end = self.origins.searchsorted([origin, origin + 1]).tolist()
        if end - first == 1:
            return cause
        (event,) = raw(self.records.values.take(slice(row, row + 1)))
        return EventCause(cause, row - first + 1, end - first, event.strip())


def cut(records: Records) -> Events:
    """A message, or an event, may also be a JSON text that holds the JSON."""
    values, origins, unclosed = _events.cut(unquoted(records.values))
    events = replace(records.take(origins), values=unquoted(values))
    return Events(events, origins, dict.fromkeys(np.flatnonzero(unclosed).tolist(), _UNCLOSED))


def unquoted(values: Column) -> Column:
    """Each JSON text that holds an object or an array gives way to what it holds."""
    if not len(rows := rows_starting_with(b'"', values)):
        return values
    (texts,), _ = _json.parse(values.take(rows), [()], records=False)
    texts.kinds[texts.kinds == TEXT] = BYTES
    holding = rows_starting_with(b"{[ \t\r\n", texts)
    return values.replace(rows[holding], texts.take(holding).compact())
