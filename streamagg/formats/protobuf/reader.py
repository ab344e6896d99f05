"""Reading the messages of one type."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor

from streamagg.columns.arrays import Bytes
from streamagg.columns.column import Column
from streamagg.columns.fields import FieldPath
from streamagg.expressions.paths import follow
from streamagg.formats.binary.reader import Reader
from streamagg.formats.protobuf import _protobuf
from streamagg.formats.protobuf.layout import Message, Shape, Step


class _Route(NamedTuple):
    """The kernel takes the `steps`. What it cannot enter, such as a Struct, it spells as JSON."""

    steps: tuple[Step, ...]
    rest: FieldPath
    names: list[str] | None  # of the object's fields, if the rest starts with none of them


class ProtobufReader(Reader):
    def __init__(self, messages: list[Message], called: str) -> None:
        """It is `called` so in causes."""
        self._messages, self._called = messages, called
        self._kernel = _protobuf.Kernel(self._messages)
        self._route = functools.lru_cache(1024)(functools.partial(_route, self._messages))

    def __reduce__(self) -> tuple[Any, ...]:
        """Spark sends a job to machines that lack its .proto file."""
        return ProtobufReader, (self._messages, self._called)

    def digest(self) -> str:
        """Of all that decides what a message reads as."""
        fields = [(each.shape.value, [*map(tuple, each.fields)]) for each in self._messages]
        return hashlib.sha256(repr(fields).encode()).hexdigest()[:16]

    def names_instead(self, path: FieldPath) -> tuple[str | int, list[str]] | None:
        """The step that no message of this type has, if any, and the names that it could be."""
        _, rest, names = self._route(path)
        return None if names is None else (rest[0], names)

    def parse(
        self, values: Column, paths: Sequence[FieldPath], digits: bool = False
    ) -> tuple[list[Column], Bytes]:
        routes = [*map(self._route, paths)]
        starts = list(dict.fromkeys(route.steps for route in routes if route.names is None))
        columns, faults = self._kernel.pick(values, starts)
        found = dict(zip(starts, columns, strict=True))
        return [
            _inside(found[steps], rest) if names is None else Column.blank(len(values))
            for steps, rest, names in routes
        ], faults

    def explain(self, fault: int) -> str:
        return f"it does not fit {self._called}: {_protobuf.FAULTS[fault]}"


def _route(messages: list[Message], path: FieldPath) -> _Route:
    steps: list[Step] = []
    message: Message | None = messages[0]
    repeated = False
    for taken, step in enumerate(path):
        if message and message.shape is Shape.MAP_ENTRY:
            key, field = message.fields
            if not (key.type == FieldDescriptor.TYPE_STRING and key.strict and type(step) is str):
                break
            steps.append(Step(key=step.encode()))
        elif repeated and isinstance(step, int):
            steps.append(Step(position=min(step, 1 << 30)))
            repeated = False
            continue
        elif message and message.shape is Shape.OBJECT and not repeated:
            names = [field.name for field in message.fields]
            if not isinstance(step, str) or step not in names:
                return _Route(tuple(steps), path[taken:], names)
            field = message.fields[names.index(step)]
            steps.append(Step(field=names.index(step)))
        else:
            break
        message = None if field.message is None else messages[field.message]
        repeated = field.repeated
    return _Route(tuple(steps), path[len(steps) :], None)


def _inside(column: Column, path: FieldPath) -> Column:
    return follow(column, [path])[0] if path else column
