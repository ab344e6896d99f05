"""Replay up to a position, step by step, and under faults."""

import json
import operator
import re
from pathlib import Path

import pytest
from streamagg.topics import edges, enrolments, points, vehicles, votes, words

from streamagg import Fold, Position, StreamaggError, Topic, UsageError
from streamagg.engine.combiner import Combiner
from streamagg.testing import assert_replay_stable, check_laws, replay, replay_async, replay_steps

events = Topic("events")
events.table("seen", select="all=collect(n)")
events.table("marks", by="_key", select=["times=collect(_timestamp)", "at=collect(_offset)"])

LOG = [{"n": n} for n in range(7)]
PLACES = [(0, 10**9), (0, 10**9 + 1), (0, 10**9 + 5), (4, 0), (4, 2), (4, 3), (1, 8)]


@pytest.fixture
def dump(tmp_path):
    lines = [{"streamagg_dump": 1, "topic": "events", "partitions": 5}]
    for record, (partition, offset) in zip(LOG, PLACES, strict=True):
        message = {"timestamp": 5 + record["n"], "key": "k", "value": json.dumps(record)}
        lines.append({"partition": partition, "offset": offset, **message})
    (path := tmp_path / "events.dump").write_text("\n".join(map(json.dumps, lines)))
    return path


def seen(tables):
    return tables["seen"].row["all"]


def one_column(aggregator):
    topic = Topic("events")
    topic.table("t", by="k", select={"c": aggregator})
    return topic


def test_a_dump_is_replayed_up_to_a_position(dump):
    tables = replay(events, dump, until=f"0:{10**9 + 2},4:3")
    assert seen(tables) == [0, 1, 3, 4]
    assert tables["seen"].position == {0: 10**9 + 2, 1: 0, 2: 0, 3: 0, 4: 3}
    assert seen(replay(events, dump, until=Position())) == []
    assert seen(replay(events, dump, until=dict.fromkeys(range(5), 2**40))) == [0, 1, 2, 6, 3, 4, 5]


async def test_records_are_dealt_before_they_are_cut_at_a_position():
    tables = await replay_async(events, LOG[:3], LOG[3:], partitions=2, until={0: 1, 1: 3})
    assert seen(tables) == [0, 1, 3, 5]


@pytest.mark.parametrize(("every", "sizes"), [(1, range(1, 8)), (3, [3, 6, 7]), (7, [7]), (9, [7])])
def test_each_step_has_the_tables_of_the_log_so_far(every, sizes):
    steps = list(replay_steps(events, LOG[:2], [], LOG[2:], every=every, partitions=2))
    assert [*map(seen, steps)] == [[*range(0, size, 2), *range(1, size, 2)] for size in sizes]


def test_a_dump_keeps_its_places_step_by_step(dump):
    for tables, (partition, offset) in zip(replay_steps(events, dump), PLACES, strict=True):
        assert tables["seen"].position[partition] == offset + 1


def test_steps_and_runs_must_be_some():
    with pytest.raises(UsageError, match="at least 1, not 0"):
        next(replay_steps(events, LOG, every=0))
    with pytest.raises(UsageError, match="at least 1, not 0"):
        assert_replay_stable(events, LOG, runs=0)


@pytest.mark.parametrize("module", [edges, enrolments, points, vehicles, votes, words])
def test_the_example_topics_are_stable(module):
    path = Path(module.__file__)
    (log,) = (file for file in path.parent.glob(f"{path.stem}.*") if file != path)
    assert_replay_stable(getattr(module, path.stem), log, runs=4)


def test_the_hull_of_the_vehicles_grows_and_then_shrinks():
    def area(tables):
        ring = tables["vehicles"].row["area"]
        return sum(
            a[0] * b[1] - b[0] * a[1] for a, b in zip(ring, ring[1:] + ring[:1], strict=True)
        )

    log = Path(vehicles.__file__).with_suffix(".dump")
    areas = [*map(area, replay_steps(vehicles.vehicles, log, every=14))]
    assert areas[0] < max(areas) > 5 * areas[-1] > 0


def test_dumps_rejects_and_a_file_in_another_format_are_stable(dump, tmp_path):
    (csv := tmp_path / "more.csv").write_text("m,n\n1,2\n3,4\n5,6\n7,8\n")
    assert_replay_stable(events, dump, runs=4)
    assert_replay_stable(events, iter(LOG), ["{", None, *LOG], runs=4)
    assert_replay_stable(events, csv, runs=4)
    assert_replay_stable(events, [], runs=1)
    with pytest.raises(UsageError, match="a topic has one format"):
        assert_replay_stable(events, LOG, csv)


def test_an_order_that_matters_is_caught_and_its_seed_repeats_it():
    topic = one_column(Fold("", operator.add, operator.add, field="x"))
    log = [{"k": "a", "x": letter} for letter in "abcdef"]
    with pytest.raises(AssertionError, match=r"(?s)table 't' depends.*'c' of k='a'") as first:
        assert_replay_stable(topic, log, seed=40)
    seed = int(re.search(r"seed=(\d+), runs=1", str(first.value))[1])
    with pytest.raises(AssertionError) as again:
        assert_replay_stable(topic, log, seed=seed, runs=1)
    assert seed >= 40
    assert str(again.value) == str(first.value)


@pytest.mark.parametrize(
    ("map", "words"),
    [
        (lambda batch: [{"k": len(batch)}], "whether it has the row"),
        (lambda batch: batch.take(slice(1)), "column 'n'"),
        (lambda batch: batch if len(batch) > 1 else None, "rejected records"),
    ],
)
def test_a_map_that_depends_on_the_cuts_is_caught(map, words):
    topic = Topic("events")
    topic.table("t", map=map, by="k", select="n=count()")
    with pytest.raises(AssertionError, match=words):
        assert_replay_stable(topic, [{"k": 1}] * 30, partitions=1)


def test_a_failure_that_only_faults_bring_out_names_its_seed():
    only_once = Fold(0, lambda n, _: n + 1, lambda a, b: a + b + 0 // (a + b == 30))
    with pytest.raises(AssertionError, match=r"(?s)`comb` of Fold failed.*seed=\d+"):
        assert_replay_stable(one_column(only_once), [{"k": 1}] * 30, partitions=1)


def test_a_difference_by_rounding_is_called_that():
    floats, log = Fold(0.0, operator.add, operator.add, field="x"), [{"k": 1, "x": 0.1}] * 60
    with pytest.raises(AssertionError, match=r"(?s)depends on how.*only by rounding.*`agrees"):
        assert_replay_stable(one_column(floats), log, partitions=1)
    with pytest.raises(AssertionError, match=r"(?s)though only by rounding.*batch \d+ \* \["):
        check_laws(floats, log[:1] * 9)


def test_a_state_that_is_none_by_mistake_is_explained():
    forgetful = Fold((0,), lambda state, _: None, operator.add, result=lambda state: state[0])
    with pytest.raises(StreamaggError, match="lacks its `return`"):
        replay(one_column(forgetful), [{"k": 1}])


def test_the_runs_really_repeat_partials(monkeypatch):
    monkeypatch.setattr(Combiner, "_continues", staticmethod(lambda merged, partial: True))
    with pytest.raises(AssertionError, match="depends on how its log is cut"):
        assert_replay_stable(events, LOG * 5)
