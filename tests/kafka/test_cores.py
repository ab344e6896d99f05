"""One worker on several cores."""

import json
import sys
from collections import Counter

from harness import eventually

# It tells which threads fold and merge, on a machine that has four cores whatever this one has.
WORKER = """
import sys, threading
from streamagg.cli import main
from streamagg.cli.commands import worker
from streamagg.engine.combiner import Combiner
from streamagg.engine.processor import Processor

def watch(cls, name):
    seen, call = set(), getattr(cls, name)
    def watched(*arguments, **options):
        if (thread := threading.get_ident()) not in seen:
            seen.add(thread)
            sys.stderr.write(f"a new thread for {name}\\n")
        return call(*arguments, **options)
    setattr(cls, name, watched)

watch(Processor, "feed"), watch(Combiner, "receive")
worker.cores = lambda: 4
main()
"""
JOB = """
from streamagg import Fold, Topic

topic = Topic("{topic}")
topic.table("ours", by="k", select=["n=count()", "total=sum(v)"])
topic.table("theirs", select={{"n": Fold(0, lambda n, _: n + 1, lambda a, b: a + b)}})
"""


def test_a_backlog_is_shared_among_threads_unless_the_job_has_users_code(kafka, topic, tmp_path):
    kafka.create(topic, 4)
    (job := tmp_path / "job.py").write_text(JOB.format(topic=topic))
    records = [
        {"k": n % 997, "v": n if n % 1000 else "?", "pad": "x" * 1000} for n in range(48_000)
    ]
    for partition in range(4):
        kafka.send(topic, records[partition::4], partition=partition)
    counts, totals = Counter(), Counter()
    for record in (each for each in records if each["v"] != "?"):
        counts[record["k"]] += 1
        totals[record["k"]] += record["v"]
    rows = [{"k": k, "n": counts[k], "total": totals[k]} for k in sorted(counts)]

    def threads(app, *flags):
        command = [sys.executable, "-c", WORKER]
        worker = kafka.worker("--job", job, "--app", app, "--shards", 3, *flags, command=command)
        answer = worker.table("ours")
        assert (answer.rows, answer.rejected) == (rows, 48)
        assert eventually(lambda: len(kafka.results(f"{app}.{topic}.ours")) == len(rows))
        letters = kafka.read(f"{app}.{topic}.rejected")
        assert Counter(json.loads(each.value())["v"] for each in letters) == {"?": 48}
        return [worker.log.count(f"a new thread for {name}") for name in ("feed", "receive")]

    assert threads("columnar", "--table", "ours") == [4, 3]
    assert threads("mixed") == [1, 1]
