"""The batch decoder and encoder, against aiokafka's own."""

import struct

import numpy as np
import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.partitioner import DefaultPartitioner
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import calc_crc32c
from hypothesis import given, settings
from hypothesis import strategies as st

from streamagg import StreamaggError
from streamagg.columns.column import Column
from streamagg.job.position import LATEST
from streamagg.kafka.cluster import Broker
from streamagg.kafka.log import KafkaLog
from streamagg.kafka.sending import encode
from streamagg.kafka.wire import _encode
from streamagg.kafka.wire.batches import Fetched
from streamagg.worker.fetching import offset_of, read_log
from streamagg.worker.messages import Messages

CONTROL, LOG_APPEND_TIME = 0x20, 0x08
payloads = st.none() | st.binary(max_size=20) | st.just(b"long" * 100)
times = st.integers(0, 2**41)
headers = st.lists(st.tuples(st.text(max_size=3), payloads), max_size=2)


def build(offset, records, *, codec=0, producer=-1, flags=0, spare=0):
    """A batch of (offset delta, time, key, value, headers), with `spare` offsets after the last."""
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 1 << 30)
    for delta, time, key, value, headers in records:
        builder.append(delta, time, key, value, headers)
    batch = bytearray(builder.build())
    last_delta = (records[-1][0] if records else 0) + spare
    struct.pack_into(">q", batch, 0, offset)
    struct.pack_into(">hi", batch, 21, batch[22] | flags, last_delta)
    struct.pack_into(">I", batch, 17, calc_crc32c(bytes(batch[21:])))
    return bytes(batch), offset + last_delta + 1


@st.composite
def fetches(draw):
    """A log with holes, empty batches and interleaved transactions, fetched from anywhere."""
    batches, aborted, opened, offset = [], [], {}, draw(st.integers(0, 2**40))
    start = offset

    def add(*arguments, **options):
        nonlocal offset
        batch, offset = build(offset, *arguments, **options)
        batches.append((batch, offset))

    def finish(producer):
        commit, first = draw(st.booleans()), opened.pop(producer)
        add([(0, 0, struct.pack(">hh", 0, commit), bytes(6), [])], producer=producer, flags=CONTROL)
        if not commit:
            aborted.append((producer, first, offset))

    for producer in draw(st.lists(st.sampled_from([-1, 1, 2]), max_size=8)):
        if producer in opened and draw(st.booleans()):
            finish(producer)
            continue
        if producer > 0:
            opened.setdefault(producer, offset)
        deltas = sorted(draw(st.sets(st.integers(0, 200), max_size=4)))
        records = [
            (delta, *draw(st.tuples(times, payloads, payloads, headers))) for delta in deltas
        ]
        codec = draw(st.integers(0, 4)) if records else 0
        flags = draw(st.sampled_from([0, LOG_APPEND_TIME]))
        add(records, codec=codec, producer=producer, flags=flags, spare=draw(st.integers(0, 2)))
    for producer in list(opened):
        finish(producer)
    wanted = draw(st.integers(start, offset))
    data = b"".join(batch for batch, end in batches if end > wanted)
    data = data[: len(data) - draw(st.integers(0, min(80, len(data))))]
    return Fetched(
        "t", 0, wanted, data, [(p, first) for p, first, end in aborted if end > wanted], 0
    )


def rows(records):
    columns = records.offsets, records.timestamps, records.keys.to_list(), records.values.to_list()
    return list(zip(*columns, strict=True))


def stock(fetched):
    records = MemoryRecords(fetched.data)
    return PartitionRecords(
        TopicPartition("t", 0),
        records,
        fetched.aborted,
        fetched.offset,
        None,
        None,
        True,
        READ_COMMITTED,
    )


@settings(max_examples=400)
@given(fetches())
def test_a_fetch_gives_the_records_that_aiokafka_gives(fetched):
    slices, theirs = list(fetched.slices()), stock(fetched)
    ours = [row for slice in slices for row in rows(slice.records)]
    assert ours == [(r.offset, r.timestamp, r.key, r.value) for r in theirs]
    assert fetched.end == theirs.next_fetch_offset
    edges = [fetched.offset, *(slice.end.offset for slice in slices)]
    assert [slice.start for slice in slices] == edges[:-1]
    assert edges[-1] == fetched.end


