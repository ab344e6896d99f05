"""Topics that join a running job, leave it, and come back."""

import asyncio
import json
import random

import pytest

from streamagg import Position, Session, StreamaggError, Topic, UsageError, Window
from streamagg.engine.combiner import Combiner
from streamagg.job import inputs as inputs_module
from streamagg.job.inputs import Inputs, Life, Listed, listed_anew
from streamagg.job.job import Job
from streamagg.job.position import LATEST
from streamagg.job.revisions import Extent, define, revise, with_topics
from streamagg.job.settings import Settings
from streamagg.job.subscription import Subscription
from streamagg.testing.simulation.brokers import Brokers
from streamagg.testing.simulation.cluster import Cluster
from streamagg.testing.simulation.network import SimulatedLog
from streamagg.testing.simulation.partitions import Record
from streamagg.worker.input_log import InputLog


class Logs(Cluster):
    """Two workers of a pattern, and the topics a and b."""

    def __init__(self, *, ids=True, start=None, **table):
        topic = Topic(topic_pattern="[a-z]")
        topic.table("t", **{"select": "all=collect(x)", **table})
        self._ids = ids
        super().__init__(
            topic, Settings(shards=2, start=start), Brokers(None, 0, random.Random(0)), 2
        )
        self.create("a")
        self.create("b")

    def create(self, name):
        self.brokers.delete_topic(None, name)
        self.brokers.create_input(name, 1)
        if not self._ids:
            self.brokers.ids[name] = b""

    def send(self, name, *records):
        log = self.brokers.partition(name, 0)
        for record in records:
            log.append([Record(log.end, json.dumps(record).encode())])

    def after(self, seconds):
        self.scheduler.run(seconds)
        return self.table("t")


@pytest.fixture
def logs():
    made = []
    yield lambda **options: made.append(Logs(**options)) or made[-1]
    for each in made:
        each.close()


def test_a_topic_holds_windows_from_when_it_joins_until_it_is_deleted(logs):
    job = logs(time="t", window=Window("10s", grace="0s"))

    def finals(seconds):
        return [row["final"] for row in job.after(seconds)]

    job.send("a", {"t": 1, "x": 1}, {"t": 11, "x": 2})
    job.send("b", {"t": 12, "x": 3})
    assert finals(3) == [True, False]
    job.create("c")
    job.send("a", {"t": 21, "x": 4})
    job.send("b", {"t": 22, "x": 5})
    assert finals(20) == [True, False, False]
    job.brokers.delete_topic(None, "c")
    assert finals(4) == [True, False, False]
    assert finals(6) == [True, True, False]
    job.request_checkpoints()
    job.scheduler.run(1)
    for process in job.processes:
        job.restart(process)
    job.send("a", {"t": 31, "x": 6})
    job.send("b", {"t": 32, "x": 7})
    assert finals(2) == [True, True, True, False]


def test_a_deleted_topic_holds_no_session_open(logs):
    job = logs(time="t", session=Session("5s", grace="0s"))
    job.send("a", {"t": 1, "x": 1}, {"t": 20, "x": 3})
    job.send("b", {"t": 3, "x": 2})
    assert [(row["all"], row["final"]) for row in job.after(3)] == [([1, 2], False), ([3], False)]
    job.brokers.delete_topic(None, "b")
    assert [(row["all"], row["final"]) for row in job.after(10)] == [([1, 2], True), ([3], False)]


def test_only_the_first_topics_start_at_the_latest_offset(logs):
    job = logs(start=LATEST)
    job.send("b", {"x": "before"})
    job.after(1)
    job.send("b", {"x": "after"})
    job.create("c")
    job.send("c", {"x": "first"})
    answer = job.after(4)
    assert (answer.row["all"], answer.start) == (["after", "first"], {"b:0": 1})


def test_an_added_table_does_not_wait_for_a_deleted_topic():
    topic = Topic(topic_pattern="[a-z]")
    topic.table("t", select="count()")
    logged = with_topics(define(topic, 1, {}), {"a": Listed(b"1", 1), "b": Listed(b"2", 1)})
    topic.table("added", select="count()")
    job = Job(topic, revise(logged, topic, None, (), extent=Extent({0: 0, 1: 0}, {0: 5, 1: 5})))
    assert job.status("added", Position("a:0:5,b:0:2")) == "building"
    job.revised(with_topics(job.definition, {}, deleted=["b"]))
    assert job.status("added", Position("a:0:5,b:0:2")) == "live"


