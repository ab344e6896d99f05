"""States that mean something else in another process."""

import importlib.util
import operator
import re
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import strategies as st
from law_cases import NUMBERS, USERS, cases, crc, failure, merging
from unlawful import custom

from streamagg.testing import check_laws

pytestmark = [
    pytest.mark.filterwarnings("error", "ignore:.*grows as fast as its input"),
    pytest.mark.usefixtures("few_small_cases"),
]


def hashes(of):
    return merging(set(), lambda r: {of(r["x"])}, operator.ior, len)


def count_min(of):
    def state_of(record):
        return np.bincount([of(record["x"]) % 8191], minlength=8191)

    return merging(np.zeros(8191, int), state_of, np.add, lambda cells: cells[of("ann") % 8191])


@cases(
    a_set_of_hashes=(hashes(hash), USERS),
    a_hash_of_a_tuple=(hashes(lambda x: hash((x, 1)) % 4096), USERS[:1]),
    a_sketch_that_its_result_looks_into=(count_min(hash), USERS),
    a_sample_by_hash=(
        merging([], lambda r: [r["x"]], lambda a, b: sorted({*a, *b}, key=hash)[:3]),
        st.fixed_dictionaries({"x": st.text("abc", min_size=1)}),
    ),
)
def test_a_state_built_on_hash_is_caught(aggregator, samples):
    assert re.search(r"(?s)in another process.*hash\(\).*crc32", failure(aggregator, samples))


@cases(a_fixed_hash=(count_min(crc), USERS), a_hash_of_numbers=(hashes(hash), NUMBERS))
def test_a_hash_that_is_the_same_everywhere_passes(aggregator, samples):
    check_laws(aggregator, samples)


def module_of(source, folder, monkeypatch, *, importable=True):
    file = folder / "their_job.py"
    file.write_text(f"import operator, os, zlib\nfrom streamagg import Fold\n{source}")
    if importable:
        monkeypatch.syspath_prepend(folder)
    spec = importlib.util.spec_from_file_location("their_job", file)
    monkeypatch.setitem(sys.modules, "their_job", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    return module


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "importable"),
    [
        ("SALT = os.urandom(8)\ndef code(x): return zlib.crc32(SALT + x.encode())", True),
        ("IDS = {}\ndef code(x): return IDS.setdefault(x, len(IDS))", True),
        ("def code(x): return hash(x)", False),
    ],
    ids=["a random salt", "numbers given out in turn", "a module that is not on the path"],
)
def test_what_a_module_makes_anew_is_caught(source, importable, tmp_path, monkeypatch):
    module = module_of(source, tmp_path, monkeypatch, importable=importable)
    assert "in another process" in failure(hashes(module.code), USERS)


@pytest.mark.slow
@pytest.mark.parametrize("first", ["b''", "None"])
def test_a_module_that_a_test_has_patched_is_no_fault(first, tmp_path, monkeypatch):
    source = f"SALT = {first}\ndef code(x): return zlib.crc32(SALT + x.encode())"
    module = module_of(source, tmp_path, monkeypatch)
    module.SALT = b"patched"
    check_laws(hashes(module.code), USERS)


@pytest.mark.slow
def test_a_class_of_a_script_or_a_notebook_is_checked():
    script = """
from streamagg import Aggregator
from streamagg.testing import check_laws
class Users(Aggregator):
    def zero(self): return set()
    def seq(self, state, batch): return state | set(map(hash, batch.values("x")))
    def comb(self, a, b): return a | b
    def result(self, state): return len(state)
check_laws(Users(), [{"x": "ann"}])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Users() is not lawful: its state means something else in another" in done.stderr


def test_a_check_that_cannot_be_made_is_named():
    locked = custom(hashes(hash), lock=threading.Lock())
    with pytest.warns(UserWarning, match="skipped the check .* another process.*_thread.lock"):
        check_laws(locked, USERS)
