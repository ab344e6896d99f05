"""The dashboard's pictures, rows and connection."""

import csv
import random
import re

import pytest
from browsing import NOON, engine
from oracles import append
from playwright.sync_api import expect
from shop import sell, shop

from streamagg import Topic, Window
from streamagg.cli.serving import Server
from streamagg.columns.column import Column
from streamagg.formats.records import Records
from streamagg.offline.local import LocalEngine
from streamagg.web.access import Access


def every_kind():
    return engine(
        3,
        shape={"select": "hull(x, y)"},
        parts={"by": "_partition", "select": "hull(x, y)"},
        roads={"select": "msf(page, user, ms)"},
        minutes={
            "by": "page",
            "select": ["n=count()", "p99=quantile(ms, 0.99)"],
            "time": "at",
            "window": Window("1m", grace="1m"),
        },
        regions={"by": "page", "select": ["hull(x, y)", "diameter(x, y)"]},
        vote={"select": "majority(page)"},
        pages={"by": "page", "select": ["n=count()", "mean(ms)", "frequent(user, 3)"]},
        totals={"select": ["count()", "distinct(user)", "last(page)", "frequent(user, 4)"]},
    )


def visits(made):
    chance = random.Random(1)
    for partition in range(3):
        records = [
            {
                "at": NOON + 3 * n,
                "page": chance.choices(["/", "/docs", "/cart", "/about"], [11, 5, 3, 1])[0],
                "user": f"u{chance.randrange(9)}",
                "ms": round(chance.lognormvariate(4, 1)),
                "x": chance.gauss(2 * partition, 2),
                "y": chance.gauss(partition % 2, 1),
            }
            for n in range(600)
        ]
        append(made, [*records, {"page": "/", "ms": "slow"}], partition)


@pytest.mark.parametrize(
    ("site", "state"),
    [("desktop", "empty"), ("desktop", "live"), ("desktop", "dark"), ("phone", "live")],
    indirect=["site"],
)
def test_every_view_is_drawn_and_fits(site, state):
    made, page = every_kind(), site.page
    if state != "empty":
        visits(made)
    page.emulate_media(color_scheme="dark" if state == "dark" else "light")
    site.open(made)
    tabs = page.get_by_role("navigation").get_by_role("link")
    expect(tabs).to_have_count(9)
    for tab in tabs.all():
        tab.click()
        expect(page.get_by_role("heading", level=1)).to_have_text(name := tab.inner_text())
        site.looks_right(f"{state}-{name.lower()}")
        expect(page.get_by_role("alert")).to_have_count(0)
        blanks = page.locator(".empty").all_inner_texts()
        assert bool(blanks) == (state == "empty"), blanks
    assert all(url.startswith(site.url) for url in site.urls)


def test_no_card_is_left_alone_on_a_row(site):
    kinds = [{"select": "count()"}, {"select": "hull(x, y)"}, {"select": "count()", "window": "1m"}]
    for size in 2, 4, 5, 7:
        made = engine(**{f"t{n}": kinds[n * n % 5 % 3] for n in range(size)})
        with Server([made], Access()) as server:
            site.page.goto(server.url)
            expect(cards := site.page.locator(".card")).to_have_count(size)
            tops = [card.bounding_box()["y"] for card in cards.all()]
            site.page.goto("about:blank")
        assert min(map(tops.count, tops)) > 1


def test_a_hull_grows_over_each_keys_own_and_no_table_is_drawn_under_another(site):
    parts = {"by": "_partition", "select": "hull(x, y)"}
    made = engine(2, near={"select": "hull(x, y)", "where": "x < 3"}, parts=parts)
    append(made, [{"x": x, "y": y} for x, y in [(0, 0), (4, 0), (0, 4), (1, 1)]])
    site.open(made)
    corners = site.region("parts").locator("circle title")
    expect(corners).to_have_text(["0, 0", "4, 0", "0, 4"])
    append(made, [{"x": x, "y": y} for x, y in [(5, 5), (2, 2), (3, 1)]], 1)
    expect(corners).to_have_text(["0, 0", "4, 0", "5, 5", "0, 4"])
    expect(site.region("parts").locator("path.part")).to_have_count(2)
    expect(site.region("near").locator("circle title")).to_have_text(["0, 0", "2, 2", "0, 4"])
    expect(site.region("near").locator("path.part")).to_have_count(0)
    expect(site.region("near").locator(".conditions")).to_have_text("where x < 3")


def test_a_forest_is_drawn_with_its_weight_over_time(site):
    made = engine(roads={"select": "msf(u, v, w)"})
    append(made, [{"u": "a", "v": "b", "w": 5}, {"u": "b", "v": "c", "w": 7}])
    site.open(made)
    expect(site.fact("roads", "Weight")).to_have_text("12")
    append(made, [{"u": "a", "v": "c", "w": 1}])
    expect(site.page.get_by_role("img", name="from 12 to 6")).to_be_visible()
    edges = site.page.locator("g.edge title").all_text_contents()
    assert sorted(sorted(re.findall(r"\w", edge)) for edge in edges) == [[*"1ac"], [*"5ab"]]


