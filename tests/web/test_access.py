"""The server is closed by default."""

import re

import aiohttp
import pytest
from broker import free_port
from click.testing import CliRunner

from streamagg import AsyncClient, StreamaggError, UsageError
from streamagg.cli import main
from streamagg.errors import UnavailableError
from streamagg.web.access import Access
from streamagg.web.server.catalogue import Catalogue
from streamagg.web.server.routes import Routes
from streamagg.web.server.source import LocalSource

ROUTES = [
    (route.method, re.sub(r"{type:(\w+).*}", r"\1", route.path.replace("{name}", "spend")))
    for route in Routes(Catalogue([], None)).guarded()
]


@pytest.mark.parametrize(("method", "path"), ROUTES)
async def test_every_route_with_data_needs_the_token(closed_shop, method, path):
    async with closed_shop.open(token="s3cret") as shop:
        for given in "", "Bearer", "Bearer s3cre", "Bearer s3cret2", "Basic s3cret", "Bearer é":
            async with shop.http.request(method, path, headers={"Authorization": given}) as answer:
                assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
                assert "s3cret" not in await answer.text()
        right = {"Authorization": "bearer s3cret"}
        async with shop.http.request(method, path, headers=right) as answer:
            assert answer.status == (400 if method == "POST" else 200)


async def test_the_probes_and_the_page_need_none_and_tell_nothing(closed_shop, monkeypatch):
    async def starting(source):
        raise UnavailableError("waiting for topic 'orders'")

    async with closed_shop.open(token="s3cret") as shop:
        with monkeypatch.context() as at_first:
            at_first.setattr(LocalSource, "job", starting)
            for headers in {}, {"Authorization": "Bearer s3cret"}:
                answer = await shop.http.get("/readyz", headers=headers)
                assert (answer.status, "orders" in await answer.text()) == (503, bool(headers))
        for path in "/", "/healthz", "/readyz":
            assert (await shop.http.get(path)).status == 200


async def test_the_client_sends_its_token_or_the_variables(closed_shop, monkeypatch):
    async with closed_shop.open(token="s3cret") as shop:
        with pytest.raises(StreamaggError, match=r"token is missing.*STREAMAGG_TOKEN"):
            await shop.client.tables()
        monkeypatch.setenv("STREAMAGG_TOKEN", "s3cret\n")
        async with AsyncClient(shop.url) as right, AsyncClient(shop.url, token="other") as wrong:
            assert await right.tables()
            with pytest.raises(StreamaggError, match="token is wrong"):
                await anext(wrong.changes("spend"))
    with pytest.raises(UsageError, match="no spaces"):
        AsyncClient(token="a\r\nX-Other: b")


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:6066", 200),
        ("LOCALHOST", 200),
        ("127.0.0.1:1", 200),
        ("[::1]:6066", 200),
        ("tables.example:443", 200),
        ("other.example", 403),
        ("localhost.other.example:6066", 403),
        ("127.0.0.1.other.example", 403),
        ("other.example@localhost", 403),
    ],
)
async def test_on_loopback_only_its_own_names_are_answered(closed_shop, host, status):
    port = free_port()
    async with closed_shop.open(port=port, advertised=f"https://tables.example:{port}"):
        for path in "/", "/tables":
            url = f"http://127.0.0.1:{port}{path}"
            async with aiohttp.request("GET", url, headers={"Host": host}) as answer:
                assert answer.status == status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "worker.example"])
def test_beyond_loopback_needs_a_token_or_a_waiver(host):
    with pytest.raises(UsageError, match=r"STREAMAGG_TOKEN.*--allow-anonymous"):
        Access(host)
    assert Access(host, waived=True).is_open
    assert not Access(host, token="s3cret").is_open


@pytest.mark.parametrize(
    "command", ["worker --topic t --agg count()", "demo", "replay - --agg count() --serve"]
)
def test_each_command_refuses_before_it_listens(command):
    result = CliRunner().invoke(main, [*command.split(), "--host", "192.0.2.1"], input="")
    assert result.exit_code == 2 and "--allow-anonymous" in result.stderr


async def test_only_the_dashboards_own_files_are_served(shop):
    for path in "/static/..%2Fserver.py", "/static/server.py", "/static/none.js":
        assert (await shop.http.get(path)).status == 404
    assert "default-src 'self'" in (await shop.http.get("/")).headers["Content-Security-Policy"]
