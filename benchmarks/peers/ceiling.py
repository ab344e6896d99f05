"""The ceiling: fetch the raw bytes through aiokafka's client, on uvloop, and do nothing."""

import struct

import uvloop
from aiokafka import AIOKafkaClient, errors
from aiokafka.protocol.fetch import FetchRequest

from benchmarks.peers import task

PARTITION_BYTES = 1 << 20
# Walking the batches would be work, so the last is found by the fields that say "no producer".
NO_PRODUCER = b"\xff" * 14
BEFORE_PRODUCER = struct.Struct(">qi11xi16x")


def next_offset(data: bytes, offset: int) -> int:
    if (at := data.rfind(NO_PRODUCER) - BEFORE_PRODUCER.size) < 0:
        return offset
    base, length, last_delta = BEFORE_PRODUCER.unpack_from(data, at)
    is_whole = at + 12 + length <= len(data)
    return int(base + last_delta + 1 if is_whole else base)


async def main() -> None:
    client = AIOKafkaClient(bootstrap_servers=task.BROKER)
    await client.bootstrap()
    (broker,) = client.cluster.brokers()
    offsets = [0] * task.PARTITIONS
    task.mark("started")
    while sum(offsets) < task.EVENTS:
        wanted = [(partition, offset, PARTITION_BYTES) for partition, offset in enumerate(offsets)]
        request = FetchRequest(500, 1, PARTITION_BYTES * len(wanted), 0, [(task.TOPIC, wanted)])
        for partition, code, *_, data in (await client.send(broker.nodeId, request)).topics[0][1]:
            if code:
                raise errors.for_code(code)
            offsets[partition] = next_offset(data or b"", offsets[partition])
    task.mark("finished")
    task.save({"events": sum(offsets)})


if __name__ == "__main__":
    uvloop.run(main())
