"""Subscriptions over HTTP."""

import asyncio
import json
import socket

import pytest

from streamagg import AsyncClient, Client, StreamaggError, UnavailableError, UsageError
from streamagg.engine.reading import RowsSince
from streamagg.job.position import Position
from streamagg.web import events
from streamagg.web.server import pacing, routes, sending
from streamagg.web.server.pacing import Pacer


def totals(event):
    return {row["user"]: row["total"] for row in event}


async def until_free(shop):
    while "streamagg_subscribers 0" not in await (await shop.http.get("/metrics")).text():
        await asyncio.sleep(0.01)


async def test_the_stream_is_server_sent_events(shop, monkeypatch):
    monkeypatch.setattr(events, "HEARTBEAT", 0.05)
    shop.sell(ann=1, bo=2)
    async with shop.http.get("/tables/spend/changes") as response:
        assert response.content_type == "text/event-stream"
        while (event := await response.content.readuntil(b"\n\n")) == b":\n\n":
            pass
        first = json.loads(event.removeprefix(b"data: "))
        assert await response.content.readuntil(b"\n\n") == b":\n\n"
    assert (first["reset"], first["more"], first["position"]) == (True, False, "0:2,1:0")
    assert first["rows"] == [{"user": "ann", "total": 1}, {"user": "bo", "total": 2}]


async def test_the_list_of_tables_is_a_stream_too(shop):
    async with shop.http.get("/changes") as response:
        listings = events.decode(response.content)
        assert json.loads(await anext(listings))["tables"][0]["rows"] == 0
        shop.sell(1, ann=1, bo="many")
        spend, _ = json.loads(await anext(listings))["tables"]
    idle, busy = spend["partitions"]
    assert idle == {"partition": 0, "offset": 0, "lag": 0, "partial_bytes": None, "start": 0}
    assert busy["offset"] == 2 and busy["partial_bytes"] > 0
    assert spend["expressions"] == {"user": "user", "total": "sum(amount)"}
    assert [place for *place, _ in spend["rejects"]] == [[1, 1]]


async def test_a_view_is_sent_whole_when_it_differs(shop):
    shop.sell(ann=5, bo=3, cy=1)
    top = shop.client.changes("spend", top=2)
    assert totals(await anext(top)) == {"ann": 5, "bo": 3}
    shop.sell(cy=1)
    unchanged = await anext(top)
    assert (unchanged.reset, unchanged.rows, unchanged.position[0]) == (False, [], 4)
    shop.sell(cy=9)
    changed = await anext(top)
    assert changed.reset and list(totals(changed).items()) == [("cy", 11), ("ann", 5)]


async def test_the_plain_client_follows_a_key(shop):
    def follow():
        with Client(shop.url) as client:
            feed = client.changes("spend", "ann")
            assert next(feed).rows == []
            shop.sell(bo=1, ann=7)
            return totals(next(feed))

    assert await asyncio.to_thread(follow) == {"ann": 7}
    await until_free(shop)


async def test_the_client_reconnects_and_starts_afresh(closed_shop, caplog):
    shop = closed_shop
    shop.sell(ann=1)
    async with shop.open():
        feed = (client := AsyncClient(shop.url)).changes("spend")
        assert totals(await anext(feed)) == {"ann": 1}
    coming = asyncio.ensure_future(anext(feed))
    while "is one running there" not in caplog.text:
        await asyncio.sleep(0.01)
    shop.sell(bo=2)
    async with shop.open(port=shop.port):
        again = await coming
    await client.close()
    assert again.reset and totals(again) == {"ann": 1, "bo": 2}


async def test_a_wrong_call_or_an_absent_worker_fails_at_once(closed_shop):
    async with closed_shop.open() as shop:
        for arguments, options in (["spent"], {}), (["spend", 1, 2], {}), (["spend"], {"top": 0}):
            with pytest.raises(UsageError):
                await anext(shop.client.changes(*arguments, **options))
        with pytest.raises(TimeoutError):
            await anext(shop.client.changes("spend", at_least="0:1", timeout=0))
    async with AsyncClient(shop.url) as client:
        with pytest.raises(UnavailableError, match="is one running there"):
            await anext(client.changes("spend"))


