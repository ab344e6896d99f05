"""Public data, whose answers were published or computed by other tools."""

import csv
import itertools
import json
import math
from fractions import Fraction

import pytest
from click.testing import CliRunner

from streamagg import Collect, Count, Forest, Hull, Majority, Sum, Topic
from streamagg.cli import main
from streamagg.testing import replay, replay_async

pytestmark = pytest.mark.parametrize("partitions", [1, 3, 16])

LINES = ["this is a document", "this is is another document", "a last document"]
COUNTS = {"a": 2, "another": 1, "document": 3, "is": 3, "last": 1, "this": 2}


@pytest.fixture
def rows(partitions):
    """The rows that `streamagg replay` prints, each as a list."""

    def rows(file, flags, input=None):
        arguments = [str(file), *flags.split(), f"--partitions={partitions}", "--output=jsonl"]
        result = CliRunner().invoke(main, ["replay", *arguments], input, catch_exceptions=False)
        assert (result.exit_code, result.stderr) == (0, "")
        return [list(json.loads(line).values()) for line in result.stdout_bytes.splitlines()]

    return rows


def table_of(file, partitions, **select):
    topic = Topic("t")
    topic.table("t", select=select)
    answer = replay(topic, file, partitions=partitions)["t"]
    assert answer.rejected == 0
    return answer.row


def csv_rows(file):
    return list(csv.reader(file.read_text("utf-8").splitlines()))[1:]


def test_three_lines(rows):
    found = rows("-", "--format text --by tokens(line) --agg count()", "\n".join(LINES))
    assert found == [list(pair) for pair in COUNTS.items()]


async def test_three_lines_in_python(partitions):
    topic = Topic("lines", format="text")
    topic.table("words", by={"word": "tokens(line)"}, select={"n": Count()})
    tables = await replay_async(topic, LINES, partitions=partitions)
    assert tables == replay(topic, iter(LINES), partitions=partitions)
    assert {row["word"]: row["n"] for row in tables["words"]} == COUNTS
    assert tables["words"]["is"]["n"] == 3


def test_records_are_dealt_in_turn_across_logs(partitions):
    topic, log = Topic("t"), [{"n": n} for n in range(20)]
    topic.table("t", by="_partition", select={"ns": Collect("n")})
    answer = replay(topic, log[:7], log[7:], partitions=partitions)["t"]
    assert [row["ns"] for row in answer] == [[*range(p, 20, partitions)] for p in range(partitions)]


@pytest.mark.parametrize("book", ["alice_en", "fleurs_du_mal_fr"])
def test_books(rows, corpus, book):
    text = corpus / f"text/{book}.txt"
    expected = json.loads((corpus / "text/expected.json").read_bytes())[text.name]
    counts = [[word, int(n)] for word, n in csv_rows(text.with_suffix(".counts.csv"))]
    assert rows(text, "--by words(line) --agg count()") == sorted(counts)
    assert rows(text, "--by words(line) --agg count() --top 3") == expected["top3"]
    tokens = rows(text, "--by tokens(line) --agg count()")
    assert sum(n for _, n in tokens) == expected["whitespace_tokens"]


@pytest.mark.parametrize("name", ["us_airports.csv", "earthquakes.csv"])
def test_hulls(rows, corpus, name):
    expected = json.loads((corpus / "points/expected.json").read_bytes())[name]
    found = rows(corpus / "points" / name, "--agg count() --agg hull(longitude,latitude)")
    assert found == [[expected["points"], expected["hull"]]]


def test_hulls_of_numbers_with_every_digit(rows, corpus):
    cases = json.loads((corpus / "points/hull_cases.json").read_bytes())
    log = [{"case": n, "at": point} for n, case in enumerate(cases) for point in case["points"]]
    found = rows("-", "--by case --agg hull(at[0],at[1])", "\n".join(map(json.dumps, log)))
    assert found == [[n, case["hull"]] for n, case in enumerate(cases) if case["points"]]


def test_flight_routes(corpus, partitions):
    routes = corpus / "graphs/us_flight_routes_2001.csv"
    forest = table_of(routes, partitions, forest=Forest("u", "v", "weight"))["forest"]
    assert len(forest.pop("edges")) == 223
    assert forest == {"weight": 49519, "vertices": 224, "components": 1}


@pytest.mark.parametrize("name", ["earthquakes.jsonl", "earthquakes_by_update.jsonl"])
def test_earthquakes(corpus, partitions, name):
    row = table_of(
        corpus / "events" / name,
        partitions,
        events=Count(),
        magnitude=Sum("properties.mag"),
        type=Majority("properties.type"),
        net=Majority("properties.net"),
        hull=Hull("geometry.coordinates[0]", "geometry.coordinates[1]"),
    )
    assert (row["events"], row["magnitude"], len(row["hull"])) == (1707, 2616.39, 12)
    assert (row["type"]["candidate"], row["type"]["certain"]) == ("earthquake", True)
    assert row["type"]["at_least"] <= 1679 <= row["type"]["at_most"]
    assert not row["net"]["certain"]


def test_flights_by_origin(rows, corpus):
    flags = "--by origin --agg count() --agg sum(delay) --agg min(delay) --agg max(delay)"
    expected = csv_rows(corpus / "events/expected/flights_by_origin.csv")
    found = rows(corpus / "events/us_flights_2001.csv", flags)
    assert found == [[origin, *map(int, numbers)] for origin, *numbers in expected]


QUAKES = "--time properties.time --agg count() "
WINDOWED = {
    "earthquakes_1d_by_net": QUAKES + "--window 1d --by properties.net --agg min(properties.mag) "
    "--agg max(properties.mag) --agg sum(properties.mag) --agg count(properties.felt) "
    "--agg sum(properties.felt)",
    "earthquakes_6h_every_1h": QUAKES + "--window 6h --every 1h --agg max(properties.mag)",
    "flights_1d": "--time date --window 1d --agg count() --agg sum(delay) --agg min(delay) "
    "--agg max(delay)",
}


@pytest.mark.parametrize(
    ("file", "answers"),
    [
        *itertools.product(["earthquakes.jsonl", "earthquakes_by_update.jsonl"], [*WINDOWED][:2]),
        ("us_flights_2001.csv", "flights_1d"),
    ],
)
def test_windows(rows, corpus, file, answers):
    def value(cell):
        return cell if cell.isalpha() else pytest.approx(float(cell), abs=1e-9) if cell else None

    expected = csv_rows(corpus / f"events/expected/{answers}.csv")
    found = rows(corpus / "events" / file, WINDOWED[answers])
    assert [[start, *values] for start, _, *values, _ in found] == [
        [f"{start}+00:00", *map(value, cells)] for start, *cells in expected
    ]


def tenths(number):
    """One decimal, with ties rounded up."""
    return f"{math.floor(Fraction(f'{number:.9f}') * 10 + Fraction(1, 2)) / 10:.1f}"


@pytest.mark.parametrize("name", ["20", "boundaries", "complex-utf8"])
def test_the_billion_row_challenge(rows, corpus, name):
    file = corpus / f"1brc/measurements-{name}.txt"
    found = rows(file, "--columns name,t --by name --agg min(t) --agg mean(t) --agg max(t)")
    found.sort(key=lambda row: row[0].encode("utf-16-be"))  # as Java sorts text
    stations = (f"{name}={'/'.join(map(tenths, numbers))}" for name, *numbers in found)
    assert "{" + ", ".join(stations) + "}" == file.with_suffix(".out").read_text("utf-8").strip()
