"""`where=` in an aggregate equals a table of the same aggregate under that filter."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamagg import Fold, Sum, Topic
from streamagg.files.in_memory import blocks_of
from streamagg.formats.json import Json
from streamagg.offline.local import LocalEngine
from streamagg.offline.verifying import Verification
from streamagg.tables.clauses import AGGREGATORS
from streamagg.tables.table import Table
from streamagg.testing import check_laws, replay

ARGUMENTS = {"quantile": "x, 0.5", "frequent": "x, 2", "msf": "x, k, x"}
CALLS = {
    name: f"{name}({ARGUMENTS.get(name, ', '.join('x' * max(len(each.needs), 1)))}"
    for name, each in AGGREGATORS.items()
}
OWN = Fold(0, operator.add, operator.add, field="x")
RECORDS = st.fixed_dictionaries(
    {"k": st.integers(0, 2), "ok": st.booleans() | st.none(), "x": st.integers(0, 3)}
)


@settings(max_examples=25)
@given(st.lists(RECORDS, max_size=20))
@pytest.mark.filterwarnings("ignore:no record has")
@pytest.mark.filterwarnings("ignore:column .* is null in every row")
def test_every_aggregate_takes_it(records):
    topic, plain = Topic("t"), {name: f"{call})" for name, call in CALLS.items()} | {"own": OWN}
    tested = {name: f"{call}, where=ok)" for name, call in CALLS.items()} | {"own": OWN.where("ok")}
    topic.table("tested", by="k", select=tested)
    topic.table("filtered", by="k", where="ok", select=plain)
    topic.table("nothing", where="k > 5", select=plain)
    tables = replay(topic, records, partitions=2)
    expected = {r["k"]: {"k": r["k"], **tables["nothing"].row} for r in records}
    expected |= {row["k"]: row for row in tables["filtered"]}
    assert {row["k"]: row for row in tables["tested"]} == expected


def test_nothing_is_needed_of_a_row_that_fails_the_test():
    topic = Topic("t")
    topic.table("t", select={"n": "count(*)", "s": Sum("x").where("k > 0").where("k < 9")})
    pairs = [(1, 2), (0, "free"), (9, "free"), (1, "free"), ("odd", 1)]
    answer = replay(topic, [{"k": k, "x": x} for k, x in pairs])["t"]
    assert answer.row == {"n": 3, "s": 2}
    assert [offset for _, offset, _ in answer.rejects] == [3, 4]


def test_the_test_is_part_of_the_fingerprint():
    selects = "n=sum(x)", "n=sum(x, where=a)", "n=sum(x, where=b)", {"n": Sum("x").where("b")}
    plain, a, b, b_in_python = (Table("t", select).describe() for select in selects)
    assert plain != a != b == b_in_python
    assert Table("t", {"n": OWN}).describe() != Table("t", {"n": OWN.where("a")}).describe()


def test_it_keeps_an_aggregator_lawful():
    check_laws(OWN.where("x > 1"), [{"x": x} for x in range(4)])


def test_verify_counts_only_the_votes_that_pass():
    topic = Topic("t")
    topic.table("t", select="m=majority(v, where=ok)")
    votes = [("a", True), ("a", False), ([], False), ("a", True), ("b", True)]
    (block,) = blocks_of([{"v": v, "ok": ok} for v, ok in votes], Json())
    engine = LocalEngine(topic)
    engine.append(0, block.records)
    check = Verification(topic.tables["t"], Json(), {0: engine.read_shard(0, "t", "snapshot")})
    check.add(0, block.records)
    assert list(check.differences()) == []
    assert [(each.candidate, each.votes) for each in check.elections()] == [("a", 2)]
