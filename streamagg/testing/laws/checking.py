"""Checking that an aggregator is lawful."""

import contextlib
import functools
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from streamagg.aggregators.builtin import Builtin
from streamagg.algebra import storage
from streamagg.algebra.aggregator import Aggregator, Filtered
from streamagg.columns import frames
from streamagg.errors import UsageError
from streamagg.testing.decimals import Samples, rows_of
from streamagg.testing.laws import search
from streamagg.testing.laws.cases import Case, Record, Sample, spread, unplaced
from streamagg.testing.laws.elementwise import OneKey, as_tables_run
from streamagg.testing.laws.fields import check_fields
from streamagg.testing.laws.growth import growth_warning
from streamagg.testing.laws.inventing import NOTE, Inventor
from streamagg.testing.laws.keyed import check_keyed
from streamagg.testing.laws.laws import KEEP_MORE, Laws, Reference
from streamagg.testing.laws.overflow import check_overflow
from streamagg.testing.laws.processes import check_processes, is_other_process
from streamagg.testing.laws.sizes import check_sizes
from streamagg.testing.laws.terms import BrokenLawError, Piece, Term, abridged

_MOST_LISTED = 4000  # samples in the large case
_MOST_DRAWN = 200
_MOST_WEIGHED = 1000
_MOST_SMALL = 48
_LARGE_BATCHES = 5
_TRAVELLING = 99
_BREAK_TIES = (
    "Break a tie in the same way in `seq` and `comb`: compare whole values, as in "
    "max(a, b) of (score, name), or keep `_partition` and `_offset` and compare those."
)


def check_laws(
    aggregator: Aggregator[Any],
    samples: Iterable[Record] | search.Strategy[Record],
    reference: Reference | None = None,
    *,
    invent: bool = True,
) -> None:
    """Raise AssertionError, with a small example, if the aggregator breaks a law on these samples.

    `samples` is a list or a table of records, or a Hypothesis strategy for one. `reference` takes
    a list of records, never empty, by partition and then offset, and gives the result that they
    should have. With `invent`, it also makes up input from the samples: ties, new values, and
    billions of records. Warns if the state grows as fast as the input, if the aggregator's `fields`
    lack one that it reads, or if a check is skipped.
    """
    __tracebackhide__ = True
    if is_other_process():
        return
    if not isinstance(aggregator, Aggregator):
        hint = f": write {aggregator.__name__}()" if isinstance(aggregator, type) else ""
        raise UsageError(f"check_laws needs an aggregator, not {aggregator!r}{hint}")
    records = samples if isinstance(samples, search.Strategy) else _listed(samples)
    try:
        found = _Trial(aggregator, reference, invent).run(records)
    except BrokenLawError as broken:
        lines = [f"{aggregator.describe()} is not lawful: {broken.fault}.", *broken.evidence]
        message = "\n".join(filter(None, ["\n  ".join(lines), broken.advice]))
        raise AssertionError(message) from broken.__cause__
    for warning in found:
        warnings.warn(f"{aggregator.describe()}: {warning}", stacklevel=2)


def _listed(samples: Iterable[Record]) -> list[Record]:
    if isinstance(samples, dict):
        raise UsageError("expected a list of samples, not one record: put it in [brackets]")
    if not (records := rows_of(samples) if frames.is_frame(samples) else list(samples)):
        raise UsageError("check_laws needs samples: a list of records, or a Hypothesis strategy")
    Case([Sample(record, 0, 0) for record in records])  # which refuses what is no record
    return records


