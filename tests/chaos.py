"""Three brokers, three workers and a changing job, under steady production and random faults.

    python tests/chaos.py [FAULTS [SEED]]

Every answer along the way must equal a count kept by the producer. After each round of faults,
production pauses, and the whole of each table and of its results topic must equal that count too.
Workers with old and new tables run side by side. With an even seed, each shard has a standby.
"""

import contextlib
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import broker
from chaos_count import KEYS, PARTITIONS, Production, Table, wrong_groups
from confluent_kafka import KafkaException
from harness import Kafka, eventually

from streamagg import UnavailableError, UsageError

WORKERS, SHARDS = 3, 4
ROUND = 50  # faults
BETWEEN_FRESH_ANSWERS = 10  # faults; without them, a job that stood still would pass
STEADY = {"totals": Table(KEYS), "windows": Table(10, True), "recent": Table(20, True, 10_000)}
CHANGING = [Table(7), Table(300), Table(5, True)]
WEIGHTS = {
    "kill_worker": 5,
    "stall_worker": 5,
    "stop_worker": 2,
    "kill_broker": 4,
    "stall_broker": 1,
    "stop_broker": 1,
    "add_table": 2,
    "change_table": 1,
    "drop_table": 1,
    "roll_back": 1,
}


@contextlib.contextmanager
def three_brokers():
    more = {"min.insync.replicas": 2, "broker.session.timeout.ms": 5000}
    more["broker.heartbeat.interval.ms"] = 1000
    with broker.cluster(3, controllers=3, more=more, brief=True) as brokers:
        yield brokers


