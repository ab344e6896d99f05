"""HTTPS: a server's certificate, and the authorities that its callers trust. All files are PEM."""

import os
import ssl
from typing import NoReturn, TypeAlias

from streamagg.errors import UsageError

File: TypeAlias = str | os.PathLike[str]


def server_context(certificate: File | None, key: File | None) -> ssl.SSLContext | None:
    def locked() -> NoReturn:  # OpenSSL would ask at the terminal
        raise UsageError(f"--tls-key {key} is encrypted; give a key with no password")

    if not (certificate and key):
        if certificate or key:
            raise UsageError("--tls-cert and --tls-key go together")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, locked)
    except OSError as error:
        cause = "they are not a certificate and its key, in PEM"
        cause = cause if isinstance(error, ssl.SSLError) else str(error.strerror)
        raise UsageError(
            f"cannot use --tls-cert {certificate} and its --tls-key: {cause}"
        ) from None
    return context


def client_context(authorities: File | None) -> ssl.SSLContext | None:
    """None stands for the system's authorities."""
    if not (authorities := authorities or os.environ.get("STREAMAGG_TLS_CA")):
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # so trust need not be in a root
    try:
        context.load_verify_locations(authorities)
    except OSError as error:
        cause = "it holds no certificate in PEM"
        cause = cause if isinstance(error, ssl.SSLError) else str(error.strerror)
        raise UsageError(f"cannot use --tls-ca {authorities}: {cause}") from None
    return context
