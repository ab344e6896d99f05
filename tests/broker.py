"""Apache Kafka on loopback, from the jars on Maven Central. It needs Java 17 and Maven.

Run as a script, it serves at localhost:9092, or at the port given, until interrupted.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KAFKA = "4.4.0"
LOGGING = [("org.slf4j", "slf4j-api", "2.0.20"), ("org.slf4j", "slf4j-simple", "2.0.20")]
ARTIFACTS = [("org.apache.kafka", "kafka_2.13", KAFKA), *LOGGING]
BRIEF = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]  # a JVM that starts sooner
CLUSTER_ID = "c3RyZWFtYWdnLXRlc3RzIQ"  # any 16 bytes, in base64
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamagg"
LIBS = CACHE / f"kafka-{KAFKA}"


def missing_tools():
    """Why a broker cannot start here, or None."""
    needed = ["java"] if LIBS.exists() else ["java", "mvn"]
    missing = [tool for tool in needed if not shutil.which(tool)]
    return f"Kafka needs Java 17 and Maven; not found: {', '.join(missing)}" if missing else None


def fetch_jars(artifacts=ARTIFACTS, libs=LIBS):
    CACHE.mkdir(parents=True, exist_ok=True)
    with Path(CACHE, "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # tests run in several processes
        if not libs.exists():
            _download(artifacts, libs)


def _download(artifacts, libs):
    dependencies = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId>"
        f"<version>{version}</version></dependency>"
        for group, name, version in artifacts
    )
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        Path(folder, "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId>"
            "<artifactId>broker</artifactId><version>1</version>"
            f"<dependencies>{dependencies}</dependencies></project>"
        )
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
        subprocess.run(["mvn", "-q", "-B", goal, "-DoutputDirectory=libs"], cwd=folder, check=True)
        Path(folder, "libs").rename(libs)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Broker:
    """One node. It keeps its data in `folder`, so it can be stopped and started again."""

    def __init__(
        self, folder, port=None, *, joining=None, replicas=1, listeners=None, more=None, brief=False
    ):
        """A node that is `joining` another is a second broker in that one's cluster.

        `listeners` gives the protocol of each further listener, by name, and `more` any settings.
        A `brief` node starts sooner, and never gets up to full speed.
        """
        fetch_jars()
        self._options = ["-Xmx1g", *BRIEF * brief]
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.controller = joining.controller if joining else f"127.0.0.1:{free_port()}"
        controlling = "" if joining else f",CONTROLLER://{self.controller}"
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in listeners or {}}
        further = "".join(f",{name}://{address}" for name, address in self.addresses.items())
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self._log, self._config = Path(folder, "kafka.log"), Path(folder, "kafka.properties")
        self.data, self._process = Path(folder, "data"), None
        settings = {
            "process.roles": "broker" if joining else "broker,controller",
            "node.id": 2 if joining else 1,
            "listeners": f"PLAINTEXT://{self.address}{controlling}{further}",
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{self.controller}",
            "log.dirs": self.data,
            "group.initial.rebalance.delay.ms": 0,
            "log.retention.check.interval.ms": 10_000,
            "log.segment.delete.delay.ms": 1000,
            "offsets.topic.replication.factor": replicas,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.min.isr": 1,
            **(more or {}),
        }
        self._config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        if self._java(
            "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", self._config
        ).wait():
            raise RuntimeError(f"Kafka's storage was not formatted:\n{self._log.read_text()}")

    def _java(self, *arguments):
        with self._log.open("a") as log:
            command = ["java", *self._options, "-cp", LIBS / "*", *arguments]
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def start(self):
        self._log.write_text("")
        self._process = self._java("kafka.Kafka", self._config)
        deadline = time.monotonic() + 120
        while "Kafka Server started" not in self._log.read_text():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"Kafka did not start:\n{self._log.read_text()[-3000:]}")
            time.sleep(0.1)

    def stop(self, how=signal.SIGKILL):
        self._process.send_signal(how)
        self._process.wait()


@contextlib.contextmanager
def running(port=None, **options):
    with tempfile.TemporaryDirectory(prefix="streamagg-kafka-") as folder:
        broker = Broker(folder, port, **options)
        broker.start()
        try:
            yield broker
        finally:
            broker.stop()


def main(port=9092):
    if reason := missing_tools():
        sys.exit(reason)
    if is_listening(int(port)):
        sys.exit(f"port {port} is in use; pick another, as in `make broker PORT=9093`")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), running(int(port)) as broker:
        print(
            f"Kafka {KAFKA} is at {broker.address}. Ctrl-C stops it and deletes its data.",
            flush=True,
        )
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
