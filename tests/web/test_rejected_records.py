"""Paging through rejected records: of a local engine, and of a served file."""

import json

import pytest
from harness import Process, http_get
from oracles import append

from streamagg.columns.column import Column
from streamagg.files import recent_rejects
from streamagg.formats.records import Records


async def pages(shop, table, **query):
    found = []
    while True:
        async with shop.http.get(f"/tables/{table}/rejected", params=query) as response:
            page = await response.json()
        found.append(page["records"])
        if page["next"] is None:
            return found
        query["after"] = page["next"]


async def test_pages_have_each_record_of_their_table_once_and_the_newest_first(shop):
    sent = [{"user": "ann", "amount": f"bad {n}" if n % 2 else n} for n in range(12)]
    append(shop.engine, sent[:5], 1)
    append(shop.engine, sent[5:], 1)
    first, second = await pages(shop, "spend", limit=3)
    assert [(each["place"], json.loads(each["text"])) for each in first + second] == [
        (f"orders partition 1 offset {n}", sent[n]) for n in range(11, 0, -2)
    ]
    assert "bad 11" in first[0]["cause"]
    assert await pages(shop, "fragile") == [[]]


async def test_any_bytes_come_as_text_of_a_bounded_length(shop):
    values = [None, b"", b"\xff<", b"x" + "é".encode() * 5000]
    shop.engine.append(0, Records.of(Column.of(values)))
    (records,) = await pages(shop, "fragile")
    assert [(each["text"], each["whole"]) for each in reversed(records)] == [
        (None, True),
        ("", True),
        ("\\xff<", True),
        ("x" + "é" * 999, False),
    ]


async def test_a_record_comes_with_its_key_and_without_connects_schemas(shop):
    schema = {"type": "struct", "doc": "x" * 3000}
    key, value = ({"schema": schema, "payload": each} for each in ({"id": 7}, {"amount": "n/a"}))
    keys = [json.dumps(key).encode(), b"ann", None]
    values = [json.dumps(value | {"amount": "n/a"}).encode(), b'{"payload": 1', b"{"]
    shop.engine.append(0, Records.of(Column.of(values), Column.of(keys)))
    (records,) = await pages(shop, "spend")
    assert [(each["key"], each["text"]) for each in reversed(records)] == [
        ('{"id": 7}', '{"amount": "n/a"}'),
        ("ann", '{"payload": 1'),
        (None, "{"),
    ]


async def test_only_the_last_are_kept(shop):
    size = recent_rejects.MOST_KEPT + 7
    shop.engine.append(0, Records.of(Column.of([b"%d" % n for n in range(size)])))
    shop.engine.append(1, Records.of(Column.of([b"%d" % size])))
    texts = [each["text"] for page in await pages(shop, "spend", limit=100) for each in page]
    assert texts == [str(n) for n in range(size, 7, -1)]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("spend/rejected?limit=101", 400, "<= 100"),
        ("spend/rejected?after=x", 400, "after"),
        ("spend/rejected?top=1", 400, "top"),
        ("spent/rejected", 404, "spend"),
    ],
)
async def test_a_wrong_call_is_refused(shop, path, status, cause):
    async with shop.http.get(f"/tables/{path}") as response:
        assert response.status == status
        assert cause in (await response.json())["error"]


async def test_they_need_the_token(closed_shop):
    async with (
        closed_shop.open(token="s3"),
        closed_shop.http.get("/tables/spend/rejected") as response,
    ):
        assert response.status == 401


def test_the_place_of_a_files_record_is_its_line(tmp_path):
    lines = ['{"x": 1}', "", "{broken", '{"x": 2}', "", '{"x": "a"}', '{"x": 3}', "[1"]
    (file := tmp_path / "log.jsonl").write_text("\n".join(lines))
    server = Process("replay", file, "--agg", "sum(x)", "--serve", "--port", 0)
    try:
        url = server.says(r"Serving at (\S+) until")[1]
        records = http_get(f"{url}/tables/result/rejected")[1]["records"]
    finally:
        server.discard()
    found = [(each["place"], each["text"]) for each in records]
    assert found == [(f"{file}:{line}", lines[line - 1]) for line in (8, 6, 3)]
