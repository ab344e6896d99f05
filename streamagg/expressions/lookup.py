"""A lookup: a file's rows, found by their keys as `==` compares.

So a text finds the same text, and the number or boolean that it spells. A number or a boolean
finds every key that means the same, and there may be several, such as "7" and "007".
"""

import logging
import re
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamagg.columns.arrays import Ints
from streamagg.columns.batch import Batch
from streamagg.columns.column import BAD, NULL, TEXT, Column
from streamagg.columns.fields import Field
from streamagg.columns.keys._index import KeyIndex
from streamagg.columns.needs import Need, meet
from streamagg.columns.text.numerals import NUMBER
from streamagg.columns.text.units import removal
from streamagg.columns.unfit import brief
from streamagg.errors import UsageError
from streamagg.expressions.comparing import as_keys, is_number, meaning, unclear

MISSING, AMBIGUOUS = -1, -2
_ENOUGH = 20  # records that find no row, to warn with no better evidence
_COMPARED = 10_000  # keys of each side, in search of two that nearly match

logger = logging.getLogger(__name__)


class FileRows(Batch):
    """All the rows of a file. They can be pickled."""

    @abstractmethod
    def check(self, field: Field) -> None:
        """Raise UsageError if the file has no such column."""

    @abstractmethod
    def sample(self) -> Iterator[tuple[str, Column]]:
        """The name and the first values of each column."""


class Lookup:
    """Its keys are scalars, none null and no two equal. What it finds never changes."""

    def __init__(self, name: str, rows: FileRows, key: Field, digest: str) -> None:
        self.name, self.rows, self.digest = name, rows, digest
        self._key, self._judged, self._missed = key, not len(rows), 0
        keys, numbers = rows.column(key, Need.SCALAR), rows.column(key, Need.NUMBER)
        texts = keys.kinds == TEXT
        self._texts, self._others = _Index(keys, texts), _Index(keys, ~texts)
        self._meant = _Index(meaning(keys, numbers), True) if texts.any() else self._others
        self._any_number = bool(is_number(keys).any())
        self._any_unclear = bool(unclear(keys, numbers, texts).any())

    def __reduce__(self) -> tuple[Any, ...]:
        """For Spark, which sends a job to its executors."""
        return Lookup, (self.name, self.rows, self._key, self.digest)

    def check(self, field: Field) -> None:
        """Raise UsageError if the file has no such column."""
        try:
            self.rows.check(field)
        except UsageError as error:
            raise UsageError(f"in the lookup {self.name!r}, {error}") from None

    @property
    def needs_numbers(self) -> bool:
        """If not, `find` does not look at the numbers that texts spell."""
        return len(self._others) > 0 or not self._judged

    def find(self, values: Column, numbers: Column) -> Ints:
        """The row of each value, or MISSING, or AMBIGUOUS. The `numbers` are the values as such.

        A number that finds nothing is AMBIGUOUS too if some key could be read only with a decimal
        mark, and so is such a text if some key is a number.
        """
        texts = values.kinds == TEXT
        if not texts.any():
            found = self._meant.find(values)
        else:
            found = self._texts.find(values)
            if len(self._others):
                spelt = self._others.find(meaning(values, numbers))
                found = np.where(np.minimum(found, spelt) < 0, np.maximum(found, spelt), AMBIGUOUS)
            if not texts.all():
                found = np.where(texts, found, self._meant.find(values))
            if self._any_number:
                found[unclear(values, numbers, found == MISSING)] = AMBIGUOUS
        if self._any_unclear:
            found[(found == MISSING) & is_number(values)] = AMBIGUOUS
        if not self._judged and values.kinds.any():
            if (found != MISSING).any():
                self._judged = True
            elif why := self._other_column(values, numbers) or self._unlike_keys(values):
                self._judged = True
                logger.warning(
                    f"the first records found no row of the lookup {self.name!r}, whose key is "
                    f"{self._key.flat_name!r}. {why}"
                )
        return found

    def _other_column(self, values: Column, numbers: Column) -> str | None:
        """If a file's columns have been moved, every record would get nulls in silence."""
        asked = _Index(_likeness(values, numbers), values.kinds != NULL)
        for name, column in self.rows.sample():
            own = _likeness(column, meet(Need.NUMBER, column))
            could_be_key = name != self._key.flat_name and len(_Index(own, True)) == len(own)
            if could_be_key and (asked.find(own) != MISSING).any():
                return f"If it should be {name!r}, put ?key={name} after the file's name"
        return None

    def _unlike_keys(self, values: Column) -> str | None:
        """A key of each side, once two nearly match or enough records have found nothing."""
        asked = values.take(np.flatnonzero(values.kinds != NULL)[:_COMPARED]).to_list()
        keys = self.rows.column(self._key, Need.SCALAR).take(slice(_COMPARED)).to_list()
        self._missed += len(asked)
        loose = {_loosely(key): key for key in keys}
        near = next(((each, loose[k]) for each in asked if (k := _loosely(each)) in loose), None)
        if not near and self._missed < _ENOUGH:
            return None
        theirs, ours = near or (asked[0], keys[0])
        return f"A record has {brief(theirs)}, and the file has {brief(ours)}"

    def explain_unread(self, text: str, expression: str = "f") -> str:
        """What to do about one of the file's texts that is needed as a number."""
        if call := removal(text, expression):
            return f"to read the number without its unit, write {call}"
        is_spelt = any(re.match(spelling, text) for spelling in NUMBER.values())
        option = "its decimal mark, as ?decimal=," if is_spelt else f"?null={text} if it means null"
        return f"follow the name of the file of {self.name!r} with {option}"

    def explain(self, value: object) -> str:
        """Why a value is AMBIGUOUS."""
        start = f"{brief(value)} may be one of the keys of {self.name!r}"
        if isinstance(value, str):
            return f"{start}, which are numbers; give the input's decimal mark with --decimal"
        if self._meant.find(Column.of([value]))[0] == MISSING:
            return f"{start}, if its file's name is followed by ?decimal=, or ?decimal=."
        return (
            f"{brief(value)} equals several keys of {self.name!r}, which are texts that spell it "
            "in different ways; look it up as a text, with text(...)"
        )


