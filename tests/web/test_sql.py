"""SQL over served tables. SQLite, given the raw records, is the oracle."""

import asyncio
import csv
import io
import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from decimal import Decimal

import psutil
import pyarrow as pa
import pytest
from harness import STREAMAGG, eventually
from manual import typed
from oracles import append

from streamagg import AsyncClient, Client, Topic, UsageError
from streamagg.offline.local import LocalEngine
from streamagg.web.access import Access
from streamagg.web.client.connection import Connection
from streamagg.web.server.app import serving
from streamagg.web.server.source import LocalSource

ENDLESS = "SELECT sum(hash(a.range, b.range)) FROM range(1000000000) a, range(1000000000) b"
_choose = random.Random(0)
LOG = [
    {
        "country": _choose.choice(["de", "fr", "=1+1"]),
        "city": _choose.choice("abcd"),
        "user": _choose.randrange(40),
        "x": _choose.randint(-50, 99),
        "t": int(time.time()) - _choose.choice([0, 7200]),
    }
    for _ in range(300)
]
SELECT = "count(*) AS n, sum(x) AS total, count(DISTINCT user) AS users FROM log"
VIEWS = {
    "geo": f"country, city, {SELECT} GROUP BY 1, 2",
    '"by-user"': f"user, {SELECT} GROUP BY 1",
    "Cities": f"city, {SELECT} GROUP BY 1",
    "by_country": f"country, {SELECT} GROUP BY 1",
    "overall": SELECT,
    "lately": f"{SELECT} WHERE t > (SELECT min(t) FROM log)",
}


def oracle(statement):
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE log(country, city, user, x, t)")
    database.executemany("INSERT INTO log VALUES (:country, :city, :user, :x, :t)", LOG)
    for name, query in VIEWS.items():
        database.execute(f"CREATE VIEW {name} AS SELECT {query}")
    rows = database.execute(statement).fetchall()
    database.close()
    return rows


@pytest.fixture
async def url():
    topic, select = Topic("visits"), ["n=count()", "total=sum(x)", "users=distinct(user)"]
    keys = {"geo": ["country", "city"], "by-user": "user", "Cities": "city"}
    for name, by in (keys | {"twin": "city", "TWIN": "user"}).items():
        topic.table(name, by=by, select=select)
    topic.table("minutes", by="city", select=select, time="t", window="1m")
    topic.table("nobody", by="user", select="most=max(x)", where="x > 1000")
    topic.table("money", select="total=sum(decimal(x / 100, 2))")
    topic.table("huge", select=f"total=sum(user * {2**56})")
    topic.table("picky", select="total=sum(city)")
    engine = LocalEngine(topic, partitions=1, shards=3)
    append(engine, LOG, 0)
    async with serving([LocalSource(engine)], Access()) as url:
        yield url


@pytest.fixture
async def client(url):
    async with AsyncClient(url) as client:
        yield client


@pytest.fixture
def fetched(monkeypatch):
    names, page = [], Connection.page

    async def noting(self, table, key, options):
        answer = await page(self, table, key, options)
        names.append(table)
        return answer

    monkeypatch.setattr(Connection, "page", noting)
    return names


def tuples(answer):
    return [tuple(row.values()) for row in answer]


async def command(url, *arguments):
    return await asyncio.to_thread(typed, "sql", *arguments, "--url", url)


@pytest.mark.parametrize(
    ("statement", "tables"),
    [
        ("SELECT 1 + 1", ""),
        ("SELECT country, sum(total) FROM geo GROUP BY 1 ORDER BY 2;", "geo"),
        ('SELECT * FROM "by-user" WHERE n > 7 ORDER BY total, 1 -- FROM geo', "by-user"),
        ("SELECT * FROM GEO JOIN cities USING (city) ORDER BY 1, 2", "Cities geo"),
        ("SELECT count(*), 'FROM twin' FROM geo a, Geo b, geo c WHERE a.n < b.n", "geo"),
        ("SELECT city FROM Cities WHERE n > (SELECT 2 * max(n) FROM geo) ORDER BY 1", "Cities geo"),
        ("WITH Geo AS (SELECT n FROM Cities) SELECT n FROM gEO ORDER BY 1", "Cities"),
        ("SELECT count(*) FROM (WITH geo AS (SELECT 1) SELECT * FROM geo) a, geo", "geo"),
        ("WITH a AS (SELECT n FROM geo), b AS (SELECT n FROM a) SELECT max(n) FROM b", "geo"),
        ("SELECT n FROM geo UNION SELECT n FROM Cities ORDER BY 1", "Cities geo"),
        (
            "WITH RECURSIVE r(k) AS (SELECT min(n) FROM geo UNION ALL "
            "SELECT k + 1 FROM r WHERE k < 30) SELECT * FROM r",
            "geo",
        ),
    ],
)
async def test_a_statement_gives_what_sqlite_does(client, fetched, statement, tables):
    answer = await client.sql(statement)
    assert tuples(answer) == oracle(statement)
    assert sorted(fetched) == tables.split()
    assert answer.positions == {table: {0: len(LOG)} for table in tables.split()}


