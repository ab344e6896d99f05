"""Reading the values of one Avro schema."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from streamagg.columns.arrays import Bytes, Ints
from streamagg.columns.column import Column
from streamagg.columns.fields import FieldPath
from streamagg.formats.avro._avro import Fault, Kernel
from streamagg.formats.avro.layout import DEEPEST, NOWHERE, Kind, Member, Type
from streamagg.formats.binary.reader import Reader

DAMAGED = f"it is damaged, or nests more than {DEEPEST} deep"
_MOST_KERNELS = 64  # each is for one choice of fields


class AvroReader(Reader):
    def __init__(self, root: Type, called: str, *, records: bool) -> None:
        """It is `called` so in causes. Only `records` have to be objects."""
        self._called, self._records = called, records
        self._kernel = functools.lru_cache(_MOST_KERNELS)(functools.partial(_kernel, root))

    def parse(
        self, values: Column, paths: Sequence[FieldPath], digits: bool = False
    ) -> tuple[list[Column], Bytes]:
        distinct = tuple(dict.fromkeys(paths))
        columns, faults = self._kernel(distinct).pick(values, self._records)
        return [columns[distinct.index(path)] for path in paths], faults

    def cut(self, block: Bytes, count: int) -> Ints:
        """Where each of some values that follow each other ends, as far as they can be read."""
        return self._kernel(()).cut(block, count)

    def explain(self, fault: int) -> str:
        if fault == Fault.NOT_A_RECORD:
            return f"under {self._called}, it is not a record"
        why = "it has bytes left over" if fault == Fault.LEFT_OVER else DAMAGED
        return f"it does not fit {self._called}: {why}"


def _kernel(root: Type, paths: tuple[FieldPath, ...]) -> Kernel:
    columns = {path: column for column, path in enumerate(paths)}
    return Kernel(_Wanting(columns).copy(root, ()), columns.get((), NOWHERE), len(paths))


class _Wanting:
    """Copies the types on the way to the wanted values, and gives each of those its column."""

    def __init__(self, columns: Mapping[FieldPath, int]) -> None:
        self._columns = columns
        self._steps: dict[FieldPath, set[str | int]] = {}  # that lead on from each place
        for path in columns:
            for length, step in enumerate(path):
                self._steps.setdefault(path[:length], set()).add(step)
        self._copies: dict[tuple[Type, FieldPath], Type] = {}

    def copy(self, type: Type, at: FieldPath) -> Type:
        if at in self._steps and (type, at) not in self._copies:
            self._copies[type, at] = replace(type, members=self._members(type, at))
        return self._copies.get((type, at), type)

    def _members(self, type: Type, at: FieldPath) -> list[Member]:
        members = list(type.members)
        if type.kind is Kind.UNION:
            return [Member(each.type and self.copy(each.type, at)) for each in members]
        for step in self._steps[at]:
            if type.kind is Kind.ARRAY and isinstance(step, int):
                position = min(step, 1 << 62)
                members.append(self._wanted(members[0], (*at, step), position=position))
            elif type.kind is Kind.MAP and isinstance(step, str):
                members.append(self._wanted(members[0], (*at, step), spelt=step.encode()))
            elif type.kind is Kind.RECORD:  # of two fields with one name, the last counts
                for place in [n for n, field in enumerate(members) if field.name == step][-1:]:
                    members[place] = self._wanted(members[place], (*at, step))
        return members

    def _wanted(self, member: Member, at: FieldPath, **more: Any) -> Member:
        type = member.type and self.copy(member.type, at)
        return member._replace(type=type, column=self._columns.get(at, NOWHERE), **more)
