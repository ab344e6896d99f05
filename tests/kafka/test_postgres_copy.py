"""The manual's recipe keeps a real PostgreSQL table equal to a live one."""

import random
import shlex
import signal
import sys
from collections import Counter
from decimal import Decimal

import postgres_server
import psycopg
import pytest
from harness import Process, eventually
from manual import ROOT, blocks

PAGE = ROOT / "docs/guides/exporting.md"
(RECIPE,), (CREATE,) = blocks(PAGE, "py"), blocks(PAGE, "sql")
WORKER, MIRROR = map(shlex.split, blocks(PAGE, "sh"))
ODD_USERS = [None, "", "null", 1, "1", "o'brien", '"); --', "100%s", "a\\b\n", "{é}"]
HOUR = 3600


@pytest.fixture(scope="module")
def postgres():
    if not postgres_server.programs():
        pytest.skip("PostgreSQL's initdb was not found")
    with postgres_server.running() as url:
        yield url


@pytest.fixture
def db(postgres):
    with psycopg.connect(postgres, autocommit=True) as db:
        db.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        yield db


@pytest.fixture
def mirror(postgres, db, tmp_path, monkeypatch):
    """Starts the recipe."""
    started = []

    def start(*workers, table=MIRROR[2], recipe=RECIPE):
        monkeypatch.setenv("STREAMAGG_URL", ",".join(worker.url for worker in workers))
        (file := tmp_path / MIRROR[1]).write_text(recipe)
        started.append(Process(table, postgres, command=[sys.executable, file]))
        return started[-1]

    yield start
    for process in started:
        print(f"--- recipe\n{process.log}")
        process.discard()


class Debts:
    """The manual's table, its copy, and a plain count of what they must hold."""

    def __init__(self, kafka, topic, db):
        self._kafka, self._topic, self._db, self._owed = kafka, topic, db, Counter()
        kafka.create(topic, 2)
        db.execute(CREATE)

    def worker(self, *more):
        flags = [self._topic if word == "orders" else word for word in WORKER[2:-1]]
        return self._kafka.worker(*flags, *more)

    def send(self, amounts):
        self._kafka.send(self._topic, [{"user": u, "amount": a} for u, a in amounts.items()])
        self._owed.update(amounts)

    def expected(self):
        owing = ((user, owed) for user, owed in self._owed.items() if owed > 0)
        return {user: (None if user is None else str(user), owed) for user, owed in owing}

    def copy(self):
        rows = self._db.execute('SELECT _key, "user", owed FROM debts')
        return {key: (user, owed) for (key,), user, owed in rows}

    def check(self, seconds=60):
        eventually(lambda: self.copy() == self.expected(), seconds)


@pytest.fixture
def debts(kafka, topic, db):
    return Debts(kafka, topic, db)


def waiting(db):
    return db.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()[0]


def test_the_copy_follows_through_a_killed_worker_and_a_killed_recipe(debts, mirror, db):
    choose, users = random.Random(0), [*ODD_USERS, *(f"u{n}" for n in range(12_000))]

    def churn():
        """The odd users all come, or all go."""
        before = debts.expected()
        amounts = {user: choose.randint(-9, 9) for user in choose.sample(users, 3000)}
        debts.send(amounts | dict.fromkeys(ODD_USERS, -5 if None in before else 5))
        assert before.keys() - debts.expected().keys()
        assert debts.expected().keys() - before.keys()

    debts.send(dict.fromkeys(users[:11_000], 5))
    first, second = (debts.worker("--shards", 2) for _ in "ab")
    for worker in first, second:
        worker.says(r"and shards \[\d\]")
    recipe = mirror(first, second)
    debts.check()
    for _ in range(3):
        churn()
        debts.check()

    churn()
    first.stop(signal.SIGKILL)
    churn()
    debts.check()

    recipe.stop(signal.SIGKILL)
    churn()
    assert debts.copy() != debts.expected()
    recipe = mirror(second)
    debts.check()

    mirror(second)
    eventually(lambda: waiting(db) == 1)
    churn()
    recipe.stop(signal.SIGKILL)
    debts.check()


def test_readers_never_see_half_of_a_reset_even_if_the_recipe_dies_in_it(debts, mirror, db):
    debts.send({f"u{n:05}": 1 for n in range(12_000)})
    worker = debts.worker()
    worker.table("debts", top=1)
    db.execute("""INSERT INTO debts VALUES ('["gone"]', 'gone', 7)""")
    db.execute(  # it holds the recipe up at the last row, which is in the third event
        """CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
           CREATE TRIGGER hold BEFORE INSERT ON debts FOR EACH ROW
               WHEN (NEW."user" = 'u11999') EXECUTE FUNCTION hold();
           SELECT pg_advisory_lock(1)"""
    )
    recipe = mirror(worker)
    eventually(lambda: waiting(db) == 1)
    assert debts.copy() == {"gone": ("gone", 7)}
    recipe.stop(signal.SIGKILL)
    db.execute("SELECT pg_advisory_unlock(1)")
    assert debts.copy() == {"gone": ("gone", 7)}
    mirror(worker)
    debts.check()


def test_a_missing_deletion_is_noticed(debts, mirror):
    debts.send({"ann": 5, "bob": 5})
    assert "*changes.removed, " in RECIPE
    mirror(debts.worker(), recipe=RECIPE.replace("*changes.removed, ", ""))
    debts.check()
    debts.send({"ann": -5, "bob": 1})
    eventually(lambda: debts.copy()["bob"] == ("bob", 6))
    with pytest.raises(AssertionError):
        debts.check(seconds=2)
    assert debts.copy() == debts.expected() | {"ann": ("ann", 5)}


def test_dropped_windows_go_and_decimals_keep_their_digits(kafka, topic, mirror, db):
    def hours():
        query = 'SELECT extract(epoch FROM window_start) / 3600, "sum %" FROM "By-hour"'
        return dict(db.execute(query).fetchall())

    amount = Decimal("12345678901234567.89")
    db.execute(
        'CREATE TABLE "By-hour" (_key jsonb PRIMARY KEY, window_start timestamptz, "sum %" numeric)'
    )
    kafka.create(topic)
    kafka.send(topic, [{"t": hour * HOUR, "x": str(amount)} for hour in (1, 2)])
    table = "--name", "By-hour", "--agg", "sum %=sum(decimal(x, 2))"
    windows = "--time", "t", "--window", "1h", "--grace", "0s", "--keep", "3h"
    mirror(kafka.worker("--topic", topic, *table, *windows), table="By-hour")
    eventually(lambda: hours() == {1: amount, 2: amount})
    kafka.send(topic, [{"t": hour * HOUR, "x": str(amount)} for hour in (9, 10)])
    eventually(lambda: hours() == {9: amount, 10: amount})
