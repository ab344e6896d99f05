"""Names that a job reads in one way, though its records show that another may have been meant.

Each such name has a *probe*: the field that the name would be, if it were taken as it is written.
A record in which a probe has a value is the evidence.
"""

import contextlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from streamagg.columns.column import NULL, TEXT
from streamagg.columns.fields import KEY, METADATA, Field, Root
from streamagg.columns.unfit import brief
from streamagg.formats.advice.rejects import NO_SCHEMA, is_connect_decimal
from streamagg.formats.binary.format import BinaryFormat
from streamagg.formats.debezium import DELETED, ChangeEvents, underlying
from streamagg.formats.format import FlatFormat, Format, MissingSchemaError
from streamagg.formats.json import Enveloped, Narrowed
from streamagg.formats.keys import advice_on
from streamagg.formats.matching import rows_starting_with
from streamagg.formats.records import Records, raw

_ALL_UNTIL = 20_000  # records
_BETWEEN_SAMPLES = 10_000  # records, after those
_ONE_IN = 97  # a prime, so that records which take turns are all met
_MOST_TEXTS = 100  # of a sample, that are looked at
_MOST_PARTS = 6  # of a name
_MARKED_DELETED = (
    "the records have a field __deleted, as Debezium's flattened events do, and a deleted row "
    "counts like any other; to delete those rows, give --envelope connect and --upsert"
)
_SYMBOL = "An enum reads as its symbol, so compare it with that, in quotes"
_TERM = r"[\w@$#.]+"
_CHAIN = re.compile(rf"{_TERM}(?: [-+*/%] {_TERM})+")


class Misreadings:
    def __init__(self, fields: Sequence[Field], definitions: Iterable[Mapping[str, str]]) -> None:
        """The `definitions` are what the tables `describe`, which spells `a-b` as `(a - b)`."""
        definitions, self._paths = list(definitions), dict(_paths(fields))
        texts = " ".join(text for each in definitions for text in each.values())
        self._compared = [f for f in fields if f.in_value and _equated_with_number(f, texts)]
        found = dict(_hidden(fields)) | dict(_sums(definitions)) | self._paths
        self._probes = {probe: warning for probe, warning in found.items() if probe not in fields}
        self._text_keys = KEY in fields
        self._deleted_unread = DELETED not in fields
        self._seen = self._unsampled = 0

    def note(self, format: Format, records: Records) -> list[str]:
        """The warnings that these records are the first to call for."""
        of_connect = isinstance(underlying(format), Enveloped)
        keeps_deleted = (format.deletes_by_key or of_connect) and not isinstance(
            format, ChangeEvents
        )
        if self._deleted_unread and keeps_deleted:
            self._probes[DELETED], self._deleted_unread = _MARKED_DELETED, False
        typed = of_connect or isinstance(underlying(format), BinaryFormat)
        wanted = self._probes or self._text_keys or (typed and self._compared)
        if not wanted or not len(records := self._sample(records)):
            return []
        warnings = [self._probes.pop(probe) for probe in self._found(format, records)]
        if typed:
            warnings += self._never_equal(format, records)
        self._text_keys &= format.key_format.name == "text"
        if self._text_keys and (warning := _binary_keys(records)):
            self._text_keys = False
            warnings.append(warning)
        return warnings

    def _never_equal(self, format: Format, records: Records) -> Iterator[str]:
        """Text that spells no number is just unequal to one, so no record is rejected for it."""
        in_json = isinstance(underlying(format), Enveloped)
        suspect, advice = (_is_base64, NO_SCHEMA) if in_json else (str.isidentifier, _SYMBOL)
        for field in list(self._compared):
            column = format.read(records, 0, [field]).batch.column(field)
            texts = column.take(np.flatnonzero(column.kinds == TEXT)[:_MOST_TEXTS]).to_list()
            if text := next(filter(suspect, texts), None):
                self._compared.remove(field)
                yield f"{field} is compared with a number, which {text!r} never equals. {advice}"

    def _sample(self, records: Records) -> Records:
        early, self._seen = max(_ALL_UNTIL - self._seen, 0), self._seen + len(records)
        if early >= len(records):
            return records
        self._unsampled += len(records)
        if not early and self._unsampled < _BETWEEN_SAMPLES:
            return records.take(slice(0))
        self._unsampled = 0
        step = _ONE_IN if len(records) > 10 * _ONE_IN else 1
        return records.take(np.r_[:early, early : len(records) : step])

    def _found(self, format: Format, records: Records) -> list[Field]:
        probes = list(self._probes)
        if isinstance(format, FlatFormat):  # in which a path is a column's name already
            named = (probe for probe in probes if probe.flat_name in format.names)
            return [probe for probe in named if probe not in self._paths]
        found = []
        if isinstance(format, Narrowed):
            found = [
                each for each in probes if not each.path[1:] and each.path[0] in format.available
            ]
            probes = [each for each in probes if each not in found and format.has(each)]
        with contextlib.suppress(MissingSchemaError):  # a warning is not worth a request
            batch = format.read(records, 0, probes).batch if probes else None
            found += [each for each in probes if batch and batch.column(each).kinds.any()]
        return found


