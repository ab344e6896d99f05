"""Real workers and commands as processes, and librdkafka as an independent client."""

import json
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

import confluent_kafka as rdkafka
from confluent_kafka.admin import AdminClient, NewTopic

from streamagg import Client

STREAMAGG = [sys.executable, "-m", "streamagg"]


def eventually(attempt, seconds=60, pause=0.1):
    """The first result that is true and raises no AssertionError."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = attempt()
            assert result, f"still {result!r} after {seconds} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(pause)


def http_get(url):
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        with error:
            return error.code, json.load(error)


class Process:
    """A command that keeps running. It starts in an empty folder, as on a new machine."""

    def __init__(self, *arguments, command=STREAMAGG):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *map(str, arguments)], cwd=self._folder.name, stdout=log, stderr=log
            )

    @property
    def log(self):
        return self._log.read_text()

    def says(self, pattern, seconds=60):
        def search():
            ended = self.process.poll() is not None
            found = re.search(pattern, self.log)
            if ended and not found:
                raise RuntimeError(f"it ended without saying {pattern!r}:\n{self.log}")
            return found

        return eventually(search, seconds, pause=0.005)

    def send(self, number):
        self.process.send_signal(number)

    def ends(self):
        return self.process.wait(60)

    def stop(self, how=signal.SIGTERM):
        self.send(how)
        return self.ends()

    def discard(self):
        self.stop(signal.SIGKILL)
        self._folder.cleanup()


class Worker(Process):
    def __init__(self, address, *arguments, command=STREAMAGG):
        port = () if "--port" in arguments else ("--port", 0)
        super().__init__("worker", "--broker", address, *port, *arguments, command=command)

    @property
    def url(self):
        return self.says(r"serving at (\S+)")[1]

    def table(self, name="result", *key, **options):
        with Client(self.url) as client:
            return client.table(name, *key, **{"fresh": True, "timeout": 60, **options})

    def get(self, path):
        return http_get(self.url + path)


class Kafka:
    """A broker's address, and what tests do there."""

    def __init__(self, address):
        self.address = address
        self._config = {"bootstrap.servers": address, "log_level": 0}
        self.admin = AdminClient(self._config)
        self.workers = []

    def worker(self, *arguments, command=STREAMAGG):
        self.workers.append(Worker(self.address, *arguments, command=command))
        return self.workers[-1]

    def run(self, *arguments, status=0, **options):
        command = [*STREAMAGG, *map(str, arguments)]
        if arguments[0] not in ("query", "status", "replay"):
            command += ["--broker", self.address]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def topics(self):
        return self.admin.list_topics(timeout=30).topics

    def members(self, group):
        return self.admin.describe_consumer_groups([group])[group].result().members

    def create(self, topic, partitions=1, replicas=1, **config):
        config = {name.replace("_", "."): value for name, value in config.items()}
        self.admin.create_topics([NewTopic(topic, partitions, replicas, config=config)])[
            topic
        ].result()
        eventually(lambda: len(self.spans(topic)) == partitions)

    def delete(self, topic):
        self.admin.delete_topics([topic])[topic].result()
        eventually(lambda: topic not in self.topics())

    def trim(self, topic, partition, before):
        for done in self.admin.delete_records(
            [rdkafka.TopicPartition(topic, partition, before)]
        ).values():
            done.result()

    def producer(self, **config):
        config = {name.replace("_", "."): value for name, value in config.items()}
        return rdkafka.Producer({**self._config, "enable.idempotence": True, **config})

    def send(self, topic, values, *, producer=None, **options):
        """Dicts go as JSON. Unless a partition is given, messages take turns."""
        producer = self.producer() if producer is None else producer
        partitions, failures = len(self.topics()[topic].partitions), []
        for number, value in enumerate(values):
            data = json.dumps(value).encode() if isinstance(value, dict) else value
            where = {"partition": number % partitions, **options}
            producer.produce(
                topic, data, on_delivery=lambda e, _: e and failures.append(e), **where
            )
        assert producer.flush(60) == 0
        assert not failures

    def _consumer(self, **config):
        return rdkafka.Consumer(
            {**self._config, "group.id": "tests", "enable.auto.commit": False, **config}
        )

    def spans(self, topic):
        """The first and the next offset of each partition."""
        consumer, found = self._consumer(), self.topics().get(topic)
        try:
            return {
                p: consumer.get_watermark_offsets(rdkafka.TopicPartition(topic, p), timeout=30)
                for p in (found.partitions if found else ())
            }
        except rdkafka.KafkaException:
            return {}
        finally:
            consumer.close()

    def read(self, topic):
        """Every committed message."""
        consumer = self._consumer(**{"enable.partition.eof": True, "fetch.wait.max.ms": 20})
        unfinished = set(self.topics()[topic].partitions)
        consumer.assign(
            [rdkafka.TopicPartition(topic, p, rdkafka.OFFSET_BEGINNING) for p in unfinished]
        )
        messages = []
        while unfinished:
            for message in consumer.consume(10_000, 0.1):
                if not message.error():
                    messages.append(message)
                elif message.error().code() == rdkafka.KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
        consumer.close()
        return messages

    def results(self, topic):
        """The last value of each key, unless it is a tombstone."""
        last = {message.key(): message.value() for message in self.read(topic)}
        return {tuple(json.loads(k)): json.loads(v) for k, v in last.items() if v is not None}

    def last_headers(self, topic):
        consumer, (_, end) = self._consumer(**{"fetch.wait.max.ms": 20}), self.spans(topic)[0]
        consumer.assign([rdkafka.TopicPartition(topic, 0, max(0, end - 1))])
        message = consumer.poll(1)
        consumer.close()
        return None if message is None else message.headers()
