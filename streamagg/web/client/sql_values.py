"""DuckDB's results as the values of rows. Times become text, as Python's cannot hold them all."""

import itertools
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from streamagg.formats.typed import spell_date, spell_time, spell_timestamp


def values_of(array: pa.Array) -> list[Any]:
    type = array.type
    if pa.types.is_timestamp(type):
        return _spelt(array, lambda count: spell_timestamp(count, type.unit, "+00:00"))
    if pa.types.is_date32(type):
        return _spelt(array, spell_date)
    if pa.types.is_time(type):
        return _spelt(array, lambda count: spell_time(count, type.unit))
    if pa.types.is_float32(type):  # or 1.1 would be 1.100000023841858
        array = array.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_map(type):
        entries = pa.list_(pa.struct([type.key_field, type.item_field]))
        return [None if each is None else _as_dict(each) for each in values_of(array.cast(entries))]
    elif pa.types.is_list(type) or pa.types.is_fixed_size_list(type):
        members, sizes = iter(values_of(array.flatten())), _sizes(array)
        return [None if size is None else [*itertools.islice(members, size)] for size in sizes]
    elif pa.types.is_struct(type) and type.num_fields:
        fields = zip(*map(values_of, array.flatten()), strict=True)
        pairs = zip(array.is_valid().to_pylist(), fields, strict=True)
        return [dict(zip(type.names, each, strict=True)) if ok else None for ok, each in pairs]
    values: list[Any] = array.to_pylist()
    return values


def _sizes(lists: pa.Array) -> list[int | None]:
    return [len(each) if each.is_valid else None for each in lists]


def _spelt(array: pa.Array, spell: Callable[[int], str]) -> list[str | None]:
    bits = array.type.bit_width
    fixed = {None: None, 2 ** (bits - 1) - 1: "infinity", 1 - 2 ** (bits - 1): "-infinity"}
    counts = array.view(pa.int64() if bits == 64 else pa.int32()).to_pylist()
    return [fixed[count] if count in fixed else spell(count) for count in counts]


def _as_dict(entries: list[dict[str, Any]]) -> dict[str, Any]:
    """JSON's keys are texts."""
    return {str(key): value for key, value in map(dict.values, entries)}
