import csv
import math
import sys
import tracemalloc
from fractions import Fraction
from random import Random

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamagg.aggregators import _forest
from streamagg.aggregators.forest import Forest
from streamagg.algebra.storage import from_bytes, to_bytes
from streamagg.columns.batch import Batch
from streamagg.columns.column import Column

FOREST = Forest("u", "v", "w")
HUGE = sys.float_info.max


def key(vertex):
    """Python's equality is that of keys, except that it takes True for 1."""
    return isinstance(vertex, bool), vertex


def kruskal(records):
    records = [r for r in records if None not in r.values()]
    trees = {key(r[end]): {key(r[end])} for r in records for end in "uv"}
    edges = []
    for r in sorted(records, key=lambda r: (r["w"], r["_partition"], r["_offset"])):
        small, large = sorted((trees[key(r["u"])], trees[key(r["v"])]), key=len)
        if small is not large:
            edges.append([r["u"], r["v"], r["w"]])
            large |= small
            trees.update(dict.fromkeys(small, large))
    total = sum(Fraction(w) for _, _, w in edges)
    return {
        "weight": float(total) if any(type(w) is float for _, _, w in edges) else int(total),
        "vertices": len(trees),
        "components": len({id(tree) for tree in trees.values()}),
        "edges": edges,
    }


def strictly(result):
    """A result in which 1 and 1.0 are different weights, and 1 and True different vertices."""
    edges = [(key(u), key(v), repr(w)) for u, v, w in result["edges"]]
    return {**result, "weight": repr(result["weight"]), "edges": edges}


def records_of(edges, partition=0, offset=0):
    return [
        {"u": u, "v": v, "w": w, "_partition": partition, "_offset": offset + i}
        for i, (u, v, w) in enumerate(edges)
    ]


def state_of(edges):
    return FOREST.seq(FOREST.zero(), Batch.of(records_of(edges)))


def forest_of(edges):
    return FOREST.result(state_of(edges))


def path(size, weight=1):
    return [(i, i + 1, weight) for i in range(size)]


def cut_at_random(edges, random):
    """Batches of three partitions, in which some rows share an offset."""
    cuts = sorted(random.randint(0, len(edges)) for _ in range(random.randint(0, 12)))
    offsets, batches = [0, 0, 0], []
    for start, end in zip([0, *cuts], [*cuts, len(edges)], strict=True):
        partition = random.randrange(3)
        batches.append(records_of(edges[start:end], partition))
        offsets[partition] += 1
        for record in batches[-1]:
            offsets[partition] += random.random() < 0.6
            record["_offset"] = offsets[partition]
    return batches


def fold_at_random(batches, random):
    """Fold, merge and store in any order."""
    states = [FOREST.zero() for _ in range(random.randint(1, 5))]
    for records in random.sample(batches, len(batches)):
        i = random.randrange(len(states))
        states[i] = FOREST.seq(states[i], Batch.of(records))
        if random.random() < 0.2:
            states[i] = FOREST.load(from_bytes(to_bytes(FOREST.dump(states[i]))))
    while len(states) > 1:
        random.shuffle(states)
        states.append(FOREST.comb(states.pop(), states.pop()))
    return FOREST.result(states[0])


def check_against_kruskal(edges, random):
    batches = cut_at_random(edges, random)
    expected = kruskal([record for records in batches for record in records])
    assert strictly(fold_at_random(batches, random)) == strictly(expected)


def test_a_merge_keeps_a_vertex_that_has_only_a_loop():
    loop = FOREST.comb(FOREST.zero(), state_of([(1, 1, 5)]))
    assert FOREST.result(FOREST.comb(FOREST.zero(), loop))["vertices"] == 1


