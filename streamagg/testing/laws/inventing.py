"""Records that are made up from the samples, to bring about ties and large states."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from streamagg.testing.decimals import Samples
from streamagg.testing.laws.cases import Case, Record, Sample, spread, unplaced
from streamagg.testing.laws.terms import BrokenLawError, Piece, Terms

Path = tuple[Any, ...]

NOTE = (
    "Some of these records are made up. If your topic can have none like them, pass invent=False."
)
_ORIGINALS = 16  # shared among the fields
_TIED = 36
_MOST_STUDIED = 200


class Inventor:
    """It makes only records that `seq` accepts, as far as a few tries can tell."""

    def __init__(self, terms: Terms, samples: Sequence[Record]) -> None:
        self._terms, self._samples = terms, [*map(unplaced, samples)]
        self._values: dict[Path, dict[str, Any]] = {}
        for sample in spread(self._samples, _MOST_STUDIED):
            for path, value in _fields(sample):
                self._values.setdefault(path, {})[repr(value)] = value
        self._strides = {path: _stride([*found.values()]) for path, found in self._values.items()}

    def ties(self) -> Iterator[tuple[str, Case]]:
        """Cases whose records are alike but for one field, each with that field's name."""
        for path in self._values:
            having = [sample for sample in self._samples if path in dict(_fields(sample))]
            originals = spread(having, max(2, _ORIGINALS // len(self._values)))
            for turn, original in enumerate(originals):
                wide = turn in (0, len(originals) - 1)
                records = [*itertools.islice(self._variants(original, path), _TIED if wide else 3)]
                for some in [records[:3], records] if len(records) > 3 else [records]:
                    samples = []
                    for i, record in enumerate(some):
                        batch = 3 * i // len(some)
                        samples.append(Sample(record, (batch + turn) % 3 % 2, batch))
                    if len(samples) > 1:
                        yield ".".join(map(str, path)), Case(samples, turn)

    def many(self) -> Iterator[Record]:
        """The samples, and then the same again and again, with new values each time."""
        yield from self._samples
        tried = spread(self._samples, 8)
        open_ended = {
            path: stride
            for path, stride in self._strides.items()
            if self._accepts([_renewed(s, {path: stride}, t) for s in tried for t in (1, 5000)])
        }
        for turn in itertools.count(1):
            yield from (_renewed(sample, open_ended, turn) for sample in self._samples)

    def _variants(self, original: Record, path: Path) -> Iterator[Record]:
        yield original
        own = repr(dict(_fields(original))[path])
        others = [value for text, value in self._values[path].items() if text != own]
        mixed = (_with(original, path, value) for value in spread(others, _TIED // 2))
        new = (_renewed(original, {path: self._strides[path]}, t) for t in range(1, _TIED))
        for record in itertools.chain(mixed, new):
            if repr(record) != repr(original) and self._accepts([record]):
                yield record

    def _accepts(self, records: list[Record]) -> bool:
        try:
            self._terms.state(Piece("A", Samples(records))).compute()
        except BrokenLawError:
            return False
        return True


def _fields(record: Record, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, (*path, name))
        else:
            yield (*path, name), value


def _with(record: Record, path: Path, value: Any) -> Record:
    name, rest = path[0], path[1:]
    return {**record, name: _with(record[name], rest, value) if rest else value}


def _stride(values: list[Any]) -> int:
    """A step that takes whole numbers past those of the samples. It is small: one may be a size."""
    whole = [value for value in values if type(value) is int]
    return min(max(whole) - min(whole) + 1, 1009) if whole else 1


def _renewed(record: Record, strides: dict[Path, int], turn: int, path: Path = ()) -> Record:
    new = dict(record)
    for name, value in record.items():
        if isinstance(value, dict):
            new[name] = _renewed(value, strides, turn, (*path, name))
        elif stride := strides.get((*path, name)):
            new[name] = _another(value, stride, turn)
    return new


def _another(value: Any, stride: int, turn: int) -> Any:
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return value + stride * turn
    if isinstance(value, list):
        return [_another(member, stride, turn) for member in value]
    return f"{value}{turn}" if isinstance(value, str) else value
