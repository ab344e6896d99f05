"""Rows that go, and a table that stops, on the dashboard."""

from browsing import shows_list
from playwright.sync_api import expect
from upsert_cases import Change, Pair, records_of


def test_rows_go_and_a_stopped_table_shows_its_cause_and_no_rows(site):
    pair = Pair(by="user", select="total=sum(x)")
    pair.apply([Change(id, {"user": user, "x": id + 1}) for id, user in enumerate("abc")])
    site.open(pair.engine)
    shows_list(site.region("t"), ["c", "b", "a"], ["3", "2", "1"])
    pair.apply([Change(2, None), Change(1, {"user": "a", "x": 7})])
    shows_list(site.region("t"), *site.columns("t", "user", "total"))
    site.region("t").get_by_role("link").click()
    site.shows_rows(["a"], ["8"])
    pair.apply([Change(0, {"user": "d", "x": 1}), Change(1, None)])
    site.shows_rows(["d"], ["1"])
    expect(site.page.locator(".removed s")).to_have_text(["a"])

    pair.engine.append(1, records_of([(pair.engine.ends[1], Change(0, {"user": "z", "x": 1}))]))
    for _ in range(2):
        expect(site.page.get_by_role("alert")).to_contain_text("in partition 0 and in partition 1")
        expect(site.page.locator(".pager, .card li")).to_have_count(0)
        site.page.goto(f"{site.url}/#/")
    site.forgive("500")
