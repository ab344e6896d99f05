"""Three workers and four shards on real Kafka, under steady production and random faults.

    python tests/chaos.py [FAULTS [SEED]]

Answers along the way, and at the end the tables and the results topic, must equal a count kept by
the producer. It is librdkafka, so nothing of streamagg's takes part in the count.
"""

import json
import random
import signal
import sys
import threading
import time
from array import array
from collections import Counter

import broker
import numpy as np
from harness import Kafka, eventually

from streamagg import UnavailableError

PARTITIONS, WORKERS, SHARDS, KEYS = 6, 3, 4, 5000


class Production(threading.Thread):
    """Sends about 2,000 records a second, and keeps each one by its partition and offset."""

    def __init__(self, kafka, topic, seed):
        super().__init__()
        self._producer, self._topic = kafka.producer(message_timeout_ms=0), topic
        self._random = random.Random(seed)
        self.finished = threading.Event()
        self.keys, self.values = ([array("q") for _ in range(PARTITIONS)] for _ in range(2))
        self.failures = []

    def _delivered(self, error, message):
        partition = message.partition()
        if error or message.offset() not in (None, len(self.values[partition])):
            self.failures.append((error, partition, message.offset()))
        else:
            record = json.loads(message.value())
            self.keys[partition].append(record["k"])
            self.values[partition].append(record["v"])

    def run(self):
        while not self.finished.wait(0.05):
            for _ in range(100 * (len(self._producer) < 50_000)):
                record = {"k": self._random.randrange(KEYS), "v": self._random.randrange(1000)}
                partition = self._random.randrange(PARTITIONS)
                self._producer.produce(
                    self._topic,
                    json.dumps(record),
                    partition=partition,
                    on_delivery=self._delivered,
                )
            self._producer.poll(0)
        self._producer.flush(120)

    def rows_at(self, position):
        eventually(lambda: all(len(self.values[p]) >= end for p, end in position.items()))
        keys = np.concatenate([self.keys[p][:end] for p, end in position.items()])
        values = np.concatenate([self.values[p][:end] for p, end in position.items()])
        counts, sums = np.bincount(keys), np.bincount(keys, values)
        return {k: {"k": k, "n": counts[k], "total": sums[k]} for k in np.flatnonzero(counts)}


class Chaos:
    def __init__(self, server, kafka, topic, seed):
        self._server, self._kafka, self._topic = server, kafka, topic
        self._random = random.Random(seed)
        kafka.create(topic, PARTITIONS)
        self._production = Production(kafka, topic, seed)
        self._running = [self._start() for _ in range(WORKERS)]
        self._stopped = []
        self.faults, self.answers = Counter(), 0

    def _start(self):
        job = "--by", "k", "--agg", "n=count()", "--agg", "total=sum(v)"
        return self._kafka.worker("--topic", self._topic, "--shards", SHARDS, *job)

    def _victim(self):
        worker = self._running.pop(self._random.randrange(len(self._running)))
        assert worker.url  # before that, it has nothing to lose
        return worker

    def kill(self):
        assert self._victim().stop(signal.SIGKILL) == -signal.SIGKILL

    def leave(self):
        worker = self._victim()
        assert worker.stop() == 0, worker.log

    def stall(self):
        self._stopped.append(self._victim())
        self._stopped[-1].send(signal.SIGSTOP)
        time.sleep(self._random.choice([0, 8]))  # 8 s outlasts its session

    def wake(self):
        self._running.append(self._stopped.pop(0))
        self._running[-1].send(signal.SIGCONT)

    def join(self):
        self._running.append(self._start())

    def restart_broker(self):
        self._server.stop(self._random.choice([signal.SIGKILL, signal.SIGTERM]))
        self._server.start()

    def _next_fault(self):
        possible = [self.restart_broker] + [self.wake] * 5 * bool(self._stopped)
        possible += [self.kill, self.kill, self.stall, self.stall, self.leave] * bool(self._running)
        possible += [self.join] * 8 * (len(self._running) + len(self._stopped) < WORKERS)
        return self._random.choice(possible)

    def _check_an_answer(self):
        """A worker may be unable to answer. What it does answer must be exact."""
        try:
            answer = self._random.choice(self._running).table(fresh=False, timeout=1)
        except UnavailableError:
            return
        exact = [self._production.rows_at(position) for position in answer.shards.values()]
        assert all(any(row == rows.get(row["k"]) for rows in exact) for row in answer)
        assert self._production.rows_at(answer.position).keys() <= {row["k"] for row in answer}
        self.answers += 1

    def run(self, faults, at_least_once=()):
        self._production.start()
        try:
            planned = [getattr(self, name) for name in at_least_once]
            for _ in range(faults):
                fault = planned.pop(0) if planned else self._next_fault()
                fault()
                self.faults[fault.__name__] += 1
                print(self.faults.total(), fault.__name__, flush=True)
                time.sleep(self._random.uniform(0, 3))
                for worker in self._running:
                    assert worker.process.poll() is None, (worker.process.poll(), worker.log)
                if self._running:
                    self._check_an_answer()
        finally:
            self._production.finished.set()
            self._production.join()
        return self._settle()

    def _settle(self):
        while self._stopped:
            self.wake()
        while len(self._running) < WORKERS:
            self.join()
        assert not self._production.failures
        ends = {p: end for p, (_, end) in self._kafka.spans(self._topic).items()}
        expected = self._production.rows_at(ends)
        for worker in self._running:
            assert {row["k"]: row for row in worker.table()} == expected
        emitted = {(key,): row for key, row in expected.items()}
        eventually(lambda: self._kafka.results(f"streamagg.{self._topic}.result") == emitted)
        return sum(ends.values())


def main(faults=100, seed=0):
    with broker.running() as server:
        kafka = Kafka(server.address)
        try:
            chaos = Chaos(server, kafka, "chaos", seed)
            records = chaos.run(faults)
        except BaseException:
            print(*(worker.log for worker in kafka.workers[-6:]), sep="\n")
            raise
        finally:
            for worker in kafka.workers:
                worker.discard()
    print(
        f"exact after {dict(chaos.faults)}: {records:,} records, {chaos.answers} answers on the way"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
