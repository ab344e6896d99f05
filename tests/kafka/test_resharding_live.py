"""`streamagg reshard` on real Kafka, with the input's start deleted."""

import contextlib
import shlex
import signal
import sys
import threading
from collections import Counter

import pytest
from harness import Process, eventually
from manual import ROOT, blocks

from streamagg import Client
from streamagg.errors import StreamaggError

JOB = """
from streamagg import Fold, Topic, Window

topic = Topic("{topic}")
topic.table("counts", by="k", select="n=count()")
topic.table("all", select="n=count()")
topic.table("own", by="k", select={{"n": Fold(0, lambda n, r: n + 1, lambda a, b: a + b)}})
topic.table("minutes", by="k", select="n=count()", time="t", window=Window("1m", grace="0s"))
"""
PARTITIONS = 2


def record(partition, offset):
    return {"k": f"k{(offset * 7 + partition) % 41}", "t": offset // 10}


def expected(name, position):
    """A table's counts by key, from the position alone."""
    records = (record(p, offset) for p, end in position.items() for offset in range(end))
    key = {
        "all": lambda _: (),
        "minutes": lambda r: (f"1970-01-01T{r['t'] // 3600:02}:{r['t'] // 60 % 60:02}", r["k"]),
    }.get(name, lambda r: (r["k"],))
    return Counter(map(key, records))


def counts(rows):
    found = {
        tuple(row[c][:16] for c in ("window_start", "k") if c in row): row["n"] for row in rows
    }
    assert len(found) == len(rows), "a row is there twice"
    return Counter(found)


class Load:
    """Writes the input, and checks each answer that any running worker gives."""

    def __init__(self, kafka, topic, tmp_path):
        self.kafka, self.topic, self.own = kafka, topic, f"streamagg.{topic}"
        self.file, self.urls, self.sent = tmp_path / "orders.py", [], 0
        self.checked, self._faults, self._producer = Counter(), [], kafka.producer()
        self.file.write_text(JOB.format(topic=topic))
        kafka.create(topic, PARTITIONS)

    def feed(self, count=20):
        records = [record(p, self.sent + n) for n in range(count) for p in range(PARTITIONS)]
        self.kafka.send(self.topic, records, producer=self._producer)
        self.sent += count

    def worker(self, *flags):
        worker = self.kafka.worker("--job", self.file, "--emit-every", "50ms", *flags)
        self.urls.append(worker.url)
        return worker

    def expire(self, worker):
        position = worker.table("counts").position
        for name in "all", "own", "minutes":
            worker.table(name)
        for partition, offset in position.items():
            self.kafka.trim(self.topic, partition, offset)

    def _check(self, url):
        """Shards move separately, so a row must lie between the least and the greatest."""
        with contextlib.suppress(StreamaggError), Client(url) as client:
            answer = client.table("counts", timeout=1)
            greatest = {p: max(at[p] for at in answer.shards.values()) for p in answer.position}
            found = counts(answer.rows)
            assert expected("counts", answer.position) <= found <= expected("counts", greatest)
            self.checked[len(answer.shards)] += 1

    @contextlib.contextmanager
    def running(self):
        def repeat(step):
            try:
                while not stop.wait(0.05):
                    step()
            except Exception as error:
                self._faults.append(error)

        stop = threading.Event()
        steps = self.feed, lambda: [self._check(url) for url in self.urls[-2:]]
        threads = [threading.Thread(target=repeat, args=[step]) for step in steps]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()
        assert not self._faults

    def is_exact(self, worker, shards):
        end = dict.fromkeys(range(PARTITIONS), self.sent)
        for name in "counts", "all", "own", "minutes":
            answer, results = worker.table(name), f"{self.own}.{name}"
            assert (answer.position, answer.missing) == (end, 0)
            wanted = expected(name, end)
            assert counts(answer.rows) == wanted
            eventually(lambda: counts([*self.kafka.results(results).values()]) == wanted)  # noqa: B023
            homes = {(message.key(), message.partition()) for message in self.kafka.read(results)}
            assert len(homes) == len(wanted), "a key was written to two partitions"
            assert len(answer.shards) == len({home for _, home in homes})
            assert len(answer.shards) == (1 if name == "all" else shards)

    def until_no_workers(self):
        eventually(lambda: not self.kafka.members(self.own))


@pytest.fixture
def load(kafka, topic, tmp_path):
    return Load(kafka, topic, tmp_path)


def test_one_shard_becomes_four_under_load_and_a_stalled_worker_changes_nothing(kafka, load):
    page = blocks(ROOT / "docs/operating/deploying.md", "sh")[0]
    page = page.replace("orders.py", str(load.file))
    reshard, restart = (shlex.split(line)[1:] for line in page.splitlines())
    load.feed(2000)
    with load.running():
        stalled = load.worker("--shards", 1)
        load.expire(stalled)
        eventually(lambda: load.checked[1] > 5)
        assert "still has workers" in kafka.run(*reshard, status=1).stderr
        stalled.send(signal.SIGSTOP)
        load.urls.clear()
        load.until_no_workers()
        assert "has 4 shards" in kafka.run(*reshard).stdout

        workers = [load.worker(*restart[3:]), load.worker("--shards", 4)]
        eventually(lambda: load.checked[4] > 5)
        stalled.send(signal.SIGCONT)
        assert stalled.ends() == 1
        assert "the job was resharded from 1 shards to 4" in stalled.log
        assert "Traceback" not in stalled.log
        enough = load.checked[4] + 10
        eventually(lambda: load.checked[4] > enough)
    load.is_exact(workers[0], 4)
    assert "has 4 shards" in kafka.run(*reshard).stdout  # and needs no workers stopped

    load.expire(workers[0])
    assert [worker.stop() for worker in workers] == [0, 0]
    old = kafka.worker("--job", load.file, "--shards", 1)
    assert old.ends() == 2
    assert "the job has 4 shards, not 1. Leave out --shards" in old.log
    load.is_exact(load.worker(), 4)


DYING = """
import os, signal, sys
from streamagg.cli import main
from streamagg.worker.resharding import Resharding

async def die_after(*arguments):
    await real(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

real = getattr(Resharding, step := sys.argv.pop(1))
setattr(Resharding, step, die_after)
main()
"""


def test_it_is_killed_before_the_commit_and_after(kafka, load):
    def killed(shards, *, after):
        flags = "--job", load.file, "--shards", shards, "--yes", "--broker", kafka.address
        command = Process(after, "reshard", *flags, command=[sys.executable, "-c", DYING])
        try:
            assert command.ends() == -signal.SIGKILL, command.log
        finally:
            command.discard()

    load.feed(2000)
    worker = load.worker()
    load.expire(worker)
    assert worker.stop() == 0
    killed(8, after="_split")
    assert len(kafka.spans(f"{load.own}._partials")) == 8
    load.feed()
    load.is_exact(worker := load.worker("--shards", 1), 1)

    load.expire(worker)
    assert worker.stop() == 0
    killed(4, after="_tidy")
    assert "has 4 shards" in kafka.run("reshard", "--job", load.file, "--shards", 4).stdout
    assert [len(kafka.spans(f"{load.own}.{name}")) for name in ("counts", "own")] == [4, 4]
    load.feed()
    load.is_exact(load.worker(), 4)


def test_it_asks_first_and_refuses_clearly(kafka, topic, counting):
    def refusal(*flags, status=2, **options):
        done = kafka.run("reshard", "--topic", topic, *flags, status=status, **options)
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    table, results = ("--by", "k", "--agg", "n=count()"), f"streamagg.{topic}.result"
    kafka.create(topic)
    kafka.send(topic, [{"k": k} for k in "aab"])
    assert "there is no job" in refusal(*table, "--shards", 4)
    worker = counting("--shards", 2)
    worker.table()
    assert worker.stop() == 0
    assert "give the same --job, or --agg" in refusal("--shards", 4)
    assert "a multiple" in refusal(*table, "--shards", 3)
    assert "differs from the job's" in refusal("--agg", "n=count()", "--shards", 4)
    assert results in refusal(*table, "--shards", 4, input="n\n", status=1)
    assert len(kafka.spans(f"streamagg.{topic}._partials")) == len(kafka.spans(results)) == 2
    assert "has 4 shards" in refusal(*table, "--shards", 4, input="y\n", status=0)
    assert counting().table().rows == [{"k": "a", "n": 2}, {"k": "b", "n": 1}]


def test_it_says_which_tables_it_cannot_split(kafka, topic):
    job = "--topic", topic, "--upsert-key", "id", "--by", "k", "--agg", "count()"
    kafka.create(topic)
    (worker := kafka.worker(*job)).table()
    assert worker.stop() == 0
    said = kafka.run("reshard", *job, "--shards", 2, "--yes").stdout
    assert "'result' stays whole in one shard, since it is a table of upserts" in said
