"""Authorities, certificates and stores, made afresh for each run."""

import datetime
import ipaddress
import subprocess

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12

KEY_PASSWORD, STORE_PASSWORD = "hush-key", "hush-store"


class Identity:
    """A key, and a certificate for 127.0.0.1. With no issuer, it is an authority."""

    def __init__(self, name, issuer=None, days=1):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        loopback = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
        self.certificate = (
            x509.CertificateBuilder()
            .subject_name(self.name)
            .issuer_name((issuer or self).name)
            .public_key(self.key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - 2 * day)
            .not_valid_after(now + days * day)
            .add_extension(x509.BasicConstraints(not issuer, None), critical=True)
            .add_extension(x509.SubjectAlternativeName([loopback]), critical=False)
            .sign((issuer or self).key, hashes.SHA256())
        )
        self.pem = self.certificate.public_bytes(Encoding.PEM).decode()

    def key_pem(self, password=None, form=PrivateFormat.PKCS8):
        return self.key.private_bytes(Encoding.PEM, form, _lock(password)).decode()


def _lock(password):
    if password:
        return serialization.BestAvailableEncryption(password.encode())
    return serialization.NoEncryption()


def write_all(folder):
    authority, other = Identity("authority"), Identity("other")
    client = Identity("client", authority)
    files = {"ca.pem": authority.pem, "other-ca.pem": other.pem}
    files["bundle.pem"] = f"# Autorité\n{other.pem}\n{authority.pem}".replace("\n", "\r\n")
    files["locked.key"] = client.key_pem(KEY_PASSWORD)
    files["old.key"] = client.key_pem(KEY_PASSWORD, PrivateFormat.TraditionalOpenSSL)
    for name, identity in {
        "client": client,
        "broker": Identity("broker", authority),
        "replaced": Identity("broker", other),
        "stranger": Identity("client", other),
        "expired": Identity("client", authority, days=-1),
    }.items():
        files[f"{name}.crt"], files[f"{name}.key"] = identity.pem, identity.key_pem()
        files[f"{name}.pem"] = identity.key_pem() + identity.pem
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    (folder / "client.p12").write_bytes(
        pkcs12.serialize_key_and_certificates(
            b"client",
            client.key,
            client.certificate,
            [authority.certificate],
            _lock(STORE_PASSWORD),
        )
    )


def keytool(*arguments, **options):
    subprocess.run(["keytool", *arguments], check=True, capture_output=True, **options)
