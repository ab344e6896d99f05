"""Each kind of picture, on public data, against the API's answer."""

import itertools
import json
import re
from collections import Counter
from datetime import datetime

import pytest
from browsing import both_sizes, engine, shows_list, spelt
from oracles import append
from playwright.sync_api import expect

from streamagg import Topic
from streamagg.offline.replay import Replay

QUAKES = {"time": "properties.time", "window": "6h", "select": "n=count()"}


def replayed(file, **tables):
    topic = Topic(file.stem)
    for name, definition in tables.items():
        topic.table(name, **definition)
    run = Replay(topic, 3)
    run.add(topic.file_reader().read(file))
    run.engine.finish()
    return run.engine


@pytest.fixture(scope="module")
def flights(corpus):
    route, delays = ["origin", "destination"], ["n=count()", "delay=sum(delay)"]
    return replayed(
        corpus / "events/us_flights_2001.csv",
        weeks={"by": route, "select": delays, "time": "date", "window": "7d"},
        origins={"by": "origin", "select": delays, "where": "distance > 500"},
        busy={"by": "origin", "select": "n=count()", "time": "date", "session": "6h"},
        common={"select": ["top=frequent(origin, 20)", "vote=majority(delay > 30)"]},
        reached={"by": "origin", "select": "to=collect(destination)"},
    )


@pytest.fixture(scope="module")
def quakes(corpus):
    return [*map(json.loads, (corpus / "events/earthquakes.jsonl").read_text().splitlines())]


def lines_of(chart):
    """The points of each line, the leading key's first."""
    paths = chart.locator("path.line:not(.open)").evaluate_all(
        "ps => ps.map(p => p.getAttribute('d'))"
    )
    points = (re.findall(r"([\d.-]+) ([\d.-]+)", path) for path in reversed(paths))
    return [[(float(x), float(y)) for x, y in line] for line in points]


def axis_of(chart):
    """The value at a height, by the labels of the axis."""
    script = "ts => ts.map(t => [t.transform.baseVal[0].matrix.f, t.textContent])"
    (y0, low), *_, (y1, high) = chart.locator("g.tick").evaluate_all(script)
    low, high = (float(text.replace("K", "e3")) for text in (low, high))
    return lambda y: low + (high - low) * (y - y0) / (y1 - y0), (high - low) / (y0 - y1)


def point_at(site, chart, x):
    target = chart.locator("rect.target")
    position = {"x": x - float(target.get_attribute("x")), "y": 60}
    (target.tap if site.size == "phone" else target.hover)(position=position)


@both_sizes
def test_the_leading_keys_are_those_of_the_roll_up_and_their_lines_are_their_rows(site, flights):
    site.open(flights)
    card = site.region("weeks")
    leaders = site.api("weeks", rollup="origin,destination", top=5, sort="n")
    keys = [(row["origin"], row["destination"]) for row in leaders]
    starts = [row["window_start"] for row in site.api("weeks", rollup="window_start")]
    rows = [
        {row["window_start"]: row["n"] for row in site.api("weeks", key=[*key])} for key in keys
    ]
    values = [[own.get(start, 0) for start in starts] for own in rows]
    shows_list(card, [" / ".join(key) for key in keys], [spelt(each[-1]) for each in values])
    expect(card.locator(".caption > *")).to_have_text(
        ["n", "the top 5 of over 100 keys", "14 windows, 2000-12-28 to 2001-03-29 UTC"]
    )
    (value_at, pixel), lines = axis_of(card), lines_of(card)
    for line, expected in zip(lines, values, strict=True):
        assert [value_at(y) for _, y in line] == pytest.approx(expected, abs=2 * pixel)
    point_at(site, card, lines[0][4][0])
    expect(card.locator(".when")).to_have_text(f"{starts[4][:10]} UTC")
    expect(card.locator(".legend strong")).to_have_text([spelt(each[4]) for each in values])
    site.looks_right("flights")
    site.follow("weeks")
    site.shows_rows(*site.columns("weeks", "origin", "destination", "n", latest="true", top=25))
    site.looks_right("flights-weeks")


