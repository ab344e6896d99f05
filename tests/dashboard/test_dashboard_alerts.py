"""Computed columns, `having` and trailing spans on the dashboard, held to the API's answers."""

import re

import pyarrow as pa
import pytest
from browsing import NOON, both_sizes, engine, shows_list
from oracles import append
from playwright.sync_api import expect

from streamagg import Trailing, Window

RATE = "rate=round(count(where=bad) / count(), 3)"
RECENT = {"by": "route", "time": "at", "trailing": Trailing("5m", every="10s")}
ALERT = {**RECENT, "select": [RATE, "n=count()"], "having": "rate > 0.2"}
MINUTES = {"by": "route", "time": "at", "window": Window("1m", grace="0s")}


def hit(made, seconds, **routes):
    """Each route has so many bad records, of so many in all."""
    records = [
        {"at": NOON + seconds, "route": route, "bad": n < bad}
        for route, (bad, total) in routes.items()
        for n in range(total)
    ]
    append(made, records)


@both_sizes
@pytest.mark.parametrize("view", ["card", "page"])
def test_an_alert_fires_and_clears(site, view):
    def agrees(*routes):
        names, rates = site.columns("errors", "route", "rate", top=8, sort="rate")
        assert names == [*routes]
        if view == "card":
            shows_list(main, names, rates)
        else:
            site.shows_rows(names, rates)
        expect(main.get_by_text("Nothing passes")).to_have_count(0 if routes else 1)
        expect(main.locator(".tag")).to_have_text(f"{len(routes) or 'not'} firing")

    hit(made := engine(1, 2, errors=ALERT), 0, home=(0, 9), cart=(0, 1), pay=(0, 1))
    site.open(made, table="errors" if view == "page" else None)
    main = site.page.locator("main")
    expect(main.locator(".conditions > *")).to_have_text(["the last 5m", "having rate > 0.2"])
    agrees()
    hit(made, 60, cart=(2, 2), pay=(1, 1))
    agrees("cart", "pay")
    if view == "card":
        expect(main.locator("footer span").first).to_have_text("3 rows tested")
    else:
        expect(main.locator(".masthead dl > div").first).to_have_text("Rows tested3")
        expect(main.locator(".pager")).to_have_text("1–2 of 2 rows")
    hit(made, 70, cart=(0, 20))
    agrees("pay")
    expect(main.locator(".removed li")).to_have_text([re.compile(r"^cart cleared at \d\d:")])
    site.looks_right(f"alert-{view}")
    hit(made, 400, home=(0, 1))
    agrees()


@pytest.mark.parametrize(
    ("having", "drawn"), [("n > 0 and rate > 0.2", "rate"), ("n > 0 and route != 'rate'", "n")]
)
def test_an_alerts_card_draws_the_column_that_is_tested(site, having, drawn):
    select = ["latest=max(at) - 1", "n=count()", RATE]
    hit(
        made := engine(errors={**RECENT, "select": select, "having": having}), 0, a=(4, 8), b=(2, 2)
    )
    site.open(made)
    shows_list(site.region("errors"), *site.columns("errors", "route", drawn, top=8, sort=drawn))


def test_an_alert_needs_no_span_and_its_prices_line_up(site):
    made = engine(debts={"by": "k", "select": "owed=sum(decimal(x, 2))", "having": "owed > 1"})
    owed = {"a": "1234567890123456789.10", "b": "999.90", "c": "5.00", "d": "0.25"}
    append(made, [{"k": k, "x": x} for k, x in owed.items()])
    site.open(made, table="debts")
    site.shows_rows(["a", "b", "c"], ["1,234,567,890,123,456,789.10", "999.90", "5.00"])
    expect(site.page.locator("main .tag")).to_have_text("3 firing")


def test_a_last_page_that_empties_gives_way_to_the_one_before(site):
    made = engine(errors=ALERT)
    hit(made, 0, home=(0, 1), **{f"r{n:02}": (1, 1) for n in range(26)})
    site.open(made, table="errors")
    expect(site.page.locator(".pager")).to_have_text("1–25, and more")
    site.click("route")
    expect(site.page.locator("th[aria-sort]")).to_have_text("route")
    site.click("Next page")
    site.shows_rows(["r25"])
    hit(made, 1, r25=(0, 9))
    site.shows_rows(*site.columns("errors", "route"))
    expect(site.page.locator(".pager")).to_have_text("1–25 of 25 rows")


def test_a_trailing_table_is_read_again_though_its_summary_is_the_same(site):
    hit(made := engine(recent={**RECENT, "select": "n=count()"}), 0, home=(0, 1))
    site.open(made, table="recent")
    site.shows_rows(["home"])
    for _ in range(2):
        site.page.wait_for_event("request", lambda sent: "/recent?" in sent.url, timeout=15_000)


