"""Warnings of names that the records show to have another meaning."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamagg.columns.column import Column
from streamagg.columns.fields import parse_field
from streamagg.formats.advice.misreadings import Misreadings
from streamagg.formats.json import Json
from streamagg.formats.records import Records

ORDINARY = {"log": {"level": 1}, "bytes": 5, "sent": 2, "a": {"b": {"c": 1}, "km": 1}, "h": 1}


@pytest.mark.parametrize(
    ("written", "odd", "meant"),
    [
        *((name, {name: 9}, f"own('{name}')") for name in ("_key", "_timestamp", "_offset")),
        ("_partition + 1", {"_partition": 9}, "own('_partition')"),
        ("log.level", {"log.level": 9}, 'field("log.level")'),
        ("a.b.c", {"a.b": {"c": 9}}, 'field("a.b").c'),
        ("a.b.c", {"a": {"b.c": 9}}, 'a["b.c"]'),
        ("tags[0]", {"tags[0]": 9}, 'field("tags[0]")'),
        ("bytes-sent", {"bytes-sent": 9}, 'field("bytes-sent")'),
        ("2 * (h + bytes-sent-h)", {"bytes-sent-h": 9}, 'field("bytes-sent-h")'),
        ("h-99", {"h-99": 9}, 'field("h-99")'),
        ("a.km/h", {"a": {"km/h": 9}}, 'a["km/h"]'),
    ],
)
def test_the_warning_says_how_to_name_the_field(run, saved, written, odd, meant):
    lines = [json.dumps(ORDINARY)] * 300
    assert "write" not in run(saved("a.jsonl", "\n".join(lines)), f"--agg=sum({written})").stderr
    file = saved("a.jsonl", "\n".join([*lines, json.dumps(odd), *lines]))
    assert f"write {meant}\n" in run(file, f"--agg=sum({written})").stderr
    done = run(file, f"--agg=sum({meant})")
    assert (done.rows, done.stderr) == ([[9]], "")


def test_a_name_that_is_not_read_or_is_read_both_ways_is_no_clash(run, saved):
    file = saved("a.jsonl", '{"_key": 1, "_offset": 1, "n": 1}')
    assert not run(file, "--by=_offset", "--by=own('_offset')", "--agg=last(n)").stderr


def test_columns(run, saved, tmp_path):
    row = {"_offset": 7, "bytes": 5, "sent": 2, "bytes-sent": 9, "log.level": 4, "partition": 1}
    job = [f"--agg=sum({each})" for each in ("_offset", "bytes-sent", "log.level", "_partition")]
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "a.parquet")
    saved("a.csv", f"{','.join(row)}\n{','.join(map(str, row.values()))}\n")
    for name, is_path in ("a.csv", False), ("a.parquet", True):
        said = run(tmp_path / name, *job).stderr
        assert "own('_offset')" in said
        assert 'field("bytes-sent")' in said
        assert ('write field("log.level")' in said, "_partition" in said) == (is_path, False)


@pytest.mark.parametrize("size", [7, 1000, 30_000])
def test_later_records_are_sampled_and_few_of_them(size):
    class Counting(Json):
        records = 0

        def open(self, records):
            self.records += len(records)
            return super().open(records)

    misreadings, format = Misreadings([parse_field("a.b")], []), Counting()
    usual, odd = (Records.of(Column.of([each] * size)) for each in (b"{}", b'{"a.b": 1}'))
    assert not any(misreadings.note(format, usual) for _ in range(210_000 // size))
    assert format.records < 25_000
    assert sum(len(misreadings.note(format, odd)) for _ in range(30_000 // size)) == 1


@pytest.mark.parametrize("name", ["bytes-sent", "km/h", "Net-Amount"])
def test_a_column_that_reads_as_arithmetic_on_no_columns(run, saved, name):
    file, meant = saved("a.csv", f"k,{name}\na,4\n"), f'field("{name}")'
    assert f"write {meant}" in run(file, f"--agg=sum({name})", status=2).stderr
    assert run(file, f"--agg=sum({meant})").rows == [[4]]


@pytest.mark.parametrize("format", ["json", "json-batch"])
def test_a_path_through_a_payload_that_is_open_already(run, saved, format):
    file = saved("a.jsonl", '{"schema": null, "payload": {"n": 1}}')
    said = run(file, f"--format={format}", "--envelope=connect", "--agg=sum(payload.n)").stderr
    assert "--envelope opens the payload, so write n\n" in said