def first_repeat(keys: Column, numbers: Column) -> tuple[int, int] | None:
    """The first row whose key equals an earlier one, and that earlier row."""
    texts, rows = keys.kinds == TEXT, np.arange(len(keys))
    numbered = KeyIndex().add(as_keys(keys))
    earlier = np.unique(numbered, return_index=True)[1][numbered]
    pairs = np.stack([rows, earlier])[:, earlier < rows]
    if not pairs.size and texts.any() and not texts.all():
        spelt = _Index(keys, ~texts).find(meaning(keys, numbers))
        pairs = np.sort(np.stack([rows, spelt])[:, texts & (spelt >= 0)], axis=0)[::-1]
    if not pairs.size:
        return None
    later, first = pairs[:, pairs[0].argmin()].tolist()
    return later, first


class _Index:
    """The row of each of the `chosen` keys. One that is in several rows is AMBIGUOUS."""

    def __init__(self, keys: Column, chosen: NDArray[np.bool_] | bool) -> None:
        rows = np.flatnonzero(chosen & (keys.kinds != BAD))
        self._index = KeyIndex()
        numbered = self._index.add(as_keys(keys.take(rows)))
        self._rows = np.full(len(self._index) + 1, MISSING)  # the last is for the index's -1
        self._rows[numbered] = np.where(np.bincount(numbered)[numbered] > 1, AMBIGUOUS, rows)

    def __len__(self) -> int:
        return len(self._index)

    def find(self, values: Column) -> Ints:
        return self._rows.take(self._index.find(as_keys(values)))


def _loosely(key: object) -> str:
    return str(key).strip().casefold().lstrip("0")


def _likeness(values: Column, numbers: Column) -> Column:
    """Each value as the number that it spells, or else as itself."""
    rows = np.flatnonzero(is_number(numbers))
    return values.replace(rows, numbers.take(rows).compact())
