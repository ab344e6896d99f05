"""The tutorial's commands, as its reader types them."""

import os
import subprocess
import sys
from pathlib import Path

from manual import ROOT, blocks, write_examples

PAGE = ROOT / "docs/start/tutorial.md"


def test_the_tutorials_aggregator_runs_on_kafka(kafka, tmp_path):
    write_examples(PAGE, tmp_path)
    first_terminal, second_terminal = blocks(PAGE, "sh")
    program, command, *flags = first_terminal.split()
    assert (program, command) == ("streamagg", "worker")
    worker = kafka.worker(*(tmp_path / flag if flag.endswith(".py") else flag for flag in flags))
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "STREAMAGG_BROKER": kafka.address,
        "STREAMAGG_URL": worker.url,
    }
    done = subprocess.run(
        ["sh", "-ec", second_terminal], env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith(*blocks(PAGE, "text"))