@both_sizes
def test_bars_lists_votes_and_sessions_are_the_apis_rows(site, flights):
    site.open(flights)
    card, top = site.region("origins"), site.api("origins", top=8)
    shows_list(card, *site.columns("origins", "origin", "n", top=8))
    widths = [bar.bounding_box()["width"] for bar in card.locator(".bar").all()]
    assert widths == pytest.approx([widths[0] * row["n"] / top[0]["n"] for row in top], abs=1)
    expect(card.locator(".conditions")).to_have_text("where distance > 500")
    size = len(site.api("origins"))
    expect(card.locator(".caption > *")).to_have_text(["n", f"the top 8 of {size} rows"])

    card, (row,) = site.region("common"), site.api("common")
    shows_list(card, *zip(*([value, spelt(n)] for value, n in row["top"][:8]), strict=True))
    expect(card).to_contain_text(f"The top 8 of {len(row['top'])} values")
    for name, field in ("At least", "at_least"), ("At most", "at_most"), ("Votes", "total"):
        expect(site.fact("common", name)).to_have_text(re.compile(f"^{spelt(row['vote'][field])}"))

    lists = site.region("reached").locator(".chips").all()
    for chips, row in zip(lists, site.api("reached", limit=5), strict=True):
        more = [f"+{len(row['to']) - 8} more"] if len(row["to"]) > 8 else []
        expect(chips.locator("li")).to_have_text(row["to"][:8] + more)

    card, newest = site.region("busy"), {"top": 8, "sort": "window_start"}
    shows_list(card, *site.columns("busy", "origin", "n", **newest))
    expect(card).to_contain_text(
        f"the newest 8 of {len(site.api('busy', whole='true')):,} sessions"
    )
    times = [
        datetime.fromisoformat(row[end]).timestamp()
        for row in site.api("busy", **newest)
        for end in ("window_start", "window_end")
    ]
    track, boxes = card.locator(".track").first.bounding_box(), card.locator(".bar").all()
    places = [track["width"] * (time - min(times)) / (max(times) - min(times)) for time in times]
    drawn = [(box["x"], box["x"] + box["width"]) for box in (bar.bounding_box() for bar in boxes)]
    assert [x - track["x"] for ends in drawn for x in ends] == pytest.approx(places, abs=1)


@both_sizes
def test_the_axis_of_time_has_dates_and_one_stray_record_hides_nothing(site, quakes):
    hour, first = 3_600_000, min(quake["properties"]["time"] for quake in quakes)
    quiet = range(first + 48 * hour, first + 60 * hour)
    made = engine(quakes=QUAKES)
    append(made, [quake for quake in quakes if quake["properties"]["time"] not in quiet])
    append(made, [{"properties": {"time": "2029-06-01T07:00:00Z"}}])
    site.open(made)
    card, rows = site.region("quakes"), site.api("quakes")
    expect(card.get_by_role("img")).to_have_accessible_name(f"n over {len(rows)} windows")
    expect(card.locator(".legend > *")).to_have_text(["2029-06-01 06:00 UTC", "n1"])
    expect(card).to_contain_text("A zigzag stands for a long time with no rows")

    starts = [datetime.fromisoformat(row["window_start"]).replace(tzinfo=None) for row in rows]
    steps = [(start - starts[0]).total_seconds() / (6 * 3600) for start in starts[:-1]]
    counts = dict(zip(steps, (row["n"] for row in rows), strict=False))
    expected = [counts.get(step, 0) for step in range(int(steps[-1]) + 1)]
    (value_at, pixel), (line,) = axis_of(card), lines_of(card)
    assert [value_at(y) for _, y in line] == pytest.approx([*expected, 1], abs=2 * pixel)

    notches = card.locator("path.notch").evaluate_all("ns => ns.map(n => n.getBBox().x)")
    labels = [each.locator("tspan").all_text_contents() for each in card.locator("text.time").all()]
    read, day = [], None
    for label in labels:
        day = next((part for part in label if "-" in part), day)
        read.append(datetime.fromisoformat(f"{day} {label[0] if ':' in label[0] else '00:00'}"))
    assert len(read) >= 2
    assert read[-1] == starts[-1]
    places = [line[int(steps[starts.index(time)])][0] for time in read[:-1]]
    assert notches[:-1] == pytest.approx(places, abs=1.5)

    point_at(site, card, line[expected.index(0)][0])
    expect(card.locator(".legend > *")).to_have_text([re.compile("^No rows between"), "n0"])
    site.looks_right("quakes")


