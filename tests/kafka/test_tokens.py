"""OAuth and AWS IAM, at a real broker that checks each token. Secrets start with `hush`."""

import asyncio
import contextlib
import json
import logging
import os
import signal
import sys
import time
import traceback

import broker
import certificates
import identity
import pytest
import uvloop
from harness import Kafka, Worker, eventually
from identity import CLIENT, SECRET
from manual import ROOT

import streamagg
from streamagg import Producer, StreamaggError, UnavailableError, UsageError
from streamagg.kafka.cluster import Broker
from streamagg.kafka.log import KafkaLog
from streamagg.kafka.security import tokens

PACKAGE = "org.apache.kafka.common.security.oauthbearer"
MODULE = f"{PACKAGE}.OAuthBearerLoginModule required"
LIBRDKAFKA = f"""
sasl.oauthbearer.method=oidc
sasl.oauthbearer.client.id={CLIENT}
sasl.oauthbearer.client.secret={SECRET}
sasl.oauthbearer.scope=read write
sasl.oauthbearer.extensions=logicalCluster=lkc-1, identityPoolId=pool-1
https.ca.location=CA
"""
JAAS = f"""
sasl.login.callback.handler.class={PACKAGE}.OAuthBearerLoginCallbackHandler
sasl.jaas.config={MODULE} clientId="{CLIENT}" clientSecret="{SECRET}" scope="read write" \\
  extension_logicalCluster="lkc-1" ssl.truststore.type="PEM" ssl.truststore.location="CA";
"""
JAVA_4 = f"""
sasl.oauthbearer.jwt.retriever.class={PACKAGE}.ClientCredentialsJwtRetriever
sasl.oauthbearer.client.credentials.client.id={CLIENT}
sasl.oauthbearer.client.credentials.client.secret={SECRET}
sasl.oauthbearer.scope=read write
sasl.jaas.config={MODULE} ssl.truststore.location="CA";
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    certificates.write_all(folder := tmp_path_factory.mktemp("certificates"))
    return folder


@pytest.fixture(scope="module")
def issuer(folder):
    with contextlib.closing(identity.Provider(folder / "broker.pem")) as provider:
        yield provider


@pytest.fixture
def provider(issuer):
    issuer.reset()
    return issuer


@pytest.fixture(scope="module")
def server(java, folder, issuer):
    validator = "listener.name.{}.oauthbearer.sasl.server.callback.handler.class".format
    more = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "connections.max.reauth.ms": 2500,
        "sasl.oauthbearer.jwks.endpoint.url": f"{issuer.url}/keys",
        "sasl.oauthbearer.expected.audience": "kafka",
        "sasl.oauthbearer.expected.issuer": "tests",
        "sasl.oauthbearer.clock.skew.seconds": 0,
        validator("oauth"): f"{PACKAGE}.OAuthBearerValidatorCallbackHandler",
        validator("aws"): "AskingValidator",
    }
    for name in "oauth", "aws":
        jaas = f'{MODULE} unsecuredLoginStringClaim_sub="broker";'
        more[f"listener.name.{name}.oauthbearer.sasl.jaas.config"] = jaas
    with broker.running(
        listeners={"OAUTH": "SASL_SSL", "AWS": "SASL_SSL"},
        more=more,
        brief=True,
        java=[
            f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={issuer.url}/keys",
            f"-Dtests.judge={issuer.url}/aws",
        ],
        plugin=ROOT / "tests/AskingValidator.java",
    ) as running:
        Kafka(running.address).create("made")
        yield running


@pytest.fixture
def config(server, folder, provider, tmp_path):
    def config(text=LIBRDKAFKA, listener="OAUTH", mechanism="OAUTHBEARER"):
        (file := tmp_path / "client.properties").write_text(
            f"bootstrap.servers={server.addresses[listener]}\nsecurity.protocol=SASL_SSL\n"
            f"sasl.mechanism={mechanism}\nssl.ca.location={folder}/ca.pem\n"
            f"sasl.oauthbearer.token.endpoint.url={provider.https_url}/token\n"
            + text.replace("CA", f"{folder}/ca.pem")
        )
        return file

    return config


async def look(known):
    async with KafkaLog(known) as cluster:
        assert await cluster.partitions("made") == [0]


@pytest.mark.parametrize("text", [LIBRDKAFKA, JAAS, JAVA_4], ids=["librdkafka", "jaas", "java 4"])
def test_a_producer_gets_in_with_one_token_and_logs_none(kafka, config, provider, caplog, text):
    provider.seconds = 60
    for logger in None, "aiokafka", "streamagg":
        caplog.set_level(logging.DEBUG, logger)
    with Producer(client_config=config(text)) as producer:
        position = producer.send("made", ["x"])
    assert position[0] == kafka.spans("made")[0][1]
    assert provider.forms == [{"grant_type": "client_credentials", "scope": "read write"}]
    assert "Request to" in caplog.text
    assert "hush" not in caplog.text and provider.issued[0][-40:] not in caplog.text


def test_the_extensions_follow_the_token(config):
    login = Broker.at(None, config()).security.login
    expected = b"n,,\1auth=Bearer T\1logicalCluster=lkc-1\1identityPoolId=pool-1\1\1"
    assert login.greeting(tokens.Token("T", 0)) == expected


@pytest.mark.parametrize(
    ("text", "changes", "kind", "cause"),
    [
        (LIBRDKAFKA.replace("hush", "hush2"), {}, StreamaggError, r"secret.*\(invalid_client\)"),
        (LIBRDKAFKA.replace("https.ca", "#"), {}, StreamaggError, "in https.ca.location"),
        (LIBRDKAFKA, {"audience": "other"}, StreamaggError, "Kafka at .* refused the token"),
        (LIBRDKAFKA, {"instead": (503, {})}, UnavailableError, "answered 503"),
        (LIBRDKAFKA, {"instead": (302, {})}, StreamaggError, "answered 302, with no token"),
        (LIBRDKAFKA, {"instead": (200, ["hush"])}, StreamaggError, "answered 200, with no token"),
    ],
    ids=["secret", "untrusted", "audience", "away", "redirect", "no token"],
)
async def test_a_refusal_names_its_cause(config, provider, text, changes, kind, cause):
    vars(provider).update(changes)
    with pytest.raises(StreamaggError, match=cause) as raised:
        await look(Broker.at(None, config(text)))
    error = raised.value
    assert type(error) is kind and len(provider.forms) <= 1
    ours = error.__traceback__.tb_next
    with_locals = traceback.TracebackException(kind, error, ours, capture_locals=True)
    assert "hush" not in "".join(with_locals.format())


async def test_a_token_that_is_refused_after_one_was_taken_is_replaced(config, provider):
    provider.seconds, provider.states_life = 2, False
    await look(known := Broker.at(None, config()))
    provider.seconds, provider.audience = 600, "other"
    await asyncio.sleep(2)
    with pytest.raises(UnavailableError, match="refused the token"):
        await look(known)
    provider.audience = "kafka"
    await asyncio.sleep(1.1)
    await look(known)


@pytest.mark.parametrize("fault", [{"instead": (500, {})}, {"delay": 5}], ids=["fails", "hangs"])
async def test_the_old_token_serves_while_the_endpoint_is_away(config, provider, fault):
    provider.seconds = 8
    await look(known := Broker.at(None, config()))
    vars(provider).update(fault)
    await asyncio.sleep(4.1)
    await look(known)
    assert (len(provider.forms) > 1, len(provider.issued)) == (True, 1)


def test_each_command_works_as_tokens_expire_and_through_an_outage(
    server, kafka, config, provider, topic
):
    secured, file = Kafka(server.addresses["OAUTH"]), config()

    def run(*arguments, **options):
        return secured.run(*arguments, "--client-config", file, **options).stdout

    run("produce", topic, "-", "--format", "json", input=json.dumps({"k": "a"}) + "\n")
    job = ["--topic", topic, "--agg", "n=count()"]
    kafka.workers.append(worker := Worker(secured.address, "--client-config", file, *job))
    sent = 1
    with Producer(client_config=file) as producer:
        until = time.monotonic() + 3 * provider.seconds
        while time.monotonic() < until:
            producer.send(topic, [{}])
            sent += 1
            assert worker.table().row["n"] == sent
    assert len(provider.issued) >= 1 + 2 * 3
    assert "WARNING" not in worker.log and worker.log.count("assigned partitions") == 1

    assert len(run("dump", topic).splitlines()) == 1 + sent
    trial = *job, "--output", "jsonl", "--broker", secured.address
    assert json.loads(run("replay", *trial)) == {"n": sent}
    assert "equals the log" in run("verify", *job, "--url", worker.url)

    provider.instead = 503, {}
    worker.says("answered 503; trying again")
    time.sleep(provider.seconds + 1)
    kafka.send(topic, [{}])
    provider.instead = None
    assert worker.table().row["n"] == sent + 1

    provider.instead = 401, {"error": "invalid_client"}
    assert worker.ends() == 1
    assert "refused the client's id, secret or scope" in worker.log
    assert "Traceback" not in worker.log and "hush" not in worker.log
    provider.instead = None
    eventually(lambda: not kafka.members(f"streamagg.{topic}"))
    run("reset", *job, "--yes")
    eventually(lambda: not any(name.startswith(f"streamagg.{topic}") for name in kafka.topics()))


def test_a_worker_on_uvloop_reads_large_fetches_and_outlives_a_restart(
    server, kafka, config, topic, caplog
):
    async def work():
        async with streamagg.Worker(job, client_config=config()) as worker:
            for count in 30, 60:
                await asyncio.to_thread(kafka.send, topic, [{"text": "x" * 500_000}] * 30)
                assert (await worker.table("n", fresh=True, timeout=90)).row["n"] == count
                if count == 30:
                    await asyncio.to_thread(server.stop, signal.SIGTERM)
                    await asyncio.to_thread(server.start)

    kafka.create(topic)
    (job := streamagg.Topic(topic)).table("n", select="n=count()")
    uvloop.run(work())
    assert "RuntimeError" not in caplog.text


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """Made-up keys, in a profile. Nothing of this machine's is read, and no service is asked."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REGION", identity.REGION)
    for name in "AWS_CONFIG_FILE", "BOTO_CONFIG":
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file := tmp_path / "credentials"))
    keys = f"aws_access_key_id={identity.AWS_KEY}\naws_secret_access_key={identity.AWS_SECRET}"
    file.write_text(f"[made-up]\n{keys}\n")
    return monkeypatch


