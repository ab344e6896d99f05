"""Three workers are replaced one by one, under load, while a client checks every answer.

Then their one shard becomes four.
"""

import contextlib
import signal
import socket
import threading
from collections import Counter, defaultdict

import pytest
from chaos_count import KEYS, PARTITIONS, Production, Table, wrong_groups
from harness import eventually

from streamagg import Client, Position, UnavailableError

OLD = {"totals": Table(KEYS), "recent": Table(20, True, 10_000)}
NEW = {**OLD, "added": Table(7)}


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


class Deployment:
    def __init__(self, kafka, topic, folder, standbys):
        kafka.create(topic, PARTITIONS)
        self.kafka, self.topic, self.production = kafka, topic, Production(kafka, topic, 0)
        self._folder, self._standbys, self._ports = folder, standbys, free_ports(4)
        self.workers, self.answers = {}, Counter()  # by port; by table
        self._faults = []

    def job(self, tables):
        lines = "".join(table.source(name) for name, table in tables.items())
        file = self._folder / f"job{len(tables)}.py"
        file.write_text(
            f"from streamagg import Topic, Window\ntopic = Topic({self.topic!r})\n{lines}"
        )
        return file

    def start(self, tables):
        port = next(port for port in self._ports if port not in self.workers)
        flags = "--job", self.job(tables), "--port", port, "--standbys", self._standbys
        worker = self.workers[port] = self.kafka.worker(*flags)
        eventually(lambda: worker.get("/readyz")[0] == 200)
        return worker

    def roll(self, tables, meanwhile):
        """As Kubernetes does: a new worker is ready before an old one is stopped."""
        for number, port in enumerate(list(self.workers)):
            new = self.start(tables)
            if number == 1:
                meanwhile(new)
            assert self.workers.pop(port).stop() == 0
            assert {w.get("/readyz")[0] for w in self.workers.values()} == {200}
            enough = self.answers["totals"] + 8  # two through each URL
            eventually(lambda: self._faults or self.answers["totals"] > enough)  # noqa: B023

    def reshard(self, shards):
        """One old worker sleeps through it, with partials to send, and wakes among the new."""
        sleeper, *others = self.workers.values()
        sleeper.send(signal.SIGSTOP)
        for worker in others:
            worker.send(signal.SIGTERM)
        assert [worker.ends() for worker in others] == [0, 0]
        eventually(lambda: not self.kafka.members(f"streamagg.{self.topic}"))
        self.kafka.run("reshard", "--job", self.job(NEW), "--shards", shards, "--yes")
        self._ports, self.workers = free_ports(2), {}
        for _ in range(2):
            self.start(NEW)
        self.is_exact(shards)
        sleeper.send(signal.SIGCONT)
        assert sleeper.ends() == 1
        assert "the job was resharded from 1 shards to 4" in sleeper.log

    def check(self, name, answer):
        exact = [NEW[name].rows(self.production.records(at)) for at in answer.shards.values()]
        assert not wrong_groups(answer.rows, exact)
        self.answers[name] += 1

    @contextlib.contextmanager
    def checking(self):
        """One client asks without pause, and changes workers all the time."""
        stop, faults, last = threading.Event(), self._faults, defaultdict(Position)

        def ask():
            try:
                with Client([f"http://127.0.0.1:{port}" for port in self._ports]) as client:
                    while not stop.wait(0.02):
                        workers = client._client._connection._workers
                        workers.leave(workers._urls[self.answers.total() // 2 % 4])
                        for name in OLD:
                            answer = client.table(name, fresh=self.answers[name] % 5 == 0)
                            assert answer.position.covers(last[name]), "an answer has gone back"
                            self.check(name, answer)
                            last[name] = answer.position
            except BaseException as error:
                faults.append(error)

        (thread := threading.Thread(target=ask)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
        if faults:
            raise faults[0]

    def is_exact(self, shards):
        with self.production.pause:
            records = self.production.records(end := self.production.end())
            for name, table in NEW.items():
                rows, results = table.rows(records), f"streamagg.{self.topic}.{name}"
                for worker in self.workers.values():
                    answer = worker.table(name)
                    assert (answer.position, len(answer.shards), answer.missing) == (end, shards, 0)
                    assert answer.rows == list(rows.values())
                eventually(lambda: self.kafka.results(results) == rows)  # noqa: B023


def is_paused(worker):
    def statuses():
        return {each["name"]: each["status"] for each in worker.get("/tables")[1]["tables"]}

    eventually(lambda: statuses() == {"totals": "live", "recent": "live", "added": "paused"})
    with pytest.raises(UnavailableError, match="'added' is paused"):
        worker.table("added", fresh=False, timeout=0.3)


@pytest.mark.timeout(420)
@pytest.mark.parametrize("standbys", [0, 1])
def test_a_table_is_added_rolled_back_added_again_and_resharded(kafka, topic, tmp_path, standbys):
    job = Deployment(kafka, topic, tmp_path, standbys)
    job.production.start()
    try:
        for _ in range(3):
            job.start(OLD)
        with job.checking():
            job.roll(NEW, is_paused)
            job.check("added", built := next(iter(job.workers.values())).table("added"))
            last = list(job.workers.values())[-1]
            job.roll(OLD, lambda _: is_paused(last))
            for partition, offset in built.position.items():  # so it must have been carried
                kafka.trim(topic, partition, offset)
            job.roll(NEW, is_paused)
            job.check("added", next(iter(job.workers.values())).table("added", fresh=False))
        job.is_exact(shards=1)
        job.reshard(4)
        job.is_exact(shards=4)
    finally:
        job.production.finish()
