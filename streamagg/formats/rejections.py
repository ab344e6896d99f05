"""The records of files that were rejected."""

from streamagg.formats.files import Block

_EXAMPLES = 5


class Rejections:
    def __init__(self) -> None:
        self.records = 0  # rejected or not
        self.count = 0
        self.examples: list[str] = []

    def add(self, block: Block, causes: dict[int, str]) -> None:
        """Count a block, given the cause for each line of it that was rejected."""
        self.records += len(block.records)
        self.count += len(causes)
        lines = sorted(causes)[: _EXAMPLES - len(self.examples)]
        self.examples += (f"{block.file}:{line}: {causes[line]}" for line in lines)

    def __str__(self) -> str:
        lines = [f"{self.count:,} of {self.records:,} records rejected:", *self.examples]
        if self.count > len(self.examples):
            lines.append(f"and {self.count - len(self.examples):,} more")
        if any(example.endswith("UTF-8") for example in self.examples):
            lines.append("If the file has another encoding, name it with --encoding.")
        elif self.count > max(0.9 * self.records, 1):
            lines.append("That is nearly all of them: check --format and the fields' names.")
        return "\n  ".join(lines)
