"""The examples in the manual's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


def write_examples(page, folder):
    """A block that opens with `# name.py` starts that file. Any other goes on with the last."""
    name = "test_examples.py"
    for block in blocks(page, "python"):
        if heading := re.match(r"# (\w+\.py)\n", block):
            name = heading[1]
        with (folder / name).open("a") as file:
            file.write(block)
