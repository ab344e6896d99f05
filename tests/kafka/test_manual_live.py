"""The manual's examples that need a broker. Only addresses and the name `orders` are changed."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from harness import Process, eventually
from manual import PAGES, ROOT, Terminal, blocks, is_live, sessions
from registry import StandIn, record

README = ROOT / "README.md"
WITH_OWN_TESTS = {"alerts.md", "batch.md", "exporting.md", "faust.md", "tutorial.md", "upserts.md"}
WITH_OWN_TESTS |= {"embedding.md", "deploying.md"}  # whose `kubectl` is not run
NOT_RUN = {"benchmarks.md"}
WITH_SESSIONS = [page for page in PAGES if any(map(is_live, sessions(page)))]
WITH_SCRIPTS = [
    page
    for page in PAGES
    if blocks(page, "(?:sh|py)") and page.name not in WITH_OWN_TESTS | NOT_RUN
]
ORDER = {"user": "ann", "region": "north", "amount": 42}


class Reader:
    """Someone who has the README's files, and types what a page shows."""

    def __init__(self, kafka, topic, monkeypatch):
        self.kafka, self.topic, self._set = kafka, topic, monkeypatch.setenv
        self.changes = {r"\borders\b": topic, "localhost:9092": kafka.address}
        self._set("STREAMAGG_BROKER", kafka.address)
        self._set("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def adapt(self, text):
        for old, new in self.changes.items():
            text = re.sub(old, new, text)
        return text

    def write(self, name, text):
        Path(self.adapt(name)).write_text(self.adapt(text))

    def start_worker(self, *flags):
        """In place of the last, as they would share a port."""
        for earlier in self.kafka.workers[-1:]:
            assert earlier.stop() == 0
        worker = self.kafka.worker(*(Path(f).absolute() if Path(f).is_file() else f for f in flags))
        self._set("STREAMAGG_URL", worker.url)
        self.changes["http://127.0.0.1:6066"] = worker.url
        return worker

    def follow(self, page):
        """Gives all that was printed."""
        printed = ""
        for language, text in re.findall(r"(?s)```(sh|py)\n(.*?)```", page.read_text()):
            if language == "py":
                printed += self._run(sys.executable, "-c", self.adapt(text))
            else:
                printed += "".join(self._type(self.adapt(line)) for line in text.splitlines())
        return printed

    def _type(self, line):
        match shlex.split(line, comments=True):
            case ["make", "demo" | "test"]:  # `.ci/run` does these
                return ""
            case ["export", assignment]:
                name = assignment.partition("=")[0]
                self._set(name, self._run("sh", "-ec", f'{line}\nprintf %s "${name}"'))
                return ""
            case ["streamagg", "worker", *flags]:
                worker = self.start_worker(*(flag for flag in flags if flag != "&"))
                eventually(lambda: worker.get("/readyz")[0] == 200)
                return str(worker.table(worker.get("/tables")[1]["tables"][0]["name"]).rows)
            case ["streamagg", *arguments, "--watch"]:
                watcher = Process(*arguments, "--watch")
                try:
                    return watcher.says("ann")[0]
                finally:
                    watcher.discard()
        return self._run("sh", "-ec", line)

    def _run(self, *command):
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, (command, done.stderr)
        assert "Warning" not in done.stderr, command
        return done.stdout


@pytest.fixture
def reader(kafka, topic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Reader(kafka, topic, monkeypatch)


@pytest.mark.parametrize("page", WITH_SESSIONS, ids=lambda page: page.name)
def test_the_sessions_print_what_is_shown(page, reader, tmp_path):
    terminal = Terminal(tmp_path, reader.start_worker)
    for session in sessions(page):
        terminal.check([map(reader.adapt, step) for step in session])


@pytest.mark.parametrize("page", WITH_SCRIPTS, ids=lambda page: page.name)
def test_the_commands_and_programs_run(page, reader, kafka, topic):
    Path("topics").symlink_to(ROOT / "topics")
    reader.write("orders.py", *blocks(README, "python"))
    reader.write("orders.jsonl", json.dumps(ORDER))
    reader.write("orders.csv", "user,region,amount\nann,north,42\n")
    reader.write("client.properties", "security.protocol=PLAINTEXT\n")
    reader.write("secret", "unused")
    with StandIn() as registry:
        reader.changes["/run/secrets/kafka"] = "secret"
        reader.changes |= {"https:": "http:", "registry.example.com": registry.url.split("/")[2]}
        as_avro = registry.writer(record(user="string", region="string", amount="long"), topic)
        if page != README:
            kafka.create(topic, 8)
            kafka.send(topic, [as_avro(ORDER) if page.name == "formats.md" else ORDER])
        if page.name == "http.md":
            kafka.send(topic, [ORDER | {"amount": "n/a"}])
        if "streamagg worker" not in "".join(blocks(page, "sh")):
            reader.start_worker("--job", f"{topic}.py").table("spend")
        registry.credentials = "KEY:SECRET"
        printed = reader.follow(page)
    signs = {"monitoring.md": "streamagg_lag", "security.md": "{'count()': 1}"}
    assert signs.get(page.name, "42") in printed.replace(topic, "")
    for shown in blocks(page, "json"):
        answer, end = json.JSONDecoder().raw_decode(printed)
        assert answer.keys() == json.loads(shown).keys()
        printed = printed[end:].lstrip()
