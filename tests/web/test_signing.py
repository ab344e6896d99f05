"""The token stays with those who have it, and HTTPS."""

import asyncio
import contextlib
import ssl
import time

import certificates
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from manual import typed
from yarl import URL

from streamagg import AsyncClient, Position, UnavailableError, UsageError
from streamagg.web import signing
from streamagg.web.access import Access
from streamagg.web.server.peers import HttpPeers
from streamagg.web.tls import client_context, server_context
from streamagg.worker.interfaces import ShardRequest

TOKEN = "s3cret"


@pytest.fixture
async def shop(closed_shop):
    closed_shop.sell(ann=1)
    async with closed_shop.open(token=TOKEN):
        yield closed_shop


@pytest.fixture
async def stranger():
    """Starts a server with no token, which answers as it is told to. It must never see one."""
    seen = []

    async def start(answer):
        async def handle(request):
            seen.append((request.raw_path, dict(request.headers), await request.read()))
            return await answer(request)

        (app := web.Application()).router.add_route("*", "/{path:.*}", handle)
        server = await stack.enter_async_context(TestServer(app, host="127.0.0.1"))
        return str(server.make_url(""))

    start.seen = seen
    async with contextlib.AsyncExitStack() as stack:
        yield start
    assert TOKEN not in repr(seen)


def forwarding(shop, prefix="", statuses=None):
    """As a proxy does, which spells the query in its own way, and has a Host of its own."""

    async def forward(request):
        path = request.rel_url.raw_path.removeprefix(prefix)
        query = request.rel_url.raw_query_string.replace("+", "%20")
        headers = {name: request.headers[name] for name in ("Authorization", "Accept")}
        url, body = URL(f"{path}?{query}", encoded=True), await request.read()
        async with shop.http.request(request.method, url, headers=headers, data=body) as answer:
            if statuses is not None:
                statuses.append(answer.status)
            body = await answer.read()
            return web.Response(body=body, status=answer.status, headers=answer.headers)

    return forward


def answering(status, body, **headers):
    async def answer(request):
        return web.json_response(body, status=status, headers=headers)

    return answer


async def ask_as_peer(shop, url, **access):
    job = shop.engine.job
    asked = ShardRequest(job.topic.name, job.id_of("spend"), 0, "spend", "counts", Position(), 0)
    async with contextlib.aclosing(HttpPeers(Access(**{"token": TOKEN, **access}))) as peers:
        return await peers.ask(url, asked)


async def test_a_peers_request_is_answered_only_where_it_was_meant_to_go(shop, stranger):
    assert (await ask_as_peer(shop, shop.url)).position == Position("0:1,1:0")
    with pytest.raises(UnavailableError, match="meant for another worker"):
        await ask_as_peer(shop, await stranger(forwarding(shop, statuses=(statuses := []))))
    assert statuses == [401]
    ((_, headers, _),) = stranger.seen
    for path in "/tables", "/tables/spend", "/snapshots/spend":
        signed = {"Authorization": headers["Authorization"]}
        assert (await shop.http.get(path, headers=signed)).status == 401
    with pytest.raises(UnavailableError, match="give all workers the same"):
        await ask_as_peer(shop, shop.url, token="other")


async def test_a_peer_that_lacks_the_token_is_not_believed(closed_shop):
    async with closed_shop.open() as shop:
        assert await ask_as_peer(shop, shop.url, token=None)
        with pytest.raises(UnavailableError, match="did not prove that it knows the token"):
            await ask_as_peer(shop, shop.url)


@pytest.mark.parametrize("url", ["http://a:b@127.0.0.1:1", "ftp://127.0.0.1:1", "", "http://["])
async def test_a_peers_malformed_url_is_a_clear_error(shop, url):
    with pytest.raises(UnavailableError, match="a member of the group cannot be asked"):
        await ask_as_peer(shop, url)


async def test_a_client_moves_past_strangers_and_follows_no_redirect(shop, stranger):
    elsewhere = await stranger(answering(200, {}))
    redirecting = await stranger(answering(307, "", Location=elsewhere))
    earlier = await stranger(answering(401, {"error": "the token is missing. Give the server's"}))
    async with AsyncClient([redirecting, earlier, shop.url], token=TOKEN) as client:
        assert len(await client.table("spend")) == 1
    assert len(stranger.seen) == 2
    async with AsyncClient(earlier, token=TOKEN) as client:
        with pytest.raises(UnavailableError, match="earlier release"):
            await anext(client.changes("spend"))


