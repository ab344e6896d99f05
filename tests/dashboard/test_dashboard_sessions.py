"""Sessions and months on the dashboard."""

from browsing import NOON, engine, shows_list
from oracles import append
from playwright.sync_api import expect

from streamagg import Session


def test_sessions_are_listed_newest_first_and_joined_ones_go(site):
    def visit(*visits):
        append(made, [{"at": NOON + seconds, "user": user} for user, seconds in visits])

    session = Session("1m", grace="2m")
    made = engine(
        1, 2, visits={"by": "user", "select": "n=count()", "time": "at", "session": session}
    )
    visit(("bo", -200), ("ann", 0), ("ann", 90), ("ann", 95))
    site.open(made)
    expect(site.region("visits")).to_contain_text("per session, with a gap of 1m")
    shows_list(site.region("visits"), ["ann", "ann", "bo"], ["2", "1", "1"])
    site.region("visits").get_by_role("link").first.click()
    names = ["12:01:30 to 12:02:35open", "12:00:00 to 12:01:00open", "11:56:40 to 11:57:40final"]
    site.shows_rows([f"2026-03-29 {name}" for name in names], ["ann", "ann", "bo"], ["2", "1", "1"])
    site.choose("Span of time", "latest")
    site.shows_rows([f"2026-03-29 {name}" for name in names[::2]], ["ann", "bo"])
    site.choose("Span of time", "")
    site.shows_rows([f"2026-03-29 {name}" for name in names])
    visit(("ann", 45))
    joined = ["2026-03-29 12:00:00 to 12:02:35open", f"2026-03-29 {names[2]}"]
    site.shows_rows(joined, ["ann", "bo"], ["4", "1"])
    expect(site.page.locator(".removed s")).to_have_text(["ann 2026-03-29 12:01:30 to 12:02:35"])
    site.looks_right("sessions")
    site.click("n")
    site.click("n")
    site.shows_rows(joined[::-1], ["bo", "ann"], ["1", "4"])


def test_months_are_a_time_series(site):
    made = engine(months={"select": "n=count()", "time": "at", "window": "1mo"})
    append(made, [{"at": day} for day in ("2025-12-31", "2026-02-01", "2026-02-28", "2026-03-01")])
    site.open(made, table="months")
    expect(site.page.get_by_role("img", name="n over 3 windows")).to_be_visible()
    expect(site.page.locator("main")).to_contain_text("count() per 1mo")
    site.shows_rows(["2025-12-01", "2026-02-01", "2026-03-01"], ["1", "2", "1"])
