"""States as bytes: MessagePack, with an extension for each type that it would lose.

Reading builds only the types named here, so bytes from a topic never run code.
"""

import re
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from streamagg.algebra import _plain
from streamagg.errors import StreamaggError
from streamagg.runtime.encoding import encoded

MOST_BYTES = 4000 << 20  # MessagePack holds nothing of 4 GiB
_ENCODER = msgpack.Encoder()
_ARRAY_TYPE = re.compile(r"[<>|][biufcmMSU]\d+(\[\w+])?")
_FEW = 256  # integers, which are not worth narrowing


class _Extension(NamedTuple):
    code: int  # stored, so never reused
    take_apart: Callable[[Any], Any]
    put_together: Callable[[Any], Any]


def _array_parts(array: NDArray[Any]) -> list[Any]:
    if not _ARRAY_TYPE.fullmatch(array.dtype.str):
        raise _unstorable(f"NumPy array of {array.dtype}")
    cells = np.ravel(array).astype(_narrowest(array), copy=False)
    return [array.dtype.str, list(array.shape), cells.dtype.str, cells.view(np.uint8).data]


def _narrowest(array: NDArray[Any]) -> np.dtype[Any]:
    """Most counts and lengths need one or two of their eight bytes."""
    if array.dtype != np.int64 or array.size < _FEW:
        return array.dtype
    return np.min_scalar_type(min(int(array.min()), -1 - int(array.max())))


def _array(parts: list[Any]) -> NDArray[Any]:
    dtype, shape, stored_as, data = parts
    narrowed = dtype == "<i8" and stored_as in ("|i1", "<i2", "<i4")
    if not (_ARRAY_TYPE.fullmatch(dtype) and (narrowed or stored_as == dtype)):
        raise ValueError(f"an array of {dtype} is never stored as {stored_as}")
    return np.frombuffer(data, stored_as).reshape(shape).astype(dtype)


def _arrow_parts(value: Any) -> list[Any]:
    import pyarrow as pa

    if not isinstance(value, pa.Array | pa.ChunkedArray | pa.RecordBatch | pa.Table):
        raise _unstorable(type(value).__name__)
    table = pa.table(value if hasattr(value, "schema") else {"": value})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    shape = "array" if isinstance(value, pa.Array) else type(value).__name__
    return [shape, sink.getvalue().to_pybytes()]


def _arrow(parts: list[Any]) -> Any:
    import pyarrow as pa

    shape, data = parts
    table = pa.ipc.open_stream(data).read_all()
    table.validate(full=True)
    if shape == "RecordBatch":
        return pa.record_batch([c.combine_chunks() for c in table.columns], schema=table.schema)
    if shape == "Table":
        return table
    return table[0].combine_chunks() if shape == "array" else table[0]


_EXTENSIONS: dict[type | str, _Extension] = {
    np.ndarray: _Extension(1, _array_parts, _array),
    np.generic: _Extension(2, np.asarray, lambda array: array[()]),
    int: _Extension(3, hex, lambda digits: int(digits, 16)),
    # 4 is a tuple, as a list. So many states are tuples that the kernel does them itself.
    set: _Extension(5, list, set),
    frozenset: _Extension(6, list, frozenset),
    Counter: _Extension(7, dict, Counter),
    Fraction: _Extension(8, lambda f: [f.numerator, f.denominator], lambda p: Fraction(*p)),
    Decimal: _Extension(9, str, Decimal),
    datetime: _Extension(10, datetime.isoformat, datetime.fromisoformat),
    date: _Extension(11, date.isoformat, date.fromisoformat),
    timedelta: _Extension(
        12, lambda t: [t.days, t.seconds, t.microseconds], lambda p: timedelta(*p)
    ),
    dict: _Extension(13, lambda d: [[*d], [*d.values()]], lambda p: dict(zip(*p, strict=True))),
    "pyarrow.lib": _Extension(14, _arrow_parts, _arrow),
}
_BY_CODE = {extension.code: extension for extension in _EXTENSIONS.values()}


def _unstorable(what: str) -> StreamaggError:
    return StreamaggError(
        f"a state holds a {what}, which cannot be stored: keep to numbers, text, bytes, lists, "
        "tuples, sets, dicts, Counters and arrays, or subclass Aggregator with `dump` and `load`"
    )


def _extended(value: Any) -> msgpack.Ext:
    kind = np.generic if isinstance(value, np.generic) else type(value)
    extension = _EXTENSIONS.get(kind) or _EXTENSIONS.get(kind.__module__)
    if extension is None:
        raise _unstorable(kind.__name__)
    return msgpack.Ext(extension.code, _encoded(extension.take_apart(value)))


def _put_together(code: int, parts: Any) -> Any:
    if code not in _BY_CODE:
        raise ValueError(f"unknown extension {code} in a stored state")
    return _BY_CODE[code].put_together(parts)


def _encoded(value: Any) -> bytearray:
    return encoded(_ENCODER, _plain.tagged(value, _extended))


def to_bytes(value: Any) -> bytes:
    if len(data := _encoded(value)) > MOST_BYTES:
        raise StreamaggError(
            f"a state takes {len(data) >> 20:,} MiB when it is stored, and the limit is "
            f"{MOST_BYTES >> 20:,} MiB"
        )
    return bytes(data)


from_bytes = _plain.decoder(_put_together)
