"""The manual's `python` and `console` examples run. Those marked `py` need a live worker."""

import itertools
import re
import subprocess
import sys

import pytest
from manual import PAGES, ROOT, Terminal, blocks, is_live, sessions, write_examples

CODE = {page: "\n".join(blocks(page, "python")) for page in PAGES}
WITH_TESTS = [page for page in PAGES if "def test_" in CODE[page]]
TUTORIAL, TESTING = ROOT / "docs/start/tutorial.md", ROOT / "docs/guides/testing.md"


def run_pytest(folder):
    command = [sys.executable, "-m", "pytest", "-qs"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    "page", [p for p in PAGES if CODE[p] and p not in WITH_TESTS], ids=lambda page: page.name
)
def test_the_examples_run(page):
    exec(CODE[page], {})


@pytest.mark.parametrize("page", WITH_TESTS, ids=lambda page: page.name)
def test_the_examples_pass_under_pytest(page, tmp_path):
    write_examples(page, tmp_path)
    report = run_pytest(tmp_path)
    assert f"\n{CODE[page].count('def test_')} passed" in report, report
    if page == TESTING:
        assert blocks(page, "text")[0] in report


@pytest.mark.parametrize("page", [*filter(sessions, PAGES)], ids=lambda page: page.name)
def test_the_commands_print_what_is_shown(page, tmp_path):
    """The sessions that need a broker are run in tests/kafka."""
    terminal = Terminal(tmp_path)
    for session in itertools.filterfalse(is_live, sessions(page)):
        terminal.check(session)


def test_the_tutorials_suggested_mistake_is_caught(tmp_path):
    right, wrong = re.search(r"change\s`(.*?)`\sto\s`(.*?)`", TUTORIAL.read_text()).groups()
    write_examples(TUTORIAL, tmp_path)
    job = tmp_path / "calls.py"
    job.write_text(job.read_text().replace(right, wrong))
    assert "SlowestThree() is not lawful" in run_pytest(tmp_path)


def test_the_tutorial_takes_under_forty_lines_of_code():
    """From nothing to Kafka, and as many again for the correlation."""
    python, shell = blocks(TUTORIAL, "python"), blocks(TUTORIAL, "sh")
    for code in "".join(python[:2] + shell), "".join(python[2:]):
        assert 0 < len([line for line in code.splitlines() if line.strip()]) < 40


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    """As GitHub shows the pages. `make lint` checks the links of the site."""
    for path, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_path_that_the_architecture_names_exists():
    page = (ROOT / "docs/internals/architecture.md").read_text()
    paths = re.findall(r"`(\w+/[\w./]*|\w+\.(?:py|pyx|js))`", page)
    assert len(paths) > 30
    assert [path for path in paths if not (ROOT / "streamagg" / path).exists()] == []


def test_the_comparisons_figures_are_those_of_the_benchmarks():
    measured = (ROOT / "docs/internals/benchmarks.md").read_text()
    compared = (ROOT / "docs/start/comparison.md").read_text()
    rows = re.findall(r"(?m)^\| ([\w ]+) \| ([\d,]+) \| ([\d,]+ MB) \|$", compared)
    assert len(rows) == 4
    for engine, rate, memory in rows:
        assert re.search(rf"(?m)^\| {engine} \| {rate} .*\| {memory} \|", measured), engine
