"""Public data, produced, aggregated by two workers, queried, and computed again without them."""

import csv
import json
import runpy

import local_spark
import pytest

from streamagg import spark
from streamagg.testing import replay

JOB = """
from streamagg import Topic

book = Topic("{0}-book", format="text")
book.table("words", by="word=words(line)", select="count=count()")
book.table("tokens", by="tokens(line)", select="count=count()")
airports = Topic("{0}-airports")
airports.table("airports", select="hull=hull(longitude, latitude)")
routes = Topic("{0}-routes")
routes.table("routes", select="forest=msf(u, v, weight)")
quakes = Topic("{0}-quakes")
quakes.table("quakes", select=[
    "mag=sum(properties.mag)",
    "type=majority(properties.type)",
    "net=majority(properties.net)",
    "hull=hull(geometry.coordinates[0], geometry.coordinates[1])",
])
"""
FILES = {
    "book": "text/alice_en.txt",
    "airports": "points/us_airports.csv",
    "routes": "graphs/us_flight_routes_2001.csv",
    "quakes": "events/earthquakes.jsonl",
}


@pytest.mark.timeout(400)
def test_kafka_replay_and_spark_agree_on_the_known_answers(kafka, topic, corpus, tmp_path):
    (job := tmp_path / "job.py").write_text(JOB.format(topic))
    workers = [kafka.worker("--job", job, "--shards", 2) for _ in range(2)]
    for name in FILES:
        kafka.create(f"{topic}-{name}", 4)
    for worker in workers:
        worker.says(r"(?s)(assigned partitions \[\d, \d] and shards \[\d].*){4}")
    at = {
        name: kafka.run("produce", f"{topic}-{name}", corpus / file).stdout.strip()
        for name, file in FILES.items()
    }
    hulls = json.loads((corpus / "points/expected.json").read_text())
    with (corpus / "text/alice_en.counts.csv").open() as file:
        counts = {row["word"]: int(row["count"]) for row in csv.DictReader(file)}

    live = {}
    for worker in workers:

        def query(table, name, url=worker.url):
            done = kafka.run(
                "query", table, "--url", url, "--at-least", at[name], "--output", "jsonl"
            )
            live[table] = [json.loads(line) for line in done.stdout.splitlines()]
            return live[table]

        assert query("words", "book") == [
            {"word": w, "count": n} for w, n in sorted(counts.items())
        ]
        assert sum(row["count"] for row in query("tokens", "book")) == 26449
        assert query("airports", "airports") == [{"hull": hulls["us_airports.csv"]["hull"]}]
        forest = query("routes", "routes")[0]["forest"]
        assert {**forest, "edges": len(forest["edges"])} == {
            "weight": 49519,
            "vertices": 224,
            "components": 1,
            "edges": 223,
        }
        (quakes,) = query("quakes", "quakes")
        assert round(quakes["mag"], 9) == 2616.39
        assert quakes["hull"] == hulls["earthquakes.csv"]["hull"]
        assert (quakes["type"]["candidate"], quakes["type"]["certain"]) == ("earthquake", True)
        assert quakes["type"]["at_least"] <= 1679 <= quakes["type"]["at_most"]
        assert not quakes["net"]["certain"]

    verdicts = kafka.run("verify", "--job", job, "--url", workers[0].url).stdout
    assert verdicts.count("equals the log") == 5
    assert "type: earthquake has exactly 1679 of 1707 votes, the majority" in verdicts
    assert "votes, so there is no majority" in verdicts

    topics = runpy.run_path(job)
    for name in FILES:
        dumped = kafka.run("dump", f"{topic}-{name}").stdout
        (dump := tmp_path / f"{name}.dump").write_text(dumped)
        source = local_spark.kafka_source(map(json.loads, dumped.split("\n")[1:-1]))
        for tables in replay(topics[name], dump), spark.replay(topics[name], source, depth=2):
            for table, answer in tables.items():
                assert (str(answer.position), answer.rejected) == (at[name], 0)
                assert_agree(topics[name].tables[table], answer.rows, live[table])


def assert_agree(table, rows, others):
    """Equal, down to a forest's ties, except as an aggregator's own `agrees` allows."""
    for row, other in zip(rows, others, strict=True):
        assert all(row[key] == other[key] for key in table.by)
        for column, aggregator in table.select.items():
            assert aggregator.agrees(row[column], other[column])
