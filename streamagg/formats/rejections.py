"""The records of files that were rejected."""

import re
from collections.abc import Iterator

from streamagg.formats import decimals
from streamagg.formats.csv import Csv
from streamagg.formats.files import Block

_EXAMPLES = 5
_ENCODING = "If the file has another encoding, name it with --encoding."
_HINTS = {  # by how a file starts
    rb"\[|\{\s*$": "A JSON file is one array of objects, or has an object on each line. "
    "To make it so: jq -c . FILE, or jq -c '.NAME[]' FILE for an array inside an object",
    rb"\x1f\x8b": "The file is compressed. End its name in .gz, or pipe it in through zcat.",
    rb"PAR1": "The file is Parquet: give --format parquet.",
    rb"Obj\x01": "The file is Avro: give --format avro.",
    rb"\xff\xfe|\xfe\xff": _ENCODING,
}
_is_spelt = re.compile(
    r""" is ['"][-+\s.,]*\d([\d\s.,'\u2019eE]|\\xa0|\\u202f)*['"], not a finite n"""
).search
_TOTAL = re.compile(rb'(?i)[\s",;|]*((grand )?totals?|totale|sum|summe|gesamt):?[ "]*[,;\t|]')


class Rejections:
    def __init__(self) -> None:
        self.records = 0  # rejected or not
        self.count = 0
        self.examples: list[str] = []
        self._hint: str | None = None
        self._totals: dict[str, int] = {}  # the last line of each file that seems to sum it up

    def add(self, block: Block, causes: dict[int, str]) -> None:
        """Count a block, given the cause for each line of it that was rejected."""
        if 1 in causes:
            start = block.records.values.take(slice(1)).to_list()[0] or b""
            self._hint = next((h for mark, h in _HINTS.items() if re.match(mark, start)), None)
        if (
            not self._hint
            and isinstance(block.format, Csv)
            and any(map(_is_spelt, causes.values()))
        ):
            self._hint = decimals.ADVICE
        if isinstance(block.format, Csv) and len(block.records):
            self._note_total(block, causes)
        self.records += len(block.records)
        self.count += len(causes)
        lines = sorted(causes)[: _EXAMPLES - len(self.examples)]
        self.examples += (f"{block.file}:{block.place(line)}: {causes[line]}" for line in lines)

    def _note_total(self, block: Block, causes: dict[int, str]) -> None:
        (last,), line = block.records.values.take(slice(-1, None)).to_list(), int(block.lines[-1])
        self._totals.pop(block.file, None)
        if block.partition is None and line not in causes and _TOTAL.match(last or b""):
            self._totals[block.file] = line

    def warnings(self) -> Iterator[str]:
        """About records that were not rejected, and perhaps should have been."""
        for file, line in self._totals.items():
            yield f"{file}:{line} looks like a row of totals; remove it if so, or it is counted"

    def __str__(self) -> str:
        lines = [f"{self.count:,} of {self.records:,} records rejected:", *self.examples]
        if self.count > len(self.examples):
            lines.append(f"and {self.count - len(self.examples):,} more")
        if self._hint:
            lines.append(self._hint)
        elif any(example.endswith("UTF-8") for example in self.examples):
            lines.append(_ENCODING)
        elif self.count > max(0.9 * self.records, 1):
            lines.append("That is nearly all of them: check --format and the fields' names.")
        return "\n  ".join(lines)