def test_a_large_forest_has_its_true_size_and_says_how_little_is_drawn(site):
    made = engine(roads={"select": "msf(u, v, w)"})
    append(made, [{"u": n, "v": n // 2, "w": n % 97} for n in range(1, 50_000)])
    site.open(made)
    expect(site.region("roads").locator("footer")).to_contain_text("MB of state")
    drawn = site.region("roads").locator("g.node text")
    expect(drawn.first).to_be_visible()
    expect(site.region("roads")).to_contain_text(f"{drawn.count()} of 50,000 vertices")


def test_a_majority_shows_its_bounds_against_one_half(site):
    made = engine(vote={"select": "majority(v)"})
    append(made, [{"v": v} for v in "aaab"])
    site.open(made)
    expect(site.fact("vote", "Votes")).to_have_text("4")
    expect(site.region("vote").locator(".candidate > *")).to_have_text(["a", "Majority"])
    gauge, most, half = (
        site.page.locator(each).bounding_box() for each in (".bounds", "span.maybe", ".half")
    )
    assert most["width"] == pytest.approx(gauge["width"] * 3 / 4, abs=2)
    assert half["x"] == pytest.approx(gauge["x"] + gauge["width"] / 2, abs=3)


def test_bars_are_ranked_and_to_scale(site):
    site.open(made := shop(ann=10, bo=40))
    names = site.region("spend").locator("li .name")
    expect(names).to_have_text(["bo", "ann"])
    sell(made, 1, ann=70)
    expect(names).to_have_text(["ann", "bo"])
    longer, shorter = (bar.bounding_box() for bar in site.region("spend").locator(".bar").all())
    assert longer["width"] == pytest.approx(2 * shorter["width"], abs=2)


def test_windows_are_a_time_series_and_can_be_picked(site):
    window = Window("1m", grace="0s")
    made = engine(minutes={"by": "page", "select": "n=count()", "time": "at", "window": window})
    hits = [(0, "/"), (1, "/"), (2, "/cart"), (130, "/cart"), (5, "/late")]
    append(made, [{"at": NOON + seconds, "page": page} for seconds, page in hits])
    site.open(made, table="minutes")
    expect(site.page.get_by_role("img", name="n over 2 windows, 1 of them open")).to_be_visible()
    expect(site.fact("Left out", "Late")).to_have_text("1")
    heading = site.region("Rows").locator(".heading > :not(h2)")
    expect(heading).to_have_text(["in the window of 2026-03-29 12:02 UTC", "open"])
    site.shows_rows(["/cart"], ["1"])
    site.choose("Window", label="2026-03-29 12:00")
    expect(heading).to_have_text(["in the window of 2026-03-29 12:00 UTC", "final"])
    site.shows_rows(["/", "/cart"], ["2", "1"])
    site.choose("Window", "every")
    names = ["12:00final", "12:00final", "12:02open"]
    site.shows_rows([f"2026-03-29 {name}" for name in names], ["/", "/cart", "/cart"])


def test_overlapping_days_are_drawn_and_picked_across_a_change_of_the_clocks(site):
    window, select = Window("2d", every="1d", zone="Europe/Berlin"), ["end=max(time(at))", "max(x)"]
    made = engine(days={"by": "k", "select": select, "time": "at", "window": window})
    append(made, [{"at": NOON + 86_400 * day, "k": "a", "x": 5 + day} for day in range(-2, 3)])
    site.open(made, table="days")
    expect(site.page.get_by_role("img", name="max(x) over 5 windows")).to_be_visible()
    site.shows_rows(*site.columns("days", "k", "end", "max(x)", latest="true"))
    for day in "2026-03-28", "2026-03-29":
        site.choose("Window", label=day)
        rows = site.columns("days", "k", "end", "max(x)", since=day, until=f"{day}T12:00")
        site.shows_rows(*rows)
        expect(site.region("Picture").locator(".legend strong")).to_have_text(rows[2])


def test_the_strip_shows_positions_and_rejected_records(site):
    site.open(made := shop(ann=1, bo=2))
    expect(site.fact("Left out", "Rejected")).to_have_text("0")
    sell(made, 1, cy="plenty")
    cells = site.region("Partitions").locator("tbody td.amount")
    rate, size = re.compile("/s$"), re.compile(r"^[1-9]\d* B$")
    expect(cells).to_have_text(["2", "0", rate, size, "1", "0", rate, size])
    site.follow("See the rejected records")
    record = '{"user": "cy", "amount": "plenty"}'
    parts = site.region("Rejected records").locator("li > *")
    expect(parts).to_have_text([re.compile("plenty"), "events partition 1 offset 0", record])


def test_a_million_keys_are_paged_sorted_and_searched(site):
    made, size = shop(), 1_000_000
    amount = lambda n: n * 7919 % size  # noqa: E731
    messages = [b'{"user":"u%06d","amount":%d}' % (n, amount(n)) for n in range(size)]
    made.append(0, Records.of(Column.of(messages)))
    ranked = [f"u{n:06d}" for n in sorted(range(size), key=amount, reverse=True)[:50]]
    site.open(made, table="spend")
    site.shows_rows(ranked[:25])
    expect(site.region("Rows")).to_contain_text("1–25 of 1,000,000 rows")
    site.shoot("million")
    site.click("Next page")
    site.shows_rows(ranked[25:])
    site.click("user")
    site.shows_rows([f"u{n:06d}" for n in range(25)])
    site.click("Next page")
    site.shows_rows([f"u{n:06d}" for n in range(25, 50)])
    site.page.get_by_label("Search keys").fill("U98765")
    site.shows_rows([f"u98765{n}" for n in range(10)])
    site.page.get_by_label("Search keys").fill("nobody")
    expect(site.region("Rows")).to_contain_text("No key here holds “nobody”")


def test_keys_stay_text_and_integers_stay_exact(site):
    keys = ["<script>alert(1)</script>", "=cmd()", "<img src=x onerror=alert(1)>", "1"]
    made = shop(**{key: 2**64 + 9 - n for n, key in enumerate(keys)})
    append(made, [{"user": 1, "amount": 0}])
    site.open(made, table="spend")
    site.shows_rows([*keys[:3], '"1"', "1"], [*(f"{2**64 + 9 - n:,}" for n in range(4)), "0"])
    assert site.page.locator("main script, main img").count() == 0
    with site.download("CSV").open(encoding="utf-8-sig") as file:
        assert {"user": "'=cmd()", "total": str(2**64 + 8)} in csv.DictReader(file)


def test_a_float_is_never_rounded_to_a_whole_number(site):
    amounts = {"a": 1234.001, "b": 12.3456, "c": 2.0000000000000004, "d": 1.0, "e": 0.99999}
    site.open(shop(**amounts), table="spend")
    site.shows_rows([*amounts], ["1,234.001", "12.35", "≈2", "1", "0.99999"])


def test_bars_have_one_scale_on_every_page(site):
    site.open(shop(**{f"u{n:02}": 100 - 2 * n for n in range(60)}), table="spend")
    bars = site.region("Rows").locator(".bar")
    for sort in "total", "user":
        site.visit(f"spend?sort={sort}&ascending={str(sort == 'user').lower()}")
        site.shows_rows([f"u{n:02}" for n in range(25)])
        unit = bars.first.bounding_box()["width"] / 100
        site.click("Next page")
        site.shows_rows([f"u{n:02}" for n in range(25, 50)])
        assert bars.first.bounding_box()["width"] == pytest.approx(50 * unit, rel=0.1)


@pytest.mark.parametrize("site", ["phone"], indirect=True)
def test_on_a_phone_all_can_be_read_and_told_apart(site):
    prefix, columns = "https://shop.example.com/" + "catalogue/" * 30, [*"abcdef"]
    tables = {f"table_number_{n}": {"select": "count()"} for n in range(6)}
    select = [f"{column}=sum(x) * {10**n}" for n, column in enumerate(columns)]
    made = engine(**tables, pages={"by": "url", "select": select})
    append(made, [{"url": f"{prefix}{n}{'/detail' * 30}", "x": 48.12345 + n} for n in range(3)])
    site.open(made)
    expect(names := site.region("pages").locator(".name")).to_have_count(3)
    assert len({*names.all_inner_texts()}) == 3
    site.region("pages").get_by_text("48.12", exact=True).tap()
    expect(site.page.locator(".tip")).to_have_text("48.12345")
    site.visit("pages")
    expect(keys := site.region("Rows").locator("td.key")).to_have_count(3)
    assert len({*keys.all_inner_texts()}) == 3
    expect(site.page.locator("nav [aria-current]")).to_be_in_viewport(ratio=1)
    site.looks_right("long-keys")


def test_long_decimals_stay_exact(site):
    topic, prices = Topic("t"), ["1234567890123456.79", "1234567890123456.78"]
    topic.table("t", by="price=decimal(x, 2)", select="total=sum(decimal(x, 2))")
    append(made := LocalEngine(topic), [{"x": price} for price in prices])
    site.open(made, table="t")
    site.shows_rows(prices, [f"1,234,567,890,123,456.{cents}" for cents in (79, 78)])


def test_it_works_by_keyboard_and_keeps_the_focus_while_rows_change(site):
    site.open(made := shop(ann=1, bo=2))
    keyboard = site.page.keyboard
    expect(site.region("spend")).to_be_visible()
    for key in "Tab", "Tab", "Tab", "Enter":
        keyboard.press(key)
    expect(site.page.get_by_role("heading", name="spend")).to_be_focused()
    keyboard.type("/a")
    sell(made, dan=3)
    site.shows_rows(["dan", "ann"])
    keyboard.type("nn")
    site.shows_rows(["ann"])


def test_the_theme_is_switched_and_remembered(site):
    site.open(shop())
    background = "getComputedStyle(document.documentElement).backgroundColor"
    light = site.page.evaluate(background)
    site.click("Switch to the dark theme")
    site.page.reload()
    expect(site.page.get_by_label("Switch to the light theme")).to_be_visible()
    assert site.page.evaluate(background) != light
