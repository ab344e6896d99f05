"""The dashboard's connection to its worker."""

import json
import os

from harness import Process
from playwright.sync_api import expect
from shop import sell, shop

from streamagg.cli.serving import Server
from streamagg.web.access import Access


def test_old_rows_are_marked_stale_until_the_worker_is_back(site):
    site.open(made := shop(ann=1), table="spend")
    site.shows_rows(["ann"])
    site.server.close()
    expect(site.page.get_by_text("Disconnected")).to_be_visible()
    expect(site.page.get_by_text("Stale since")).to_be_visible()
    site.shoot("disconnected")
    sell(made, bo=2)
    site.server = Server([made], Access(port=int(site.url.rpartition(":")[2])))
    site.shows_rows(["bo", "ann"])
    expect(site.page.get_by_text("Stale since")).to_have_count(0)
    site.forgive("net::ERR_")


def test_rows_go_on_soon_after_a_request_that_had_to_wait(site):
    site.page.clock.install()
    site.hold("**/tables/spend?*", times=1)
    with site.page.expect_request("**/tables/spend?*"):
        site.open(made := shop(ann=1), table="spend")
    site.page.clock.fast_forward(12_000)
    site.held.pop().continue_()
    site.shows_rows(["ann"])
    sell(made, bo=2)
    site.shows_rows(["bo", "ann"])


def test_a_token_is_asked_for_and_never_put_in_a_url(site):
    site.open(shop(ann=1), table="spend", token="open-sesame")
    site.page.get_by_label("Token").fill("x" * 20_000)
    site.click("Unlock")
    expect(site.page.get_by_role("alert")).to_contain_text("up to 4,096")
    site.page.get_by_label("Token").fill("a-guess")
    site.click("Unlock")
    expect(site.page.get_by_role("alert")).to_have_text("The worker refused that token.")
    site.shoot("locked")
    site.page.get_by_label("Token").fill("open-sesame")
    site.click("Unlock")
    site.shows_rows(["ann"])
    assert json.loads(site.download("JSONL").read_text()) == {"user": "ann", "total": 1}
    assert not any("sesame" in url for url in site.urls)
    site.forgive("401")


def test_the_demo_serves_it_and_keeps_moving(site):
    demo = Process("demo", "--port", 0)
    try:
        site.url = demo.says(r"Serving at (\S+)")[1]
        site.visit()
        classics = ["words", "votes", "points", "edges", "vehicles", "enrolments"]
        expect(site.page.locator(".card h2")).to_have_text(
            ["sales", "declines", "visits", *classics]
        )
        expect(site.region("points").locator("path.part")).to_have_count(3)
        expect(site.region("sales").locator(".legend .name")).to_have_count(5)
        votes = site.fact("votes", "Votes")
        expect(votes).not_to_have_text(votes.inner_text())
        if os.environ.get("SCREENSHOTS"):
            expect(site.region("declines")).to_contain_text("cleared", timeout=60_000)
            expect(site.region("declines")).to_contain_text("4 firing", timeout=60_000)
        site.looks_right("demo")
        site.page.close()
    finally:
        demo.discard()