def _is_base64(text: str) -> bool:
    return is_connect_decimal(text) and not text.isdigit()


def _equated_with_number(field: Field, texts: str) -> bool:
    name, number = re.escape(str(field)), r"-?\d[\d.e+-]*"
    test = rf"\({name} (==|!=|in|not in) [(\[]*{number}|\({number} [=!]= {name}\)"
    return bool(re.search(test, texts))


def _hidden(fields: Sequence[Field]) -> Iterator[tuple[Field, str]]:
    for field in filter(METADATA.__contains__, fields):
        yield (
            Field(field.path, Root.OWN),
            f"{field} is the message's {str(field)[1:]}, which hides a field of that name in the "
            f"records; to read theirs, write own('{field}')",
        )


def _paths(fields: Sequence[Field]) -> Iterator[tuple[Field, str]]:
    """Each way in which some of a path's dots and brackets may be part of a name."""
    for field in fields:
        if field.root is not Root.VALUE or not 1 < len(field.path) <= _MOST_PARTS:
            continue
        first, *rest = field.path
        for joins in itertools.product([True, False], repeat=len(rest)):
            path = [first]
            for step, joined in zip(rest, joins, strict=True):
                if joined and isinstance(path[-1], str):
                    path[-1] += f"[{step}]" if isinstance(step, int) else f".{step}"
                else:
                    path.append(step)
            if names := [step for step in path if step not in field.path]:
                probe = Field(tuple(path))
                yield (
                    probe,
                    f"{field} is read as a path, but some records have a field named "
                    f"{names[0]!r}; to read that one, write {_written(probe)}",
                )


def _sums(definitions: Iterable[Mapping[str, str]]) -> Iterator[tuple[Field, str]]:
    """Each run of terms and signs that may be one name, such as bytes-sent or km/h."""
    for text in (text for each in definitions for text in each.values()):
        bare = re.sub(r"[()]", "", re.sub(r"(?<=\w)\(", ": ", text))
        for chain in _CHAIN.findall(bare):
            words = chain.split()
            for start, end in itertools.combinations(range(0, len(words), 2), 2):
                if end - start < 2 * _MOST_PARTS:
                    run = words[start : end + 1]
                    probe = Field(tuple("".join(run).split(".")))
                    yield (
                        probe,
                        f"{''.join(run)} is read as {' '.join(run)}, but it is also the name of a "
                        f"field; to read that, write {_written(probe)}",
                    )


def _written(field: Field) -> str:
    """So that an expression takes it whole."""
    steps = [
        f".{step}"
        if isinstance(step, str) and step.isidentifier()
        else f"[{json.dumps(step, ensure_ascii=False)}]"
        for step in field.path
    ]
    head = steps[0][1:] if steps[0].startswith(".") else f"field({steps[0][1:-1]})"
    return head + "".join(steps[1:])


def _binary_keys(records: Records) -> str | None:
    """Java's small numbers, and most of Avro's keys, happen to be UTF-8."""
    rows = rows_starting_with(b"\0", records.keys)
    if not len(rows) or 2 * len(rows) <= (records.keys.kinds != NULL).sum():
        return None
    (key,) = raw(records.keys.take(rows[:1]))
    return f"_key is read as text, but keys such as {brief(key)} are not; {advice_on(key)}"