class _Trial:
    """Tries cases, and keeps the last one that failed. The search makes that the smallest."""

    def __init__(
        self, aggregator: Aggregator[Any], reference: Reference | None, invent: bool
    ) -> None:
        laws = Laws(as_tables_run(aggregator), reference)
        self._given, self._laws, self._invent = aggregator, laws, invent
        inner = laws.terms.aggregator
        while isinstance(inner, Filtered):
            inner = inner.inner
        self._built_in = isinstance(inner, Builtin) and not isinstance(inner, OneKey)
        self._failure: tuple[Case, BrokenLawError] | None = None
        self._drawn: dict[str, Record] = {}
        # Changes to shared state last, so no later case can be trusted, and none is shrunk.
        self._shared: BrokenLawError | None = None
        unused = laws.terms.zero.compute()
        self._unused = Term("zero()", lambda: unused)
        self._unused_at_first = laws.terms.to_bytes(self._unused)

    def run(self, records: list[Record] | search.Strategy[Record]) -> list[str]:
        """Raises BrokenLawError, or returns warnings."""
        terms = self._laws.terms
        search.explore(records, self._fails)
        samples = records if isinstance(records, list) else list(self._drawn.values())
        many = spread(samples, _MOST_LISTED if isinstance(records, list) else _MOST_DRAWN)
        if not self._failure:  # small cases may miss a rare sample, and never make a large state
            batches = (_LARGE_BATCHES * i // len(many) for i in range(len(many)))
            self._fails(Case([Sample(r, b % 2, b) for r, b in zip(many, batches, strict=True)]))
        if failure := self._smallest_failure(self._fails):
            case, broken = failure
            if broken.of_results:  # these two can name a cause, where a law shows only its effect
                self._check_overflow(samples)
                if len(case.samples) > _MOST_SMALL:
                    check_sizes(self._laws, map(unplaced, samples), len(samples), NOTE)
            raise broken
        unnamed = check_fields(self._given, terms, samples)
        self._check_overflow(samples)
        supply: Callable[[], Iterator[Record]] = functools.partial(map, unplaced, samples)
        if self._invent:
            inventor = Inventor(terms, samples)
            self._check_ties(inventor)
            supply = inventor.many
        check_sizes(self._laws, supply(), len(samples), NOTE)
        found = [unnamed, growth_warning(terms, spread(many, _MOST_WEIGHED))]
        if not self._built_in:
            found.append(check_processes(self._laws, self._travelling(samples, supply())))
        return [warning for warning in found if warning]

    def _smallest_failure(self, fails: search.Fails) -> tuple[Case, BrokenLawError] | None:
        if self._failure:
            search.prune(self._failure[0], fails)
        if self._shared:
            raise self._shared
        if self._failure:
            case, broken = self._failure
            broken.evidence = [*case.describe(), *broken.evidence]
        return self._failure

    def _check_overflow(self, samples: list[Record]) -> None:
        if self._invent and not self._built_in:  # a built-in's sums span several words
            check_overflow(self._laws.terms, samples)

    def _check_ties(self, inventor: Inventor) -> None:
        """The reference, and the code's freedom from errors, are promised only for the samples."""
        laws = Laws(self._laws.terms.aggregator, None)

        def fails(case: Case) -> bool:
            try:
                laws.check(case)
            except BrokenLawError as broken:
                if broken.of_results and not broken.by_rounding:
                    self._failure = case, broken
                    return True
            return False

        for field, case in inventor.ties():
            if fails(case) and (failure := self._smallest_failure(fails)):
                _, broken = failure
                broken.evidence = [f"these records tie in all but {field}", *broken.evidence]
                advice = _BREAK_TIES if broken.advice == KEEP_MORE else broken.advice
                broken.advice = f"{advice}\n{NOTE}"
                raise broken

    def _travelling(self, samples: list[Record], supply: Iterator[Record]) -> list[Record]:
        """The records for another process. A few samples could hash alike there by chance.

        They come first all the same, and several times, since a `result` may look one of them up.
        """
        if len(samples) < _TRAVELLING:
            records = [*map(unplaced, 3 * samples), *itertools.islice(supply, _TRAVELLING)]
            with contextlib.suppress(BrokenLawError):
                self._laws.terms.result(self._laws.terms.state(Piece("A", Samples(records))))
                return records
        return [unplaced(record) for record in spread(samples, _MOST_WEIGHED)]

    def _fails(self, case: Case) -> bool:
        if self._shared:
            return True
        self._drawn |= {repr(sample.record): sample.record for sample in case.samples}
        try:
            self._laws.check(case)
            check_keyed(self._laws, case)
        except BrokenLawError as broken:
            self._failure = case, broken
            return True
        finally:
            self._check_unused()
        return False

    def _check_unused(self) -> None:
        terms = self._laws.terms
        try:
            if terms.to_bytes(self._unused) == self._unused_at_first:
                return
            now = terms.call("dump", self._unused).compute()
        except BrokenLawError:
            now = self._unused.compute()
        self._shared = BrokenLawError(
            "`zero` shares its state between calls",
            [
                f"a state from zero() was {abridged(storage.from_bytes(self._unused_at_first))}",
                f"it was never used, and after others were, it is {abridged(now)}",
            ],
            "`seq` and `comb` may change a state, so `zero` must build a new one each time.",
        )
