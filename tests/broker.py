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

KAFKA, OLD_KAFKA = "4.4.0", "3.3.2"  # the old one runs with ZooKeeper
LOGGING = [("org.slf4j", "slf4j-api", "2.0.20"), ("org.slf4j", "slf4j-simple", "2.0.20")]
BRIEF = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]  # a JVM that starts sooner
CLUSTER_ID = "c3RyZWFtYWdnLXRlc3RzIQ"  # any 16 bytes, in base64
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamagg"
LIBS = CACHE / f"kafka-{KAFKA}"
SETTINGS = {
    "log.cleaner.backoff.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "log.retention.check.interval.ms": 10_000,
    "log.segment.delete.delay.ms": 1000,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.min.isr": 1,
}


def missing_tools():
    """Why a broker cannot start here, or None."""
    needed = ["java"] if LIBS.exists() else ["java", "mvn"]
    missing = [tool for tool in needed if not shutil.which(tool)]
    return f"Kafka needs Java 17 and Maven; not found: {', '.join(missing)}" if missing else None


def fetch_jars(artifacts, libs):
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


class Server:
    """A Java process. It keeps its data in `folder`, so it can be stopped and started again."""

    def __init__(self, folder, version, main, started, *, brief):
        """A `brief` one starts sooner, and never gets up to full speed."""
        self._libs = CACHE / f"kafka-{version}"
        fetch_jars([("org.apache.kafka", "kafka_2.13", version), *LOGGING], self._libs)
        Path(folder).mkdir(exist_ok=True)
        self._options, self._main, self._started = ["-Xmx1g", *BRIEF * brief], main, started
        self._log, self._config = Path(folder, "log"), Path(folder, "properties")
        self._classes = [self._libs / "*"]
        self.data, self._process = Path(folder, "data"), None

    def _configure(self, settings):
        self._config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

    def _java(self, *arguments):
        with self._log.open("a") as log:
            classes = os.pathsep.join(map(str, self._classes))
            command = ["java", *self._options, "-cp", classes, *arguments]
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def launch(self):
        self._log.write_text("")
        self._process = self._java(self._main, self._config)

    def is_up(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"{self._main} has ended:\n{self._log.read_text()[-3000:]}")
        return self._started in self._log.read_text()

    def wait_until_up(self):
        deadline = time.monotonic() + 180
        while not self.is_up():
            if time.monotonic() > deadline:
                raise RuntimeError(f"{self._main} did not start:\n{self._log.read_text()[-3000:]}")
            time.sleep(0.05)

    def start(self):
        self.launch()
        self.wait_until_up()

    def send(self, number):
        self._process.send_signal(number)

    def stop(self, how=signal.SIGKILL):
        if self._process:
            self.send(how)
            self._process.wait()


class ZooKeeper(Server):
    def __init__(self, folder):
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        super().__init__(folder, OLD_KAFKA, main, "Snapshotting", brief=True)
        self.address = f"127.0.0.1:{free_port()}"
        host, port = self.address.split(":")
        settings = {"clientPortAddress": host, "clientPort": port, "admin.enableServer": "false"}
        self._configure({"dataDir": self.data, "forceSync": "no", **settings})


class Broker(Server):
    def __init__(
        self,
        folder,
        node,
        quorum,
        port=None,
        *,
        listeners=None,
        more=None,
        brief=False,
        java=(),
        plugin=None,
    ):
        """The `quorum` is a ZooKeeper, or the address of each node's controller.

        `listeners` gives the protocol of each further listener, by name, and `more` any settings.
        `java` has options for the JVM, and `plugin` is the source of a class that settings name.
        """
        old = isinstance(quorum, ZooKeeper)
        started = f"[KafkaServer id={node}] started" if old else "Kafka Server started"
        super().__init__(folder, OLD_KAFKA if old else KAFKA, "kafka.Kafka", started, brief=brief)
        self._options += java
        if plugin:
            subprocess.run(["javac", "-cp", self._libs / "*", "-d", folder, plugin], check=True)
            self._classes.append(folder)
        self.node, self.port = node, port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in listeners or {}}
        bound = {"PLAINTEXT": self.address, **self.addresses}
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        if old:
            role = {"broker.id": node, "zookeeper.connect": quorum.address}
        else:
            role = {
                "process.roles": "broker,controller" if node in quorum else "broker",
                "node.id": node,
                "controller.listener.names": "CONTROLLER",
                "controller.quorum.voters": ",".join(f"{n}@{at}" for n, at in quorum.items()),
            }
            bound |= {"CONTROLLER": quorum[node]} if node in quorum else {}
        self._configure(
            {
                **role,
                "listeners": ",".join(map("://".join, bound.items())),
                "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
                "log.dirs": self.data,
                **SETTINGS,
                **(more or {}),
            }
        )
        if not old:
            self._format()

    def _format(self):
        tool = self._java("kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", self._config)
        if tool.wait():
            raise RuntimeError(f"Kafka's storage was not formatted:\n{self._log.read_text()}")


@contextlib.contextmanager
def cluster(size, port=None, *, controllers=1, zookeeper=False, more=None, **options):
    """So many brokers, of which the first are `controllers` too, or else with a `zookeeper`.

    A topic has a replica on each of them by default.
    """
    more = {
        "default.replication.factor": size,
        "offsets.topic.replication.factor": size,
        **(more or {}),
    }
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="streamagg-kafka-"))
        if zookeeper:
            stack.callback((quorum := ZooKeeper(Path(folder, "zookeeper"))).stop)
            quorum.start()
        else:
            quorum = {node: f"127.0.0.1:{free_port()}" for node in range(1, controllers + 1)}
        brokers = [
            Broker(Path(folder, str(node)), node, quorum, port, more=more, **options)
            for node in range(1, size + 1)
        ]
        for broker in brokers:
            stack.callback(broker.stop)
            broker.launch()
        for broker in brokers:
            broker.wait_until_up()
        yield brokers


@contextlib.contextmanager
def running(port=None, **options):
    with cluster(1, port, **options) as (broker,):
        yield broker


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
