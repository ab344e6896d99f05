"""The HTTP routes, served from the local engine."""

import asyncio
import itertools
import json

import aiohttp
import pytest

from streamagg import AsyncClient, Fold, StreamaggError, Topic, UnavailableError
from streamagg.files.in_memory import blocks_of
from streamagg.formats.json import Json
from streamagg.offline.local import LocalEngine
from streamagg.web.access import Access
from streamagg.web.client import connection
from streamagg.web.client.remote import RemoteConnection
from streamagg.web.server.app import serving
from streamagg.web.server.source import LocalSource

KEYS = [None, False, True, 1, 2.5, "007", "1", "a b&c=é", "x" * 20_000]


@pytest.fixture
def engine():
    topic = Topic("orders")
    topic.table("spend", by="user", select=["orders=count()", "total=sum(amount)"])
    topic.table("pairs", by=["user", "amount"], select="n=count()")
    topic.table("broken", select={"n": Fold(0, lambda n, _: n, max, lambda n: 1 / n)})
    engine = LocalEngine(topic, partitions=2, shards=3)
    (block,) = blocks_of([{"user": key, "amount": n} for n, key in enumerate(KEYS)], Json())
    engine.append(0, block.records)
    return engine


@pytest.fixture
async def url(engine):
    async with serving([LocalSource(engine)], Access()) as url:
        yield url


@pytest.fixture
async def get(url):
    async with aiohttp.ClientSession(url) as session:

        async def get(path, **parameters):
            async with session.get(path, params=parameters) as response:
                return response.status, await response.json()

        yield get


async def test_an_answer_has_its_rows_and_its_position(get):
    status, answer = await get("/tables/spend", top=1, sort="total", fresh="true", at_least="0:9")
    assert status == 200
    assert answer == {
        "table": "spend",
        "position": "0:9,1:0",
        "shards": dict.fromkeys("012", "0:9,1:0"),
        "rejected": 0,
        "late": 0,
        "missing": 0,
        "start": "",
        "since": None,
        "until": None,
        "types": {"user": "any", "orders": "integer", "total": "number"},
        "rows": [{"user": KEYS[-1], "orders": 1, "total": 8}],
        "next": None,
        "by": ["user"],
        "columns": ["user", "orders", "total"],
        "rejects": [],
    }


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("1", 1),
        ("1.0", 1),
        ('"1"', "1"),
        ("007", "007"),
        ("null", None),
        ("true", True),
        ("a b&c=é", "a b&c=é"),
    ],
)
async def test_a_key_is_read_as_json_or_else_as_text(get, typed, found):
    (row,) = (await get("/tables/spend", key=typed))[1]["rows"]
    assert json.dumps(row["user"]) == json.dumps(found)


async def test_key_repeats_and_an_unknown_one_gives_no_rows(get):
    assert (await get("/tables/pairs?key=007&key=5"))[1]["rows"] == [
        {"user": "007", "amount": 5, "n": 1}
    ]
    assert (await get("/tables/pairs?key=007&key=6"))[1]["rows"] == []


async def test_the_client_follows_pages(url, monkeypatch):
    monkeypatch.setattr(connection, "PAGE_ROWS", 2)
    async with AsyncClient(url) as client:
        assert [row["user"] for row in await client.table("spend")] == KEYS
        first = await client.table("pairs", limit=8)
        last = await client.table("pairs", limit=8, after=first.next)
    assert (len(first), len(last), last.next) == (8, 1, None)


@pytest.mark.parametrize(("seconds", "sizes"), [(0.001, [1, 2, 3, 3]), (1, [1] * 9)])
async def test_pages_grow_only_while_they_come_quickly(url, monkeypatch, seconds, sizes):
    monkeypatch.setattr(connection, "PAGE_ROWS", 1)
    monkeypatch.setattr(connection, "MOST_ROWS", 3)
    monkeypatch.setattr(connection, "monotonic", itertools.count(0, seconds).__next__)
    worker = RemoteConnection(url, None)
    pages = [page async for page in worker.pages("spend", [], {})]
    await worker.close()
    assert [*map(len, pages)] == sizes
    assert [row["user"] for page in pages for row in page] == KEYS


async def test_a_query_waits_for_its_position(get, engine):
    status, failure = await get("/tables/spend", at_least="1:1", timeout="0.05")
    assert (status, failure["position"]) == (504, "0:9,1:0")
    waiting = asyncio.create_task(get("/tables/spend", key="new", at_least="1:1"))
    assert (await get("/readyz"))[0] == 200 and not waiting.done()
    engine.append(1, next(blocks_of([{"user": "new"}], Json())).records)
    assert (await waiting)[1]["rows"] == [{"user": "new", "orders": 1, "total": None}]


async def test_tables_are_listed(get):
    spend, *_ = (await get("/tables"))[1]["tables"]
    assert (spend["name"], spend["rows"], spend["position"]) == ("spend", len(KEYS), "0:9,1:0")


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/tables/spent", 404, "did you mean 'spend'"),
        ("/nothing", 404, "try GET /tables"),
        ("/tables/spend?top=many", 400, "top"),
        ("/tables/spend?top=0", 400, "top must be from 1"),
        ("/tables/spend?limit=100001", 400, "limit must be from 1 to 100,000"),
        ("/tables/spend?top=1&sort=totl", 400, "did you mean 'total'"),
        ("/tables/spend?at_least=soon", 400, "not a position"),
        ("/tables/spend?after=!", 400, "not a cursor"),
        ("/tables/spend?timeout=nan", 400, "timeout"),
        ("/tables/spend?frsh=true", 400, "did you mean 'fresh'"),
        ("/tables/pairs?key=1&key=2&key=3", 400, "one key for each of user, amount"),
        ("/tables/broken", 500, "ZeroDivisionError"),
    ],
)
async def test_a_failure_names_its_cause(get, path, status, cause):
    answered, failure = await get(path)
    assert answered == status
    assert cause in failure["error"]


async def test_a_port_in_use_and_an_absent_worker_are_named(engine):
    async with serving([LocalSource(engine)], Access()) as url:
        port = int(url.rpartition(":")[2])
        with pytest.raises(StreamaggError, match=f"cannot serve on 127.0.0.1:{port}"):
            async with serving([], Access(port=port)):
                pass
    async with AsyncClient(f"http://127.0.0.1:{port}") as client:
        with pytest.raises(UnavailableError, match="is one running there"):
            await client.tables()
