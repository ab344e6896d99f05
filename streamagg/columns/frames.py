"""The tables of pandas, Polars and Arrow, as named arrays. Neither of the first two is imported."""

import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from streamagg.columns.column import Column
from streamagg.errors import UsageError

if TYPE_CHECKING:
    import pyarrow

Values: TypeAlias = "pyarrow.Array | list[Any]"  # a list, if they have no one type


class Frame(Protocol):
    """A DataFrame of pandas or Polars, an Arrow table, or whatever else gives an Arrow stream."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class Piece(NamedTuple):
    size: int
    columns: dict[str, Values]


def _is(data: object, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return isinstance(data, tuple(getattr(module, name, ()) for name in classes))


def is_series(data: object) -> bool:
    return (
        _is(data, "pandas", "Series", "Index")
        or _is(data, "polars", "Series")
        or _is(data, "pyarrow", "Array", "ChunkedArray")
    )


def is_frame(data: object) -> bool:
    """Raises UsageError for a table that cannot be read, since iterating may give its names."""
    kind = type(data)
    if hasattr(kind, "__arrow_c_stream__") or _is(data, "pandas", "DataFrame"):
        return not is_series(data)
    if hasattr(kind, "columns") and hasattr(kind, "dtypes"):
        raise UsageError(
            f"this {kind.__name__} cannot give its rows as it is. Make a pandas, Polars or Arrow "
            "table of it first, as its collect(), compute() or toArrow() does"
        )
    return False


def pieces(frame: Any) -> Iterator[Piece]:
    """The rows, in order. Only a stream comes in several pieces, or in none."""
    import pyarrow as pa

    if _is(frame, "pandas", "DataFrame"):
        yield _piece(len(frame), [*_labels(frame), *frame.items()])
    elif _is(frame, "polars", "DataFrame"):
        yield _piece(len(frame), [(series.name, series) for series in frame.get_columns()])
    else:
        for batch in pa.RecordBatchReader.from_stream(frame):
            yield _piece(len(batch), zip(batch.schema.names, batch.columns, strict=True))


def whole(frame: Any) -> Piece:
    import pyarrow as pa

    if _is(frame, "pandas", "DataFrame") or _is(frame, "polars", "DataFrame"):
        return next(pieces(frame))
    table = pa.table(frame)
    return _piece(len(table), zip(table.column_names, table.columns, strict=True))


def _labels(frame: Any) -> Iterator[tuple[object, Any]]:
    """A pandas index is data, as after groupby or set_index, unless it only numbers the rows."""
    for number, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(number)
        if name is None and level.dtype.kind not in "iu":
            name = "index" if frame.index.nlevels == 1 else f"level_{number}"
        if name is not None and name not in frame.columns:
            yield name, level


def _piece(size: int, columns: Iterable[tuple[object, Any]]) -> Piece:
    piece = Piece(size, {})
    for name, series in columns:
        if str(name) in piece.columns:
            raise UsageError(f"several columns are named {str(name)!r}; rename all but one")
        piece.columns[str(name)] = values_of(series)
    return piece


def values_of(series: Any) -> Values:
    """What pandas takes for missing, NaN included, is null."""
    import pyarrow as pa

    if _is(series, "polars", "Series"):
        if str(series.dtype) in ("Object", "Int128", "UInt128"):  # which Arrow has no types for
            return list(series.to_list())
        series = series.to_arrow()
    elif not isinstance(series, pa.Array | pa.ChunkedArray):
        try:
            series = pa.array(series, from_pandas=True)
        except MemoryError:  # Arrow's is an ArrowException too
            raise
        except (pa.ArrowException, OverflowError, TypeError):
            pairs = zip(series.tolist(), series.isna().tolist(), strict=True)
            return [None if missing else plain(value) for value, missing in pairs]
    return _spelt_periods(
        series.combine_chunks() if isinstance(series, pa.ChunkedArray) else series
    )


def _spelt_periods(values: "pyarrow.Array") -> "pyarrow.Array":
    """Arrow holds a pandas Period as its ordinal, in which 2026-03 is 674."""
    import pyarrow as pa

    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    if getattr(kind, "extension_name", None) != "pandas.period":
        return values
    if kind != values.type:
        return _spelt_periods(values.dictionary).take(values.indices)
    return pa.array([*map(plain, values.to_pandas())], pa.string())


def plain(value: object) -> object:
    """A value of pandas' own as one of Python's. Any other stays as it is."""
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if pandas and isinstance(value, pandas.Timestamp):
        moment: datetime = value.to_pydatetime(warn=False)
        return moment
    if pandas and isinstance(value, pandas.Period):
        return str(value)
    return value.total_seconds() if pandas and isinstance(value, pandas.Timedelta) else value


def to_column(values: Values) -> Column:
    """A time is ISO 8601, a duration is seconds, and a decimal stays exact."""
    import pyarrow as pa

    from streamagg.columns.arrow import from_arrow

    if isinstance(values, list):
        return Column.of(values, decimals=True)
    if pa.types.is_dictionary(values.type):
        return to_column(values.dictionary_decode())
    if pa.types.is_decimal(values.type):
        return to_column(values.to_pylist())
    if pa.types.is_duration(values.type):
        return to_column(
            [each if each is None else each.total_seconds() for each in values.tolist()]
        )
    return from_arrow(without_nanoseconds(values))


def without_nanoseconds(values: "pyarrow.Array") -> "pyarrow.Array":
    """Python's times cannot hold them."""
    kind = _for_python(values.type)
    return values if kind == values.type else values.cast(kind, safe=False)


def _for_python(kind: "pyarrow.DataType") -> "pyarrow.DataType":
    import pyarrow as pa

    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    if pa.types.is_time64(kind):
        return pa.time64("us")
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_for_python(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        member = _for_python(kind.value_type)
        return kind if member == kind.value_type else pa.large_list(member)
    return kind
