"""A worker's environment in production: Kafka, Faust, threads and the machine's clock."""

import contextlib
import gc
import time
import uuid
from collections.abc import AsyncIterator

from streamagg.job.names import Names
from streamagg.kafka.agent import FaustAgent, running_agent
from streamagg.kafka.broker import Broker
from streamagg.kafka.client.group import Group
from streamagg.kafka.log import KafkaLog
from streamagg.runtime.serial_executor import SerialExecutor


class KafkaEnvironment:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    def connect(self) -> KafkaLog:
        return KafkaLog(self._broker)

    @contextlib.asynccontextmanager
    async def enter_group(self, names: Names, url: str) -> AsyncIterator[tuple[Group, FaustAgent]]:
        async with running_agent(url) as agent:
            yield Group(self._broker, names, agent.assignor), agent

    def executor(self, name: str) -> SerialExecutor:
        return SerialExecutor(name)

    def new_id(self) -> bytes:
        return uuid.uuid4().bytes

    def now(self) -> int:
        return time.time_ns() // 1000

    def cpu_seconds(self) -> float:
        return time.thread_time()

    def collect_garbage(self) -> None:
        gc.collect()
