"""The dashboard in headless Chromium. `SCREENSHOTS=FOLDER` keeps a picture of each view."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import urlencode

import pytest
from harness import http_get
from playwright.sync_api import expect, sync_playwright

from streamagg import Topic
from streamagg.cli.serving import Server
from streamagg.offline.local import LocalEngine
from streamagg.web.access import Access

NOON = 1_774_785_600  # 2026-03-29T12:00:00Z
SIZES = {
    "desktop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 360, "height": 720}, "has_touch": True, "is_mobile": True},
}
both_sizes = pytest.mark.parametrize("site", SIZES, indirect=True)

# Whatever sticks out of the screen, or is cut by a box, and is not in one that is meant to scroll.
_CUT = """() => [...document.querySelectorAll("main :is(.amount, .name, dd, strong, code, td)")]
    .filter((each) => !each.closest("thead") && each.checkVisibility())
    .filter((each) => each.getBoundingClientRect().right > document.documentElement.clientWidth
        || each.clientWidth && each.scrollWidth > each.clientWidth + 1)
    .map((each) => each.textContent)"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the path")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


class Site:
    """A tab, and the server that it looks at."""

    def __init__(self, page, size):
        self.page, self.size, self.server, self.errors, self.urls = page, size, None, [], []
        self.held = []
        page.on("console", lambda message: self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda request: self.urls.append(request.url))

    def open(self, *engines, table=None, **access):
        self.server = Server(engines, Access(**access))
        self.url = self.server.url
        self.visit(table)

    def visit(self, table=None):
        """`table` may have a view after it."""
        self.page.goto(self.url + (f"/#/tables/{table}" if table else "/#/"))

    def api(self, table, **query):
        query = [(k, each) for k, v in query.items() for each in (v if type(v) is list else [v])]
        url = f"{self.url}/tables/{table}?{urlencode(query)}"
        status, answer = http_get(url)
        assert status == 200, answer
        return answer["rows"]

    def columns(self, table, *columns, **query):
        """Each of these columns of the API's rows, as the page should spell it."""
        rows = self.api(table, **query)
        return [[spelt(row[column]) for row in rows] for column in columns]

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def shows_rows(self, *columns):
        for number, texts in enumerate(columns, 2):
            expect(self.region("Rows").locator(f"tbody td:nth-child({number})")).to_have_text(texts)

    def fact(self, region, name):
        pairs = self.region(region).locator("dl > div")
        return pairs.filter(has=self.page.get_by_text(name, exact=True)).locator("dd")

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def follow(self, name):
        self.page.locator("main").get_by_role("link", name=name, exact=True).first.click()

    def choose(self, name, *value, **option):
        self.page.get_by_label(name, exact=True).select_option(*value, **option)

    def filter(self, text):
        self.page.get_by_label("Add a filter").fill(text)
        self.page.keyboard.press("Enter")

    def download(self, label):
        with self.page.expect_download() as download:
            self.page.get_by_label(f"Download {label}").click()
        return Path(download.value.path())

    def hold(self, pattern, **options):
        """These requests get no answer, unless the test takes them out of `held`."""
        self.page.route(pattern, lambda route: self.held.append(route), **options)

    def forgive(self, pattern):
        """The browser itself logs each request that fails."""
        self.errors[:] = [error for error in self.errors if not re.search(pattern, error)]

    def settle(self):
        expect(self.page.locator("[aria-busy=true]")).to_have_count(0)

    def looks_right(self, name):
        """It has loaded, and all of it is on the screen."""
        self.settle()
        assert not re.search(r"NaN|undefined|\[object", self.page.locator("main").inner_html())
        width = self.page.viewport_size["width"]
        assert self.page.evaluate("document.documentElement.scrollWidth") <= width
        assert self.page.evaluate(_CUT) == []
        self.shoot(f"{name}-{self.size}")

    def shoot(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            self.page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


@pytest.fixture
def site(browser, caplog, request):
    size = getattr(request, "param", "desktop")
    with browser.new_context(reduced_motion="reduce", **SIZES[size]) as context:
        yield (site := Site(context.new_page(), size))
        site.page.close()
        for route in site.held:  # or Playwright's task for it is destroyed in some later test
            route.abort()
    if site.server:
        site.server.close()
    assert site.errors == []
    assert caplog.get_records("call") + caplog.get_records("teardown") == []


def engine(partitions=1, shards=1, **tables):
    topic = Topic("events")
    for name, definition in tables.items():
        topic.table(name, **definition)
    return LocalEngine(topic, partitions, shards)


def spelt(value):
    """Four digits of a small float, and two decimals of any other."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and abs(value) < 10:
        return f"{value:.4g}"
    return f"{value:,.2f}".rstrip("0").rstrip(".")


def shows_list(place, names, values):
    """Of ranked bars, a timeline or a legend."""
    expect(place.locator("li .name")).to_have_text(names)
    expect(place.locator("li :is(.amount, strong)")).to_have_text(values)
