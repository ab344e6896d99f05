"""Aggregators that each break a law: the words for it, and the most records that it takes."""

import operator
import random

from streamagg import Fold


def fold(*functions):
    return Fold(*functions, field="x")


def custom(aggregator, **methods):
    vars(aggregator).update(methods)
    return aggregator


def average(a, b):
    return b if a is None else a if b is None else (a + b) / 2


def mean():
    return fold(
        (0, 0),
        lambda state, x: (state[0] + x, state[1] + 1),
        lambda a, b: (a[0] + b[0], a[1] + b[1]),
        lambda state: state[0] / state[1] if state[1] else None,
    )


def into_the_right(a, b):
    b |= a
    return b


def distinct(result=sorted):
    return fold(set(), lambda seen, x: seen | {x}, set.union, result)


def count_batches(state, batch):
    return state + 1


def miscount_three(a, b):
    """Where three partitions meet, it adds the number of the one that is merged last."""
    first, last = sorted([a[1], b[1]], key=len, reverse=True)
    extra = min(last) if len(first) == 2 and len(last - first) == len(last) == 1 else 0
    return (a[0] + b[0] + extra, a[1] | b[1])


def count_with_partitions(state, batch):
    return miscount_three(state, (len(batch), set(batch.values("_partition"))))


def miscount_many(a, b):
    """Lawful on any four batches, so only a larger tree shows the fault."""
    return (a[0] + b[0] + (a[1] + b[1] > 4), a[1] + b[1])


def count_with_depth(state, batch):
    return (state[0] + len(batch), state[1] + 1)


BROKEN = {
    "a mean of means": (fold(None, average, average), "`seq` does not agree with `comb`", 3),
    "a zero of one": (fold(1, operator.add, operator.add), "`zero` is not neutral", 1),
    "subtraction": (fold(0, operator.sub, operator.sub), "`zero` is not neutral", 1),
    "the last value": (fold(0, lambda _, x: x, lambda a, b: b or a), "not commutative", 2),
    "a fault in trees of three": (
        custom(fold((0, set()), None, miscount_three, lambda s: s[0]), seq=count_with_partitions),
        "`comb` is not associative",
        3,
    ),
    "a comb into its right side": (
        custom(distinct(), comb=into_the_right),
        "`comb` changes its right side",
        2,
    ),
    "a sum merged by max": (fold(0, operator.add, max), "`seq` does not agree with `comb`", 2),
    "a count of batches": (
        custom(fold(0, None, operator.add), seq=count_batches),
        "a state does not stand in for its input",
        2,
    ),
    "a fault in large trees": (
        custom(fold((0, 0), None, miscount_many, lambda s: s[0]), seq=count_with_depth),
        "different cuts of the input give different results",
        5,
    ),
    "a dump that drops the count": (
        custom(mean(), dump=lambda s: (s[0] / s[1], 1) if s[1] else s),
        r"(?s)a stored state does not read back.*seq\(load\(dump\(a\)\), B\)",
        3,
    ),
    "a dump that empties the state": (
        custom(distinct(), dump=lambda seen: {seen.pop() for _ in range(len(seen))}),
        "`dump` changes the state",
        1,
    ),
    "a result that pops": (
        distinct(lambda seen: seen.pop() if seen else None),
        "`result` changes the state",
        1,
    ),
    "random numbers": (
        fold(0, lambda total, _: total + random.random(), operator.add),
        "the same input gives different results",
        1,
    ),
    "a seq that returns nothing": (fold([], list.append, operator.add), "seq returned None", 1),
    "a seq that returns nothing in place of a tuple": (
        custom(mean(), seq=lambda state, batch: None),
        r"(?s)a is None.*lack its `return`",
        1,
    ),
    "a seq that raises": (
        fold(0, lambda total, x: total + 1 // (x - 9), operator.add),
        r"(?s)`seq` raised.*\[{'x': 9}\].*ZeroDivisionError.*\(unlawful.py:\d+\)",
        1,
    ),
    "a comb that raises": (fold(0, operator.add, lambda a, b: a[b]), "`comb` raised", 1),
    "a result that needs input": (
        custom(mean(), result=lambda s: s[0] / s[1]),
        r"result\(zero\(\)\) raises ZeroDivisionError",
        1,
    ),
    "a result that is no data": (distinct(lambda _: object()), "cannot show its result", 1),
    "a state that cannot be stored": (
        fold(0, lambda total, x: total + complex(x), operator.add, abs),
        "(?s)its state cannot be stored.*holds a complex",
        1,
    ),
}