def test_a_ratio_in_a_plain_table_is_shown_and_downloaded_as_answered(site):
    select = [RATE, "n=count()", "good=count() - count(where=bad)"]
    made = engine(1, 2, routes={"by": "route", "select": select})
    hit(made, 0, home=(1, 8), cart=(2, 3), pay=(0, 2))
    site.open(made)
    ranked = site.columns("routes", "route", "rate", "n", "good", top=8, sort="rate")
    shows_list(site.region("routes"), *ranked[:2])
    site.follow("routes")
    site.shows_rows(*ranked)
    expect(site.page.locator(".masthead")).to_contain_text("good=count() - count(where=bad)")
    saved = pa.ipc.open_stream(site.download("Arrow").read_bytes()).read_all().to_pylist()
    assert saved == site.api("routes")


def test_a_ratio_over_windows_is_ranked_by_its_roll_up_and_never_added_up(site):
    made = engine(1, 2, minutes={**MINUTES, "select": [RATE, "good=count() - count(where=bad)"]})
    hit(made, 0, steady=(1, 4), burst=(3, 3), gone=(1, 10))
    hit(made, 60, steady=(1, 4), burst=(0, 30))
    hit(made, 120, steady=(1, 4), burst=(1, 8))
    site.open(made, table="minutes")
    [names] = site.columns("minutes", "route", rollup="route", top=8, sort="rate")
    assert names == ["steady", "gone", "burst"]  # added up, burst's rates would lead
    for column in "rate", "good":
        site.choose("Column to draw", column)
        [names] = site.columns("minutes", "route", rollup="route", top=8, sort=column)
        latest = dict(zip(*site.columns("minutes", "route", column, latest="true"), strict=True))
        shows_list(site.region("Picture"), names, [latest.get(name, "–") for name in names])


def test_a_column_that_a_roll_up_drops_is_still_drawn(site):
    made = engine(minutes={**MINUTES, "select": "late=count() * hour(window_start)"})
    hit(made, 0, home=(0, 1), cart=(0, 2))
    site.open(made)
    shows_list(site.region("minutes"), ["cart", "home"], ["24", "12"])


def test_windows_draw_only_the_rows_that_pass(site):
    made = engine(1, 2, minutes={**MINUTES, "select": ["n=count()", RATE], "having": "rate > 0.2"})
    hit(made, 0, home=(0, 50), cart=(2, 3))
    hit(made, 120, home=(0, 50), cart=(0, 4))
    site.open(made, table="minutes")
    expect(site.page.get_by_role("img", name="rate over 2 windows")).to_be_visible()
    shows_list(site.region("Picture"), ["cart"], ["–"])
    expect(site.region("Rows")).to_contain_text("in the window of 2026-03-29 12:02")
    expect(site.region("Rows")).to_contain_text("Nothing passes")
    site.choose("Window", "every")
    site.shows_rows([re.compile("12:00")], *site.columns("minutes", "route", "n", "rate"))


@both_sizes
def test_conditions_stay_text_and_fit(site):
    having = "count() > 2 and rate > 0.2 and route != '<img src=x>' and route != 'a_long_name'"
    made = engine(
        errors={**ALERT, "having": having},
        quiet={**ALERT, "having": "count(where=not bad) > 1000"},
        overall={**RECENT, "by": [], "select": [RATE, "n=count()"]},
        minutes={**MINUTES, "select": RATE, "having": "rate > 0.2"},
    )
    for minute in range(9):
        hit(made, 60 * minute, home=(1, 20), cart=(minute % 5, 7), pay=(3, 4 + minute))
    site.open(made)
    expect(site.region("errors")).to_contain_text('"<img src=x>"')
    expect(site.region("quiet")).to_contain_text("having count(where=(not bad)) > 1000")
    for link in site.page.get_by_role("navigation").get_by_role("link").all():
        link.click()
        expect(site.page.get_by_role("heading", level=1)).to_contain_text(name := link.inner_text())
        site.looks_right(f"conditions-{name.lower()}")
        expect(site.page.locator("main img, [role=alert]")).to_have_count(0)


def test_only_a_whole_call_is_taken_for_a_built_in(site):
    names = {
        "sum(a) / count()": None,
        "count() - n": None,
        "hull(x, y)[0]": None,
        'max((r == "\\")"))': "max",
        "count() where (a > 1)": "count",
    }
    site.open(engine(errors=ALERT))
    script = "async texts => texts.map((await import('./static/expressions.js')).calledBy)"
    assert site.page.evaluate(script, [*names]) == [*names.values()]
