"""The random tables of a simulated job, and the registry that its Avro is read by."""

import copy
import functools

import numpy as np
from window_oracle import Spans

from simulation.oracle import Spec
from streamagg import Elementwise, Topic, Window
from streamagg.errors import UnavailableError
from streamagg.formats.registry.client import Schema


def random_spec(choose, *, windowed, keep, idle):
    """`keep` and `idle` are in no fingerprint, so the tables of one run share them."""
    by, field = choose.choice(["k", "k", "c", None]), choose.choice(["bit", "twin"])
    if not windowed:
        return Spec(by, field)
    size, every = choose.choice([(1, 1), (2, 2), (2, 2), (3, 3), (2, 1), (3, 2)])
    grace = choose.choice([None, 0, 0, 0, 1, 1])
    if grace is None:
        keep = idle = None
    return Spec(by, field, Spans(size, every, grace, keep), idle)


class _OwnSum(Elementwise):
    def __init__(self, field):
        self.fields = [field]

    def zero(self):
        return 0

    def lift(self, batch):
        return np.array([int(bit or 0) for bit in batch.decimals(*self.fields)], object)

    def comb(self, a, b):
        return a + b


def windows_of(spec):
    """As a table's arguments."""
    if not spec.spans:
        return {}
    spans = {**spec.spans._asdict(), "idle": spec.idle}
    named = {word: f"{span}s" for word, span in spans.items() if span is not None}
    return {"time": "t", "window": Window(named.pop("size"), **named)}


@functools.cache
def _table(name, spec):
    select = {"bits": f"sum({spec.field})", "n": "count()"}
    if spec.own:
        select["bits"] = _OwnSum(spec.field)
    topic = Topic("input", upsert=spec.upsert)
    topic.table(name, by=spec.by or (), select=select, **windows_of(spec))
    return topic.tables[name]


def topic_of(specs, registry=None, **reads):
    """As a process would load it, with no schemas yet."""
    topic = Topic(**reads or {"name": "input"}, format="avro" if registry else "json")
    topic.tables = {name: copy.copy(_table(name, spec)) for name, spec in specs.items()}
    if registry:
        topic.message_format._registry = registry
    return topic


class FlakyRegistry:
    """Every id is a JSON schema's."""

    def __init__(self, brokers):
        self._brokers = brokers

    def schema(self, id):
        if self._brokers.unlucky(0.3):
            raise UnavailableError("the registry answered 503")
        return Schema("{}", schema_type="JSON")

    def latest_id(self, subject):
        return 1
