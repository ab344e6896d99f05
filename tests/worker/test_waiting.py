"""What a worker waits for, and for how long."""

import pytest

from streamagg import UnavailableError
from streamagg.worker.control import LostDefinitionError

COUNT = {"result": {"select": "n=count()"}}


def test_a_worker_answers_through_an_hour_with_no_brokers_and_then_goes_on(script):
    job = script(COUNT)
    job.send({"x": 1})
    job.settle()
    job.brokers.away = True
    job.run(1)
    job.send({"x": 2})
    job.run(3600)
    assert job.table("result").row == {"n": 1}
    job.brokers.away = False
    job.run(5)
    assert job.table("result").rows == job.results() == [{"n": 2}]
    assert not job.exits


def test_a_worker_waits_for_its_input_and_makes_nothing_meanwhile(script):
    job = script(COUNT)
    input = job.brokers.topics.pop("input")
    job.run(600)
    assert not job.brokers.topics
    assert "'input' does not exist" in job.last_warning
    job.brokers.topics["input"] = input
    job.send({"x": 1})
    job.settle()
    assert job.table("result").row == {"n": 1}


def test_a_control_topic_may_be_absent_for_a_moment_but_not_for_good(script):
    job = script(COUNT)
    job.run(3)
    control = job.brokers.topics.pop(job.names.control)
    job.run(5)
    job.brokers.topics[job.names.control] = control
    job.run(60)
    assert not job.exits
    del job.brokers.topics[job.names.control]
    job.run(15)
    assert [type(error) for error in job.exits] == [LostDefinitionError]


def test_results_and_dead_letters_come_back_if_their_topics_are_deleted(script):
    job = script(COUNT)
    job.send({"x": 1})
    job.run(3)
    for topic in job.names.results("result"), job.names.rejected:
        job.brokers.delete_topic(None, topic)
    job.send(None)
    job.run(5)
    assert job.results() == [{"n": 1}]
    assert job.brokers.partition(job.names.rejected, 0).end == job.table("result").rejected == 1


def test_code_that_says_try_again_holds_its_own_table_alone_and_is_named(script):
    def look_up(batch):
        if down:
            raise ConnectionError("no rates")
        return batch

    down, job = True, script({**COUNT, "priced": {"select": "n=count()", "map": look_up}})
    job.send({"x": 1})
    with pytest.raises(UnavailableError, match=r"no rates \(.*\), in table 'priced'$"):
        job.settle()
    for _ in range(3):
        job.send({"x": 1})
        job.run(1)
    assert (job.table("result").row, job.table("priced").row) == ({"n": 4}, {"n": 0})
    down = False
    job.settle()
    assert job.table("result").row == job.table("priced").row == {"n": 4}


@pytest.mark.parametrize(("record", "hopeless"), [(None, False), ([1], True)])
def test_tombstones_are_no_sign_of_a_wrong_format(script, record, hopeless):
    job = script(COUNT)
    job.send(*[record] * 100)
    job.settle()
    assert ("NEARLY EVERY" in job.last_warning) == hopeless


@pytest.mark.parametrize("stall", [0.1, 0.4, 3])
def test_an_input_that_is_made_again_during_a_stall_stops_the_worker(script, stall):
    job = script({"result": {"by": "k", "select": "n=count()"}})
    job.send(*[{"k": "old"}] * 5)
    job.settle()
    job.send({"k": "old"})
    job.run(0.02)
    job.processes[0].loop.stalled = True
    job.brokers.delete_topic(None, "input")
    job.brokers.input = job.brokers.create_input("input", 1)
    job.send(*[{"k": "new"}] * 50)
    job.run(stall)
    job.processes[0].loop.stalled = False
    job.run(3)
    assert ["was re-created" in str(error) for error in job.exits] == [True]


def test_a_slow_first_row_does_not_delay_the_next(script):
    job, readings = script(COUNT), iter([0.0])
    job.processes[0].cpu_seconds = lambda: next(readings, 0.5)
    job.run(0.5)
    job.send({"x": 1})
    job.run(1)
    assert job.results() == [{"n": 1}]


def test_dead_letters_are_in_the_order_of_their_records(script):
    job = script({"result": {"select": "total=sum(x)"}})
    job.send({"x": "text"}, None, {"x": "more"})
    job.run(1)
    letters = job.brokers.partition(job.names.rejected, 0).records
    assert [each.value for each in letters] == [b'{"x": "text"}', None, b'{"x": "more"}']
