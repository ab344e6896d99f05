"""One real broker, with a listener of each kind and an authorizer. Secrets start with `hush`."""

import asyncio
import json
import logging
import random
import re
import shlex
import time
import traceback
import urllib.request

import broker
import certificates
import psutil
import pytest
from certificates import KEY_PASSWORD, STORE_PASSWORD
from confluent_kafka import TopicPartition
from confluent_kafka import admin as rdadmin
from harness import Kafka, Worker, eventually
from manual import ROOT

from streamagg import AsyncProducer, Producer
from streamagg.errors import StreamaggError, UnavailableError, UsageError
from streamagg.job.position import LATEST
from streamagg.kafka.admin import trim
from streamagg.kafka.client.pool import Pool
from streamagg.kafka.cluster import Broker
from streamagg.kafka.log import KafkaLog
from streamagg.worker.fetching import fetch, offset_of

LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "BARE": "SASL_PLAINTEXT"}
SESSION_SECONDS = 2.5
ROLES = ("worker", "produce", "dump", "replay", "verify", "reshard", "reset")  # each is a user too
PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required"
# The broker reads this same text, so Java says what the escapes mean.
AWKWARD = r'"hush \\"q\\" \\\\ \u00e9\\101\\z;=#"'

CA = "ssl.ca.location=ca.pem\n"
TLS = "security.protocol=SSL\n"
CLIENT = TLS + CA + "ssl.certificate.location=client.crt\n"


def login(mechanism="PLAIN", user="ann", password="hush-ann", protocol="SASL_SSL"):
    text = f"security.protocol={protocol}\nsasl.mechanisms={mechanism}\n"
    return f"{text}sasl.username={user}\nsasl.password={password}\n{CA * ('SSL' in protocol)}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    certificates.write_all(folder := tmp_path_factory.mktemp("certificates"))
    return folder


@pytest.fixture(scope="module")
def server(java, folder):
    users = "".join(f' user_{user}="hush-{user}"' for user in ("ann", *ROLES))
    more = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.login.plain.sasl.jaas.config": f"{PLAIN}{users} user_odd={AWKWARD};",
        "listener.name.login.scram-sha-256.sasl.jaas.config": f"{SCRAM};",
        "listener.name.login.scram-sha-512.sasl.jaas.config": f"{SCRAM};",
        "listener.name.bare.sasl.enabled.mechanisms": "SCRAM-SHA-256",
        "listener.name.bare.scram-sha-256.sasl.jaas.config": f"{SCRAM};",
        "connections.max.reauth.ms": int(SESSION_SECONDS * 1000),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:CN=client;User:ann;User:odd;User:bob",
    }
    with broker.running(listeners=LISTENERS, more=more, brief=True) as running:
        kafka = Kafka(running.address)
        for mechanism in "SCRAM_SHA_256", "SCRAM_SHA_512":
            set_password(kafka, "ann", "hush-ann", mechanism)
        kafka.create("made")  # and so the passwords have arrived
        yield running


def set_password(kafka, user, password, mechanism="SCRAM_SHA_512"):
    info = rdadmin.ScramCredentialInfo(rdadmin.ScramMechanism[mechanism], 4096)
    change = rdadmin.UserScramCredentialUpsertion(user, info, password.encode())
    kafka.admin.alter_user_scram_credentials([change])[user].result()


@pytest.fixture
def config(server, folder, tmp_path):
    """Writes a file of properties for a listener. Its files are those in `folder`."""

    def config(listener, text):
        address = server.addresses.get(listener, server.address)
        text = text.replace(".location=", f".location={folder}/")
        file = tmp_path / f"{len(list(tmp_path.iterdir()))}.properties"
        file.write_text(f"bootstrap.servers={address}\n{text}")
        return file

    return config


@pytest.fixture
def worker(server, kafka):
    def worker(listener, file, *arguments):
        address = server.addresses[listener]
        kafka.workers.append(Worker(address, "--client-config", file, *arguments))
        return kafka.workers[-1]

    yield worker
    assert not any("hush" in each.log for each in kafka.workers)


async def partitions(file, address=None):
    async with KafkaLog(Broker.at(address, file)) as cluster:
        return await cluster.partitions("made")


def end_of(kafka, topic):
    (found,) = kafka.admin.list_offsets(
        {TopicPartition(topic, 0): rdadmin.OffsetSpec.latest()}
    ).values()
    return found.result().offset


def inline(folder, text):
    """Puts each <file> in its place, on continuation lines."""
    return re.sub(
        r"<(.*)>", lambda m: " \\\n ".join((folder / m[1]).read_text().splitlines()), text
    )


