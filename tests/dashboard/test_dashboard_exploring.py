"""Exploring by clicking: the view, its URL, its history, and the code that gives its rows."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from browsing import NOON, both_sizes, engine, shows_list, spelt
from oracles import append
from playwright.sync_api import expect

from streamagg import Client

CITIES = [("DE", "Berlin"), ("DE", "Bonn"), ("FR", "Nice"), ("FR", "Paris"), ("FR", "Lyon")]
SELECT = ["n=count()", "users=distinct(user)"]


def geo(start=NOON):
    by = ["country", "city"]
    made = engine(
        1,
        3,
        geo={"by": by, "select": SELECT},
        minutes={"by": by, "select": SELECT, "time": "at", "window": "1m"},
        people={"by": "user", "select": "n=count()"},
    )
    places = (CITIES[n * n % 13 % 5] for n in range(600))
    visits = [
        {"at": start + n, "country": country, "city": city, "user": f"u{n * n % 157:03}"}
        for n, (country, city) in enumerate(places)
    ]
    append(made, visits)
    return made


def snippet(site, name):
    site.settle()
    return site.page.get_by_role("group", name=name, exact=True).inner_text()


def by_command(site, cwd):
    command = snippet(site, "Command") + " --output jsonl"
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    shell = {"cwd": cwd, "env": {**os.environ, "PATH": path}, "capture_output": True, "text": True}
    done = subprocess.run(["bash", "-c", command], **shell)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n") if line]


def by_python(site):
    exec(snippet(site, "Python"), names := {})
    return names["rows"]


@both_sizes
def test_a_table_is_rolled_up_drilled_into_and_filtered(site):
    site.open(geo(), table="geo")
    site.click("Group by city")
    site.shows_rows(*site.columns("geo", "country", "n", "users", rollup="country", top=25))
    expect(site.region("Rows").locator(".caption")).to_have_text("rolled up by country")
    country = site.api("geo", rollup="country", top=2)[1]["country"]
    site.follow("Drill into row 2")
    site.shows_rows(*site.columns("geo", "country", "city", "n", key=country, top=25))
    site.follow("Drill into row 1")
    (row,) = site.api("geo", key=country, top=1)
    expect(site.fact("Picture", "users")).to_have_text(spelt(row["users"]))
    site.looks_right("drilled")

    site.follow("Reset")
    site.filter("users > 60 and city != 'Nice'")
    passing = [r for r in site.api("geo", top=25) if r["users"] > 60 and r["city"] != "Nice"]
    assert 0 < len(passing) < 4
    site.shows_rows([r["country"] for r in passing], [r["city"] for r in passing])
    site.filter("town == 1")
    expect(site.page.get_by_role("alert")).to_contain_text("town")
    expect(site.region("Rows").locator("tbody")).to_have_count(0)
    site.looks_right("wrong-filter")
    site.follow("Reset")
    site.follow("FR")
    site.click("Group by country")
    site.click("Group by city")
    expect(site.fact("Picture", "users")).to_have_text(
        *site.columns("geo", "users", key="FR", rollup="")[0]
    )
    site.follow('Remove the filter country == "FR"')
    expect(site.fact("Picture", "n")).to_have_text("600")
    expect(site.page.get_by_label("Column to draw")).to_have_count(0)
    site.forgive("400")


def test_a_span_of_time_is_dragged_typed_or_picked(site, tmp_path):
    start = int(time.time()) // 60 * 60 - 600
    minute = lambda n: time.strftime("%Y-%m-%d %H:%M", time.gmtime(start + 60 * n))  # noqa: E731
    site.open(geo(start), table="minutes?rollup=window_start&rollup=country&column=users")
    site.settle()
    box, mouse = site.page.locator("rect.target").bounding_box(), site.page.mouse
    at = lambda window: (box["x"] + box["width"] * (window + 0.5) / 10, box["y"] + 50)  # noqa: E731
    mouse.click(*at(3))
    one = {"since": minute(3), "until": minute(4), "rollup": "country", "top": 9, "sort": "users"}
    site.shows_rows(*site.columns("minutes", "country", "n", "users", **one))
    mouse.move(*at(6))
    mouse.down()
    mouse.move(*at(2))
    mouse.up()
    expect(site.page.get_by_role("img", name="users over 5 windows")).to_be_visible()
    site.looks_right("dragged")
    site.click("Group by window")
    span = {**one, "since": minute(2), "until": minute(7)}
    site.shows_rows(*site.columns("minutes", "country", "n", "users", **span))
    assert by_command(site, tmp_path) == by_python(site) == site.api("minutes", **span)
    site.page.get_by_label("From", exact=True).fill(minute(5))
    site.page.keyboard.press("Enter")
    site.shows_rows(*site.columns("minutes", "country", "n", **{**span, "since": minute(5)}))
    expect(site.page.get_by_label("From", exact=True)).to_be_focused()
    site.choose("Span of time", "last 1h")
    site.shows_rows(*site.columns("minutes", "country", "n", rollup="country", top=9, sort="users"))
    assert "--last 1h" in snippet(site, "Command")


def test_a_windows_row_is_drilled_into_the_history_of_its_key(site):
    site.open(geo(), table="minutes")
    (row,) = site.api("minutes", latest="true", top=1)
    site.follow("Drill into row 1")
    rows = site.api("minutes", key=[row["country"], row["city"]])
    times = [each["window_start"][:16].replace("T", " ") for each in rows]
    site.shows_rows(times, *([spelt(each[c]) for each in rows] for c in ("country", "city", "n")))
    shows_list(site.region("Picture"), [f"{row['country']} / {row['city']}"], [spelt(row["n"])])
    assert by_python(site) == rows


def test_whatever_a_key_holds_it_stays_text_in_a_filter_a_command_and_a_program(site, tmp_path):
    keys = ['it\'s $(touch x) `touch x` "q" \\n \\', "-a\n\x1b\u202e!b'😀", "count(*)", None, 2**70]
    made = engine(odd={"by": {"the key": "k", "if": "j"}, "select": "count()"})
    append(made, [{"k": key, "j": 0.1} for n, key in enumerate(keys) for _ in range(9 - n)])
    site.open(made, table="odd")
    for place, key in enumerate(keys, 1):
        site.follow(f"Drill into row {place}")
        expect(site.fact("Picture", "count()")).to_have_text(str(10 - place))
        expected = [{"the key": key, "if": 0.1, "count()": 10 - place}]
        assert by_python(site) == expected
        if place == 1:
            assert by_command(site, tmp_path) == expected
        site.follow("Reset")
    site.visit("odd?search=-a%0A%1B%E2%80%AE!b'%F0%9F%98%80&rollup=the+key")
    expect(site.fact("Picture", "count()")).to_have_text("8")
    assert by_command(site, tmp_path) == by_python(site) == [{"the key": keys[1], "count()": 8}]
    assert not re.search("[\x1b\u202e]", snippet(site, "Command") + snippet(site, "Python"))
    site.visit("odd?rollup=")
    expect(site.fact("Picture", "count()")).to_have_text("35")
    assert by_command(site, tmp_path) == by_python(site) == [{"count()": 35}]
    assert [*tmp_path.iterdir()] == []


def test_the_url_has_the_view_and_the_history_has_the_place(site):
    page, scrolled = site.page, lambda: site.page.evaluate("scrollY")
    site.open(geo())
    page.set_viewport_size({"width": 600, "height": 500})
    link = site.region("people").get_by_role("link", name="people")
    site.settle()
    link.scroll_into_view_if_needed()
    before = scrolled()
    assert before > 200
    link.click()
    expect(page.get_by_role("heading", level=1)).to_be_focused()
    assert scrolled() == 0

    page.get_by_label("Search keys").press_sequentially("u0")
    site.click("user")
    expect(page.locator("th[aria-sort=ascending]")).to_have_text("user")
    site.click("user")
    with Client(site.url) as client:
        users = sorted((row["user"] for row in client.table("people", search="u0")), reverse=True)
    site.shows_rows(users[:25])
    site.click("Next page")
    site.shows_rows(users[25:50])
    expect(page.get_by_label("Next page")).to_be_focused()
    expect(site.region("Rows").locator("tbody tr").first).to_be_in_viewport()
    assert [row["user"] for row in by_python(site)] == users[:50]
    page.reload()
    site.shows_rows(users[25:50])
    expect(page.get_by_label("Search keys")).to_have_value("u0")
    expect(site.region("Rows").locator("tbody tr").first).to_be_in_viewport()

    page.go_back()
    site.shows_rows(users[:25])
    for _ in "sort", "sort", "search", "link":
        page.go_back()
    expect(link).to_be_focused()
    page.wait_for_function("y => Math.abs(scrollY - y) < 2", arg=before)


def test_old_numbers_never_stand_under_a_new_name(site):
    site.open(geo(), table="minutes")
    picture = site.region("Picture")
    expect(picture.locator(".caption strong")).to_have_text("n")
    site.settle()
    values = picture.locator(".legend strong").all_inner_texts()
    site.hold("**/tables/minutes?*")
    site.choose("Column to draw", "users")
    expect(picture).to_have_attribute("aria-busy", "true")
    expect(picture.locator(".caption strong")).to_have_text("n")
    expect(picture.locator(".legend strong")).to_have_text(values)
    expect(site.page.get_by_label("Download CSV")).to_be_disabled()
    assert site.page.get_by_label("Download CSV").get_attribute("href") is None
    site.server.close()
    site.server = None
    expect(site.page.get_by_text("Not loaded yet")).to_be_visible()
    expect(site.page.locator("live-figure, .rows tbody")).to_have_count(0)
    site.forgive("net::ERR_")


def test_a_download_has_the_rows_of_the_view_and_can_be_cancelled_or_fail(site):
    page = site.page
    site.open(geo(), table="minutes?rollup=city&filter=n>100", token="s3")
    page.get_by_label("Token").fill("s3")
    site.click("Unlock")
    site.hold("**/rows.csv?*", times=1)
    page.get_by_label("Download CSV").click()
    with page.expect_event("requestfailed", lambda request: "rows.csv" in request.url):
        site.click("Cancel")
    expect(page.locator(".saving")).to_have_count(0)

    page.route("**/rows.csv?*", lambda route: route.fulfill(status=503, json={"error": "busy"}))
    for way_out in lambda: site.click("Dismiss"), lambda: site.click("users"):
        page.get_by_label("Download CSV").click()
        expect(page.get_by_role("alert")).to_have_text("The download failed: busy.")
        way_out()
        expect(page.get_by_role("alert")).to_have_count(0)
    with Client(site.url, token="s3") as client:
        expected = client.table("minutes", rollup="city", filter="n > 100").rows
    assert 0 < len(expected) < 5
    assert [*map(json.loads, site.download("JSONL").read_text().splitlines())] == expected
    assert "s3" not in snippet(site, "Command") + snippet(site, "Python")
    site.forgive("401|503")


@pytest.mark.parametrize("view", ["page=1e9", "window=x", "rollup=x", "since=x", "sort=x&column=x"])
def test_a_wrong_url_gives_rows_or_the_cause(site, view):
    site.open(geo(), table=f"minutes?{view}")
    expect(site.page.locator(".rows :is(tbody, [role=alert])")).to_have_count(1)
    expect(site.region("Rows")).not_to_contain_text("does not answer")
    site.forgive("400")