IAM = "sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required"
HANDLER = "software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler"


async def test_aws_signs_in_by_each_spelling(config, aws):
    await look(Broker.at(None, config(f'{IAM} awsProfileName="made-up";', "AWS", "AWS_MSK_IAM")))
    aws.setenv("AWS_ACCESS_KEY_ID", identity.AWS_KEY)
    aws.setenv("AWS_SECRET_ACCESS_KEY", identity.AWS_SECRET)
    await look(Broker.at(None, config("", "AWS", "AWS_MSK_IAM")))
    text = f"sasl.login.callback.handler.class={HANDLER}\nsasl.jaas.config={MODULE};"
    await look(Broker.at(None, file := config(text, "AWS")))
    aws.setenv("AWS_SECRET_ACCESS_KEY", "hush-other")
    with pytest.raises(StreamaggError, match="refused the token"):
        await look(Broker.at(None, file))


async def test_aws_takes_the_region_from_a_brokers_name_and_says_what_it_lacks(config, aws):
    file = config("", "AWS", "AWS_MSK_IAM")
    with pytest.raises(StreamaggError, match="no credentials were found"):
        await look(Broker.at(None, file))
    aws.setenv("AWS_PROFILE", "made-up")
    aws.delenv("AWS_REGION")
    with pytest.raises(UsageError, match=r"set \$AWS_REGION"):
        Broker.at(None, file)
    for service in "kafka", "kafka-serverless":  # only a token is made, and nothing connects
        named = Broker.at(f"b-1.a.c2.{service}.{identity.REGION}.amazonaws.com:9098", file)
        assert identity.is_signed_for_msk((await named.security.login.token()).value)
    aws.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(UsageError, match=r"streamagg\[aws\]"):
        Broker.at(named.address, file)
