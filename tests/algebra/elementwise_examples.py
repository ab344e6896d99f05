"""The aggregators that the tests of `Elementwise` share."""

from collections import namedtuple

import numpy as np
from hypothesis import strategies as st
from query_cases import topic_of

from streamagg import Elementwise
from streamagg.testing import replay

Parts = namedtuple("Parts", "n total least odd bins")


class Summary(Elementwise):
    """A part of every kind."""

    def zero(self):
        return Parts(0, 0, np.inf, False, np.zeros(3, int))

    def lift(self, batch):
        x = batch.numbers("x")
        return Parts(1, x, x, x % 2 == 1, x[:, None] % 3 == np.arange(3))

    def comb(self, a, b):
        least = np.minimum(a.least, b.least)
        return Parts(a.n + b.n, a.total + b.total, least, a.odd | b.odd, a.bins + b.bins)


def summary(xs):
    xs = [x for x in xs if x is not None]
    return {
        "n": len(xs),
        "total": sum(xs),
        "least": float(min(xs)) if xs else None,
        "odd": any(x % 2 for x in xs),
        "bins": [sum(x % 3 == rest for x in xs) for rest in range(3)],
    }


def made(zero=0, lift=lambda batch: batch.numbers("x"), comb=lambda a, b: a + b, result=None):
    methods = {"zero": lambda: zero, "lift": lift, "comb": comb, "result": result or (lambda s: s)}
    return type("Mine", (Elementwise,), {k: staticmethod(v) for k, v in methods.items()})()


def exact_sum(**more):
    return made(lift=lambda batch: np.array(batch.values("x"), object), **more)


def table_of(aggregator, xs, partitions=1):
    log = [{"k": at % 2, "x": x, "t": 0} for at, x in enumerate(xs)]
    return replay(topic_of("k", {"it": aggregator}), log, partitions=partitions)["t"]


xs = st.integers(-9, 9) | st.none()
