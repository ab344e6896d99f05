import contextlib

import aiohttp
import pytest
from oracles import append

from streamagg import AsyncClient, Fold, Topic
from streamagg.offline.local import LocalEngine
from streamagg.web.access import Access
from streamagg.web.client import connection
from streamagg.web.server import feeds, pacing
from streamagg.web.server.app import serving
from streamagg.web.server.source import LocalSource


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.delenv("STREAMAGG_TOKEN", raising=False)
    monkeypatch.setattr(feeds, "_BETWEEN_ROUNDS", 0.001)
    monkeypatch.setattr(feeds, "_BETWEEN_LISTINGS", 0.001)
    monkeypatch.setattr(pacing, "_REST_FOR_COST", 0)
    monkeypatch.setattr(connection, "_RECONNECT_EVERY", 0.01)


class Shop:
    """A served table `spend`, of three shards."""

    def __init__(self):
        topic = Topic("orders")
        topic.table("spend", by="user", select="total=sum(amount)")
        topic.table("fragile", select={"n": Fold(0, lambda n, _: n + 1, int.__add__, _fails_at_13)})
        self.engine = LocalEngine(topic, partitions=2, shards=3)

    def sell(self, partition=0, /, **amounts):
        append(self.engine, [{"user": u, "amount": a} for u, a in amounts.items()], partition)

    @contextlib.asynccontextmanager
    async def open(self, **access):
        async with (
            serving([LocalSource(self.engine)], Access(**access)) as self.url,
            AsyncClient(self.url) as self.client,
            aiohttp.ClientSession(self.url, connector=aiohttp.TCPConnector(limit=0)) as self.http,
        ):
            self.port = int(self.url.rpartition(":")[2])
            yield self


def _fails_at_13(count):
    return count if count != 13 else 1 / 0


@pytest.fixture
def closed_shop():
    return Shop()


@pytest.fixture
async def shop(closed_shop):
    async with closed_shop.open():
        yield closed_shop
