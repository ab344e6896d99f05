"""Each example of these pages prints the `text` block after it, and nothing if there is none."""

import re
from pathlib import Path

import local_spark
import pytest

DOCS = Path(__file__).parents[2] / "docs/reference"
EXAMPLE = re.compile(r"(?s)```(py|python)\n(.*?)```\n(?:\n```text\n(.*?)```)?")


@pytest.mark.parametrize(
    ("page", "language"),
    [
        ("custom-aggregators.md", "python"),
        ("batch.md", "python"),
        pytest.param("batch.md", "py", marks=pytest.mark.slow),  # those on Spark
    ],
)
def test_the_examples_print_what_is_shown(page, language, capsys):
    names = {"__name__": "__main__"}
    if language == "py":
        local_spark.session()  # for the page's `getOrCreate` to find
    found = EXAMPLE.findall((DOCS / page).read_text())
    examples = [(code, shown) for kind, code, shown in found if kind == language]
    assert any(shown for _, shown in examples)
    for code, shown in examples:
        exec(code, names)
        assert capsys.readouterr().out == shown
