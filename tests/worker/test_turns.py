"""A processor sends what it has before a turn grows long or large."""

import operator

from streamagg import Fold
from streamagg.worker.processor import dead_letters
from streamagg.worker.processor.dead_letters import DeadLetters


def test_slow_code_sends_seconds_of_work_at_a_time_from_each_partition_in_turn(script):
    def seq(total, x):
        job.microseconds += 2000
        return total + x

    def merge(partial, stored):
        merged.append((partial.partition, partial.end.offset - partial.start))
        real(partial, stored)

    slow = {"select": {"n": Fold(0, seq, operator.add, field="x")}}
    job = script({"slow": slow}, partitions=2, send_every_fetch=True)
    job.microseconds, job.now = 0, lambda: job.microseconds
    job.settle()
    table, merged = job.live()[0].merged("slow"), []
    real, table.merge = table.merge, merge
    for partition in 0, 1:
        job.send(*[{"x": 1}] * 5000, partition=partition)
    job.settle()
    assert job.table("slow").row == {"n": 10_000}
    assert all(1000 <= records <= 1300 for _, records in merged[:6])
    assert [partition for partition, _ in merged[:6]] == [0, 1] * 3


def test_dead_letters_are_sent_before_more_are_made(script, monkeypatch):
    def add(self, *arguments):
        real(self, *arguments)
        waiting.append(len(self._waiting))

    real, waiting = DeadLetters.add, []
    monkeypatch.setattr(DeadLetters, "add", add)
    monkeypatch.setattr(dead_letters, "MOST_BYTES", 1)
    job = script({"result": {"select": "n=count()"}}, partitions=3)
    for partition in range(3):
        job.send(*[[1]] * 50, {}, partition=partition)
    job.settle()
    assert max(waiting) == 1
    assert job.brokers.partition(job.names.rejected, 0).end == job.table("result").rejected == 150
    assert job.table("result").row == {"n": 3}