async def test_a_cte_may_read_the_table_that_it_hides(client):
    answer = await client.sql("WITH geo AS (SELECT max(n) FROM geo) FROM geo")
    assert tuples(answer) == oracle("SELECT max(n) FROM geo")


@pytest.mark.parametrize(
    ("call", "params", "view"),
    [
        ("rollup('geo', 'country')", None, "by_country"),
        ("ROLLUP('GEO', '')", None, "overall"),
        ("rollup('geo', 'country, city')", None, "geo"),
        ("rollup('minutes', '', last := '30m')", None, "lately"),
        ("rollup(?, ?)", ("by-user", ""), "overall"),
        ("rollup('minutes', '', last => $span)", {"span": "30m"}, "lately"),
    ],
)
async def test_a_roll_up_is_a_table(client, call, params, view):
    answer = await client.sql(f"FROM {call} ORDER BY 1, 2", params)
    assert tuples(answer) == oracle(f"SELECT * FROM {view} ORDER BY 1, 2")


async def test_tables_are_fetched_together_and_once(client, monkeypatch):
    together, page = asyncio.Barrier(3), Connection.page

    async def meeting(self, table, key, options):
        assert (options["fresh"], options["timeout"]) == (True, 7)
        await asyncio.wait_for(together.wait(), 5)
        return await page(self, table, key, options)

    monkeypatch.setattr(Connection, "page", meeting)
    calls = "rollup('geo', 'country,city') a, rollup('geo', 'country, city') b, rollup('geo', '') c"
    answer = await client.sql(f"SELECT count(*) AS n FROM geo, {calls}", fresh=True, timeout=7)
    assert answer.row == {"n": 12**3}
    assert [*answer.positions] == ["geo", "rollup('geo', 'country,city')", "rollup('geo', '')"]


@pytest.mark.parametrize("file", ["'names.csv'", "names.csv", "read_csv('./names.csv')"])
async def test_a_file_joins_a_table(client, file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "names.csv").write_text("city,name\na,Aachen\n")
    answer = await client.sql(f"SELECT name, n FROM Cities JOIN {file} USING (city)")
    assert tuples(answer) == oracle("SELECT 'Aachen', n FROM Cities WHERE city = 'a'")


async def test_a_sum_past_64_bits_is_still_a_number(client):
    answer = await client.sql("SELECT total + 1 AS n FROM huge")
    assert answer.row == {"n": sum(row["user"] for row in LOG) * 2**56 + 1}


async def test_an_empty_table_takes_any_test(client, url):
    statement = "FROM nobody WHERE user > 5 OR most > 5"
    assert (await client.sql(statement)).rows == []
    assert (await command(url, statement, "--output", "csv")).stdout == "user,most\n"


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("FROM goe", "no live table 'goe'; did you mean 'geo'"),
        ("FROM rollup('citie', '')", "did you mean 'Cities'"),
        ("FROM rollup('..', '')", "no live table"),
        ("FROM rollup('geo', 'contry')", "did you mean 'country'"),
        ("FROM rollup('geo')", "rollup takes"),
        ("FROM rollup('geo', country)", "rollup takes"),
        ("FROM rollup('geo', ?)", "rollup takes"),
        ("FROM by-user", "double quotes"),
        ("FROM twin, TWIN", "cannot tell"),
        ("SELECT nope FROM geo", "nope"),
        ("SELECT city::INT FROM geo", "Conversion Error"),
        ("SELEC 1", "syntax error"),
        ("FROM 'absent.csv'", "No files found"),
        ("", "0 statements"),
        ("SELECT 1; SELECT 2", "2 statements"),
        ("DELETE FROM geo", "one query.*not DELETE"),
        ("SELECT 1; CREATE TABLE t(a INT)", "not SELECT then CREATE"),
        ("PIVOT geo ON city USING sum(n)", "one query"),
        ("SHOW TABLES", "streamagg status"),
    ],
)
async def test_a_wrong_statement_is_a_usage_error(url, client, statement, message):
    with pytest.raises(UsageError, match=message):
        await client.sql(statement)
    done = await command(url, statement)
    assert (done.exit_code, done.stdout, done.stderr[:7]) == (2, "", "Error: ")


@pytest.mark.parametrize("name", ["statement", "table", "fetched", "LOG"])
async def test_a_python_variable_is_no_table(client, name):
    with pytest.raises(UsageError, match="no live table"):
        await client.sql(f'FROM "{name}"')
    with pytest.raises(UsageError, match="does not exist"):
        await client.sql(f"FROM geo, query_table('\"{name}\"')")