def test_a_topic_that_is_made_again_is_another_and_sorts_after_the_first(logs):
    job = logs()
    job.send("a", {"x": "old 0"}, {"x": "old 1"})
    job.send("b", {"x": "b"})
    job.after(3)
    job.create("a")
    job.send("a", *({"x": f"new {n}"} for n in range(3)))
    answer = job.after(4)
    assert answer.row["all"] == ["old 0", "old 1", "new 0", "new 1", "new 2", "b"]
    assert str(answer.position) == "a:0:2,a~2:0:3,b:0:1"


def test_a_topic_that_was_only_hidden_is_not_read_again(logs):
    job = logs()
    job.send("a", {"x": 1})
    job.after(3)
    hidden = job.brokers.topics.pop("a")
    job.send("b", {"x": 3})
    assert job.after(4).row["all"] == [1, 3]
    job.after(10)
    job.brokers.topics["a"] = hidden
    job.send("a", {"x": 2})
    assert job.after(4).row["all"] == [1, 2, 3]


def test_without_topic_ids_a_topic_that_is_made_again_stops_the_job(logs):
    job = logs(ids=False)
    job.send("a", {"x": "old"})
    job.after(3)
    job.brokers.delete_topic(None, "a")
    job.after(10)
    job.create("a")
    job.send("a", {"x": "new"}, {"x": "newer"})
    with pytest.raises(StreamaggError, match="topic 'a' was re-created or truncated"):
        job.after(4)


def test_too_many_partitions_are_refused():
    most = inputs_module.MOST_INPUTS
    inputs, lives = listed_anew([], {}, {"a": Listed(b"1", most)})
    with pytest.raises(StreamaggError, match=r"at most 10,000 partitions.* has met 10,001"):
        listed_anew(inputs, lives, {"b": Listed(b"2", 1)}, deleted=["a"])


@pytest.mark.parametrize(
    ("given", "awaited"),
    [
        ("b:0:3", "b:0:3"),
        ("c:0:1", "c:0:1"),  # which has yet to join
        ("0:0", ""),
        ("a:0:2,b:0:3", "a~2:0:7,b:0:3"),  # from a producer, or from before the new a
        ("a:0:2,a~2:0:1", "a:0:2,a~2:0:1"),
    ],
)
def test_what_a_user_s_position_waits_for(given, awaited):
    lives = {"a": Life(b"1", retired=True), "b": Life(b"2"), "a~2": Life(b"3")}
    inputs = Inputs(Subscription(pattern="[a-z]"), 2, [(life, 0) for life in lives], lives)
    assert str(inputs.awaited(Position(given), Position("a~2:0:7,b:0:9"))) == awaited


def test_a_job_of_one_topic_takes_a_position_that_names_it():
    inputs = Inputs(Subscription(("a",)), 1, [("a", 0)], {})
    assert inputs.awaited(Position("a:0:2"), Position()) == {0: 2}
    with pytest.raises(UsageError, match="in topic 'b', and the job reads 'a'"):
        inputs.awaited(Position("b:0:2"), Position())


@pytest.mark.parametrize("ids", [(b"old", b"new"), (b"new", b"newer"), (b"new", b"new")])
def test_records_count_only_if_their_broker_had_the_topic_s_id_throughout(ids):
    """The job may hear of a new topic before its leader does, and the leader before the job."""
    brokers = Brokers("a", 1, random.Random(0))
    brokers.input[0].append([Record(0, b"{}")])
    brokers.ids["a"], after = ids

    class Changing(SimulatedLog):
        async def fetch_topics(self, *arguments):
            response = await super().fetch_topics(*arguments)
            brokers.ids["a"] = after
            return response

    inputs = Inputs(Subscription(pattern="a"), 1, [("a", 0)], {"a": Life(b"new")})
    log = InputLog(Changing(brokers, None, bool), lambda: inputs)
    fetched, errors = asyncio.run(log.fetch(0, "a", {0: 0}, 0, 100))
    assert (len(fetched), len(errors)) == ((1, 0) if ids == (b"new", b"new") else (0, 1))


def test_a_table_that_is_added_names_an_input_that_its_shard_has_not_heard_of():
    topic = Topic(topic_pattern="in.*")
    topic.table("old", select="count()")
    logged = with_topics(define(topic, 1, {}), {"in.a": Listed(b"a", 1)})
    combiner = Combiner(Job(topic, logged), 0)
    logged = with_topics(logged, {"in.a": Listed(b"a", 1), "in.b": Listed(b"b", 1)})
    topic.table("new", select="sum(x)")
    logged = revise(logged, topic, None, (), extent=Extent({0: 0, 1: 3}, {0: 0, 1: 5}))
    list(combiner.adopting(Job(topic, logged)))
    assert combiner.positions()["new"] == {"in.a:0": 0, "in.b:0": 3}
