"""Decoding Avro values that follow each other, as in a file's blocks, to JSON."""

import numpy as np

from streamagg.columns.column import BAD, BYTES, LENGTH_BITS, Column
from streamagg.formats.avro.layout import AvroError, Kind, Member, Type, layout
from streamagg.formats.avro.reader import AvroReader

_OPENING = b'{"":'


class Decoder:
    def __init__(self, schema: str | bytes) -> None:
        root = layout(schema)
        holder = Type(Kind.RECORD, [Member(root, spelt=b"," + _OPENING[1:])])  # so a scalar is JSON
        self._reader = AvroReader(holder, "its schema", records=True)

    def cut(self, data: bytes, count: int) -> Column:
        """The bytes of so many values, or of those before the first that is damaged."""
        heap = np.frombuffer(data, np.uint8)
        ends = self._reader.cut(heap, count)
        lengths = np.diff(ends, prepend=0)
        kinds = np.where(lengths >> LENGTH_BITS, np.uint8(BAD), np.uint8(BYTES))
        return Column(kinds, (ends - lengths) << LENGTH_BITS | lengths, heap)

    def documents(self, values: Column) -> Column:
        """The JSON of values that have been cut."""
        (found,), _ = self._reader.parse(values, [()])
        if (found.kinds <= BAD).any():
            raise AvroError("a record is over the limit of 256 MiB, as JSON")
        cells = found.cells + (len(_OPENING) << LENGTH_BITS) - len(_OPENING) - 1
        return Column(np.full(len(found), BYTES, np.uint8), cells, found.heap)
