"""Titles, totals, stray quotes and split cells: each is read rightly, or pointed out."""

import gzip

import pytest

SUM = ["--by", "k", "--agg", "sum(n)"]
TABLE, ROWS = "k,n\na,1\nb,2\n", [["a", 1], ["b", 2]]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (TABLE + '"Grand Total",3\n\n', 4),
        (TABLE + "Total,3\n\nExported by Ann,\n", 4),
        (TABLE + ",3\n", 4),
        ("k,n\nTotal,3\n" + "a,1\n" * 999, 2),
        ("k,n\na,1\nSubtotal,1\nb,2\n", 3),
        (TABLE + "summer,1\n", None),
        ("k,n\n,1\na,1\n,2\n", None),
    ],
    ids=range(7),
)
def test_a_row_of_totals_is_pointed_out(run, saved, text, line):
    said = run(saved("a.csv", text), *SUM).stderr
    assert f"a.csv:{line} looks like a row of totals" in said if line else not said


def test_a_quote_that_swallows_rows_is_pointed_out(run, saved):
    swallowing = saved("a.tsv", 'k\tn\tnote\na\t1\t"big\nb\t2\tok\nb\t3\t5"\nc\t1\t\n')
    assert "a.tsv:2 has a quoted cell that takes in" in run(swallowing, *SUM).stderr
    assert not run(saved("a.csv", 'k,n,note\na,1,"Dear Ann,\nthanks"\n'), *SUM).stderr


@pytest.mark.parametrize("end", ["", ",", ",,"])
def test_a_split_cell_is_rejected_though_the_rows_last_is_empty(run, saved, end):
    rows = ["k,n,note", "a,1,200,", "b,2,x", "b,3,"]
    done = run(saved("a.csv", "".join(f"{row}{end}\n" for row in rows)), *SUM, status=3)
    assert (done.rows, "a.csv:2: it has more than 3 cells" in done.stderr) == ([["b", 5]], True)


@pytest.mark.parametrize(
    "title", ["Sales,\nFrom:,2026-03-01\n,\n", "Report:,Sales\nDate:,2026-03-01\n\n"]
)
def test_labelled_lines_are_a_title(run, saved, sent, title):
    assert run(file := saved("a.csv", title + TABLE), *SUM).rows == ROWS
    assert sent(file)[0] == [b'{"k":"a","n":"1"}', b'{"k":"b","n":"2"}']


@pytest.mark.parametrize("title", ["Sales report, March 2026\n\n", "Sales,March\nBy,Ann\n\n"])
def test_a_title_as_wide_as_the_table_asks_for_the_columns(run, saved, title):
    file = saved("a.csv", title + TABLE)
    assert "as in --columns k,n" in run(file, "--agg", "count()", status=1).stderr
    assert run(file, *SUM, "--columns", "k,n").rows == ROWS


def test_a_title_that_was_taken_for_the_header_is_named(run, saved):
    job = saved("a.csv", "Sales report\nn\n1\n2\n"), "--agg", "sum(n)"
    assert "If that is a title, give --columns n" in run(*job, status=2).stderr
    assert run(*job, "--columns", "n").rows == [[3]]


def test_a_blank_line_under_the_header_makes_no_title_of_it(run, saved):
    assert run(saved("a.csv", "k,n\n\na,1\n\nb,2\n"), *SUM).rows == ROWS
    assert run(saved("a.csv", "k,n\n\nc,n/a\na,1\nb,2\n"), *SUM, status=3).rows == ROWS


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (gzip.compress(TABLE.encode()), "End its name in .gz"),
        (TABLE.encode("utf-16"), "--encoding utf-16."),
        (TABLE.encode("utf-16-le"), "--encoding utf-16-le"),
        (b"PK\x03\x04\x14\0\0\0", "a workbook"),
    ],
    ids=range(4),
)
def test_a_file_that_is_not_what_its_name_says(run, saved, data, advice):
    assert advice in run(saved("a.csv", data), *SUM, status=1).stderr


def test_pythons_nan_is_named(run, saved):
    assert "JSON has no NaN" in run(saved("a.jsonl", '{"n": NaN}'), *SUM, status=3).stderr
