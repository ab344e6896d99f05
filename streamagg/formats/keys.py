"""How a message's key is read. It is decoded only for a table that asks for it."""

from typing import NamedTuple

import numpy as np

from streamagg.columns.arrays import Ints
from streamagg.columns.column import BAD, BIG, INT, LENGTH_BITS, NULL, TEXT, Column
from streamagg.columns.fields import FieldPath
from streamagg.columns.json import _json
from streamagg.columns.unfit import brief
from streamagg.errors import UsageError
from streamagg.formats import connect
from streamagg.formats.matching import rows_starting_with
from streamagg.formats.records import FRAME, Records

_WIDTHS = {"int": 4, "long": 8}


class Keys(NamedTuple):
    """What `decode` takes."""

    data: Column
    causes: dict[int, str]  # for the rows that are BAD already


class KeyFormat:
    """Text, which is the default. A path reads the text as a JSON object."""

    name = "text"

    def __init__(self, *, enveloped: bool = False) -> None:
        self._enveloped = enveloped

    def describe(self) -> str:
        return "" if self.name == "text" else f", with {self.name} keys"

    def check(self, path: FieldPath) -> None:
        """Raise UsageError if no key can have this path."""

    def resolve(self, records: Records) -> None:
        """As `Format.resolve`."""

    def open(self, records: Records) -> Keys:
        """Raises MissingSchemaError if the keys need `resolve` first."""
        return Keys(records.keys, {})

    def identities(self, records: Records) -> Column:
        """As `Format.identities`. A change of the key's schema leaves an enveloped one as it is."""
        keys = records.keys
        if not self._enveloped:
            return keys
        framed = rows_starting_with(b"\0", keys)
        framed = framed[keys.lengths[framed] > _WIDTHS["long"]]  # which starts with zeros too
        framed = framed[rows_starting_with(b"{", unframed(keys, framed).take(framed))]
        return connect.without_schemas(unframed(keys, framed))

    def decode(self, keys: Column, path: FieldPath) -> Column:
        """BAD where a key cannot be read."""
        return self._parse(keys, path, objects=True) if path else keys

    def explain(self, key: bytes, path: FieldPath) -> str:
        what = "a JSON object" if path else "UTF-8"
        return f"the key is {_shown(key)}, not {what}; {advice_on(key)}"

    def _parse(self, keys: Column, path: FieldPath, *, objects: bool) -> Column:
        keys = unframed(keys, rows_starting_with(b"\0", keys))
        keys = connect.payloads(keys) if self._enveloped else keys
        (column,), faults = _json.parse(keys, [path], records=objects)
        column.kinds[(faults != 0) | (keys.kinds == BAD)] = BAD
        return column


class JsonKeys(KeyFormat):
    """Any JSON value, with or without Confluent's frame."""

    name = "json"

    def decode(self, keys: Column, path: FieldPath) -> Column:
        return self._parse(keys, path, objects=False)

    def explain(self, key: bytes, path: FieldPath) -> str:
        return f"the key is {_shown(key)}, not JSON; check --key-format"


class BinaryKeys(KeyFormat):
    """Java's `int` or `long`, which are signed and big-endian, or any bytes as `hex`."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def check(self, path: FieldPath) -> None:
        if path:
            raise UsageError(self.explain(b"", path))

    def decode(self, keys: Column, path: FieldPath) -> Column:
        column = Column.blank(len(keys))
        column.kinds[keys.kinds != NULL] = BAD
        if path:
            return column
        if self.name == "hex":
            keys = keys.compact()
            heap = np.frombuffer(keys.heap.data.hex().encode(), np.uint8)
            rows = (keys.kinds >= BIG) & (keys.lengths < 1 << (LENGTH_BITS - 1))
            column.kinds[rows], column.cells[rows] = TEXT, 2 * keys.cells[rows]
            return Column(column.kinds, column.cells, heap)
        width = _WIDTHS[self.name]
        rows = keys.lengths == width
        numbers = keys.take(rows).compact().heap.view(f">i{width}")
        column.kinds[rows], column.cells[rows] = INT, numbers
        return column

    def explain(self, key: bytes, path: FieldPath) -> str:
        if path:
            return f"a key has no fields under --key-format {self.name}; read it whole, as _key"
        size = "1 byte" if len(key) == 1 else f"{len(key):,} bytes"
        cause = f"the key is {_shown(key)}, of {size}, which does not fit --key-format {self.name}"
        likely = None if _is_text(key) else _likely_format(key)
        return f"{cause}; try --key-format {likely}" if likely else cause


def unframed(keys: Column, rows: Ints) -> Column:
    """Without Confluent's frame in some rows, if they have more than that."""
    cells = keys.cells.copy()
    cells[rows[keys.lengths[rows] > FRAME]] += (FRAME << LENGTH_BITS) - FRAME
    return Column(keys.kinds, cells, keys.heap)


def _likely_format(key: bytes) -> str | None:
    """The --key-format of a key that does not seem to be text."""
    if len(key) > FRAME and key.startswith(b"\0") and any(key[1:FRAME]) and len(key) != 8:
        return "json" if key[FRAME:].startswith(b"{") else "avro"
    return next((name for name, width in _WIDTHS.items() if len(key) == width), None)


def advice_on(key: bytes) -> str:
    if _is_text(key):
        return "read it whole as _key, or check --key-format"
    return (
        f"say how to read it with --key-format, as in --key-format {_likely_format(key) or 'hex'}"
    )


def _is_text(key: bytes) -> bool:
    try:
        return key.decode().isprintable()
    except UnicodeDecodeError:
        return False


def _shown(key: bytes) -> str:
    return brief(key.decode() if _is_text(key) else key)
