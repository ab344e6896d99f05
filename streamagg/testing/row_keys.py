"""The keys of the rows that a test sends in an envelope, where one key has many spellings."""

import json
from collections.abc import Iterable

from streamagg.columns.fields import Field, parse_field
from streamagg.testing.outgoing import Outgoing, messages_of

_ROWS = ("after",), ("before",), ("payload", "after"), ("payload", "before"), ("payload",)


def keyed_by_row(message: Outgoing, key: str, partitions: int) -> Outgoing:
    """If the envelope lacks the field `key`, the row that is inside may have it."""
    value, found, _ = message
    if value is None or found is not None or not (field := parse_field(key)).in_value:
        return message
    for row in _ROWS:
        (keyed,) = messages_of([value], str(Field((*row, *field.path))), partitions)
        if keyed[1] is not None:
            return keyed
    return message


class SentKeys:
    """Kafka picks a partition by a key's bytes, so a row's key must always be spelt alike."""

    def __init__(self) -> None:
        self._by_bytes: dict[bytes, Outgoing] = {}
        self._by_value: dict[str, dict[str | None, bytes]] = {}  # and then by column

    def add(self, messages: Iterable[Outgoing]) -> None:
        for _, key, partition in messages:
            if key is not None and key not in self._by_bytes:
                self._by_bytes[key] = None, key, partition
                column, value = _meaning(key)
                self._by_value.setdefault(value, {})[column] = key

    def respelt(self, message: Outgoing) -> Outgoing:
        """With the key that was sent for the same row, if there is just one."""
        value, key, _ = message
        if key is None or key in self._by_bytes:
            return message
        column, meant = _meaning(key)
        sent = self._by_value.get(meant, {})
        same = [each for name, each in sent.items() if column is None or name in (column, None)]
        return (value, *self._by_bytes[same[0]][1:]) if len(same) == 1 else message


def _meaning(key: bytes) -> tuple[str | None, str]:
    """The name of its column, if it has just one, and its value as `send(key=...)` spells it."""
    try:
        value = json.loads(key)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        return None, key.decode(errors="surrogateescape")
    if value.keys() == {"schema", "payload"}:
        value = value["payload"]
    column = None
    if isinstance(value, dict) and len(value) == 1:
        ((column, value),) = value.items()
    return column, value if isinstance(value, str) else json.dumps(value, sort_keys=True)