VERTICES = st.sampled_from(
    [None, False, True, 0, -0.0, 1, 1.0, 1.5, "1", "", "é", 2**53, 2**53 + 1, 2**63 - 1, 2**64 + 1]
)
WIDE = st.builds(int.__add__, st.sampled_from([2**53, -(2**53), 2**63 - 3]), st.integers(-2, 2))
WEIGHTS = {
    "ties": st.sampled_from([None, -1, -1.0, 0, 0.0, -0.0, 1, 1.0]),
    "floats": st.floats(-1e300, 1e300),
    "neighbouring floats": st.sampled_from([-1e300, *(1 + i * math.ulp(1) for i in range(4))]),
    "64 bits": WIDE | st.just(-(2**63)),
    "64 bits and floats": WIDE | WIDE.map(float),
    "beyond 64 bits": WIDE | st.sampled_from([2**70 - 1, 2**70, 2.0**70, 2**70 + 1, -(2**70), 0.5]),
}


@pytest.mark.parametrize("kind", WEIGHTS)
@settings(deadline=None, max_examples=60)
@given(data=st.data(), random=st.randoms(use_true_random=True))
def test_any_cuts_and_merges_give_the_edges_of_kruskal(kind, data, random):
    edge = st.tuples(VERTICES, VERTICES, WEIGHTS[kind])
    check_against_kruskal(data.draw(st.lists(edge, min_size=8, max_size=30)), random)


@pytest.mark.parametrize("name", [int, str, lambda i: i - 2, lambda i: i << 40, lambda i: i / 2])
@pytest.mark.parametrize("seed", range(3))
def test_a_graph_large_enough_for_edges_to_wait(name, seed):
    random = Random(seed)
    ends = [name(random.randrange(400)) for _ in range(6000)]
    edges = [(ends.pop(), ends.pop(), random.randrange(-5, 5)) for _ in range(3000)]
    check_against_kruskal(edges, random)


