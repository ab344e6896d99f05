"""A steady load of the keyed workload, from a process of its own."""

import contextlib
import itertools
import multiprocessing
import sys
import time
from collections.abc import Iterator

from benchmarks.drain.filling import connect, requests
from benchmarks.drain.workloads import WORKLOADS

CYCLE = 5  # seconds, after which the same events come again


@contextlib.contextmanager
def steady_load(address: str, topic: str, seconds: int, rate: int) -> Iterator[None]:
    """The block ends once all has been sent."""
    arguments = address, topic, seconds, rate
    (load := multiprocessing.get_context("spawn").Process(target=_load, args=arguments)).start()
    yield
    load.join()
    if load.exitcode:
        sys.exit("the load failed")


def _load(address: str, topic: str, seconds: int, rate: int) -> None:
    """A batch for each partition every 5 ms, which is librdkafka's default linger."""
    keyed, step = WORKLOADS["keyed"], rate // 200
    events = keyed.make(size := CYCLE * rate, keyed.keys)
    cuts = (slice(start, start + step) for start in range(0, size, step))
    sends = itertools.cycle([requests(topic, events.messages(rows), keyed) for rows in cuts])
    with connect(address) as broker:
        started = time.monotonic()
        for sent in range(0, seconds * rate, step):
            broker.sendall(next(sends))
            time.sleep(max(0, started + sent / rate - time.monotonic()))
    if time.monotonic() - started > 1.02 * seconds:
        sys.exit("the load fell short of its rate")
