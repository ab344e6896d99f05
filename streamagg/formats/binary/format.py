"""Formats whose messages need a schema, as values and as keys."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamagg.columns.arrays import Bytes
from streamagg.columns.column import BAD, FLOAT, Column
from streamagg.columns.fields import Field, FieldPath
from streamagg.formats.format import Format
from streamagg.formats.keys import KeyFormat, Keys
from streamagg.formats.records import Records, raw


class BinaryFormat(Format):
    name: str

    @abstractmethod
    def read_paths(
        self, values: Column, paths: Sequence[FieldPath], digits: bool = False
    ) -> tuple[list[Column], Bytes]:
        """As `Reader.parse`, for values that have been opened."""

    def check_path(self, path: FieldPath) -> None:
        """Raise UsageError if no message can have it."""

    def parse(self, values: Column, fields: Sequence[Field]) -> tuple[list[Column], Bytes]:
        return self.read_paths(values, [field.path for field in fields])

    def digits(self, field: Field, column: Column, values: Column) -> Column:
        if FLOAT not in column.kinds:
            return column
        return self.read_paths(values, [field.path], True)[0][0]

    def describe_values(self) -> str:
        return self.name


class SchemaKeys(KeyFormat):
    """A key is read as a value is, but need not be a record."""

    def __init__(self, format: BinaryFormat) -> None:
        super().__init__()
        self.format, self.name = format, format.name

    def describe(self) -> str:
        return f", with {self.format.describe_values()} keys"

    def check(self, path: FieldPath) -> None:
        self.format.check_path(path)

    def resolve(self, records: Records) -> None:
        self.format.resolve(replace(records, values=records.keys))

    def open(self, records: Records) -> Keys:
        opened = self.format.open(replace(records, values=records.keys))
        keys = opened.records.values
        faults = self.format.read_paths(keys, [])[1]
        rows = np.flatnonzero(faults)
        found = zip(rows.tolist(), faults[rows].tolist(), raw(keys.take(rows)), strict=True)
        causes = {row: self.format.diagnose(fault, key) for row, fault, key in found}
        causes |= opened.causes
        kinds = keys.kinds.copy()
        kinds[list(causes)] = BAD
        start = f"the key cannot be read by --key-format {self.name}"
        causes = {row: f"{start}: {cause}" for row, cause in causes.items()}
        return Keys(Column(kinds, keys.cells, keys.heap), causes)

    def decode(self, keys: Column, path: FieldPath) -> Column:
        (column,), _ = self.format.read_paths(keys, [path])
        column.kinds[keys.kinds == BAD] = BAD
        return column

    def explain(self, key: bytes, path: FieldPath) -> str:
        return "the key is over the limit of 256 MiB"  # `open` has any other cause
