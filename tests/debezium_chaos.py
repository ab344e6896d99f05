"""Real Debezium follows a real PostgreSQL through a compacted topic, while workers are killed.

    python tests/debezium_chaos.py [ROUNDS [SEED]]

Each round kills one worker or all of them. Halfway, the connector is replaced by one that takes a
snapshot again. Before that and at the end, each table and its results topic must equal
PostgreSQL's own GROUP BY.
"""

import contextlib
import json
import random
import shlex
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path

import broker
import postgres_server
import psycopg
from debezium_engine import Debezium
from harness import Kafka, eventually
from manual import ROOT, blocks
from psycopg.rows import dict_row
from registry import StandIn

from streamagg import UnavailableError

PAGE, JOB = ROOT / "docs/guides/upserts.md", Path(__file__).with_name("debezium_job.py")
TOPICS = {format: f"shop.public.orders.{format}" for format in ("json", "avro")}
WORKERS, PARTITIONS, ROWS = 2, 3, 600
CHANGES_A_SECOND = 150
LARGE = 3000  # characters of a note, which is then stored out of line
QUERIES = {
    "totals": """SELECT region, status, count(*) n, count(amount) priced, sum(amount) total,
        min(amount) AS least, max(amount) most, count(DISTINCT customer) customers
        FROM orders GROUP BY 1, 2""",
    "newest": "SELECT customer, (array_agg(id ORDER BY id DESC))[:3] ids FROM orders GROUP BY 1",
    "hourly": """SELECT date_trunc('hour', placed, 'UTC') window_start, status, count(*) n,
        sum(amount) total FROM orders GROUP BY 1, 2""",
    "regulars": """SELECT customer, count(*) n, sum(amount) total FROM orders
        WHERE status = 'paid' AND amount > 0 GROUP BY 1 HAVING count(*) >= 2""",
    # A row whose latest event lacks its note is rejected, in this table alone.
    "notes": """SELECT region, count(*) n, count(note) noted FROM orders
        WHERE unsent_since IS DISTINCT FROM %(snapshots)s GROUP BY 1""",
}


class Shop:
    """The table, and random changes to it. `unsent_since` is there only for the oracle."""

    def __init__(self, db, seed):
        self.db, self._random, self._ids, self._next_id = db, random.Random(seed), [], 0
        self.changes, self.snapshots = Counter(), 0
        db.execute(
            """CREATE TABLE orders (
                id bigint PRIMARY KEY, customer text, region int, status text,
                amount numeric(20, 2), placed timestamp, note text, unsent_since int);
            ALTER TABLE orders ALTER note SET STORAGE EXTERNAL; SET TIME ZONE 'UTC'"""
        )

    def _values(self):
        pick, between = self._random.choice, self._random.randint
        cents = between(-(10 ** between(1, 4)), 10 ** pick([4, 4, 18]))
        return {
            "customer": f"c{between(1, 150)}",
            "region": pick([None, *range(8)]),
            "status": pick(["new", "paid", "paid", "sent"] * 20 + ["lost"]),
            "amount": pick([Decimal(cents).scaleb(-2)] * 9 + [None]),
            "placed": datetime(2025, 3, 1) + timedelta(microseconds=between(0, 10**11)),
            "note": pick([None, "short", "short", "x" * LARGE]),
        }

    def _new_id(self):
        self._next_id += 1
        self._ids.append(self._next_id)
        return self._next_id

    def _take_id(self):
        return self._ids.pop(self._random.randrange(len(self._ids)))

    def insert(self):
        row = {"id": self._new_id(), **self._values()}
        self.db.execute(
            f"INSERT INTO orders VALUES ({', '.join(['%s'] * len(row))})", [*row.values()]
        )

    def _set(self, id, values):
        unsent = f"CASE WHEN length(note) = {LARGE} THEN {self.snapshots} END"
        columns = "".join(f"{name} = %s, " for name in values)
        (since,) = self.db.execute(
            f"""UPDATE orders SET {columns} unsent_since = {"NULL" if "note" in values else unsent}
            WHERE id = %s RETURNING unsent_since""",
            [*values.values(), id],
        ).fetchone()
        self.changes["unsent"] += since is not None

    def update(self):
        some = self._random.sample([*self._values().items()], self._random.randint(1, 3))
        self._set(self._random.choice(self._ids), dict(some))

    def change_key(self):
        self._set(self._take_id(), {"id": self._new_id()})

    def delete(self):
        self.db.execute("DELETE FROM orders WHERE id = %s", [self._take_id()])

    def change(self, count, kinds=("insert", "update", "change_key", "delete")):
        """In one transaction. The number of rows stays about the same."""
        with self.db.transaction():
            for _ in range(count):
                weights = {"insert": 2, "update": 5, "change_key": 1}
                weights["delete"] = 2 * len(self._ids) / ROWS
                (kind,) = self._random.choices(kinds, [weights[each] for each in kinds])
                getattr(self, kind)()
                self.changes[kind] += 1

    @contextlib.contextmanager
    def busy(self):
        def keep_changing():
            while not done.wait(10 / CHANGES_A_SECOND):
                self.change(10)

        done = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            changing = thread.submit(keep_changing)
            try:
                yield
            finally:
                done.set()
                changing.result()

    def rows(self, query):
        cursor = self.db.cursor(row_factory=dict_row)
        return cursor.execute(query, {"snapshots": self.snapshots}).fetchall()