class Chaos:
    """A fault heals by itself while later ones strike, and each worker that ends is replaced."""

    def __init__(self, brokers, folder, seed):
        self._brokers, self._folder, self._random = brokers, Path(folder), random.Random(seed)
        self.kafka = Kafka(",".join(each.address for each in brokers))
        self.kafka.create("chaos", PARTITIONS, replicas=3)
        self.production = Production(self.kafka, "chaos", seed)
        self._jobs = [STEADY]  # the tables of each version
        self._versions = {}  # by worker
        self._standbys, self._carried = 1 - seed % 2, None  # a table that was rolled back
        self._stalls = {}  # timers, by worker
        self._background = ThreadPoolExecutor(1)
        self._outage = self._background.submit(dict)
        self.faults, self.answers = Counter(), 0

    # Workers

    def _start(self):
        version = len(self._jobs) - 1
        if not (job := self._folder / f"job{version}.py").exists():
            tables = "".join(table.source(name) for name, table in self._jobs[-1].items())
            job.write_text(f"from streamagg import Topic, Window\ntopic = Topic('chaos')\n{tables}")
        flags = ["--shards", SHARDS, "--standbys", self._standbys]
        flags += [] if self._carried else ["--drop-table", "changing"]
        worker = self.kafka.worker("--job", job, *flags)
        self._versions[worker] = version

    def _is_current(self, worker):
        return self._versions[worker] == len(self._jobs) - 1

    def _awake(self):
        stalled = [worker for worker, timer in self._stalls.items() if timer.is_alive()]
        return [worker for worker in self._versions if worker not in stalled]

    def _replace_outdated(self, most=WORKERS):
        for worker in [each for each in self._awake() if not self._is_current(each)][:most]:
            del self._versions[worker]
            assert worker.stop() == 0, worker.log
            self._replace_ended()

    def _replace_ended(self):
        """Nothing may end a worker unasked."""
        for worker in (each for each in self._versions if each.process.poll() is not None):
            raise RuntimeError(f"a worker has ended:\n{worker.log}")
        while len(self._versions) < WORKERS or not any(map(self._is_current, self._versions)):
            self._start()

    def _some_worker(self, saying):
        def pick():
            self._replace_ended()
            ready = [w for w in self._awake() if self._is_current(w) and saying in w.log]
            return ready and self._random.choice(ready)

        return eventually(pick, 120)

    def kill_worker(self):
        del self._versions[worker := self._some_worker("serving at")]
        assert worker.stop(signal.SIGKILL) == -signal.SIGKILL, worker.log

    def stop_worker(self):
        del self._versions[worker := self._some_worker("serving at")]
        assert worker.stop() == 0, worker.log

    def stall_worker(self):
        """One that stalled before it joined could bring back its own tables, as it should."""
        (worker := self._some_worker("assigned")).send(signal.SIGSTOP)
        seconds = self._random.choice([1, 8, 15])  # its session lasts 6
        self._stalls[worker] = threading.Timer(seconds, worker.send, [signal.SIGCONT])
        self._stalls[worker].start()

    # The job

    def _revise(self, tables, carried=None):
        for worker in filter(self._is_current, self._versions):
            worker.says("assigned", 120)  # or it might join later, and undo the change
        self._jobs.append(tables)
        self._carried = carried

    def add_table(self):
        others = [table for table in CHANGING if table != self._jobs[-1].get("changing")]
        self._revise({**STEADY, "changing": self._carried or self._random.choice(others)})

    def change_table(self):
        self.add_table()

    def drop_table(self):
        self._revise(STEADY)

    def roll_back(self):
        self._revise(STEADY, self._jobs[-1]["changing"])

    # Brokers

    def _break_broker(self, how):
        victim, seconds = self._random.choice(self._brokers), self._random.uniform(0, 10)

        def outage():
            if how == signal.SIGSTOP:
                victim.send(how)
                time.sleep(seconds)
                victim.send(signal.SIGCONT)
            else:
                victim.stop(how)
                time.sleep(seconds)
                victim.start()
            eventually(self._in_sync, 180, pause=0.5)

        self._outage.result()
        self._outage = self._background.submit(outage)

    def _in_sync(self):
        with contextlib.suppress(KafkaException):
            topics = self.kafka.topics().values()
            return all(len(p.isrs) == 3 for topic in topics for p in topic.partitions.values())

    def kill_broker(self):
        self._break_broker(signal.SIGKILL)

    def stop_broker(self):
        self._break_broker(signal.SIGTERM)

    def stall_broker(self):
        self._break_broker(signal.SIGSTOP)

    # Checks

    def _check_answer(self, worker, name, **options):
        table, answer = self._jobs[self._versions[worker]][name], worker.table(name, **options)
        exact = [table.rows(self.production.records(at)) for at in answer.shards.values()]
        assert not (wrong := wrong_groups(answer.rows, exact)), (name, answer.shards, wrong)
        self.answers += 1

    def _check_any_answer(self):
        """A worker may be unable to answer. What it does answer must be exact, even if outdated."""
        if serving := [worker for worker in self._awake() if "serving at" in worker.log]:
            worker = self._random.choice(serving)
            name = self._random.choice(list(self._jobs[self._versions[worker]]))
            is_gone = [] if self._is_current(worker) or name in STEADY else [UsageError]
            with contextlib.suppress(UnavailableError, *is_gone):
                self._check_answer(worker, name, fresh=False, timeout=0.5)

    def _check_fresh_answers(self):
        worker = self._some_worker("assigned")
        for name in self._jobs[-1] if all(map(self._is_current, self._versions)) else STEADY:
            self._check_answer(worker, name, timeout=120)

    def check_everything(self):
        """Returns how many records there are."""

        def healed():
            self._replace_ended()
            self._replace_outdated()
            return len(self._awake()) == sum(map(self._is_current, self._versions)) == WORKERS

        self._outage.result()
        eventually(healed, 120)
        with self.production.pause:
            end = self.production.end()
            records = self.production.records(end)
            for name, table in self._jobs[-1].items():
                self._check_table(name, table.rows(records), end)
            listed = "streamagg.chaos.changing" in self.kafka.topics()
            assert listed == bool("changing" in self._jobs[-1] or self._carried)
        return sum(end.values())

    def _check_table(self, name, expected, end):
        for worker in self._versions:
            answer = worker.table(name, timeout=120)
            assert (answer.position, answer.rejected) == (end, 0)
            assert answer.rows == list(expected.values()), f"table {name!r} is wrong"

        def emitted():
            rows = self.kafka.results(f"streamagg.chaos.{name}")
            wrong = [key for key in {*rows, *expected} if rows.get(key) != expected.get(key)]
            assert not wrong, f"the results topic of {name!r} is wrong at {wrong[:5]}"
            return True

        eventually(emitted, pause=1)

    # The run

    def _next_fault(self):
        present = "changing" in self._jobs[-1]
        impossible = ["add_table"] if present else ["change_table", "drop_table", "roll_back"]
        if not self._outage.done():  # with two brokers away, nothing can be written
            impossible += ["kill_broker", "stall_broker", "stop_broker"]
        possible = {name: weight for name, weight in WEIGHTS.items() if name not in impossible}
        return self._random.choices(list(possible), list(possible.values()))[0]

    def run(self, faults):
        """Each is a name, or None for a random one. Returns how many records there were."""
        started = time.monotonic()
        self._check_fresh_answers()
        for number, planned in enumerate(faults, 1):
            getattr(self, fault := planned or self._next_fault())()
            self.faults[fault] += 1
            print(f"{number} {fault}, at {time.monotonic() - started:.0f} s", flush=True)
            self._replace_ended()
            self._replace_outdated(most=self._random.randint(0, 1))
            time.sleep(self._random.uniform(0, 2))
            self._check_any_answer()
            if number % ROUND == 0 and number < len(faults):
                self.check_everything()
            elif number % BETWEEN_FRESH_ANSWERS == 0:
                self._check_fresh_answers()
        return self.check_everything()

    def __enter__(self):
        self.production.start()
        return self

    def __exit__(self, failure, *_):
        self.production.finish()
        for timer in self._stalls.values():
            timer.cancel()
        if failure:
            print(*(worker.log for worker in self.kafka.workers[-8:]), sep="\n")
        for worker in self.kafka.workers:
            worker.discard()
        self._background.shutdown()


def main(faults=100, seed=0):
    with (
        three_brokers() as brokers,
        tempfile.TemporaryDirectory() as folder,
        Chaos(brokers, folder, seed) as chaos,
    ):
        records = chaos.run([None] * faults)
    print(f"exact after {dict(chaos.faults)}: {records:,} records, {chaos.answers} answers")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
