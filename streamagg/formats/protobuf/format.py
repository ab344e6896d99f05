"""Protobuf messages in Confluent's frame, whose indexes lead to a type in the schema."""

import functools
import re
from typing import Any

from streamagg.formats.binary.reader import Reader
from streamagg.formats.registry.client import Schema
from streamagg.formats.registry.format import Registered
from streamagg.formats.registry.frames import Id
from streamagg.formats.registry.readers import Readers, Refusal

_MOST_TYPES = 1024  # of one schema, whose readers are kept
_MAP_IN_TEXT = re.compile(r"\bmap\s*<")


class Protobuf(Registered):
    name, indexed = "protobuf", True

    def advice(self) -> str:
        bare = f"--proto FILE {'--key-message' if self.of_keys else '--message'} NAME"
        return f"give --schema-registry URL or, if they have no frame, {bare}"

    def readers_of(self, id: Id, schema: Schema) -> Readers:
        from streamagg.formats.protobuf.compiling import compile_registered

        imports = {name: each.schema for name, each in self.registry().references(schema)}
        file = compile_registered(schema.schema, imports)
        in_text = bool(_MAP_IN_TEXT.search(schema.schema))
        return functools.lru_cache(_MOST_TYPES)(
            functools.partial(self._reader_at, id, file, in_text)
        )

    def _reader_at(self, id: Id, file: Any, in_text: bool, indexes: tuple[int, ...]) -> Reader:
        """Each map has a hidden type. In a text, serializers differ on whether indexes count it."""
        from streamagg.formats.protobuf.layout import layout
        from streamagg.formats.protobuf.reader import ProtobufReader

        if not indexes:
            return Refusal(f"it has no message indexes after the id of schema {id}")
        found = (_type_at(indexes, file, count_maps=each) for each in {True, not in_text})
        types = {each.full_name: each for each in found if each}
        if not types:
            return Refusal(f"schema {id} has no message type at its indexes")
        if len(types) > 1:
            return Refusal(
                f"in schema {id}, its indexes could mean {' or '.join(sorted(types))}; declare "
                "nested messages before map fields"
            )
        ((name, message),) = types.items()
        return ProtobufReader(layout(message, as_record=not self.of_keys), f"{name} of schema {id}")


def _type_at(indexes: tuple[int, ...], file: Any, *, count_maps: bool) -> Any:
    types, message = file.message_types_by_name.values(), None
    for index in indexes:
        types = [each for each in types if count_maps or not each.GetOptions().map_entry]
        if index >= len(types) or types[index].GetOptions().map_entry:
            return None
        message, types = types[index], types[index].nested_types
    return message
