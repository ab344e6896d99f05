"""Names and helpers for NumPy arrays."""

import contextlib
import math
import mmap
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Bytes: TypeAlias = NDArray[np.uint8]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = Ints | Mask | slice

_Scalar = TypeVar("_Scalar", bound=np.generic)


_LARGE = 16 << 20  # bytes, past which an array is given room to grow in place
_MOST_SPARE = 1 << 30


class _Room(mmap.mmap):
    """Address space, of which only the pages that have been written take memory."""

    used = 0


def _reserved(nbytes: int) -> _Room:
    """Under a limit on address space, there may be none to spare."""
    for size in min(16 * nbytes, nbytes + _MOST_SPARE), nbytes:
        with contextlib.suppress(OSError):
            return _Room(-1, size, flags=mmap.MAP_PRIVATE)
    raise MemoryError(f"cannot allocate {nbytes >> 20:,} MiB")


def _room_for(nbytes: int) -> _Room:
    room = _reserved(nbytes)
    room.used = nbytes
    with contextlib.suppress(AttributeError, OSError):  # where there are no huge pages
        room.madvise(mmap.MADV_HUGEPAGE)
    return room


def grown(array: NDArray[_Scalar], size: int) -> NDArray[_Scalar]:
    """The array, or one padded with zeros that takes its place, with at least `size` rows.

    It costs O(1) a row, amortised. A large array is seldom copied, and so seldom held twice.
    """
    if size <= len(array):
        return array
    shape = max(size, 2 * len(array)), *array.shape[1:]
    nbytes = math.prod(shape) * array.itemsize
    room: object = array.base
    if nbytes < _LARGE or array.dtype.hasobject:
        larger = np.zeros(shape, array.dtype)
    elif isinstance(room, _Room) and room.used == array.nbytes and nbytes <= len(room):
        room.used = nbytes
        return np.ndarray(shape, array.dtype, room)
    else:
        larger = np.ndarray(shape, array.dtype, _room_for(nbytes))
    larger[: len(array)] = array
    return larger


def numbered(ids: Ints) -> tuple[Ints, Ints]:
    """The distinct ids in order, and the index of each among them. Dense ones need no sort."""
    if not len(ids) or ids.max() > 4 * len(ids):
        return np.unique(ids, return_inverse=True)
    present = np.zeros(ids.max() + 1, bool)
    present[ids] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1).take(ids)


def expect(stored: Any, dtype: DTypeLike, *shape: int | None) -> NDArray[Any]:
    """A stored array, checked for its type and shape. None stands for any length."""
    if (
        not isinstance(stored, np.ndarray)
        or stored.dtype != dtype
        or stored.ndim != len(shape)
        or any(want not in (None, have) for want, have in zip(shape, stored.shape, strict=True))
    ):
        raise ValueError(f"expected a stored array of {np.dtype(dtype)} with the shape {shape}")
    return stored
