"""A client shows each worker how far its answers have come."""

import pytest

from streamagg import AsyncClient, UnavailableError
from streamagg.web import seen


def rewind(shop, monkeypatch):
    """As if the URL led to a worker that has merged nothing, and has answered nobody."""
    real = shop.engine.reading

    def reading(*arguments):
        found = yield from real(*arguments)
        found.progress = 0
        return found

    monkeypatch.setattr(shop.engine, "reading", reading)


async def test_a_worker_that_is_behind_a_clients_last_answer_refuses_it(closed_shop, monkeypatch):
    closed_shop.sell(ann=1, bob=2, cy=3)
    async with closed_shop.open() as shop:
        client = AsyncClient(shop.url)
        assert len((await client.table("spend")).rows) == 3
    rewind(closed_shop, monkeypatch)
    async with client, closed_shop.open(port=shop.port):
        assert len((await shop.client.table("spend")).rows) == 3
        with pytest.raises(UnavailableError, match="behind an earlier answer"):
            await client.table("spend", timeout=0.1)


@pytest.mark.parametrize(("header", "status"), [('{"ff":{"0":999999999999}}', 200), ("far", 400)])
async def test_another_jobs_header_is_ignored_and_a_broken_one_refused(shop, header, status):
    answer = await shop.http.get("/tables/spend", headers={seen.HEADER: header})
    assert answer.status == status