def test_much_compressed_data_comes_in_several_slices():
    batches = [build(n, [(0, 0, None, bytes(3 << 20), [])], codec=4)[0] for n in range(7)]
    slices = list(Fetched("t", 0, 0, b"".join(batches), [], 7).slices())
    assert [(s.start, s.end.offset, len(s.records)) for s in slices] == [
        (0, 3, 3),
        (3, 6, 3),
        (6, 7, 1),
    ]


@given(st.integers(17, 80), st.integers(1, 255))
def test_a_changed_byte_fails_the_crc_check(at, bits):
    batch = bytearray(build(5, [(0, 0, b"key", b"a value of some length", [])])[0])
    batch[at] ^= bits
    with pytest.raises(StreamaggError, match="offset 5 fails its CRC check"):
        list(Fetched("t", 0, 5, bytes(batch), [], 6).slices())


@given(
    st.lists(st.tuples(times, payloads, payloads, payloads), min_size=1, max_size=150),
    st.integers(600, 5000),
)
def test_aiokafka_reads_what_we_encode(records, limit):
    when, keys, values, notes = zip(*records, strict=True)
    messages = Messages(
        Column.of(keys), Column.of(values), {"note": Column.of(notes)}, np.array(when)
    )
    read = []
    for batch in messages.batches(limit):
        data = encode(batch)
        assert len(data) <= limit or len(batch.too_large(limit)) == len(batch) == 1
        read += stock(Fetched("t", 0, 0, data, [], 0))
    assert [(r.timestamp, r.key, r.value, dict(r.headers)["note"]) for r in read] == records


@given(st.lists(st.binary(), min_size=1), st.integers(1, 1000))
def test_keys_go_to_the_partitions_that_other_producers_choose(keys, count):
    partitions = list(range(count))
    expected = [DefaultPartitioner()(key, partitions, partitions) for key in keys]
    assert _encode.partitions_of(Column.of(keys), count).tolist() == expected


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
async def test_a_real_log_reads_as_in_aiokafka(kafka, topic, codec):
    kafka.create(topic)
    values = [None, b"", *(b"value %d" % n * 5 for n in range(300))]
    kafka.send(topic, values, producer=kafka.producer(compression_type=codec), key=b"key")
    producer = kafka.producer(compression_type=codec, transactional_id=topic)
    producer.init_transactions()
    for finish in (
        producer.abort_transaction,
        producer.commit_transaction,
        producer.abort_transaction,
    ):
        producer.begin_transaction()
        kafka.send(topic, values, producer=producer, headers={"h": b"x"})
        finish()
    kafka.send(topic, [b"last"])

    theirs = []
    async with AIOKafkaConsumer(
        bootstrap_servers=kafka.address, isolation_level="read_committed"
    ) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        consumer.seek(TopicPartition(topic, 0), 7)
        while not theirs or theirs[-1][3] != b"last":
            r = await consumer.getone()
            theirs.append((r.offset, r.timestamp, r.key, r.value))
    async with KafkaLog(Broker(kafka.address)) as cluster:
        end = await offset_of(cluster, topic, 0, LATEST)
        ours = [
            row async for records in read_log(cluster, topic, 0, 7, end) for row in rows(records)
        ]
    assert ours == theirs
    assert len(ours) == 2 * len(values) + 1 - 7


@pytest.mark.parametrize("codec", [1, 2, 3, 4])
def test_a_batch_unpacks_up_to_the_limit_and_no_further(monkeypatch, codec):
    monkeypatch.setenv("STREAMAGG_BATCH_MIB", "12")
    data, offset = b"", 0
    for mib in 0, 6, 6, 11, 13:
        batch, offset = build(offset, [(0, 0, None, bytes(mib << 20), [])], codec=codec)
        data += batch
    sizes = []
    with pytest.raises(StreamaggError, match=r"offsets 4 to 4 .* more than 12 MiB.*_MIB=48$"):
        for _, _, records in Fetched("t", 0, 0, data, [], offset).slices():
            sizes += (records.values.lengths >> 20).tolist()
    assert sizes == [0, 6, 6, 11]
