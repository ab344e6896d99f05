"""The dashboard on real workers with several shards, when one of them is killed."""

import csv
import json
import signal
from collections import Counter

from browsing import browser, shows_list, site  # noqa: F401
from harness import eventually
from playwright.sync_api import expect

JOB = """
from streamagg import Topic

topic = Topic({!r})
topic.table("counts", by="k", select="n=count()")
topic.table("sums", by="k", select="total=sum(x)")
"""


def test_rows_downloads_and_rejected_records_outlive_a_worker(kafka, topic, site):  # noqa: F811
    kafka.create(topic, 2)
    job = "--topic", topic, "--by", "k", "--agg", "total=sum(x)", "--shards", 4
    first, second = (kafka.worker(*job) for _ in "ab")
    for worker in first, second:
        worker.says(r"and shards \[\d, \d\]")
    totals, broken, ends = Counter(), {}, Counter()
    site.url = first.url
    assert first.get("/tables/result/rejected") == (200, {"records": [], "next": None})

    def send(numbers):
        for partition in 0, 1:
            records = [{"k": f"k{n % 70:02}", "x": n if n % 9 else f"bad {n}"} for n in numbers]
            kafka.send(topic, records[partition::2], partition=partition, key=f"p{partition}")
            for record in records[partition::2]:
                if isinstance(record["x"], str):
                    broken[f"{topic} partition {partition} offset {ends[partition]}"] = record
                else:
                    totals[record["k"]] += record["x"]
                ends[partition] += 1

    def shows_page(number):
        ranked = sorted(totals, key=lambda key: (-totals[key], key))[25 * number - 25 : 25 * number]
        site.shows_rows(ranked, [f"{totals[key]:,}" for key in ranked])

    def downloads_all():
        with site.download("CSV").open(encoding="utf-8-sig") as file:
            assert {row["k"]: int(row["total"]) for row in csv.DictReader(file)} == totals

    def shows_all_rejected():
        site.visit("result")
        site.follow("See the rejected records")
        records, seen = site.region("Rejected records"), {}
        while True:
            expect(records).to_have_attribute("aria-busy", "false")
            places, texts = (records.locator(s).all_inner_texts() for s in (".where", "pre"))
            keys = [f"Key p{place.split()[2]}" for place in places]
            assert records.locator(".message-key").all_inner_texts() == keys
            seen |= zip(places, map(json.loads, texts), strict=True)
            if not records.get_by_role("link", name="Older").count():
                return seen == broken
            site.follow("Older")
            expect(records.locator(".where")).not_to_have_text(places)

    send(range(300))
    site.visit("result")
    shows_page(1)
    downloads_all()
    eventually(shows_all_rejected)
    site.visit("result")
    site.click("Next page")
    shows_page(2)

    second.stop(signal.SIGKILL)
    send(range(300, 700))
    first.table()
    shows_page(2)
    site.click("Next page")
    shows_page(3)
    downloads_all()
    expect(site.fact("Left out", "Rejected")).to_have_text(str(len(broken)))
    eventually(shows_all_rejected)
    site.page.close()
    site.forgive("50[34]")


def test_a_paused_table_says_so_while_the_other_goes_on(kafka, topic, site, tmp_path):  # noqa: F811
    kafka.create(topic, 2)
    (job := tmp_path / "job.py").write_text(JOB.format(topic))
    site.url = kafka.worker("--job", job, "--shards", 2).url
    kafka.send(topic, [{"k": "a", "x": 5}])
    site.visit()
    shows_list(site.region("sums"), ["a"], ["5"])
    lacking = kafka.worker("--job", job, "--table", "counts")
    expect(site.region("sums").locator(".tag")).to_have_text("paused", timeout=60_000)
    kafka.send(topic, [{"k": "a", "x": 2}])
    shows_list(site.region("counts"), ["a"], ["2"])
    site.looks_right("paused")
    lacking.stop()
    shows_list(site.region("sums"), ["a"], ["7"])
    site.page.close()
    site.forgive("50[34]")
