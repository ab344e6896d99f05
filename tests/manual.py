"""The examples in the manual's pages."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from streamagg.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
_STEP = re.compile(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)")
_WHILE_WAITING = re.compile(r"(?m)^Waiting: .*\n")  # a worker may take a while to start
_LIVE = re.compile(r"streamagg (?!replay|demo)|--topic|^curl ")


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


def sessions(page):
    """Each `console` block, as pairs of a command after `$ ` and what it prints."""
    texts = blocks(page, "console")
    assert all(text.startswith("$ ") for text in texts)
    return [[(line.replace("\\\n", ""), shown) for line, shown in _STEP.findall(t)] for t in texts]


def is_live(session):
    """Whether it needs a broker or a worker."""
    return any(_LIVE.search(line) for line, _ in session)


def typed(*arguments):
    """Run a command in this process, which saves starting one."""
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)


class Terminal:
    """Runs a page's sessions in one folder. `cat` of a file that is not there yet makes it."""

    def __init__(self, folder, start_worker=None):
        self._folder, self._start_worker = folder, start_worker

    def check(self, session):
        for line, shown in session:
            assert _WHILE_WAITING.sub("", self.run(line, shown)) == shown, line

    def run(self, line, shown=""):
        """Standard output and standard error, together."""
        match words := shlex.split(line):
            case ["cat", name] if not (self._folder / name).exists():
                (self._folder / name).write_text(shown)
            case ["streamagg", "worker", *flags, "&"]:
                self._start_worker(*flags)
                return ""
            case ["streamagg", *arguments] if not {"|", "<", ">", "&&"} & {*words}:
                with contextlib.chdir(self._folder):
                    return typed(*arguments).output
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        shell = ["sh", "-c", f"exec 2>&1; {line}"]
        options = {"cwd": self._folder, "env": os.environ | {"PATH": path}, "timeout": 120}
        return subprocess.run(shell, stdout=subprocess.PIPE, text=True, **options).stdout
