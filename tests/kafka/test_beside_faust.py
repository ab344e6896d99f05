"""The Faust page's app and commands, as its reader types them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import Process
from manual import ROOT, blocks, write_examples

PAGE = ROOT / "docs/guides/faust.md"


@pytest.fixture
def shell(kafka, tmp_path, monkeypatch):
    """Runs commands where the page's files are."""
    write_examples(PAGE, tmp_path)
    (tmp_path / "shop.py").write_text(*blocks(PAGE, "py"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("STREAMAGG_BROKER", kafka.address)
    monkeypatch.setenv("BROKER_URL", f"kafka://{kafka.address}")  # Faust prefers it to the code's
    return lambda script: subprocess.run(["sh", "-ec", script], check=True, timeout=60)


def test_a_faust_app_writes_queries_and_follows_a_job(kafka, shell, tmp_path, monkeypatch):
    first_terminal, second_terminal, third_terminal = blocks(PAGE, "sh")
    create, start = first_terminal.splitlines()
    shell(create)
    program, command, *flags = start.split()
    assert (program, command) == ("streamagg", "worker")
    worker = kafka.worker(*(tmp_path / flag if flag.endswith(".py") else flag for flag in flags))
    worker.table("hourly")
    monkeypatch.setenv("STREAMAGG_URL", worker.url)
    kafka.workers.append(app := Process(command=second_terminal.split()))

    shell(third_terminal)
    for line in blocks(PAGE, "text")[0].splitlines():
        app.says(re.escape(line))

    # Two days on in both partitions, which expires the first hour.
    orders = [
        {"user": f"u{n % 7}", "amount": n, "placed": "2026-03-03T12:00:00Z"} for n in range(1, 41)
    ]
    kafka.send("checkouts", orders)
    app.says(r"the hour from 2026-03-01T09:00:00\+00:00 has expired")
    app.says(rf"the hour from 2026-03-03T12:00:00\+00:00 took {sum(range(1, 41))}\b")
    app.says(rf"u5 has spent {sum(range(5, 41, 7))}\b")
    assert re.findall(r"(u\d) has spent (\d+)", app.log) == [
        (f"u{n % 7}", str(sum(range(n, 0, -7)))) for n in range(1, 41)
    ]
    assert all("__faust" in json.loads(message.value()) for message in kafka.read("orders"))
    assert "not compacted" not in worker.log

    worker.stop()
    kafka.send("checkouts", orders[:1])
    app.says("no total for u1: cannot reach a worker")
    assert "Traceback" not in app.log


def test_a_results_topic_that_a_reader_created_first_is_pointed_out(kafka, topic, counting):
    kafka.create(topic)
    kafka.create(results := f"streamagg.{topic}.result")
    counting().says(f"topic '{results}' is not compacted")
