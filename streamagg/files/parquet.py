"""The rows of a Parquet file, as JSON objects: what `produce` sends is what `replay` reads."""

import contextlib
import uuid
from collections.abc import Collection, Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamagg.columns._json_rows import json_objects
from streamagg.columns.arrow import from_arrow, to_arrow
from streamagg.columns.column import BYTES, FALSE, JSON, TEXT, Column
from streamagg.columns.json.exact import json_texts
from streamagg.errors import StreamaggError
from streamagg.formats.typed import spell_bytes, spell_decimals, spell_float

_BATCH_BYTES, _BATCH_ROWS = 4 << 20, 32_768
_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except MemoryError:  # Arrow's is an ArrowException too
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise StreamaggError(f"it cannot be read as Parquet: {str(error).strip()}") from None


def names_in(stream: IO[bytes]) -> list[str]:
    with _explained():
        return list(pq.read_schema(stream).names)


def read(stream: IO[bytes], wanted: Collection[object] | None) -> Iterator[Column]:
    """With only the `wanted` columns, or all."""
    with _explained():
        file = pq.ParquetFile(
            stream,
            buffer_size=1 << 20,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # nanoseconds end in the year 2262
            page_checksum_verification=True,
        )
        names = file.schema_arrow.names
        if twice := [name for name in names if names.count(name) > 1]:
            raise StreamaggError(f"several columns are named {twice[0]!r}; rename all but one")
        names = [name for name in names if wanted is None or name in wanted]
        # Spark's timestamps are instants, though the file does not say so.
        instants = {
            leaf.path.split(".")[0] for leaf in file.schema if leaf.physical_type == "INT96"
        }
        for batch in file.iter_batches(_rows_at_once(file), columns=names, use_threads=False):
            if len(batch):
                columns = {name: to_column(batch[name], name in instants) for name in names}
                yield json_objects(columns, len(batch)).with_kind(BYTES).compact()


def _rows_at_once(file: pq.ParquetFile) -> int:
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    widest = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=1)
    return int(min(max(_BATCH_BYTES // max(widest, 1), 1), _BATCH_ROWS))


def to_column(array: pa.Array, instants: bool) -> Column:
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return to_column(array.dictionary_decode(), instants)
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "arrow.uuid":
            return Column.of([data and uuid.UUID(bytes=data) for data in array.storage.to_pylist()])
        return to_column(array.storage, instants)
    if types.is_nested(kind):
        return _nested(array, instants)
    if types.is_signed_integer(kind) or types.is_null(kind):
        return from_arrow(array)
    if types.is_boolean(kind):
        truths = array.fill_null(False).to_numpy(zero_copy_only=False)
        return _kinded(Column.blank(len(array)), array, FALSE + truths)
    if types.is_floating(kind):
        numbers = from_arrow(array)
        not_finite = np.flatnonzero(~np.isfinite(numbers.cells.view(np.float64)))
        return numbers.replace(
            not_finite, Column.of([*map(spell_float, numbers.take(not_finite).to_list())])
        )
    if types.is_decimal(kind) or types.is_unsigned_integer(kind):
        digits = spell_decimals(array) if types.is_decimal(kind) else array.cast(pa.string())
        return _kinded(from_arrow(digits), array, JSON)  # which is written as it stands
    if types.is_duration(kind):
        counts = array.cast(pa.int64()).cast(pa.float64(), safe=False)
        return from_arrow(pc.divide(counts, _IN_A_SECOND[kind.unit]))
    if types.is_temporal(kind):
        return from_arrow(_iso(array, instants))
    data = array.cast(pa.large_binary())
    try:
        return from_arrow(data.cast(pa.large_string()))
    except pa.ArrowInvalid:
        return Column.of([None if each is None else spell_bytes(each) for each in data.to_pylist()])


def _nested(array: pa.Array, instants: bool) -> Column:
    if pa.types.is_struct(array.type):
        members = zip(array.type, array.flatten(), strict=True)
        columns = {field.name: to_column(member, instants) for field, member in members}
        return _kinded(json_objects(columns, len(array)), array, JSON)
    if is_map := pa.types.is_map(array.type):
        array = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
        keys, values = (to_column(each, instants) for each in array.flatten().flatten())
        names = _spelt(keys if (keys.kinds == TEXT).all() else from_arrow(_names(keys)))
        items = _joined(names, ":", _spelt(values))
    else:
        items = _spelt(to_column(array.flatten(), instants))
    ends = np.append(0, np.cumsum(array.value_lengths().fill_null(0).to_numpy(), dtype=np.int64))
    members = pc.binary_join(pa.LargeListArray.from_arrays(ends, items), _text(","))
    opening, closing = ("{", "}") if is_map else ("[", "]")
    return _kinded(from_arrow(_joined(opening, members, closing)), array, JSON)


def _spelt(column: Column) -> pa.Array:
    """Each value as JSON. No number passes through a float on the way."""
    return to_arrow(json_texts(column)).cast(pa.large_string())


def _names(keys: Column) -> pa.Array:
    """A map's keys that are not text, as JSON spells them."""
    return pc.replace_substring_regex(_spelt(keys), "E-0$", "")


def _text(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def _joined(*parts: str | pa.Array) -> pa.Array:
    texts = (_text(part) if isinstance(part, str) else part for part in parts)
    return pc.binary_join_element_wise(*texts, _text(""))


def _kinded(column: Column, array: pa.Array, kinds: Any) -> Column:
    """The column with other kinds, and null where the array is."""
    present = array.is_valid().to_numpy(zero_copy_only=False)
    return Column((present * kinds).astype(np.uint8), column.cells, column.heap)


def _iso(array: pa.Array, instants: bool) -> pa.Array:
    """With no zeros at the end of a fraction, so that a moment has one spelling in any unit."""
    if pa.types.is_date(array.type):
        return array.cast(pa.string())
    if pa.types.is_time(array.type):
        texts = array.cast(pa.time64("ns")).cast(pa.string())
        return pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
    moments = array.to_numpy(zero_copy_only=False)
    spelt = np.datetime_as_string(moments, "ms" if array.type.unit == "s" else None)
    texts = pa.array(spelt, pa.string(), mask=array.is_null().to_numpy(zero_copy_only=False))
    texts = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
    return pc.binary_join_element_wise(texts, "Z" if array.type.tz or instants else "", "")