@pytest.mark.parametrize(
    "weight", [int, lambda i: 2**70 + i, lambda i: 1 + i * math.ulp(1), (1e300).__mul__]
)
@pytest.mark.parametrize("islands", [1, 5])
def test_edges_dropped_on_arrival_are_none_of_kruskals(weight, islands):
    random, state, records = Random(islands), FOREST.zero(), []
    for step in range(40):
        apart = islands if step < 30 else 1
        starts = [random.randrange(200 + 5 * step) for _ in range(200)]
        ends = [(u, u % apart + apart * random.randrange(200 // apart)) for u in starts]
        edges = [(u, v, weight(random.randrange(-300, 300))) for u, v in ends]
        records += (batch := records_of(edges, random.randrange(3), 200 * step))
        state = FOREST.seq(state, Batch.of(batch))
    assert strictly(FOREST.result(state)) == strictly(kruskal(records))


@pytest.mark.parametrize(("vertices", "size"), [(300, 200), (300, 3000), (20_000, 35_000)])
def test_weight_and_components_are_those_of_networkx(vertices, size):
    random = np.random.default_rng(size)
    (u, v), w = random.integers(vertices, size=(2, size)), random.normal(size=size)
    result = FOREST.result(FOREST.seq(FOREST.zero(), Batch.of({"u": u, "v": v, "w": w})))
    graph = nx.MultiGraph()
    graph.add_weighted_edges_from(zip(u.tolist(), v.tolist(), w.tolist(), strict=True))
    assert result["weight"] == math.fsum(e[-1]["weight"] for e in nx.minimum_spanning_edges(graph))
    assert result["vertices"] == len(graph)
    assert result["components"] == nx.number_connected_components(graph)


def test_flight_routes(corpus):
    with (corpus / "graphs/us_flight_routes_2001.csv").open() as file:
        edges = list(csv.reader(file))[1:]
    result = fold_at_random(cut_at_random(edges, Random(0)), Random(0))
    assert len(result.pop("edges")) == 223
    assert result == {"weight": 49519, "vertices": 224, "components": 1}


def test_what_is_shown():
    assert forest_of([]) == {"weight": 0, "vertices": 0, "components": 0, "edges": []}
    edges = [("b", "a", 2), ("a", "b", 2), (1, "1", "-0.5"), ("c", "c", -9), ("d", "e", None)]
    assert repr(forest_of(edges)) == repr(
        {"weight": 1.5, "vertices": 5, "components": 3, "edges": [[1, "1", -0.5], ["b", "a", 2]]}
    )


@pytest.mark.parametrize(
    ("weights", "total"),
    [
        ([2**63 - 1, 2**63 - 1, 1], 2**64 - 1),
        ([1e100, 1.0, -1e100], 1.0),
        ([2**53 + 1, 0.5], 2.0**53 + 2),
        ([-HUGE, -HUGE, HUGE], -HUGE),
        ([HUGE, HUGE], 2 * int(HUGE)),
        ([-HUGE, -HUGE], -2 * int(HUGE)),
    ],
)
def test_the_total_is_rounded_at_most_once(weights, total):
    result = forest_of([(i, i + 1, weight) for i, weight in enumerate(weights)])
    assert repr(result["weight"]) == repr(total)


@pytest.mark.parametrize("size", [5, 500])
def test_comb_leaves_its_second_state_alone(size):
    b = state_of(path(size))
    a = FOREST.comb(FOREST.zero(), b)
    FOREST.result(FOREST.seq(a, Batch.of(records_of(path(2 * size, weight=0), offset=size))))
    assert FOREST.result(b) == forest_of(path(size))


def test_a_state_shares_no_memory_with_its_batch():
    columns = {"u": np.arange(200), "v": np.arange(1, 201), "w": np.ones(200, np.int64)}
    state = FOREST.seq(FOREST.zero(), Batch.of(columns))
    for array in columns.values():
        array[:] = 0
    assert FOREST.result(state) == forest_of(path(200))


def test_small_updates_wait_but_only_so_many(monkeypatch):
    sizes, spanning = [], _forest.spanning
    monkeypatch.setattr(_forest, "spanning", lambda *a: sizes.append(len(a[0])) or spanning(*a))
    state = state_of(path(1000))
    for i in range(400):
        state = FOREST.seq(state, Batch.of(records_of([(0, i, 2)], partition=1, offset=i)))
        state = FOREST.comb(state, state_of([(1, i, 3)]))
        assert len(state.pieces) < 200
    assert len(FOREST.dump(state)[1]) == 1000
    assert sum(sizes) < 10_000


def test_a_small_state_is_small():
    batch = Batch.of(records_of([("a", "b", 1), ("b", "c", 2), ("a", "c", 3)]))
    tracemalloc.start()
    states = [FOREST.seq(FOREST.zero(), batch) for _ in range(200)]
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used < 2500 * len(states)


def stored_column(*values):
    return Column.of(values).dump()


@pytest.mark.parametrize(
    ("part", "damaged"),
    [
        (0, None),
        (0, stored_column(0, 1)),
        (0, stored_column(0, 1, 2, 2.0)),
        (0, stored_column(0, 1, None)),
        (0, stored_column(0, 1, [2])),
        (0, stored_column(0, 1, math.nan)),
        (0, stored_column(0, 1, 10**400)),
        (1, np.array([[0, 1], [1, 3]], np.int32)),
        (1, np.array([[0, 1], [-1, 2]], np.int32)),
        (1, np.array([[0, 1], [1, 0]], np.int32)),
        (1, np.array([[0, 1], [2, 2]], np.int32)),
        (1, np.array([[0, 1], [1, 2]], np.int64)),
        (2, stored_column(1)),
        (2, stored_column(1, None)),
        (2, stored_column(1, math.inf)),
        (2, stored_column(1, "heavy")),
        (3, np.zeros(1, np.int64)),
        (4, np.zeros(2)),
    ],
)
def test_a_damaged_part_is_refused(part, damaged):
    stored = FOREST.dump(state_of(path(2)))
    stored[part] = damaged
    with pytest.raises(ValueError, match="stored"):
        FOREST.load(stored)


def test_any_changed_byte_is_refused_or_leaves_a_forest():
    data = to_bytes(FOREST.dump(state_of([("a", 1, 2**70), (1, 2.5, 0.5), (True, 2**70, 3)])))
    outcomes = set()
    for i, flip in np.ndindex(len(data), 8):
        try:
            stored = from_bytes(data[:i] + bytes([data[i] ^ 1 << flip]) + data[i + 1 :])
        except Exception:
            continue
        try:
            state = FOREST.load(stored)
        except ValueError:
            outcomes.add("refused")
        else:
            outcomes.add(len(FOREST.result(FOREST.comb(FOREST.zero(), state))["edges"]))
    assert outcomes == {"refused", 3}
