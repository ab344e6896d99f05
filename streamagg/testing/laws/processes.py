"""The law that a state means the same in another process, as it must after a restart.

The aggregator goes to a new Python with another hash seed. That imports its modules afresh, as a
worker would. What cannot be imported, such as a lambda or a notebook's class, is sent by value.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from streamagg.algebra import storage
from streamagg.testing.decimals import Samples
from streamagg.testing.laws.cases import Record
from streamagg.testing.laws.laws import Laws
from streamagg.testing.laws.terms import BrokenLawError, Piece, Term, Terms, abridged

try:
    import cloudpickle
except ModuleNotFoundError:
    cloudpickle = None

_INSIDE = "STREAMAGG_CHECKING_LAWS"
_SECONDS = 60
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    f"from {__name__} import answer_request; answer_request(sys.argv[1])"
)
_ADVICE = (
    "Workers merge states that other processes made. Python's hash() of text, id(), the order of a "
    "set and a module's random numbers all differ between processes. Use a fixed hash, such as "
    "zlib.crc32 or hashlib.blake2b, sort sets, and keep all that you learn in the state."
)


class _Run(NamedTuple):
    stored: bytes
    results: dict[str, Any]


class _NoRunError(Exception):
    """The other process could not be asked, or gave no answer."""


def is_other_process() -> bool:
    """There, a module that checks laws as it is imported must not start yet another."""
    return _INSIDE in os.environ


def check_processes(laws: Laws, records: list[Record]) -> str | None:
    """Raises BrokenLawError, or returns a warning if the check could not be made."""
    if cloudpickle is None:
        return _skipped("it needs cloudpickle: pip install 'streamagg[testing]'")
    try:
        here = _run(laws.terms, records, None)
    except BrokenLawError as broken:
        return _skipped(broken.evidence[-1])
    for sending in contextlib.nullcontext, _own_modules_by_value:
        try:
            with sending():
                sent = _pickled(laws.terms)
            _check(laws, sent, records, here)
        except _NoRunError as error:
            reason = str(error)
        else:
            return None
    return _skipped(reason)


def _skipped(reason: str) -> str:
    return (
        "skipped the check that its states mean the same in another process, which finds a use of "
        f"hash(), because it could not be run there: {reason}"
    )


def _check(laws: Laws, sent: bytes, records: list[Record], here: _Run) -> None:
    seed = 2 if os.environ.get("PYTHONHASHSEED") == "1" else 1
    with contextlib.suppress(BrokenLawError):
        return _compare(laws, records, here, _run_elsewhere(sent, records, here.stored, seed))
    # A test may have patched a module here, so only two new processes can show a fault.
    first = _run_elsewhere(sent, records, None, 3)
    return _compare(laws, records, first, _run_elsewhere(sent, records, first.stored, seed))


def _compare(laws: Laws, records: list[Record], first: _Run, second: _Run) -> None:
    for text, result in first.results.items():
        try:
            laws.expect(
                (f"in the process that stored a, {text}", result),
                (f"in another, {text}", second.results[text]),
                "its state means something else in another process",
                _ADVICE,
            )
        except BrokenLawError as broken:
            if not broken.by_rounding:
                broken.evidence = [
                    f"A is the first two thirds, and B the last two, of {abridged(records)}",
                    "a is seq(zero(), A), b is seq(zero(), B)",
                    *broken.evidence,
                ]
                raise


def _run(t: Terms, records: list[Record], stored: bytes | None) -> _Run:
    """Go on from a stored state, or else from one that is made here."""
    third = len(records) // 3
    earlier = Piece("A", Samples(records[: len(records) - third]))
    later = Piece("B", Samples(records[third:], partition=1))
    data = stored or t.to_bytes(t.state(earlier))
    a = Term("a", t.call("load", Term("dump(a)", lambda: storage.from_bytes(data))).compute)
    b = t.kept(t.state(later))
    results = {b.text: t.result(b)}
    for term in t.comb(a, b), t.seq(a, later), a:
        try:
            results[term.text] = t.result(term)
        except BrokenLawError as broken:
            if stored is None:
                raise
            results[term.text] = broken.evidence[-1]
    return _Run(data, results)


def _pickled(terms: Terms) -> bytes:
    try:
        return bytes(cloudpickle.dumps(terms.aggregator))
    except Exception as error:
        raise _NoRunError(f"{type(error).__name__}: {error}") from error


@contextlib.contextmanager
def _own_modules_by_value() -> Iterator[None]:
    """For a module that cannot be imported by its name, or that a test has set up."""
    folders = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    libraries = (*folders, str(Path(__file__).parents[2]) + os.sep)
    with contextlib.ExitStack() as registered:
        for name, module in list(sys.modules.items()):
            known = getattr(module, "__dict__", {})
            file = known.get("__file__") or ""
            compiled = bool(file) and not file.endswith(".py")
            theirs = compiled or file.startswith(libraries) or "site-packages" in file
            built_in = not file and known.get("__spec__") is not None
            if theirs or built_in or known.get("__name__") != name:
                continue
            if name not in cloudpickle.list_registry_pickle_by_value():
                with contextlib.suppress(ValueError):
                    cloudpickle.register_pickle_by_value(module)
                    registered.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _run_elsewhere(sent: bytes, records: list[Record], stored: bytes | None, seed: int) -> _Run:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "run")
        try:
            file.write_bytes(cloudpickle.dumps((sent, records, stored)))
            done = subprocess.run(
                [sys.executable, "-c", _PROGRAM, file, *map(str, sys.path)],
                env={**os.environ, "PYTHONHASHSEED": str(seed), _INSIDE: "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise _NoRunError(f"it took over {_SECONDS} s") from None
        except (OSError, TypeError, pickle.PicklingError) as error:
            raise _NoRunError(str(error)) from error
        if done.returncode or not file.with_suffix(".out").exists():
            last = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
            raise _NoRunError(last[0] if last else f"it exited with status {done.returncode}")
        return _Run(*pickle.loads(file.with_suffix(".out").read_bytes()))


def answer_request(path: str) -> None:
    """What the other process does."""
    sent, records, stored = pickle.loads(Path(path).read_bytes())
    try:
        run = _run(Terms(pickle.loads(sent)), records, stored)
    except BrokenLawError as broken:
        sys.exit(broken.evidence[-1])
    Path(path).with_suffix(".out").write_bytes(pickle.dumps(tuple(run)))
