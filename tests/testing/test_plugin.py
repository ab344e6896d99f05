"""The kit as a user's project meets it, in a process of its own."""

import subprocess
import sys

SUITE = """
import pytest
from streamagg import Topic

events = Topic("events")
events.table("all", select="n=count()")

@pytest.mark.asyncio
async def test_passes(streamagg_driver):
    driver = streamagg_driver(events, workers=1)
    driver.send([{}, {}])
    assert driver.table("all").row == {"n": 2}

def test_fails(streamagg_driver):
    driver = streamagg_driver(events)
    driver.send([{}], partition=1)
    driver.crash(1)
    assert driver.table("all").row == {"n": 2}
"""

SCRIPT = """
import operator
from hypothesis import strategies as st
from streamagg import Fold
from streamagg.testing import check_laws

samples = st.fixed_dictionaries({"x": st.sampled_from("ab")})
try:
    check_laws(Fold("", operator.add, operator.add, field="x"), samples)
except AssertionError as error:
    print(error)
"""


def python(*arguments, folder=None):
    command = [sys.executable, "-B", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_fixture_serves_async_tests_and_reports_what_a_failed_test_did(tmp_path):
    (tmp_path / "test_mine.py").write_text(SUITE)
    report = python("-m", "pytest", "-q", folder=tmp_path).stdout
    assert "1 failed, 1 passed" in report
    assert "workers=2)\n  sent 1 record, up to 1:1\n  crashed worker 1\n  settled" in report
    assert "workers=1)" not in report


def test_the_plugin_loads_nothing_of_the_engine():
    script = "import pytest, sys; old = {*sys.modules}; import streamagg.testing.plugin; "
    loaded = python("-c", script + "print(*sorted({*sys.modules} - old))").stdout.split()
    assert loaded == ["streamagg", "streamagg.testing", "streamagg.testing.plugin"]


def test_only_check_laws_needs_hypothesis_and_nothing_needs_pytest():
    done = python(
        "-c",
        "import sys; sys.modules.update(pytest=None, hypothesis=None)\n"
        "from streamagg.testing import Driver, assert_replay_stable, replay; print('imported')\n"
        "from streamagg.testing import check_laws",
    )
    assert done.stdout == "imported\n"
    assert done.stderr.endswith("needs Hypothesis: pip install 'streamagg[testing]'\n")


def test_check_laws_in_a_script_says_the_same_each_time_and_leaves_no_files(tmp_path):
    first, second = (python("-c", SCRIPT, folder=tmp_path) for _ in range(2))
    assert first.stdout.startswith("Fold(x) is not lawful: `comb` is not commutative.")
    assert (first.stdout, first.stderr) == (second.stdout, "")
    assert not list(tmp_path.iterdir())