def test_a_search_finds_a_key_of_a_window_long_ago(site, quakes):
    made = engine(places={**QUAKES, "window": "1h", "by": "place=properties.place"})
    append(made, quakes)
    site.open(made, table="places")
    expect(site.region("Picture")).to_contain_text("the last 48 windows")
    found = (site.api("places", search=row["place"]) for row in site.api("places", limit=50))
    (row,) = next(rows for rows in found if len(rows) == 1)
    site.page.get_by_label("Search keys").fill(f"{row['place']} ")
    site.shows_rows([row["place"]], [spelt(row["n"])])
    expect(site.region("Rows")).to_contain_text(row["window_start"][:16].replace("T", " "))


@both_sizes
def test_hulls_and_diameters_have_the_apis_points(site, corpus):
    shapes = ["hull=hull(longitude, latitude)", "far=diameter(longitude, latitude)"]
    made = replayed(
        corpus / "points/us_airports.csv",
        all={"select": shapes},
        states={"by": "state", "select": shapes[0], "where": "state in ('CO', 'UT', 'WY', 'NM')"},
    )
    site.open(made)
    ((row,), (whole,)) = site.api("all"), site.api("states", rollup="")
    hull, diameter = (site.region("all").locator(".picture").nth(n) for n in range(2))
    pictures = (hull, row["hull"]), (diameter, row["far"]["ends"])
    for picture, points in *pictures, (site.region("states"), whole["hull"]):
        expect(picture.locator("circle title")).to_have_text([f"{x}, {y}" for x, y in points])
        script = "cs => cs.map(c => [c.cx.baseVal.value, -c.cy.baseVal.value])"
        dots = picture.locator("circle").evaluate_all(script)
        for axis in 0, 1:
            drawn, true = ([each[axis] for each in some] for some in (dots, points))
            shares = [[(v - min(vs)) / (max(vs) - min(vs)) for v in vs] for vs in (drawn, true)]
            assert shares[0] == pytest.approx(shares[1], abs=0.01)
    expect(site.fact("all", "Length")).to_have_text(spelt(row["far"]["length"]))
    parts = site.region("states").locator("path.part").all()
    sizes = [len(re.findall("[ML]", part.get_attribute("d"))) for part in parts]
    assert sizes == [len(each["hull"]) for each in site.api("states")]
    site.looks_right("airports")


@both_sizes
def test_a_forest_names_every_vertex_that_it_draws(site, corpus):
    file = corpus / "graphs/us_flight_routes_2001.csv"
    site.open(replayed(file, routes={"select": "forest=msf(u, v, weight)"}))
    (forest,) = (row["forest"] for row in site.api("routes"))
    edges = {(frozenset((u, v)), spelt(weight)) for u, v, weight in forest["edges"]}
    degrees = Counter(end for edge in forest["edges"] for end in edge[:2])
    for view, region in (None, "routes"), ("routes", "Picture"):
        site.visit(view)
        expect(site.fact(region, "Weight")).to_have_text("49,519")
        expect(site.region(region).locator(".note")).to_contain_text("of 224 vertices")
        site.looks_right(f"routes-{region.lower()}")
        names = site.region(region).locator("g.node text")
        titles = site.region(region).locator("g.edge title").all_text_contents()
        drawn = [re.fullmatch(r"(\w+) – (\w+): (.*)", title).groups() for title in titles]
        assert {(frozenset((u, v)), weight) for u, v, weight in drawn} <= edges
        ends = Counter(end for edge in drawn for end in edge[:2])
        marked = [name + "+" * (n < degrees[name]) for name, n in ends.items()]
        assert sorted(names.all_text_contents()) == sorted(marked)
        expect(site.region(region).locator(".note")).to_contain_text(f"{len(drawn) + 1} of 224")
        assert len(drawn) > 10
        boxes = names.evaluate_all("ts => ts.map(t => t.getBoundingClientRect().toJSON())")
        for a, b in itertools.combinations(boxes, 2):
            assert abs(a["x"] - b["x"]) >= min(a["width"], b["width"]) or abs(a["y"] - b["y"]) > 9