def differences(found, expected):
    """The rows that only one side has. Numbers are compared with all their digits."""

    def comparable(value):
        if isinstance(value, datetime):
            return value.astimezone(UTC).isoformat()
        return tuple(value) if isinstance(value, list) else value

    assert expected
    ours, theirs = (
        Counter(tuple(comparable(row[name]) for name in expected[0]) for row in rows)
        for rows in (found, expected)
    )
    return {"extra": [*(ours - theirs)], "missing": [*(theirs - ours)]} if ours != theirs else {}


class Run:
    def __init__(self, kafka, postgres, registry, db, seed):
        self.kafka, self.shop, self._random = kafka, Shop(db, seed), random.Random(seed)
        self._addresses = postgres, kafka.address, registry.url
        self._registry, self._workers, self._debezium = registry, [], None
        self.kills = self.compared = 0
        cleaning = {"segment_ms": 500, "min_cleanable_dirty_ratio": 0.01}
        for topic in TOPICS.values():
            kafka.create(topic, PARTITIONS, cleanup_policy="compact", **cleaning)

    def close(self):
        for process in filter(None, [self._debezium, *self.kafka.workers]):
            process.discard()

    def logs(self):
        processes = filter(None, [self._debezium, *self.kafka.workers[-4:]])
        return "\n---\n".join(process.log[-4000:] for process in processes)

    def _take_snapshot(self):
        """With the manual's settings, but for the address of the database."""
        settings = dict(line.split("=") for line in blocks(PAGE, "properties")[0].splitlines())
        settings = {k: v for k, v in settings.items() if not k.startswith("database.")}
        self.shop.snapshots += 1
        self._debezium = Debezium(*self._addresses, "shop", TOPICS, settings)
        self._debezium.wait_until_streaming()

    def _replace_connector(self):
        """Only the new snapshot tells of what changes meanwhile. It could not tell of a delete."""
        self._debezium.discard()
        self._debezium = None
        idle = (
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE NOT active"
        )
        eventually(lambda: self.shop.rows(idle))
        self.shop.change(100, ["insert", "update"])
        self._take_snapshot()

    def _start_workers(self):
        while len(self._workers) < WORKERS:
            flags = "--job", JOB, "--shards", 3, "--schema-registry", self._registry.url
            self._workers.append(self.kafka.worker(*flags))

    def _kill_workers(self):
        """One or all of them, once they are at work."""
        for format in TOPICS:
            eventually(partial(self._answer, self._workers[-1], f"totals_{format}"), 120)
        time.sleep(self._random.uniform(0, 2))
        for worker in self._random.sample(self._workers, self._random.randint(1, WORKERS)):
            assert worker.stop(signal.SIGKILL) == -signal.SIGKILL, worker.log
            self._workers.remove(worker)
            self.kills += 1
        self._start_workers()

    def _answer(self, worker, table):
        try:
            return worker.table(table).rows
        except UnavailableError as error:
            raise AssertionError(str(error)) from error

    def _emitted(self, topic):
        last = {message.key(): message.value() for message in self.kafka.read(topic)}
        return [json.loads(value, parse_float=Decimal) for value in last.values() if value]

    def _check(self, rows, query):
        expected = self.shop.rows(query)

        def equal():
            assert not (wrong := differences(rows(), expected)), f"{query}\n{wrong}"
            return True

        eventually(equal, 120)
        self.compared += len(expected)

    def check_everything(self):
        for format, topic in TOPICS.items():
            for name, query in QUERIES.items():
                table = f"{name}_{format}"
                self._check(partial(self._answer, self._workers[0], table), query)
                self._check(partial(self._emitted, f"streamagg.{topic}.{table}"), query)

    def check_the_manuals_command(self):
        """It starts late, and so reads only what the cleaner has left."""
        _, _, *flags = shlex.split(blocks(PAGE, "sh")[0].replace("orders", "orders.json"))
        worker = self.kafka.worker(*flags, "--app", "manual")
        query = 'SELECT status, sum(amount) "sum(amount)" FROM orders GROUP BY 1'
        self._check(partial(self._answer, worker, "result"), query)

    def cleaned(self):
        """The fewest records that the cleaner has removed from any partition."""
        removed = []
        for topic in TOPICS.values():
            left, ends = Counter(), Counter()
            for message in self.kafka.read(topic):
                left[message.partition()] += 1
                ends[message.partition()] = message.offset() + 1
            removed += [ends[partition] - left[partition] for partition in range(PARTITIONS)]
        return min(removed)

    def _play_rounds(self, count):
        with self.shop.busy():
            eventually(self.cleaned, 120)  # so that every kill is on a compacted topic
            for _ in range(count):
                self._kill_workers()
        self.check_everything()

    def play(self, rounds):
        self.shop.change(ROWS, ["insert"])
        self._take_snapshot()
        self._start_workers()
        self._play_rounds(rounds // 2)
        self._replace_connector()
        self._play_rounds(rounds - rounds // 2)
        self.check_the_manuals_command()


@contextlib.contextmanager
def running(seed):
    with (
        broker.running(brief=True) as server,
        postgres_server.running(wal_level="logical") as postgres,
        psycopg.connect(postgres, autocommit=True) as db,
        StandIn() as registry,
        contextlib.closing(Run(Kafka(server.address), postgres, registry, db, seed)) as run,
    ):
        try:
            yield run
        except BaseException:
            print(f"seed {seed}\n{run.logs()}")
            raise


def main(rounds=12, seed=0):
    with running(seed) as run:
        run.play(rounds)
        cleaned = run.cleaned()
    print(f"exact after {run.kills} kills and {dict(run.shop.changes)}: {run.compared:,} rows")
    print(f"the cleaner removed at least {cleaned:,} records from each partition")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
