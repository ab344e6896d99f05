"""A real Prometheus scrapes tables, with the manual's configuration."""

import asyncio
import contextlib
import shutil
import subprocess

import aiohttp
import pytest
from broker import free_port
from manual import ROOT, blocks
from oracles import append
from query_cases import engine_of

from streamagg import AsyncClient, Topic
from streamagg.web.access import Access
from streamagg.web.server.app import serving
from streamagg.web.server.source import LocalSource

PAGE = ROOT / "docs/guides/exporting.md"
TEXTS = ["", "ann", 'a"b', "a\\nb", "a\nb", "a\\", "\r\t", "a\0b", "é😀", '"} 1\nup{a="']
KEYS = [(text, {"geo_city": text} if text else {}) for text in TEXTS]
for key, text in (None, "null"), (True, "true"), (1, "1"), (2.5, "2.5"), (2**70, str(2**70)):
    KEYS += (key, {"geo_city": text}), (text, {"geo_city": text, "geo_city_type": "text"})


@pytest.fixture
def prometheus(tmp_path):
    """Starts one that scrapes a table at a URL, and gives its own URL."""
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        pytest.skip("prometheus and promtool are not both on the path")

    def start(url, *changes):
        (config,) = blocks(PAGE, "yaml")
        for old, new in ("127.0.0.1:6066", url.removeprefix("http://")), ("15s", "1s"), *changes:
            assert old in config
            config = config.replace(old, new)
        (tmp_path / "prometheus.yml").write_text(config)
        (tmp_path / "token").write_text("s3\n")
        address = f"127.0.0.1:{free_port()}"
        flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data"
        command = ["prometheus", *flags, f"--web.listen-address={address}"]
        process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path))
        stack.callback(process.kill)
        return f"http://{address}"

    with contextlib.ExitStack() as stack:
        yield start


def served(engine):
    return serving([LocalSource(engine)], Access(token="s3"))


async def until_it_has(expected, url, metric):
    """Pairs of labels and a value."""
    found = None
    async with aiohttp.ClientSession(url, raise_for_status=True) as http:
        for _ in range(600):
            with contextlib.suppress(aiohttp.ClientError):  # it is starting
                response = await http.get("/api/v1/query", params={"query": metric})
                found = [*map(_sample, (await response.json())["data"]["result"])]
                if len(found) == len(expected) and all(each in found for each in expected):
                    return
            await asyncio.sleep(0.1)
    pytest.fail(f"{metric} is {found}, not {expected}")


def _sample(result):
    labels = {k: v for k, v in result["metric"].items() if k not in ("__name__", "job", "instance")}
    return labels, float(result["value"][1])


async def lint(engine, table):
    bearing = {"Authorization": "Bearer s3"}
    async with served(engine) as url, aiohttp.ClientSession(headers=bearing) as http:
        text = await (await http.get(f"{url}/tables/{table}/metrics")).read()
    done = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode()


def with_odd_keys():
    topic = Topic("orders")
    topic.table("5xx-errors", by="geo.city", select=["sum(x)", "none=count(where=s == 'a\\n\"')"])
    return engine_of(topic, [{"geo": {"city": k}, "x": x} for x, (k, _) in enumerate(KEYS)], 3)


async def test_it_follows_a_rollup_as_rows_change_and_go(prometheus):
    topic = Topic("orders")
    topic.table("spend", by=["region", "user"], select=["spent=sum(x)", "users=distinct(user)"])
    log = [{"region": f"r{n % 1500}", "user": n % 7, "x": n / 8 + 1} for n in range(4000)]
    engine = engine_of(topic, log, 3)
    async with served(engine) as url:
        server = prometheus(url, ("[region]", '[region]\n      filter: ["spent > 0"]'))
        for size in 1500, 1499:
            async with AsyncClient(url, token="s3") as client:
                rows = await client.table("spend", rollup="region", filter="spent > 0")
            assert len(rows) == size
            for column in "spent", "users":
                expected = [({"region": row["region"]}, row[column]) for row in rows]
                await until_it_has(expected, server, f"spend_{column}")
            append(engine, [log[0] | {"x": -1e6}, log[1] | {"user": "new"}])


async def test_every_key_is_a_series_of_its_own_and_text_stays_text(prometheus):
    async with served(with_odd_keys()) as url:
        server = prometheus(url, ("/spend/", "/5xx-errors/"), ("[region]", "[geo.city]"))
        expected = [(labels, x) for x, (_, labels) in enumerate(KEYS)]
        await until_it_has(expected, server, "_5xx_errors_sum_x")


async def test_promtool_accepts_the_output(prometheus):
    assert await lint(with_odd_keys(), "5xx-errors") == (0, "")


async def test_promtool_dislikes_the_names_that_the_manual_says(prometheus):
    names = ["total", "count", "sum", "bucket", "page_counter", "latency_ms", "wait_minutes"]
    topic, good = Topic("orders"), ["spent", "requests", "pages", "latency_seconds"]
    topic.table("bad", select=dict.fromkeys(names, "count()"))
    topic.table("keys", by=["userId", "le", "quantile"], select="n=count()")
    topic.table("good", by="user_id", select=dict.fromkeys(good, "count()"))
    engine = engine_of(topic, [{"user_id": 1}])
    _, complaints = await lint(engine, "bad")
    assert {line.split()[0] for line in complaints.splitlines()} == {f"bad_{n}" for n in names}
    assert len((await lint(engine, "keys"))[1].splitlines()) == 3
    assert await lint(engine, "good") == (0, "")