async def test_a_result_that_raises_ends_the_stream_with_its_cause(shop):
    feed = shop.client.changes("fragile")
    await anext(feed)
    shop.sell(**{f"u{n}": 1 for n in range(13)})
    with pytest.raises(StreamaggError, match="ZeroDivisionError"):
        await anext(feed)


def stalled(shop):
    reader = socket.socket()
    reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    reader.connect(("127.0.0.1", shop.port))
    reader.sendall(b"GET /tables/spend/changes HTTP/1.0\r\nHost: localhost\r\n\r\n")
    return reader


WIDE = {f"{n:05}".ljust(2000, "."): 1 for n in range(4000)}  # more than the kernel will buffer


async def test_a_stalled_reader_holds_up_nobody_and_gets_coalesced_rows(shop):
    shop.sell(**WIDE)
    with stalled(shop) as reader:
        await asyncio.to_thread(reader.recv, 1000, socket.MSG_PEEK | socket.MSG_WAITALL)
        feed = shop.client.changes("spend")
        await anext(feed)
        for total in range(1, 21):
            shop.sell(ann=1)
            assert totals(await anext(feed)) == {"ann": total}
        with reader.makefile("rb") as lines:
            data = (json.loads(line[6:]) for line in lines if line.startswith(b"data: "))
            first, second = await asyncio.to_thread(lambda: [next(data), next(data)])
    assert len(first["rows"]) == len(WIDE)
    assert second["rows"] == [{"user": "ann", "total": 20}]


async def test_a_reader_that_stalls_for_good_is_dropped(shop, monkeypatch):
    monkeypatch.setattr(sending, "LONGEST_STALL", 0.05)
    shop.sell(**WIDE)
    with stalled(shop) as reader:
        await asyncio.to_thread(reader.recv, 1)
        await until_free(shop)


async def test_many_subscribers_share_one_reading(shop, monkeypatch):
    feeds = [shop.client.changes("spend") for _ in range(50)]
    await asyncio.gather(*map(anext, feeds))
    asked, read = [], shop.engine.reading
    monkeypatch.setattr(shop.engine, "reading", lambda *a: asked.append(a[2]) or read(*a))
    shop.sell(ann=1)
    assert [*map(totals, await asyncio.gather(*map(anext, feeds)))] == [{"ann": 1}] * 50
    assert sum(isinstance(wanted, RowsSince) for wanted in asked) == 3  # one for each shard


async def test_subscribers_and_queries_are_bounded(closed_shop, monkeypatch):
    monkeypatch.setattr(routes, "MOST_SUBSCRIBERS", 2)
    monkeypatch.setattr(routes, "MOST_QUERIES", 1)
    async with closed_shop.open() as shop:
        async with shop.http.get("/changes"), shop.http.get("/tables/spend/changes"):
            with pytest.raises(UnavailableError, match="limit of 2 subscribers"):
                await anext(shop.client.changes("spend"))
        await until_free(shop)

        waits = [asyncio.ensure_future(shop.client.table("spend", at_least="0:1")) for _ in "ab"]
        (refused,), (waiting,) = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        assert "limit of 1 queries at once" in str(refused.exception())
        shop.sell(ann=1)
        assert totals(await waiting) == {"ann": 1}


async def test_work_is_paid_for_with_rest_only_while_a_table_moves(monkeypatch):
    clock, rests, sleep = [100.0], [], asyncio.sleep
    monkeypatch.setattr(pacing, "_REST_FOR_COST", 9)
    monkeypatch.setattr(pacing, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    monkeypatch.setattr(asyncio, "sleep", lambda rest: rests.append(max(0, rest)) or sleep(0))
    share = Pacer()
    for offset in 5, 5, 6, 6:
        share.saw("t", Position({0: offset}))
        async with share.turn():
            clock[0] += 0.25
    assert rests == [0, 0, 0, 9 * 0.25]
