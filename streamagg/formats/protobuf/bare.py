"""Protobuf messages with no frame, of a type that a .proto file describes."""

import os
import pathlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from streamagg.columns.arrays import Bytes
from streamagg.columns.column import Column
from streamagg.columns.fields import Field, FieldPath
from streamagg.errors import UsageError, unknown
from streamagg.formats.binary.format import BinaryFormat
from streamagg.formats.protobuf.compiling import SchemaError, compile_file
from streamagg.formats.protobuf.layout import layout
from streamagg.formats.protobuf.reader import ProtobufReader
from streamagg.formats.records import FRAME


class BareProtobuf(BinaryFormat):
    name = "protobuf"

    def __init__(
        self, proto: str | os.PathLike[str], message: str | None, *, of_keys: bool = False
    ) -> None:
        if not (file := pathlib.Path(proto)).is_file():
            raise UsageError(f"--proto {file}: there is no such file")
        try:
            compiled = compile_file(file)
        except SchemaError as error:
            raise UsageError(f"--proto {file} is not valid: {error}") from None
        descriptor = _named(message, compiled, "--key-message" if of_keys else "--message")
        self._message = descriptor.full_name
        self._reader = ProtobufReader(layout(descriptor, as_record=not of_keys), self._message)

    def describe_values(self) -> str:
        return f"protobuf {self._message} {self._reader.digest()}"

    def check(self, field: Field) -> None:
        super().check(field)
        if field.in_value:
            self.check_path(field.path)

    def check_path(self, path: FieldPath) -> None:
        if lacking := self._reader.names_instead(path):
            step, names = lacking
            raise UsageError(f"in {self._message}, {unknown('field', str(step), names)}")

    def read_paths(
        self, values: Column, paths: Sequence[FieldPath], digits: bool = False
    ) -> tuple[list[Column], Bytes]:
        return self._reader.parse(values, paths, digits)

    def explain(self, fault: int) -> str:
        return self._reader.explain(fault)

    def diagnose(self, fault: int, value: bytes) -> str:
        if len(value) > FRAME and not value[0]:  # as no bare message starts
            return (
                "it starts as a Schema Registry's messages do; to read those, give "
                "--schema-registry in place of --proto"
            )
        return self.explain(fault)


def _named(name: str | None, file: Any, flag: str) -> Any:
    """By its full name, or by the end of it if that leaves no doubt."""
    messages = {each.full_name: each for each in _nested(file.message_types_by_name.values())}
    if not name:
        raise UsageError(f"--proto needs {flag} NAME; the file has {', '.join(messages) or 'none'}")
    name = name.removeprefix(".")
    found = [name] if name in messages else [full for full in messages if full.endswith(f".{name}")]
    if len(found) > 1:
        raise UsageError(f"{flag} {name} could be any of {', '.join(found)}; give its full name")
    if not found:
        raise UsageError(unknown("message", name, list(messages)))
    return messages[found[0]]


def _nested(messages: Iterable[Any]) -> Iterator[Any]:
    for message in messages:
        if not message.GetOptions().map_entry:
            yield message
            yield from _nested(message.nested_types)
