"""A table whose own code has other parameters is another table."""

import enum
import functools
import operator
import re
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from streamagg import Aggregator, Count, Fold, Quantile, Topic, UsageError
from streamagg.job.definition import Definition, LoggedTable, differences, fingerprint
from streamagg.job.revisions import define, revise


class Stub(Aggregator):
    zero = seq = comb = None


@dataclass(slots=True, frozen=True)
class Above(Stub):
    limit: int


class Private(Stub):
    __slots__ = ("__limit", "unset")

    def __init__(self, limit):
        self.__limit = limit


class Holding(Stub):
    def __init__(self, setting):
        self.setting = setting


class Scaled(Count):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor


class Filter:
    def __init__(self, limit):
        self.limit, self.itself, self.lock = limit, self, threading.Lock()

    def __call__(self, batch):
        return batch.take(batch.numbers("x") > self.limit)


def above(batch, limit):
    return Filter(limit)(batch)


def class_with(limit):
    class Made(Stub):
        def seq(self, state, batch):
            return state + len(above(batch, limit))

    return Made


Side = enum.Enum("Side", ["BUY", "SELL"])

AGGREGATORS = {
    "a slotted dataclass": Above,
    "a private slot": Private,
    "a class attribute": lambda n: type("Made", (Stub,), {"limit": n})(),
    "a method's closure": lambda n: class_with(n)(),
    "a built-in's subclass": Scaled,
    "a fold's zero": lambda n: Fold(n, max, max),
    "a fold's closure": lambda n: Fold(0, lambda total, x: total + (x > n), operator.add),
    "a fold's function": lambda n: Fold(0, *[[min, max][n - 1]] * 2),
}
SETTINGS = {
    "an enum": Side,
    "a path": lambda n: Path(f"{n}.csv"),
    "a pattern": lambda n: re.compile("a" * 300 + str(n)),
    "a range": range,
    "a zone": lambda n: ZoneInfo(f"Etc/GMT+{n}"),
    "a type": lambda n: [np.int32, np.int64][n - 1],
    "a ufunc": lambda n: [np.minimum, np.maximum][n - 1],
    "a getter": operator.itemgetter,
    "a namespace": lambda n: SimpleNamespace(limit=n),
    "an object": Filter,
    "a built-in": lambda n: Quantile("x", n / 2),
    "an aggregator": Above,
    "data beside a lock": lambda n: [n, threading.Lock()],
    "an Arrow array": lambda n: pa.array([n]),
    "a data frame": lambda n: pd.DataFrame({"limit": [n]}),
}
MAPS = {
    "a closure": lambda n: lambda batch: above(batch, n),
    "a default": lambda n: lambda batch, limit=n: above(batch, limit),
    "a keyword's default": lambda n: lambda batch, *, limit=n: above(batch, limit),
    "a partial": lambda n: functools.partial(above, limit=n),
    "a callable object": Filter,
    "a bound method": lambda n: Filter(n).__call__,
    "a decorated closure": lambda n: functools.cache(lambda batch: above(batch, n)),
    "an array": lambda n: functools.partial(above, limit=np.arange(5000) == 2000 + n),
}
TABLES = {
    **{name: lambda n, make=make: {"select": {"n": make(n)}} for name, make in AGGREGATORS.items()},
    **{
        f"{name} as a setting": lambda n, make=make: {"select": {"n": Holding(make(n))}}
        for name, make in SETTINGS.items()
    },
    **{f"{name} in a map": lambda n, make=make: {"map": make(n)} for name, make in MAPS.items()},
}


def topic_of(select="count()", map=None):
    topic = Topic("t")
    topic.table("t", select=select, map=map)
    return topic


@pytest.mark.parametrize("name", TABLES)
def test_other_parameters_are_refused(name):
    first, same, other = (topic_of(**TABLES[name](n)) for n in (1, 1, 2))
    logged = define(first, 1, {})
    assert revise(logged, same, None, ()) == logged
    with pytest.raises(UsageError, match="differs from the job's"):
        revise(logged, other, None, ())


def every_fingerprint():
    texts = topic_of(map=functools.partial(above, limit={"a", "b", "c", Side.BUY}))
    return [fingerprint(t, "t") for t in (texts, *(topic_of(**f(1)) for f in TABLES.values()))]


def test_another_process_has_the_same_fingerprints():
    code = "from test_fingerprint import every_fingerprint; print(every_fingerprint())"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent)
    assert printed.decode().strip() == str(every_fingerprint())


def test_the_spelling_is_stored_and_so_never_changes():
    select = {"a": Holding(Path("1.csv")), "b": AGGREGATORS["a fold's closure"](1), "c": "count()"}
    assert fingerprint(topic_of(select, Filter(2.5)), "t")["parameters"] == (
        "a=Holding(setting=#ed6b3563) version 1; "
        "b=Fold(agrees=eq, comb=add, seq=<lambda>(n=1), zero=0) version 1; "
        "map Filter(limit=2.5)"
    )


def stored_in_format_1():
    parts = {"format": "json", "by": "nothing", "columns": "n", "column n": "Above() version 1"}
    return Definition(1, 1, {0: 0}, {"t": LoggedTable(1, parts | {"map": "Filter version 1"})})


def test_a_job_that_was_stored_without_parameters_opens():
    logged, topic = stored_in_format_1(), topic_of({"n": Above(1)}, Filter(1))
    for drop in (), ["t"]:
        assert revise(logged, topic, None, drop).tables["t"].since == 1
    with pytest.raises(UsageError, match="column n: was Above"):
        revise(logged, topic_of({"n": Private(1)}, Filter(1)), None, ())


def test_an_upgrade_stores_parameters_so_that_a_change_shows_and_can_be_rebuilt():
    topic, changed = (topic_of({"n": Above(limit)}, Filter(1)) for limit in (1, 30))
    upgraded = revise(stored_in_format_1(), topic, None, ())
    assert revise(upgraded, changed, None, ()) is upgraded
    assert "limit=30" in differences(upgraded.tables["t"].fingerprint, fingerprint(changed, "t"))
    rebuilt = revise(upgraded, changed, None, ["t"])
    assert rebuilt.tables["t"].since == 3
    with pytest.raises(UsageError, match="parameters: was"):
        revise(rebuilt, topic, None, ())


def test_a_cache_that_fills_as_the_job_runs_changes_nothing():
    cache = {}
    before = fingerprint(topic := topic_of(map=lambda batch: cache.get(0, batch)), "t")
    cache[1] = 2
    assert fingerprint(topic, "t") == before


def test_numbers_are_shown_and_texts_are_not_since_they_may_be_secret():
    limit, password = 99, "hunter2"
    shown = str(fingerprint(topic_of(map=lambda batch: (limit, password)), "t"))
    assert "limit=99" in shown and "password=" in shown and password not in shown


def test_describe_chooses_what_is_remembered():
    def describe(self):
        return f"odd={self.limit % 2}"

    aggregator, map = (type("Own", (base,), {"describe": describe}) for base in (Above, Filter))
    for make in (lambda n: topic_of({"n": aggregator(n)}), lambda n: topic_of(map=map(n))):
        one, three, two = (fingerprint(make(n), "t") for n in (1, 3, 2))
        assert one == three != two