WAYS_IN = {
    "tls": ("TLS", TLS + CA),
    "tls 1.2": ("TLS", TLS + CA + "ssl.enabled.protocols=TLSv1.2,TLSv1.1"),
    "bundle": ("TLS", TLS + "ssl.truststore.type=PEM\nssl.truststore.location=bundle.pem"),
    "pinned": ("TLS", TLS + "ssl.ca.location=broker.crt"),
    "unverified": ("TLS", TLS + "enable.ssl.certificate.verification=false"),
    "key": ("MUTUAL", CLIENT + "ssl.key.location=client.key"),
    "locked key": (
        "MUTUAL",
        f"{CLIENT}ssl.key.location=locked.key\nssl.key.password={KEY_PASSWORD}",
    ),
    "old key": ("MUTUAL", f"{CLIENT}ssl.key.location=old.key\nssl.key.password={KEY_PASSWORD}"),
    "pem store": ("MUTUAL", TLS + CA + "ssl.keystore.type=PEM\nssl.keystore.location=client.pem"),
    "pkcs12": (
        "MUTUAL",
        f"{TLS}{CA}ssl.keystore.location=client.p12\nssl.keystore.password={STORE_PASSWORD}",
    ),
    "inline": (
        "MUTUAL",
        f"{TLS}ssl.truststore.certificates=<ca.pem>\nssl.keystore.certificate.chain=<client.crt>\n"
        f"ssl.keystore.key=<locked.key>\nssl.key.password={KEY_PASSWORD}",
    ),
    "plain": ("LOGIN", login()),
    "scram 256": ("LOGIN", login("SCRAM-SHA-256")),
    "scram 512": ("LOGIN", login("SCRAM-SHA-512")),
    "no tls": ("BARE", login("SCRAM-SHA-256", protocol="SASL_PLAINTEXT")),
    "jaas": (
        "LOGIN",
        f"{CA}security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n"
        f"sasl.jaas.config={PLAIN} \\\n  username='odd' \\\n  password={AWKWARD};",
    ),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_producer_gets_in_and_logs_no_secret(kafka, config, folder, caplog, way):
    listener, text = WAYS_IN[way]
    before = end_of(kafka, "made")
    for logger in None, "aiokafka", "streamagg":  # a command run in this process sets the last two
        caplog.set_level(logging.DEBUG, logger)
    with Producer(client_config=config(listener, inline(folder, text))) as producer:
        position = producer.send("made", [way])
    assert position[0] == before + 1 == end_of(kafka, "made")
    assert "Request to" in caplog.text
    assert "hush" not in caplog.text


async def test_the_environment_alone_will_do(server, folder, monkeypatch):
    for name, value in {
        "BOOTSTRAP_SERVERS": server.addresses["MUTUAL"],
        "SECURITY_PROTOCOL": "SSL",
        "SSL_CA_PEM": (folder / "ca.pem").read_text(),
        "SSL_CERTIFICATE_PEM": (folder / "client.crt").read_text().replace("\n", ""),
        "SSL_KEY_PEM": (folder / "client.key").read_text().replace("\n", "\\n"),
    }.items():
        monkeypatch.setenv(f"STREAMAGG_KAFKA_{name}", value)
    async with AsyncProducer() as producer:
        assert (await producer.send("made", ["x"]))[0] > 0


async def test_the_command_that_converts_jks_works(config, folder):
    adding = "-importcert -noprompt -file ca.pem -keystore trust.jks -storetype JKS -storepass"
    certificates.keytool(*adding.split(), STORE_PASSWORD, cwd=folder)
    text = f"{TLS}ssl.truststore.password={STORE_PASSWORD}\nssl.truststore.location=trust."
    with pytest.raises(UsageError, match="JKS") as raised:
        Broker.at(None, config("TLS", text + "jks"))
    command = shlex.split(str(raised.value).partition("keytool")[2])
    certificates.keytool(*command, input=f"{STORE_PASSWORD}\n" * 3, text=True)
    assert await partitions(config("TLS", text + "p12")) == [0]


FINAL, PASSING = StreamaggError, UnavailableError
EITHER = None  # the broker's alert races with its hanging up
REFUSALS = [
    ("LOGIN", login(password="hush"), FINAL, "refused the username or password"),
    ("LOGIN", login("SCRAM-SHA-256", password="hush"), FINAL, "refused the username or password"),
    ("LOGIN", login("SCRAM-SHA-512", user="hush"), FINAL, "refused the username or password"),
    ("BARE", login(protocol="SASL_PLAINTEXT"), FINAL, "PLAIN; it takes SCRAM-SHA-256"),
    ("TLS", login(), FINAL, "takes no login on that port"),
    ("LOGIN", TLS + CA, PASSING, "requires a login, set security.protocol to SASL_SSL"),
    ("BARE", "", PASSING, "requires a login, set security.protocol to SASL_PLAINTEXT"),
    ("TLS", TLS, FINAL, "is not trusted"),
    ("TLS", TLS + "ssl.ca.location=other-ca.pem", FINAL, "is not trusted"),
    ("MUTUAL", TLS + CA, EITHER, "requires a client certificate"),
    ("MUTUAL", TLS + CA + "ssl.enabled.protocols=TLSv1.2", EITHER, "a client certificate"),
    ("MUTUAL", TLS + CA + "ssl.keystore.location=stranger.pem", EITHER, "the client certificate"),
    ("MUTUAL", TLS + CA + "ssl.keystore.location=expired.pem", EITHER, "the client certificate"),
    ("TLS", "", EITHER, "expects TLS. set security.protocol to SSL"),
    ("LOGIN", login(protocol="SASL_PLAINTEXT"), EITHER, "expects TLS.* to SASL_SSL"),
    ("PLAINTEXT", TLS + CA, PASSING, "has no TLS.* to PLAINTEXT"),
    ("BARE", login(), PASSING, "has no TLS.* to SASL_PLAINTEXT"),
]


@pytest.mark.parametrize(("listener", "text", "kind", "cause"), REFUSALS)
async def test_a_refusal_names_its_cause(config, listener, text, kind, cause):
    with pytest.raises(StreamaggError, match=cause) as raised:
        await partitions(config(listener, text))
    error = raised.value
    assert kind in (type(error), EITHER)
    ours = error.__traceback__.tb_next
    with_locals = traceback.TracebackException(type(error), error, ours, capture_locals=True)
    assert "hush" not in "".join(with_locals.format())


async def test_the_host_name_is_checked_unless_that_is_turned_off(server, config):
    address = server.addresses["TLS"].replace("127.0.0.1", "localhost")
    with pytest.raises(StreamaggError, match="is for another host name"):
        await partitions(config("TLS", TLS + CA), address)
    for off in "", "none":
        text = f"{TLS}ssl.endpoint.identification.algorithm={off}\n"
        assert await partitions(config("TLS", text + CA), address) == [0]
        with pytest.raises(StreamaggError, match="is not trusted"):
            await partitions(config("TLS", text), address)


async def test_a_refusal_is_heard_over_a_server_that_is_down(server, config):
    servers = f"127.0.0.1:{broker.free_port()},{server.addresses['LOGIN']}"
    assert await partitions(config("LOGIN", login()), servers) == [0]
    with pytest.raises(StreamaggError, match="refused the username"):
        await partitions(config("LOGIN", login(password="hush")), servers)


async def test_a_certificate_that_goes_bad_is_waited_out(server, kafka, config, folder):
    def serve(store):
        resource = rdadmin.ConfigResource("broker", "1")
        name, setting = "listener.name.tls.ssl.keystore.location", rdadmin.AlterConfigOpType.SET
        entry = rdadmin.ConfigEntry(name, str(folder / store), incremental_operation=setting)
        resource.add_incremental_config(entry)
        kafka.admin.incremental_alter_configs([resource])[resource].result()
        kafka.create(store)  # and so the change has arrived

    known = Broker.at(None, config("TLS", TLS + CA))
    client = Pool(known, (heard := []).append)
    await client.bootstrap()
    serve("replaced.pem")
    try:
        async with KafkaLog(known) as cluster:
            with pytest.raises(UnavailableError, match="is not trusted"):
                await cluster.partitions("made")
            assert not await client.ready(1)  # as the group's consumer asks
            assert "is not trusted" in str(heard[0])
            serve("broker.pem")
            assert await cluster.partitions("made") == [0]
    finally:
        await client.close()


async def test_large_fetches_arrive_whole_under_tls(kafka, config, topic):
    rng = random.Random(0)
    values = [rng.randbytes(rng.randrange(1, 900_000)) for _ in range(30)]
    kafka.create(topic)
    kafka.send(topic, values, producer=kafka.producer(batch_num_messages=1))
    async with KafkaLog(Broker.at(None, config("TLS", TLS + CA))) as cluster:
        for size in 1, 8 << 20:
            found = []
            while len(found) < len(values):
                fetched = await fetch(cluster, topic, 0, len(found), size=size)
                found += [bytes(message) for _, message in fetched.messages()]
            assert found == values


async def test_a_session_is_renewed_with_no_request_lost(config):
    async def ask(mechanism, pause):
        async with KafkaLog(Broker.at(None, config("LOGIN", login(mechanism)))) as cluster:
            end, until = (
                await offset_of(cluster, "made", 0, LATEST),
                time.monotonic() + SESSION_SECONDS,
            )
            while time.monotonic() < until + 0.3:
                await asyncio.sleep(pause)
                polls = [fetch(cluster, "made", 0, end, wait=0.01) for _ in range(3)]
                assert [fetched.end for fetched in await asyncio.gather(*polls)] == [end] * 3

    await asyncio.gather(
        ask("PLAIN", 0), ask("SCRAM-SHA-512", 0), ask("SCRAM-SHA-256", SESSION_SECONDS + 0.3)
    )


def test_a_worker_stops_when_its_password_does(kafka, config, worker, topic):
    set_password(kafka, "bob", "hush-bob")
    kafka.create(topic)
    kafka.send(topic, [{}])
    file = config("LOGIN", login("SCRAM-SHA-512", "bob", "hush-bob"))
    running = worker("LOGIN", file, "--topic", topic, "--agg", "count()")
    running.table()
    set_password(kafka, "bob", "hush-other")
    assert running.ends() == 1
    assert "refused the username or password" in running.log
    assert "Traceback" not in running.log


def permissions(topic):
    """The manual's table, as ACLs."""
    kinds, patterns = rdadmin.ResourceType, rdadmin.ResourcePatternType
    resources = {
        "topic `TOPIC`": (kinds.TOPIC, topic, patterns.LITERAL),
        "topics with the prefix `APP.TOPIC.`": (kinds.TOPIC, f"app.{topic}.", patterns.PREFIXED),
        "group `APP.TOPIC`": (kinds.GROUP, f"app.{topic}", patterns.LITERAL),
    }
    table = (ROOT / "docs/operating/brokers.md").read_text().partition("## Permissions")[2]
    table = table.partition("\n## ")[0]
    for who, resource, operations in re.findall(r"(?m)^\| (`.*) \| (.*) \| (.*) \|$", table):
        for role in re.findall(r"\w+", who):
            for name in re.findall(r"[A-Z]\w+", operations):
                operation = rdadmin.AclOperation[re.sub(r"\B(?=[A-Z])", "_", name).upper()]
                allow = rdadmin.AclPermissionType.ALLOW
                yield rdadmin.AclBinding(
                    *resources[resource], f"User:{role}", "*", operation, allow
                )


def test_each_command_works_with_the_permissions_in_the_manual(
    server, kafka, config, worker, topic
):
    secured = Kafka(server.addresses["LOGIN"])
    files = {role: config("LOGIN", login("PLAIN", role, f"hush-{role}")) for role in ROLES}

    def run(role, *arguments, **options):
        done = secured.run(role, *arguments, "--client-config", files[role], **options)
        assert "hush" not in done.stdout + done.stderr
        return done

    assert "TOPIC_AUTHORIZATION_FAILED" in run("dump", topic, status=1).stderr
    for created in kafka.admin.create_acls(list(permissions(topic))).values():
        created.result()
    kafka.create(f"{topic}-after")  # and so the ACLs have arrived

    lines = "".join(json.dumps({"k": key}) + "\n" for key in "aab")
    run("produce", topic, "-", "--format", "json", input=lines)
    job = ["--app", "app", "--topic", topic, "--by", "k", "--agg", "n=count()"]
    running = worker("LOGIN", files["worker"], *job)
    assert {row["k"]: row["n"] for row in running.table().rows} == {"a": 2, "b": 1}
    results = f"app.{topic}.result"
    eventually(
        lambda: {k: row["n"] for (k,), row in kafka.results(results).items()} == {"a": 2, "b": 1}
    )
    assert len(run("dump", topic).stdout.splitlines()) == 1 + 3
    trial = "--topic", topic, "--agg", "n=count()", "--output", "jsonl"
    assert run("replay", *trial, "--broker", secured.address).stdout == '{"n":3}\n'
    assert "equals the log" in run("verify", *job, "--url", running.url).stdout

    for path in "/tables", "/tables/result", "/healthz", "/readyz":
        with urllib.request.urlopen(running.url + path) as page:
            assert b"hush" not in page.read()
    assert "hush" not in str(psutil.Process(running.process.pid).cmdline())
    assert running.stop() == 0
    assert "WARNING" not in running.log  # though its sessions have expired meanwhile
    assert running.log.count("assigned partitions") == 1

    async def trim_as(role):  # which a worker does only once it has logged much
        async with KafkaLog(Broker.at(None, files[role])) as cluster:
            await trim(cluster, f"app.{topic}._partials", 0, 0)

    asyncio.run(trim_as("worker"))
    with pytest.raises(StreamaggError, match="AUTHORIZATION_FAILED"):
        asyncio.run(trim_as("dump"))

    assert "WARNING" not in run("reshard", *job, "--shards", 2, "--yes").stderr
    assert len(kafka.spans(results)) == 2
    run("reset", *job, "--yes")
    eventually(lambda: not any(name.startswith(f"app.{topic}") for name in kafka.topics()))
