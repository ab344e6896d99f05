"""Finding a small case that fails. Only this module needs Hypothesis."""

import contextlib
import random
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from streamagg.testing.laws.cases import Case, Record, Sample

try:
    from hypothesis import Phase, Verbosity, configuration, errors, find, settings
    from hypothesis import strategies as st
except ModuleNotFoundError:
    raise ImportError("check_laws needs Hypothesis: pip install 'streamagg[testing]'") from None

Fails: TypeAlias = Callable[[Case], bool]
Strategy = st.SearchStrategy

_CASES = 100
_SHRINKS = 400  # cases after the first that fails; unbounded, shrinking floats can take minutes
_PRUNED = 15_000  # samples in all the cases tried; a fault that takes many would take minutes


class _Stop(BaseException):
    """Hypothesis would take an Exception for a failure, and shrink it."""


def explore(records: list[Record] | Strategy[Record], fails: Fails) -> None:
    """Try cases made of these records. If one fails, go on to try smaller ones."""
    record = st.sampled_from(records) if isinstance(records, list) else records
    batch = st.tuples(st.integers(0, 2), st.lists(record, min_size=1, max_size=8))
    cases = st.tuples(st.lists(batch, min_size=1, max_size=6), st.integers(0, 255))
    since_failure = 0

    def tried(drawn: tuple[list[tuple[int, list[Record]]], int]) -> bool:
        nonlocal since_failure
        if since_failure > _SHRINKS:
            raise _Stop
        batches, seed = drawn
        samples = [Sample(r, p, number) for number, (p, rs) in enumerate(batches) for r in rs]
        failed = fails(Case(samples, seed))
        if failed or since_failure:
            since_failure += 1
        return failed

    quiet = settings(
        settings.get_profile("default"),
        max_examples=_CASES,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        verbosity=Verbosity.quiet,
    )
    # Code that keeps something between calls is flaky, and `fails` has seen it fail.
    with _no_files(), contextlib.suppress(errors.NoSuchExample, errors.Flaky, _Stop):
        find(cases, tried, settings=quiet, random=random.Random(0))


def prune(case: Case, fails: Fails) -> None:
    """Try a case that fails with ever fewer of its samples, for as long as it still does."""
    samples, size = case.samples, len(case.samples) // 2
    budget = _PRUNED
    while size and budget > 0:
        before, start = len(samples), 0
        while start < len(samples) and budget > 0:
            fewer = [*samples[:start], *samples[start + size :]]
            budget -= len(fewer)
            if fewer and fails(Case(fewer, case.seed)):
                samples = fewer
            else:
                start += size
        if size > 1 or len(samples) == before:  # single samples are tried until none can go
            size //= 2


@contextlib.contextmanager
def _no_files() -> Iterator[None]:
    """Hypothesis keeps caches in the current folder, even with no database."""
    stored: Any = configuration.storage_directory(intent_to_write=False)
    with tempfile.TemporaryDirectory() as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(getattr(stored, "path", stored))  # once a Path
