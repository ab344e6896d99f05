"""About how much memory Python objects take. Samples keep the cost the same at any size."""

import gc
import itertools
import sys
from collections import deque
from collections.abc import Collection
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType

import numpy as np

from streamagg.algebra._stacks import Stacks

_STATES, _MEMBERS, _DEPTH = 64, 16, 6  # that are looked at
_MOST_OBJECTS = 1000  # of one state
_OUTLIERS = 2  # sampled states, which are not taken to be like any others
_PER_GROUP = 16  # bytes in `Stacks`
_LEAVES = frozenset({int, float, str, bytes, bool, type(None)})
_CODE = type, ModuleType, FunctionType, BuiltinFunctionType, MethodType


def weigh(stacks: Stacks) -> int:
    size = len(stacks)
    groups = range(size) if size <= _STATES else (i * size // _STATES for i in range(_STATES))
    sampled = sorted(sum(_weight(each, set(), 0) for each in stacks.held(g)) for g in groups)
    usual = sum(sampled[:-_OUTLIERS]) / (_STATES - _OUTLIERS)
    return int(sum(sampled) + usual * (size - len(sampled))) + _PER_GROUP * size


def _weight(value: object, seen: set[int], depth: int) -> float:
    if type(value) in _LEAVES:
        return sys.getsizeof(value)
    if id(value) in seen or isinstance(value, _CODE):
        return 0
    seen.add(id(value))
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return max(sys.getsizeof(value), value.nbytes)
    own = sys.getsizeof(value, 0)
    if depth == _DEPTH or len(seen) > _MOST_OBJECTS:
        return own
    if isinstance(value, dict):
        return own + _members(value, seen, depth) + _members(value.values(), seen, depth)
    if isinstance(value, np.ndarray):
        return own + _members(value.ravel(), seen, depth)
    if isinstance(value, list | tuple | set | frozenset | deque):
        return own + _members(value, seen, depth)
    return own + _members(gc.get_referents(value), seen, depth)


def _members(members: Collection[object], seen: set[int], depth: int) -> float:
    if isinstance(members, list | tuple):
        some = list(members[:: len(members) // _MEMBERS + 1])
    else:
        some = list(itertools.islice(members, _MEMBERS))
    return sum(_weight(each, seen, depth + 1) for each in some) * len(members) / max(len(some), 1)
