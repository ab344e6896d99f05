"""The form of an `Elementwise` state, and the checks that hold a user's arrays to it.

The state's `zero` settles how many *parts* there are, and the type and shape of each. Many states
are a list with an array for each part, and a row in each array for each state.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamagg.algebra.exact import Exact, narrowed
from streamagg.columns.arrays import Mask, expect
from streamagg.columns.batch import BadValueError
from streamagg.columns.unfit import brief
from streamagg.errors import UsageError

Parts: TypeAlias = list[NDArray[Any]]

_DTYPES: dict[str, type] = {"b": np.bool_, "i": np.int64, "u": np.int64, "f": np.float64}
_HOLDS = {"b": "b", "i": "bi", "f": "bif"}
_WORDS = {"b": "a boolean", "i": "an integer", "f": "a float"}
_SURELY_WHOLE = 2**53  # from here on, a float may be a rounded integer


class Layout:
    def __init__(self, owner: str, zero: Any) -> None:
        self._owner = owner
        self._is_tuple = isinstance(zero, tuple)
        self._named: Any = type(zero) if hasattr(zero, "_fields") else None
        members = zero if self._is_tuple else (zero,)
        self.zeros: Parts = [self._zero(member) for member in members]
        if not self.zeros:
            raise self._misfit("zero", "an empty tuple")

    def _zero(self, member: Any) -> NDArray[Any]:
        is_numeric = isinstance(member, int | float | np.generic | np.ndarray)
        zero = _widened(np.asarray(member)) if is_numeric else None
        if zero is None or zero.dtype.hasobject or not zero.size:
            raise self._misfit(
                "zero",
                f"{brief(member)}, but a state is a number, a boolean or a NumPy array of those, "
                "or a tuple of them",
            )
        if np.isnan(zero).any():
            raise self._misfit("zero", "NaN, which stands for null; try infinity")
        return zero

    def _misfit(self, method: str, what: str) -> UsageError:
        return UsageError(f"the `{method}` of {self._owner} gave {what}")

    def _name(self, index: int) -> str:
        if self._named:
            return f"`{self._named._fields[index]}`"
        return f"part {index} of the state" if self._is_tuple else "the state"

    def blank(self, size: int) -> Parts:
        return [np.full((size, *zero.shape), zero) for zero in self.zeros]

    def state(self, members: Sequence[Any]) -> Any:
        """In the form that `zero` has."""
        if self._named:
            return self._named._make(members)
        return tuple(members) if self._is_tuple else members[0]

    def members(self, method: str, state: Any) -> Sequence[Any]:
        if not self._is_tuple and not isinstance(state, tuple):
            return [state]
        if self._is_tuple and isinstance(state, tuple | list) and len(state) == len(self.zeros):
            return state
        found = f"a tuple of {len(state)}" if isinstance(state, tuple) else type(state).__name__
        wanted = f"a tuple of {len(self.zeros)}" if self._is_tuple else "no tuple"
        raise self._misfit(method, f"{found}, where `zero` gives {wanted}")

    def lent(self, parts: Parts) -> Any:
        """As the user's code gets them."""
        views = [narrowed(part).view(Exact) for part in parts]
        for view in views:
            view.flags.writeable = False
        return self.state(views)

    def _arrays(self, method: str, state: Any, size: int) -> Parts:
        parts = []
        for index, member in enumerate(self.members(method, state)):
            shape = (size, *self.zeros[index].shape)
            # A NumPy scalar is no constant: it comes from a sum or the like, over many keys.
            if method == "lift" and type(member) in (bool, int, float):
                member = np.broadcast_to(member, shape)
            if isinstance(member, np.ma.MaskedArray):
                raise self._misfit(method, f"a masked array for {self._name(index)}; fill it")
            if (array := np.asarray(member)).shape != shape:
                found = f"the shape {array.shape}" if array.ndim else f"the one value {member}"
                raise self._misfit(
                    method, f"{found} for {self._name(index)}, and not an array of {shape}"
                )
            if (part := _widened(array)) is None:
                what = f"an array of {array.dtype} for {self._name(index)}, which holds numbers"
                raise self._misfit(method, what)
            parts.append(part)
        return parts

    def merged(self, state: Any, size: int) -> Parts:
        """What `comb` gave."""
        parts = self._arrays("comb", state, size)
        return [self._typed("comb", index, part) for index, part in enumerate(parts)]

    def _typed(self, method: str, index: int, part: NDArray[Any]) -> NDArray[Any]:
        found, zero = "i" if part.dtype.hasobject else part.dtype.kind, self.zeros[index]
        if found == zero.dtype.kind:
            return part
        if found not in _HOLDS[zero.dtype.kind]:
            raise self._misfit(method, self._drift(index, _WORDS[found], found))
        return part.astype(zero.dtype)

    def _drift(self, index: int, value: str, kind: str) -> str:
        return (
            f"{value} for {self._name(index)}, whose zero is {_WORDS[self.zeros[index].dtype.kind]}"
            f". To keep such values, write that zero as {'0.0' if kind == 'f' else '0'}"
        )

    def lifted(self, state: Any, size: int) -> tuple[Parts, Mask | None]:
        """What `lift` gave, and the rows that had a NaN, if any did. Those are made zero."""
        parts, nans = self._arrays("lift", state, size), None
        for part in parts:
            if part.dtype.kind == "f" and (found := np.isnan(part)).any():
                rows = np.asarray(found.reshape(size, -1).any(axis=1))
                nans = rows if nans is None else nans | rows
        for index, (part, zero) in enumerate(zip(parts, self.zeros, strict=True)):
            left_out = None if nans is None else nans.reshape(-1, *[1] * zero.ndim)
            if left_out is not None:  # the zero goes in last, since a float may not hold it
                part = np.where(left_out, np.zeros((), part.dtype), part)
            part = self._typed("lift", index, self._fit(index, part))
            parts[index] = part if left_out is None else np.where(left_out, zero, part)
        return parts, nans

    def _fit(self, index: int, part: NDArray[Any]) -> NDArray[Any]:
        """A batch's numbers are floats, so whole ones may stand for integers."""
        if part.dtype.kind != "f":
            return part
        zero = self.zeros[index]
        if (infinite := np.isinf(part)).any() and (infinite & (part != zero)).any():
            raise self.rejection(f"infinity for {self._name(index)}")
        if zero.dtype.kind != "i":
            return part
        if (unfit := (np.abs(part) >= _SURELY_WHOLE) | (np.rint(part) != part)).any():
            value = float(part[unfit][0])
            doubt = ", which as a float may have been rounded," if value.is_integer() else ""
            raise self.rejection(self._drift(index, f"{value}{doubt}", "f"))
        return part.astype(np.int64)

    def rejection(self, what: str) -> BadValueError:
        return BadValueError(str(self._misfit("lift", what)))

    def dump(self, parts: Parts) -> list[Any]:
        """An array for each part, or a flat list if some of its integers pass 64 bits."""
        narrow = map(narrowed, parts)
        return [part.ravel().tolist() if part.dtype.hasobject else part for part in narrow]

    def load(self, stored: Any, size: int) -> Parts:
        if not isinstance(stored, list) or len(stored) != len(self.zeros):
            raise ValueError(f"expected a stored state of {len(self.zeros)} parts")
        parts = []
        for part, zero in zip(stored, self.zeros, strict=True):
            if zero.dtype.kind == "i" and isinstance(part, list) and {*map(type, part)} == {int}:
                parts.append(np.array(part, object).reshape(size, *zero.shape))
            else:
                parts.append(expect(part, zero.dtype, size, *zero.shape))
        return parts


def _widened(array: NDArray[Any]) -> NDArray[Any] | None:
    """As booleans, int64, wide integers or float64, with NaN for None. None if it is not those."""
    if array.dtype == np.uint64:
        return narrowed(array.astype(object))
    if array.dtype.kind in _DTYPES:
        return array.astype(_DTYPES[array.dtype.kind], copy=False)
    if not array.dtype.hasobject:
        return None
    types = {*map(type, array.flat)}
    if types <= {int}:
        return narrowed(array)
    return array.astype(np.float64) if types <= {int, float, bool, type(None)} else None
