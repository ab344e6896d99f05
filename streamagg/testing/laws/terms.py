"""Terms: expressions in an aggregator's operations, which can be both computed and shown."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamagg.algebra import storage
from streamagg.algebra._plain import in_order
from streamagg.algebra._stacks import returned
from streamagg.algebra.aggregator import Aggregator
from streamagg.algebra.failures import cause
from streamagg.columns.batch import Batch
from streamagg.columns.decimals import with_decimals
from streamagg.errors import StreamaggError

ADVICE = {
    "seq": "A table would reject such a record. If that is meant, leave it out of the samples.",
    "result": "It must work on any state: a table with no key shows zero() until a record comes.",
}
_NO_RETURN = "`seq`, `comb` and `load` must return the state. Does one of them lack its `return`?"


class BrokenLawError(Exception):
    """What is wrong, the lines that show it, and what to do."""

    def __init__(self, fault: str, evidence: Sequence[str], advice: str = "") -> None:
        super().__init__(fault)
        self.fault, self.evidence, self.advice = fault, evidence, advice
        self.of_results = False  # two of them disagree, and nothing raised
        self.by_rounding = False


class MethodError(Exception):
    """A user's method failed inside one that streamagg supplies, which is not to be blamed."""

    def __init__(self, method: str, advice: str) -> None:
        super().__init__(method)
        self.method, self.advice = method, advice


class Piece(NamedTuple):
    """A batch, and what a message calls it."""

    name: str
    batch: Batch


@dataclass(frozen=True)
class Term:
    """Each call computes the state afresh, since `seq` and `comb` may use up what they get."""

    text: str
    compute: Callable[[], Any]


class Terms:
    """Makes the terms of one aggregator. Whatever its code raises becomes a BrokenLawError."""

    def __init__(self, aggregator: Aggregator[Any]) -> None:
        self.aggregator = aggregator
        self.zero = self.call("zero")

    def call(self, method: str, *arguments: Term | Piece) -> Term:
        names = [each.text if isinstance(each, Term) else each.name for each in arguments]
        text = f"{method}({', '.join(names)})"

        def compute() -> Any:
            values = [e.compute() if isinstance(e, Term) else e.batch for e in arguments]
            try:
                with guard(method, text):
                    new = getattr(self.aggregator, method)(*values)
                    return returned(new, values[0], method) if method in ("seq", "comb") else new
            except BrokenLawError as broken:
                nones = [name for name, v in zip(names, values, strict=True) if v is None]
                if nones and self.aggregator.zero() is not None:
                    broken.evidence = [f"{nones[0]} is None", *broken.evidence]
                    broken.advice = _NO_RETURN
                raise

        return Term(text, compute)

    def seq(self, state: Term, piece: Piece) -> Term:
        return self.call("seq", state, piece)

    def comb(self, a: Term, b: Term) -> Term:
        return self.call("comb", a, b)

    def state(self, piece: Piece) -> Term:
        """That of batch A is called a."""
        term = self.seq(self.zero, piece)
        return Term(piece.name.lower(), term.compute) if piece.name.isalnum() else term

    def after(self, state: Term, use: Callable[[Term], Term]) -> Term:
        """A state that has been put to some use."""

        def compute() -> Any:
            value = state.compute()
            use(Term(state.text, lambda: value)).compute()
            return value

        return Term(f"{state.text} after {use(state).text}", compute)

    def to_bytes(self, state: Term) -> bytes:
        dumped = self.call("dump", state).compute()
        try:
            return storage.to_bytes(dumped)
        except (StreamaggError, RecursionError, UnicodeError) as error:
            evidence = [f"dump({state.text}) is {abridged(dumped)}", str(error)]
            raise BrokenLawError("its state cannot be stored", evidence) from None

    def stored(self, state: Term) -> Term:
        """A state that has been through Kafka."""
        read = Term(f"dump({state.text})", lambda: storage.from_bytes(self.to_bytes(state)))
        return self.call("load", read)

    def kept(self, state: Term) -> Term:
        """A state that is computed once, and then copied by way of its bytes."""
        data = self.to_bytes(state)
        read = Term(f"dump({state.text})", lambda: storage.from_bytes(data))
        return Term(state.text, self.call("load", read).compute)

    def result(self, state: Term) -> Any:
        return shown(self.call("result", state).compute(), f"the result of {state.text}")


@contextlib.contextmanager
def guard(function: str, text: str) -> Iterator[None]:
    try:
        yield
    except MethodError as failed:
        fault, reason = f"`{failed.method}` failed", failed.__cause__
        raise BrokenLawError(fault, [str(reason)], failed.advice) from reason
    except Exception as error:
        evidence = [f"{text} raises {cause(error)}"]
        raise BrokenLawError(f"`{function}` raised", evidence, ADVICE.get(function, "")) from error


def shown(result: Any, what: str) -> Any:
    """A result as a table shows it, which is how `agrees` meets it."""
    try:
        return with_decimals([in_order(result)]).to_list()[0]
    except (TypeError, ValueError, RecursionError) as error:
        raise BrokenLawError(
            "a table cannot show its result",
            [f"{what} is {abridged(result)}", str(error)],
            "Have `result` return numbers, text, lists, dicts or arrays.",
        ) from None


def agree(aggregator: Aggregator[Any], a: Any, b: Any) -> bool:
    """NaN is not equal to itself, yet it is the same result."""
    return repr(a) == repr(b) or aggregator.agrees(a, b)


def abridged(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 400 else f"{text[:300]} ... {text[-95:]}"
