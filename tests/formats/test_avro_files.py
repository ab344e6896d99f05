"""Avro container files. Apache's library writes them."""

import io
import json
from datetime import UTC, datetime

import avro.datafile
import avro.io
import avro.schema
import fastavro
import pytest
from avro_examples import ORDER, logical, long
from registry import record

from streamagg.files import avro as avro_file

ORDERS = [{"user": f"u{n % 3}", "amount": n} for n in range(300)]


def container(codec="null", orders=ORDERS):
    out = io.BytesIO()
    if codec in ("snappy", "xz"):  # which Apache's library lacks here
        fastavro.writer(out, ORDER, orders, codec, sync_interval=300)
        return out.getvalue()
    schema = avro.schema.parse(json.dumps(ORDER))
    writer = avro.datafile.DataFileWriter(out, avro.io.DatumWriter(), schema, codec)
    for number, order in enumerate(orders, 1):
        writer.append(order)
        if not number % 100:
            writer.flush()
    writer.flush()
    return out.getvalue()


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "snappy", "xz"])
def test_container_files(run, saved, sent, codec, monkeypatch):
    monkeypatch.setattr(avro_file, "_BATCH_BYTES", 1000)
    file = saved("a.avro", container(codec))
    assert [json.loads(value) for value in sent(file)[0]] == ORDERS
    assert run(file, "--agg", "collect(amount)").rows == [[list(range(300))]]


@pytest.mark.parametrize(
    ("name", "in_a_second", "day"),
    [
        ("timestamp-millis", 10**3, "02"),
        ("timestamp-nanos", 10**9, "02"),
        ("local-timestamp-micros", 10**6, "01"),
    ],
)
def test_a_timestamp_is_an_event_time(run, saved, name, in_a_second, day):
    seconds = int(datetime(2024, 3, 1, 23, 30, tzinfo=UTC).timestamp())
    fastavro.writer(
        out := io.BytesIO(), record(t=logical("long", name)), [{"t": seconds * in_a_second}]
    )
    job = "--time=t", "--window=1d", "--zone=Europe/Berlin", "--agg=count()"
    assert run(saved("a.avro", out.getvalue()), *job).rows[0][0] == f"2024-03-{day}T00:00:00+01:00"


def test_a_zstandard_container(run):
    import cramjam

    header, block = container(orders=[]), cramjam.zstd.compress(b"\6ann\10")
    data = header.replace(b"\10null", b"\22zstandard") + long(1) + long(len(block)) + bytes(block)
    done = run("-", "--format=avro", "--by=user", "--agg=sum(amount)", input=data + header[-16:])
    assert done.rows == [["ann", 4]]


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:-40], "cut short"),
        (lambda data: data[:30], "cut short"),
        (lambda data: b"{}", "not an Avro container"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "record 201 cannot be read"),
        (lambda data: data + long(1) + long(2**40), "limit of 256 MiB"),
        (lambda data: data + long(2**40) + long(0) + data[-16:], "more records than bytes"),
        (lambda data: data.replace(b"\10null", b"\10lzo!"), "its codec is 'lzo!'"),
    ],
)
def test_a_damaged_container(run, saved, damage, said):
    assert said in run(saved("a.avro", damage(container())), "--agg", "count()", status=1).stderr


@pytest.mark.parametrize("codec", ["deflate", "bzip2", "snappy", "xz"])
def test_a_block_may_not_expand_without_limit(run, saved, monkeypatch, codec):
    monkeypatch.setattr(avro_file, "LONGEST_BLOCK", 10_000)
    file = saved("a.avro", container(codec, [{"user": "a" * 20_000, "amount": 1}]))
    assert "its block is damaged, or over" in run(file, "--agg", "count()", status=1).stderr
