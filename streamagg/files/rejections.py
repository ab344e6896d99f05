"""The records of files that were rejected."""

import re
from collections.abc import Iterable, Mapping

from streamagg.columns.causes import Code, code_of
from streamagg.files import hints
from streamagg.files.csv_warnings import CsvWarnings
from streamagg.files.reader import Block
from streamagg.formats.advice.rejects import Advice
from streamagg.formats.csv import Csv
from streamagg.formats.events import bare, event_number
from streamagg.formats.records import raw

_EXAMPLES = 5
_NOT_FINITE = re.compile(rb"[:,\[]\s*(NaN|-?Infinity)\s*[,}\]]").search
_NULL_INSTEAD = "JSON has no NaN or Infinity, though Python's json.dumps writes them. Write null."


class Rejections:
    def __init__(self) -> None:
        self.records = 0  # rejected or not
        self.count = 0
        self.examples: list[str] = []
        self._first_code: Code | None = None
        self._hint: str | None = None
        self._advice = Advice()
        self.csv_warnings = CsvWarnings()

    def add(self, block: Block, causes: Mapping[int, str] | Iterable[tuple[int, str]]) -> None:
        """Count a block, given the line and the cause of each record that was rejected.

        A record may come twice, from two tables. A line's events are records of their own.
        """
        pairs = causes.items() if isinstance(causes, Mapping) else causes
        found = {(line, event_number(cause)): cause for line, cause in pairs}
        if isinstance(block.format, Csv) and len(block.records) and block.partition is None:
            self.csv_warnings.note(block, block.format, {line for line, _ in found})
        self.records += block.format.count(block.records)
        if not found:
            return
        first = [(place[0], found[place]) for place in sorted(found)[:_EXAMPLES]]
        if not self.count:
            self._first_code = code_of(bare(first[0][1]))
        self.count += len(found)
        self._hint = self._hint or _hint(block, first)
        self._advice.note(block.format, found.values())
        for line, cause in first[: _EXAMPLES - len(self.examples)]:
            self.examples.append(f"{block.file}:{block.locate(line)}: {cause}")

    def __str__(self) -> str:
        lines = [f"{self.count:,} of {self.records:,} records rejected:", *self.examples]
        if self.count > len(self.examples):
            lines.append(f"and {self.count - len(self.examples):,} more")
        if advice := [self._hint] if self._hint else self._advice.lines():
            lines += advice
        elif self.count > max(0.9 * self.records, 1) and self._first_code is not Code.USER_CODE:
            lines.append("That is nearly all of them: check --format and the fields' names.")
        return "\n  ".join(lines)


def _hint(block: Block, rejected: list[tuple[int, str]]) -> str | None:
    """What is wrong with a file as a whole, by the first of its records that were rejected."""
    line, cause = rejected[0]
    record = raw(block.records.values.take(block.lines == line))[0]
    of_file = block.partition is None
    if of_file and line == 1 and not event_number(cause) and (hint := hints.for_start(record)):
        return hint
    if code_of(bare(cause)) is Code.NOT_JSON and _NOT_FINITE(record):
        return _NULL_INSTEAD
    encoded = any(code_of(bare(each)) is Code.NOT_UTF8 for _, each in rejected)
    return hints.ENCODING if of_file and encoded else None