async def test_a_clients_signature_passes_a_proxy_and_is_for_one_query_for_a_while(
    shop, stranger, monkeypatch
):
    shop.sell(**{(key := "a b+é/%2F&"): 5})
    proxy = await stranger(forwarding(shop, "/prefix"))
    async with AsyncClient(f"{proxy}/prefix", token=TOKEN) as client:
        assert (await client.table("spend", key)).row["total"] == 5
        with pytest.raises(UsageError, match="there is no table"):
            await client.table("a b/é")
    path, headers, _ = stranger.seen[0]
    path, signed = path.removeprefix("/prefix"), {"Authorization": headers["Authorization"]}

    async def status(path):
        return (await shop.http.get(URL(path, encoded=True), headers=signed)).status

    assert await status(path) == 200
    for other in "/tables/spend", path + "&key=ann", path.replace("spend", "fragile"), "/metrics":
        assert await status(other) == 401
    now = time.time()
    for skew in -310, 310:
        monkeypatch.setattr(time, "time", lambda skew=skew: now + skew)
        answer = await shop.http.get(URL(path, encoded=True), headers=signed)
        assert answer.status == 401 and "Set both clocks right" in await answer.text()


@pytest.mark.parametrize("given", ["", ".", "1.", "é", "9" * 500 + ".a"])
async def test_a_malformed_signature_is_refused(shop, given):
    headers = {"Authorization": f"{signing.SCHEME} {given}"}
    assert (await shop.http.get("/tables", headers=headers)).status == 401


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    certificates.write_all(folder := tmp_path_factory.mktemp("certificates"))
    return folder


async def test_https_is_served_to_those_who_trust_its_authority(closed_shop, files, monkeypatch):
    tls, ca = server_context(files / "broker.crt", files / "broker.key"), files / "ca.pem"
    closed_shop.sell(ann=1)
    async with closed_shop.open(token=TOKEN, tls=tls) as shop:
        assert shop.url.startswith("https://127.0.0.1:")
        assert await ask_as_peer(shop, shop.url, trust=client_context(ca))
        with pytest.raises(UnavailableError, match=r"certificate .* is refused.*--tls-ca"):
            await ask_as_peer(shop, shop.url)
        for url, trusted, cause in [
            (shop.url, files / "other-ca.pem", "is refused: unable to get local issuer"),
            (shop.url.replace("127.0.0.1", "localhost"), ca, "is refused: Hostname mismatch"),
            (shop.url.replace("https", "http"), ca, "If it serves HTTPS"),
        ]:
            async with AsyncClient(url, token=TOKEN, tls_ca=trusted) as client:
                with pytest.raises(UnavailableError, match=cause):
                    await client.tables()
        bearing = {"Authorization": f"Bearer {TOKEN}"}
        trust = ssl.create_default_context(cafile=ca)
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        assert (await shop.http.get("/tables", headers=bearing, ssl=trust)).status == 200

        flags = "--url", shop.url, "--token", TOKEN
        for command in ["query", "spend"], ["sql", "from spend"], ["status"]:
            assert (await asyncio.to_thread(typed, *command, *flags)).exit_code == 1
            assert (await asyncio.to_thread(typed, *command, *flags, "--tls-ca", ca)).exit_code == 0
        monkeypatch.setenv("STREAMAGG_TLS_CA", str(files / "broker.crt"))
        assert "ann" in (await asyncio.to_thread(typed, "query", "spend", *flags)).stdout


async def test_https_to_a_plain_port_says_so(shop):
    async with AsyncClient(shop.url.replace("http", "https")) as client:
        with pytest.raises(UnavailableError, match="Is its URL http"):
            await client.tables()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--tls-cert broker.crt", "go together"),
        ("--tls-cert broker.crt --tls-key client.key", "not a certificate and its key"),
        ("--tls-cert client.crt --tls-key locked.key", "is encrypted"),
        ("--tls-cert none --tls-key broker.key", "No such file"),
        ("--tls-ca broker.key", "holds no certificate"),
    ],
)
def test_a_worker_refuses_unfit_files(files, flags, complaint):
    with contextlib.chdir(files):
        done = typed("worker", "--topic", "t", "--agg", "count()", *flags.split())
    assert done.exit_code == 2 and complaint in done.stderr
