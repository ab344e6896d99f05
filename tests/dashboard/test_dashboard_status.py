"""Tables that cannot be read, and records that could not be counted."""

import operator
import re

import msgspec
from browsing import both_sizes, engine, shows_list
from harness import Process
from oracles import append
from playwright.sync_api import expect

from streamagg import Fold
from streamagg.web.server.catalogue import Catalogue


@both_sizes
def test_a_table_that_is_not_live_shows_why_and_is_not_read(site, monkeypatch):
    """The summaries are edited, so that each status lasts for as long as the test needs it."""
    changes = {
        "building": {"status": "building", "lag": 9},
        "paused": {"status": "paused", "lag": 1},
        "stopped": {"status": "stopped", "stopped": "its comb raised for key 'a'. Mend it"},
    }
    summaries = Catalogue.summaries

    async def edited(*arguments):
        found = await summaries(*arguments)
        return [msgspec.structs.replace(each, **changes.get(each.name, {})) for each in found]

    monkeypatch.setattr(Catalogue, "summaries", edited)
    made = engine(**{name: {"by": "k", "select": "n=count()"} for name in ("live", *changes)})
    append(made, [{"k": key} for key in "aab"])
    site.open(made)
    shows_list(site.region("live"), ["a", "b"], ["2", "1"])
    expect(site.page.locator(".card .tag")).to_have_text([*changes])
    expect(site.region("building")).to_contain_text("3 of 12 offsets, 25.0%")
    expect(site.region("paused")).to_contain_text("Some workers do not have it")
    expect(site.region("stopped").get_by_role("alert")).to_contain_text("for key 'a'. Mend it.")
    site.looks_right("statuses")
    site.follow("building")
    expect(site.page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "25")
    site.looks_right("building")
    assert not [url for url in site.urls if re.search(r"\d/tables/(building|paused|stopped)", url)]
    del changes["building"]
    append(made, [{"k": "a"}])
    site.shows_rows(["a", "b"], ["3", "1"])


@both_sizes
def test_a_null_from_a_result_that_raised_does_not_pass_for_a_value(site, caplog):
    caplog.set_level("ERROR", "streamagg")
    inverse = Fold(0, operator.add, operator.add, field="x", result=lambda n: 6 // n)
    made = engine(1, 2, own={"by": "k", "select": {"inverse": inverse}})
    made.job.table("own").tolerate_results()
    append(made, [{"k": "a", "x": 2}])
    site.open(made, table="own")
    site.shows_rows(["a"], ["3"])
    warning = site.page.get_by_text("A null in inverse may be a failure")
    expect(warning).to_have_count(0)
    append(made, [{"k": "b", "x": 0}])
    expect(warning).to_be_visible()
    site.looks_right("failed-result")
    site.visit()
    expect(warning).to_be_visible()


def test_a_read_that_waits_is_given_up_when_its_table_leaves_the_page(site):
    made = engine(slow={"select": "count()"}, quick={"by": "k", "select": "count()"})
    append(made, [{"k": "a"}])
    site.hold("**/tables/slow?*")
    site.open(made)
    shows_list(site.region("quick"), ["a"], ["1"])
    with site.page.expect_event("requestfailed", lambda request: "/slow?" in request.url):
        site.follow("quick")


@both_sizes
def test_a_served_files_rejected_records_are_paged_through_by_line(site, tmp_path):
    lines = [f'{{"x": <b>{n}</b>' if n % 3 == 0 else '{"x": 1}' for n in range(1, 100)]
    lines[98] = "\x1b" + "y" * 3000
    (file := tmp_path / "log.jsonl").write_text("\n".join(lines))
    server = Process("replay", file, "--agg", "sum(x)", "--serve", "--port", 0)
    try:
        site.url = server.says(r"Serving at (\S+) until")[1]
        site.visit()
        site.follow("33 rejected")
        records, broken = site.region("Rejected records"), range(99, 0, -3)
        expect(records.locator(".where")).to_have_text([f"{file}:{n}" for n in broken[:25]])
        expect(records.locator("pre").first).to_have_text(f"\\u001b{'y' * 1999} … and more")
        site.follow("Older")
        site.page.reload()
        expect(records.locator(".where")).to_have_text([f"{file}:{n}" for n in broken[25:]])
        expect(records.locator("pre")).to_have_text([lines[n - 1] for n in broken[25:]])
        expect(records.locator(".cause")).to_have_text([re.compile("JSON")] * 8)
        expect(records.get_by_role("link")).to_have_text(["Newest"])
        site.looks_right("rejected")
        site.page.close()
    finally:
        server.discard()
