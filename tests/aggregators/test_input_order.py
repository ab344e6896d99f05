"""Ties go by topic name, partition and offset, in whatever order the topics are met."""

import json
import random

import numpy as np
import pytest

from streamagg.aggregators.input_order import InputOrder
from streamagg.algebra import storage
from streamagg.columns.column import Column
from streamagg.formats.json import Json
from streamagg.formats.records import Origin, Records
from streamagg.tables.table import Table

TOPICS = ["a", "a.b", "b", "logs", "z"]


def batch_of(rows, topic, partition, number, offset=0):
    values = Column.of([json.dumps(row).encode() for row in rows])
    records = Records.of(values, offset=offset)
    origin = Origin(topic, partition, one_of_several=True)
    records = Records(records.keys, values, records.timestamps, records.offsets, origin)
    return Json().read(records, number, []).batch


def kruskal(rows):
    trees, edges = {}, []
    for row in rows:
        ours, theirs = (trees.setdefault(row[end], {row[end]}) for end in "uv")
        if ours is not theirs:
            ours |= theirs
            trees |= dict.fromkeys(theirs, ours)
            edges.append([row["u"], row["v"], 1])
    return edges


@pytest.mark.parametrize("seed", range(30))
def test_any_order_of_folding_and_merging_gives_one_answer(seed):
    draw = random.Random(seed)
    pieces = [
        (topic, partition, offset, [draw.sample(range(12), 2) for _ in range(2)])
        for topic in draw.sample(TOPICS, 4)
        for partition in range(2)
        for offset in (0, 2)
    ]
    pieces = [
        (*place, [{"u": u, "v": v, "w": 1, "id": f"{place} {u} {v}"} for u, v in ends])
        for *place, ends in sorted(pieces)
    ]
    rows = [row for *_, some in pieces for row in some]
    ids = [row["id"] for row in rows]
    expected = {"first(id)": ids[0], "last(id)": ids[-1], "collect(id)": ids}
    for text, right in (expected | {"msf(u, v, w)": kruskal(rows)}).items():
        aggregator = Table("t", {"it": text}).select["it"]
        states = [aggregator.zero() for _ in range(4)]
        for number, (topic, partition, offset, some) in enumerate(draw.sample(pieces, len(pieces))):
            at = draw.randrange(len(states))
            states[at] = aggregator.seq(
                states[at], batch_of(some, topic, partition, number, offset)
            )
            if draw.random() < 0.3:
                stored = storage.to_bytes(aggregator.dump(states[at]))
                states[at] = aggregator.load(storage.from_bytes(stored))
        while len(states) > 1:
            states.insert(0, aggregator.comb(states.pop(), states.pop()))
        result = aggregator.result(states[0])
        assert (result["edges"] if text.startswith("msf") else result) == right


@pytest.mark.parametrize(
    "stored", [[["b", "a"]], [["a", "a"]], [["a"]], [["a", 1]], ["ab"], [["a", "b"], []]]
)
def test_damaged_topics_are_refused(stored):
    held = np.array([3, 1 << 32])
    InputOrder().load([["a", "b"]], held)
    with pytest.raises(ValueError, match="damaged"):
        InputOrder().load(stored, held)