async def test_every_form_of_a_result_has_every_column(url):
    with Client(url) as client:
        statement = "SELECT sum(n) AS a, ? AS a, 3 AS a_1, 4 AS a FROM geo"
        answer = await asyncio.to_thread(client.sql, statement, ["'; --"])
    expected = {"a": len(LOG), "a_2": "'; --", "a_1": 3, "a_3": 4}
    assert (answer.row, answer.columns, len(answer)) == (expected, [*expected], 1)
    assert type(answer.row["a"]) is int
    assert answer.to_arrow().schema.field("a").type == pa.int64()
    assert answer.to_pandas().to_dict("records") == answer.to_polars().to_dicts() == [expected]


async def test_values_print_exactly_in_any_zone(url):
    printed = {
        "(SELECT total FROM money)": str(Decimal(sum(row["x"] for row in LOG)).scaleb(-2)),
        "12345678901234567890.123456789012345670": "12345678901234567890.123456789012345670",
        f"{2**127 - 1}::HUGEINT": str(2**127 - 1),
        f"{2**128 - 1}::UHUGEINT": str(2**128 - 1),
        "[sum(2), NULL]": "[2,null]",
        "TIMESTAMPTZ '2026-03-29 02:30:00.5+02'": '"2026-03-29T00:30:00.5+00:00"',
        "date_trunc('day', to_timestamp(86399))": '"1970-01-01T00:00:00+00:00"',
        "TIMESTAMP_NS '2026-01-01 00:00:00.000000001'": '"2026-01-01T00:00:00.000000001+00:00"',
        "[{'t': to_timestamp(0)}, NULL]": '[{"t":"1970-01-01T00:00:00+00:00"},null]',
        "['infinity'::DATE, DATE '2026-01-02']": '["infinity","2026-01-02"]',
        "MAP {1.5: TIME '01:02:03'}": '{"1.5":"01:02:03"}',
        "INTERVAL 90 SECONDS": '"00:01:30"',
        "1.1::FLOAT": "1.1",
        "'inf'::DOUBLE": '"Infinity"',
        "'\x1b\x9b'": r'"\u001b\u009b"',
    }
    statement = "SELECT " + ", ".join(f"{sql} AS c{n}" for n, sql in enumerate(printed))
    done = await asyncio.to_thread(
        subprocess.run,
        [*STREAMAGG, "sql", statement, "--url", url, "--output", "jsonl"],
        env=os.environ | {"TZ": "Asia/Tokyo"},
        capture_output=True,
        text=True,
    )
    assert done.stderr == f"Read money at position 0:{len(LOG)}.\n"
    cells = [f'"c{n}":{text}' for n, text in enumerate(printed.values())]
    assert done.stdout == "{" + ",".join(cells) + "}\n"


async def test_the_command_keeps_text_as_text_and_warns(url):
    statement = "SELECT min(country) AS c FROM geo, picky, rollup('picky', '')"
    done = await command(url, statement, "--output", "csv")
    assert [*csv.reader(io.StringIO(done.stdout))] == [["c"], ["'=1+1"]]
    assert done.stderr.count(f"Warning: in table 'picky', {len(LOG)} rejected, such as:") == 1


async def test_a_long_result_keeps_its_order(url):
    statement = "SELECT range AS n, [[n], NULL] AS l, MAP {n: n} AS m FROM range(45000) ORDER BY -n"
    done = await command(url, statement, "--output", "jsonl")
    expected = [{"n": n, "l": [[n], None], "m": {str(n): n}} for n in reversed(range(45000))]
    assert [*map(json.loads, done.stdout.splitlines())] == expected


async def test_the_loop_runs_meanwhile_and_a_cancellation_stops_duckdb(client):
    started = time.process_time()
    running = asyncio.create_task(client.sql(ENDLESS))
    while time.process_time() < started + 1:
        await asyncio.sleep(0.01)
    assert running.cancel()
    await asyncio.wait_for(asyncio.get_running_loop().shutdown_default_executor(), 10)


@pytest.mark.parametrize("through", ["command", "Client"])
def test_ctrl_c_stops_duckdb(through, url):
    program = f"import streamagg\nwith streamagg.Client({url!r}) as c: c.sql({ENDLESS!r})"
    arguments = [*STREAMAGG, "sql", ENDLESS, "--url", url]
    if through == "Client":
        arguments = [sys.executable, "-c", program]
    with subprocess.Popen(
        arguments,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            eventually(lambda: psutil.Process(process.pid).cpu_times().user > 2.5)
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=10)[1]
        finally:
            process.kill()
    assert said.endswith("KeyboardInterrupt\n") if through == "Client" else said == "\nAborted!\n"


async def test_duckdb_is_optional(url, monkeypatch):
    imports = "import sys, streamagg.cli.commands.sql; from streamagg import *"
    program = f"{imports}; print('duckdb' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"False\n"
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert "pip install 'streamagg[sql]'" in (await command(url, "FROM geo")).stderr
