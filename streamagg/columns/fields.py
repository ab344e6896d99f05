"""Fields: the parts of a record that a table reads."""

import enum
import re
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from streamagg.errors import UsageError

FieldPath: TypeAlias = tuple[str | int, ...]

QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_WORD = r"""[^\s.\[\]()"',+*/%<>=!-]+"""
_NAME = rf"{_WORD}(?:[ -]{_WORD})*"
ROOTED = rf"(?:(?:field|own|header)\(\s*{QUOTED}\s*\)|(?:key|topic)\(\s*\))"
_PATH = re.compile(rf"(?:{ROOTED}|{QUOTED}|{_NAME})(?:\.{_NAME}|\[\d+]|\[{QUOTED}])*")
_STEP = re.compile(rf"({QUOTED})|\[(\d+)]|({_NAME})")


class Root(enum.StrEnum):
    """Where in a record a field's path starts. Each is named as the function that leads there."""

    VALUE = "field"
    OWN = "own"  # the value too, under a name that one of METADATA hides
    KEY = "key"
    HEADER = "header"
    TOPIC = "topic"


class Field(NamedTuple):
    """The names and array indexes that lead from a record to a value."""

    path: FieldPath
    root: Root = Root.VALUE

    @property
    def in_value(self) -> bool:
        """Whether it is read from the message's value, by its path."""
        return self.root is Root.OWN or (self.root is Root.VALUE and self not in METADATA)

    def __str__(self) -> str:
        """One spelling for each field, which `parse_field` reads back."""
        text, path = "", self.path
        if self.root in (Root.KEY, Root.TOPIC):
            text = f"{self.root}()"
        elif self.root is not Root.VALUE:
            text, path = f"{self.root}({_quoted(str(path[0]))})", path[1:]
        for step in path:
            if isinstance(step, int):
                text += f"[{step}]"
            elif re.fullmatch(_NAME, step):
                text += f".{step}" if text else step
            else:
                text += f"[{_quoted(step)}]" if text else _quoted(step)
        return text

    @property
    def flat_name(self) -> str:
        """The name that the field has among columns, where nothing is nested."""
        return str(self.path[0]) if len(self.path) == 1 else str(Field(self.path))

    def pick(self, record: Any) -> Any:
        """The value in a record of Python objects, or None."""
        for step in self.path:
            if isinstance(step, str):
                record = record.get(step) if isinstance(record, dict) else None
            else:
                inside = isinstance(record, list | tuple) and step < len(record)
                record = record[step] if inside else None
        return record


def _quoted(name: str) -> str:
    return f"'{name}'" if '"' in name else f'"{name}"'


RECORD, TOPIC = Field(()), Field((), Root.TOPIC)
KEY, TIMESTAMP, PARTITION, OFFSET = METADATA = [
    Field((name,)) for name in ("_key", "_timestamp", "_partition", "_offset")
]


def is_field(text: str) -> bool:
    return bool(_PATH.fullmatch(text.strip()))


@lru_cache(maxsize=1024)
def parse_field(text: str) -> Field:
    """Read `amount`, `geometry.coordinates[0]`, `unit price` or `field("a.b")`."""
    if not isinstance(text, str):
        raise UsageError(f"a field is named by text, such as 'amount', not by {text!r}")
    if not is_field(text):
        raise UsageError(
            f"{text!r} is not a field: write one as amount, properties.mag or coordinates[0], "
            f'and a name with other signs in it as field("{text}")'
        )
    root, rest = Root.VALUE, text.strip()
    if re.match(ROOTED, rest):
        function, _, rest = rest.partition("(")
        root = Root(function)
    steps = _STEP.findall(rest)
    path = tuple(int(index) if index else name or q[1:-1] for q, index, name in steps)
    if root is Root.OWN and Field(path) not in METADATA:
        return Field(path)
    if (root is Root.TOPIC and path) or (root is Root.HEADER and path[1:]):
        raise UsageError(f"{text!r} looks inside a text; to read that as JSON, put it in json(...)")
    return Field(path, root)
