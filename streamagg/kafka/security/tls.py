"""A TLS context, from trust stores and key stores in PEM or PKCS12."""

import logging
import re
import secrets
import shlex
import ssl
import tempfile
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12

from streamagg.errors import UsageError
from streamagg.kafka.security.properties import Properties, Property, read_file

logger = logging.getLogger("streamagg")

_JAVA_STORES = {b"\xfe\xed\xfe\xed": "JKS", b"\xce\xce\xce\xce": "JCEKS"}
_VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}
_PEM = re.compile(rb"(-----BEGIN [A-Z0-9 ]+-----)([\w+/=\s]*+)(-----END [A-Z0-9 ]+-----)")


def tls_context(properties: Properties) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Java, trust need not be a root
    if versions := properties.get("versions"):
        if not (allowed := [known for name, known in _VERSIONS.items() if name in versions.value]):
            raise UsageError(f"{versions} must include TLSv1.2 or TLSv1.3")
        context.minimum_version, context.maximum_version = min(allowed), max(allowed)
    if check := properties.get("check_name"):
        context.check_hostname = bool(check.value) and check.choice("https", "none") == "https"
    if (check := properties.get("check_certificate")) and check.choice("true", "false") == "false":
        logger.warning("%s is false, so anyone on the way can pose as the broker", check)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    _trust(context, properties)
    if "key" in properties or "certificate" in properties:
        _identify(context, properties)
    return context


def _trust(context: ssl.SSLContext, properties: Properties) -> None:
    trust = properties.get("trust")
    if not trust or trust.value == "probe":  # librdkafka's word for the system's
        context.load_default_certs()
    elif (
        trust.name.endswith("ca.location") and len(trust.value) < 256 and Path(trust.value).is_dir()
    ):
        context.load_verify_locations(capath=trust.value)
    else:
        try:
            context.load_verify_locations(cadata=_certificates(trust, properties).decode())
        except ssl.SSLError:
            raise UsageError(f"{trust} holds a damaged certificate") from None


def _identify(context: ssl.SSLContext, properties: Properties) -> None:
    if not ((key := properties.get("key")) and (certificate := properties.get("certificate"))):
        given, lacking = (key, "certificate") if key else (properties["certificate"], "key")
        raise UsageError(f"{given} needs its {lacking}: set ssl.{lacking}.location")
    # The ssl module reads keys only from files. This one's password never leaves memory.
    password = secrets.token_hex().encode()
    locked = _private_key(key, properties).private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, serialization.BestAvailableEncryption(password)
    )
    with tempfile.NamedTemporaryFile(prefix="streamagg-", buffering=0) as file:
        file.write(locked + _certificates(certificate, properties))
        try:
            context.load_cert_chain(file.name, password=password)
        except ssl.SSLError as error:
            raise UsageError(
                f"{certificate} is damaged, too weak, or not the certificate of {key} "
                f"({error.reason})"
            ) from None


def _certificates(source: Property, properties: Properties) -> bytes:
    """In PEM, with a key's own first."""
    data = _content(source)
    if _is_pem(data):
        found = [pem[0] + b"\n" for pem in _PEM.finditer(data) if b"CERTIFICATE-" in pem[1]]
    else:
        store = _open_store(source, data, properties)
        entries = filter(None, [store.cert, *store.additional_certs])
        found = [entry.certificate.public_bytes(Encoding.PEM) for entry in entries]
    if not found:
        raise UsageError(f"{source} holds no certificate")
    return b"".join(found)


def _private_key(source: Property, properties: Properties) -> PrivateKeyTypes:
    data = _content(source)
    if not _is_pem(data):
        if key := _open_store(source, data, properties).key:
            return key
    elif b"PRIVATE KEY-----" in data:
        encrypted = re.search(rb"BEGIN ENCRYPTED|,ENCRYPTED", data)
        password = properties.get("key_password") if encrypted else None
        try:
            return serialization.load_pem_private_key(data, _encoded(password))
        except (ValueError, TypeError, UnsupportedAlgorithm):
            cause = _locked(password, "ssl.key.password") if encrypted else "it is damaged"
            raise UsageError(f"cannot open the key of {source}: {cause}") from None
    raise UsageError(f"{source} holds no private key")


def _open_store(
    source: Property, data: bytes, properties: Properties
) -> pkcs12.PKCS12KeyAndCertificates:
    if not data.startswith(b"\x30"):
        raise UsageError(f"{source} is neither PEM nor PKCS12")
    if source is properties.get("trust"):
        name, password = "ssl.truststore.password", properties.get("trust_password")
    else:
        name = "ssl.keystore.password"
        password = properties.get("store_password") or properties.get("key_password")
    try:
        return pkcs12.load_pkcs12(data, _encoded(password))
    except (ValueError, UnsupportedAlgorithm):
        raise UsageError(
            f"cannot open {source}: {_locked(password, name)}, or it is neither PEM nor PKCS12"
        ) from None


def _content(source: Property) -> bytes:
    if not source.name.endswith(".location"):
        # Continuation lines and variables lose their line breaks, or spell them out.
        data = re.sub(rb"\\[nr]", b"\n", source.value.encode(errors="replace"))
        return _PEM.sub(lambda pem: b"\n".join([b"", pem[1], *pem[2].split(), pem[3], b""]), data)
    data = read_file(source.value, f"the file named by {source}")
    if kind := _JAVA_STORES.get(data[:4]):
        old, new = source.value, str(Path(source.value).with_suffix(".p12"))
        if new == old:
            new += ".p12"
        raise UsageError(
            f"{source} names a {kind} store, which only Java reads. Convert it, and name the new "
            f"file instead:\n  keytool -importkeystore -srckeystore {shlex.quote(old)} "
            f"-srcstoretype {kind} -destkeystore {shlex.quote(new)} -deststoretype PKCS12"
        )
    return data


def _is_pem(data: bytes) -> bool:
    return b"-----BEGIN " in data


def _encoded(password: Property | None) -> bytes | None:
    return password.value.encode(errors="surrogateescape") if password else None


def _locked(password: Property | None, name: str) -> str:
    return f"{password} is wrong" if password else f"it needs {name}"
