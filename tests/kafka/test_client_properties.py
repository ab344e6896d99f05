"""Client properties as people have them, and their mistakes. Every secret here starts `hush`."""

import re
import ssl
import tempfile
import traceback
from pathlib import Path

import certificates
import pytest
from manual import ROOT, blocks

from streamagg import Producer
from streamagg.errors import UsageError
from streamagg.kafka.cluster import Broker
from streamagg.kafka.security.security import Login

SASL = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n"
TLS = "security.protocol=SSL\n"
USER = "sasl.username=ann\nsasl.password=hush\n"
JAAS = "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "
OAUTH = SASL.replace("PLAIN", "OAUTHBEARER")
ENDPOINT = "sasl.oauthbearer.token.endpoint.url=https://login.example/token\n"
CLIENT = "sasl.oauthbearer.client.id=ann\nsasl.oauthbearer.client.secret=hush\n"
IAM = SASL.replace("PLAIN", "AWS_MSK_IAM")
MSK = "bootstrap.servers=b-1.a.b.c2.kafka.eu-west-1.amazonaws.com:9098\n"
SERVERS = "bootstrap.servers=kafka.example:9092\n"
UNRELATED = """\
# Best practice
client.dns.lookup=use_all_dns_ips
session.timeout.ms=45000
acks=all
schema.registry.url=https://registry.example
basic.auth.user.info=key:hush
schema.registry.ssl.truststore.location=/nowhere.jks
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    certificates.write_all(folder := tmp_path_factory.mktemp("certificates"))
    (folder / "my store.jks").write_bytes(b"\xfe\xed\xfe\xed\0\0\0\2")
    return folder


@pytest.fixture
def read(folder, monkeypatch):
    monkeypatch.chdir(folder)

    def read(text, address=None):
        Path("c.properties").write_bytes(text if isinstance(text, bytes) else text.encode())
        return Broker.at(address, "c.properties")

    return read


@pytest.mark.parametrize(
    "text",
    [
        SERVERS + SASL + JAAS + "username='ann' password='hush';\n" + UNRELATED,
        SERVERS + SASL + JAAS + '\\\n  username="ann" \\\n\tpassword = "hush" ;',
        SERVERS + SASL + JAAS + "username=ann password=hush",
        SERVERS + "security.protocol=sasl_ssl\nsasl.mechanisms=PLAIN\n" + USER + UNRELATED,
        "bootstrap.servers=SASL_SSL://kafka.example:9092\n" + SASL + USER,
        "\ufeff" + (SERVERS + SASL + USER).replace("\n", " \r\n").replace("=", " = "),
        (SERVERS + SASL + USER).replace("=", ": ") + "ssl.truststore.location=\nssl.protocol=TLS",
        SERVERS + SASL + USER + "producer.ssl.endpoint.identification.algorithm=",
    ],
)
def test_each_spelling_gives_the_same_settings(read, text):
    broker = read(text)
    assert broker.address == "kafka.example:9092"
    assert broker.security.login == Login("PLAIN", "ann", "hush")
    assert broker.security.tls.check_hostname
    assert broker.security.tls.verify_mode == ssl.CERT_REQUIRED
    assert "hush" not in repr(broker)


@pytest.mark.parametrize(
    ("text", "password"),
    [
        (JAAS + r'username="a" password="x\\"y\\\\z \u00e9;=#";', 'x"y\\z é;=#'),
        (JAAS + r"""username="a" password='\\101"é';""", 'A"é'),
        ("sasl.username=a\nsasl.password=x\\ty\\u=#\\\nacks=all", "x\\ty\\u=#\\"),
    ],
)
def test_a_backslash_is_an_escape_to_java_and_not_to_librdkafka(read, text, password):
    assert read(SASL + text).security.login.password == password


def test_unrelated_properties_leave_plaintext(read):
    assert read(UNRELATED) == Broker("localhost:9092", session_ms=45_000)


def test_the_environment_overrides_the_file(read, monkeypatch):
    text = SERVERS + SASL + JAAS + 'username="ann" password="old";\nssl.truststore.location=gone'
    monkeypatch.setenv("STREAMAGG_KAFKA_SASL_PASSWORD", "new\n")
    monkeypatch.setenv("STREAMAGG_KAFKA_SSL_CA_LOCATION", "ca.pem")
    monkeypatch.setenv("STREAMAGG_KAFKA_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM", "")
    monkeypatch.setenv("STREAMAGG_KAFKA_SERVICE_HOST", "as Kubernetes sets it")
    monkeypatch.setenv("STREAMAGG_CLIENT_CONFIG", "gone")
    security = read(text).security
    assert security.login == Login("PLAIN", "ann", "new")
    assert security.tls.check_hostname
    assert len(security.tls.get_ca_certs()) == 1

    monkeypatch.setenv("STREAMAGG_CLIENT_CONFIG", "c.properties")
    assert Broker.at(None).address == "kafka.example:9092"
    monkeypatch.setenv("STREAMAGG_KAFKA_BOOTSTRAP_SERVERS", "a:1, [::1]:1")
    assert Broker.at(None).address == "a:1,[::1]:1"
    monkeypatch.setenv("STREAMAGG_BROKER", "b:2")
    assert (Broker.at(None).address, Broker.at("c:3").address) == ("b:2", "c:3")

    monkeypatch.setenv("STREAMAGG_KAFKA_SASL_PASWORD", "hush")
    with pytest.raises(UsageError, match=r"\$STREAMAGG_KAFKA_SASL_PASWORD is unknown; did you"):
        Producer()


MISTAKES = [
    (USER, "security.protocol is not"),
    ("ssl.ca.location=ca.pem", "security.protocol is not"),
    ("spring.kafka.security.protocol=SSL", "security.protocol is not"),
    ("export KAFKA_SECURITY_PROTOCOL=SSL", "is for a shell"),
    ("security.protocol=PLAINTEXT\n" + USER, "sasl.username in c.properties would not be used"),
    (TLS + USER, "make that SASL_SSL"),
    ("security.protocol=SASL_PLAINTEXT\nssl.ca.location=ca.pem", "make that SASL_SSL"),
    ("security.protocol=TLS", "must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"),
    ("security.protocol=", "must be PLAINTEXT"),
    ("security.protocol=SASL_SSL\\\nsasl.password=hush", "must be PLAINTEXT"),
    ("secuirty.protocol=SSL", "did you mean security.protocol"),
    ("SECURITY_PROTOCOL=SSL", "did you mean security.protocol"),
    ('{\n"security.protocol": "SSL"\n}', "line 2 of c.properties is unknown"),
    ("security.protocolSASL_SSL", "line 1 of c.properties is misspelt"),
    (SASL + "sasl.passwordhush", "line 3 of c.properties is misspelt"),
    (TLS + "ssl.crl.location=revoked.pem", "not safe to ignore"),
    (TLS + "security.protocol=PLAINTEXT", "is set twice"),
    (SASL + USER + "sasl.mechanisms=SCRAM-SHA-256", "contradicts sasl.mechanisms"),
    (SASL + USER + JAAS + 'password="hush2";', "contradicts sasl.jaas.config"),
    ("security.protocol=SASL_SSL\n" + USER, "needs sasl.mechanism"),
    (SASL.replace("PLAIN", "GSSAPI"), "must be PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER"),
    (SASL + "sasl.username=ann", "$STREAMAGG_KAFKA_SASL_PASSWORD"),
    (SASL + JAAS + '\n username="ann"\n password="hush";', "end the line before it"),
    (SASL + JAAS + 'username="ann" password="hush;', "must read"),
    (SASL + JAAS + 'username="ann" password="hush\\there";', "cannot be printed"),
    (SASL + JAAS + 'username="ann" password="hush\\user";', "bad \\u escape"),
    (SASL + JAAS + 'username="a" password="hush" tokenauth=true;', "delegation tokens"),
    (SASL + "sasl.jaas.config=a.b.IAMLoginModule required;", "AWS IAM"),
    (OAUTH + CLIENT, "needs sasl.oauthbearer.token.endpoint.url"),
    (OAUTH + ENDPOINT + USER, "needs sasl.oauthbearer.client.id"),
    (OAUTH + CLIENT + ENDPOINT.replace("//", "//a:hush@"), "with no credentials"),
    (OAUTH + CLIENT + ENDPOINT.replace("https", "file"), "an https or http URL"),
    (OAUTH + CLIENT + ENDPOINT + "sasl.oauthbearer.method=default", "must be oidc"),
    (OAUTH + CLIENT + ENDPOINT + "sasl.oauthbearer.grant.type=jwt-bearer", "credentials only"),
    (OAUTH + CLIENT + ENDPOINT + "sasl.login.callback.handler.class=a.Own", "credentials only"),
    (OAUTH + CLIENT + ENDPOINT + "sasl.oauthbearer.extensions=hush", "is NAME=VALUE"),
    (OAUTH + CLIENT + ENDPOINT + "https.ca.location=gone.pem", "https.ca.location in c.prop"),
    (OAUTH + 'sasl.jaas.config=a.OAuthBearerLoginModule required unsecuredX="a";', "unsecured"),
    (TLS + CLIENT, "client.secret in c.properties would not be used"),
    (MSK + IAM.replace("SSL", "PLAINTEXT"), "AWS IAM needs TLS"),
    (
        MSK + IAM + 'sasl.jaas.config=a.IAMLoginModule required awsProfileName=a awsRoleArn="b";',
        "both a profile and a role",
    ),
    ((SASL + USER).encode("utf-16"), "in UTF-8"),
    ((SASL + USER).encode("utf-16-le"), "in UTF-8"),
    ("bootstrap.servers=ann:hush@kafka:9092", "bootstrap.servers in c.properties is HOST:PORT"),
    ("bootstrap.servers=SSL://kafka:9092", "security.protocol is PLAINTEXT"),
    (TLS + "ssl.endpoint.identification.algorithm=off", "must be https or none"),
    (TLS + "ssl.enabled.protocols=TLSv1.1", "must include TLSv1.2"),
    (TLS + "ssl.ca.location=gone.pem", "named by ssl.ca.location in c.properties: No such file"),
    (TLS + "ssl.ca.location=client.key", "holds no certificate"),
    (TLS + "ssl.ca.location=c.properties", "neither PEM nor PKCS12"),
    (TLS + "ssl.ca.pem=-----BEGIN CERTIFICATE----- AAAA -----END CERTIFICATE-----", "damaged"),
    (TLS + "ssl.truststore.location=my store.jks", "-srckeystore 'my store.jks' -srcstoretype JKS"),
    (TLS + "ssl.key.location=client.key", "needs its certificate"),
    (TLS + "ssl.certificate.location=client.crt", "needs its key"),
    (TLS + "ssl.keystore.location=client.crt", "holds no private key"),
    (TLS + "ssl.keystore.location=client.p12", "needs ssl.keystore.password"),
    (TLS + "ssl.keystore.location=client.p12\nssl.keystore.password=hush", "is wrong"),
    (TLS + "ssl.keystore.location=client.pem\nssl.key.location=client.key", "contradicts"),
    *(
        (f"{TLS}ssl.certificate.location=client.crt\nssl.key.location={key}", complaint)
        for key, complaint in [
            ("locked.key", "needs ssl.key.password"),
            ("locked.key\nssl.key.password=hush", "ssl.key.password in c.properties is wrong"),
            ("stranger.key", "not the certificate of ssl.key.location"),
            ("-----BEGIN PRIVATE KEY----- hush", "cannot read the file"),
        ]
    ),
]


@pytest.mark.parametrize(("text", "complaint"), MISTAKES)
def test_a_mistake_is_named_and_no_secret_is(read, text, complaint):
    with pytest.raises(UsageError, match=re.escape(complaint)) as raised:
        read(text)
    error = raised.value
    ours = error.__traceback__.tb_next.tb_next  # past this test's own frames
    with_locals = traceback.TracebackException(UsageError, error, ours, capture_locals=True)
    assert "hush" not in "".join(with_locals.format())
    assert error.__context__ is None


def test_a_key_is_on_disk_only_locked_and_only_for_a_moment(read, tmp_path, monkeypatch):
    seen, load = [], ssl.SSLContext.load_cert_chain

    def watched(context, file, **options):
        seen.append(Path(file).read_text())
        load(context, file, **options)

    monkeypatch.setattr(ssl.SSLContext, "load_cert_chain", watched)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    read(TLS + "ssl.keystore.location=client.pem")
    assert re.findall("BEGIN (.*KEY)", *seen) == ["ENCRYPTED PRIVATE KEY"]
    assert not list(tmp_path.iterdir())


def test_the_manuals_examples_are_accepted(read):
    examples = blocks(ROOT / "docs/operating/security.md", "properties")
    found = [read(text).security for text in examples]
    assert [each.protocol for each in found] == ["SASL_SSL"] * 2 + ["SSL"] + ["SASL_SSL"] * 3
    assert [each.login.mechanism for each in found[3:]] == ["OAUTHBEARER"] * 3
