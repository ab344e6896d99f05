"""Why a connection to a broker failed, and whether waiting may mend it.

A broker that says what is wrong will say so again, so that is final. One that only hangs up may
be starting or stopping, so that is an `UnavailableError`, with the likely cause.
"""

import asyncio
import re
import ssl
from typing import Any

from aiokafka import errors

from streamagg.errors import StreamaggError, UnavailableError
from streamagg.kafka.security.security import Login, Security
from streamagg.kafka.security.tokens import TokenLogin

_TLS_ALERT = 0x1503  # its first two bytes, which a plaintext client takes for part of a size
_WRONG_NAME = (62, 64)  # OpenSSL's codes for a host name and an IP address
_UNTRUSTED = (2, 18, 19, 20, 21)
_ASKS_FOR_CERTIFICATE = (
    "set ssl.certificate.location and ssl.key.location, or ssl.keystore.location"
)


class ExplainedError(errors.KafkaConnectionError):  # type: ignore[misc]
    """Carries one of our errors through aiokafka, whose tasks survive only its own."""

    def __init__(self, error: StreamaggError) -> None:
        super().__init__(str(error))
        self.error = error


def of_connecting(error: BaseException, broker: str, security: Security) -> StreamaggError | None:
    """For a failure before the broker's first answer. None if it just cannot be reached."""
    cause = error.__cause__ if isinstance(error, errors.KafkaConnectionError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        # If it has passed before, the broker has changed, and that is where it will be mended.
        failure = UnavailableError if broker in security.verified else StreamaggError
        return failure(f"the certificate of Kafka at {broker} {_fault(cause)}")
    if isinstance(cause, ssl.SSLError) and (refusal := _of_tls(cause, broker, security)):
        return refusal
    if isinstance(cause, asyncio.IncompleteReadError) and (cause.expected or 0) >> 16 == _TLS_ALERT:
        return StreamaggError(f"Kafka at {broker} expects TLS: {_switch(security, tls=True)}")
    if isinstance(error, ConnectionResetError | ssl.SSLError) and security.tls:
        return UnavailableError(
            f"Kafka at {broker} hung up on the TLS handshake. If that port has no TLS, use "
            f"another, or {_switch(security, tls=False)}"
        )
    if not isinstance(error, errors.KafkaConnectionError):
        return None
    if not security.tls:
        hint = f"If that port expects TLS, {_switch(security, tls=True)}"
    elif security.has_certificate:
        hint = "It may not accept the client certificate"
    else:
        hint = f"If it requires a client certificate, {_ASKS_FOR_CERTIFICATE}"
    return UnavailableError(f"cannot reach Kafka at {broker}: it hung up without a word. {hint}")


def of_first_request(broker: str, security: Security) -> StreamaggError | None:
    """A broker that wants a login tells its versions to anyone, and hangs up on all else."""
    if security.login:
        return None
    return UnavailableError(
        f"Kafka at {broker} hung up on the first request. If that port requires a login, set "
        f"security.protocol to SASL_{security.protocol}, with sasl.mechanism and credentials"
    )


def of_login(
    response: Any, broker: str, security: Security, login: Login | TokenLogin
) -> StreamaggError:
    error = errors.for_code(response.error_code)
    if error is errors.UnsupportedSaslMechanismError:
        offered = ", ".join(sorted(response.enabled_mechanisms))
        return StreamaggError(
            f"Kafka at {broker} does not take sasl.mechanism {login.mechanism}; it takes {offered}"
        )
    if error is errors.IllegalSaslStateError:
        return StreamaggError(
            f"Kafka at {broker} takes no login on that port. Use another, or set "
            f"security.protocol to {security.protocol.removeprefix('SASL_')}"
        )
    if isinstance(login, TokenLogin):
        # A token may expire on its way, or be signed with a key that the broker has yet to learn.
        return (UnavailableError if login.has_worked else StreamaggError)(
            f"Kafka at {broker} refused the token ({login.mechanism}). Its log says why: check the "
            "issuer, audience, scope and extensions, or with AWS the credentials and the region"
        )
    return StreamaggError(f"Kafka at {broker} refused the username or password ({login.mechanism})")


def _fault(error: ssl.SSLCertVerificationError) -> str:
    if error.verify_code in _WRONG_NAME:
        return (
            "is for another host name. Use a name that it holds, and have the broker advertise one"
        )
    if error.verify_code in _UNTRUSTED:
        return (
            f"is not trusted ({error.verify_message}). Name the authority that signed it in "
            "ssl.ca.location or ssl.truststore.location"
        )
    return f"is not valid: {error.verify_message}"


def _of_tls(error: ssl.SSLError, broker: str, security: Security) -> StreamaggError | None:
    reason = getattr(error, "reason", None) or ""
    if reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return StreamaggError(f"{broker} does not speak TLS: {_switch(security, tls=False)}")
    if reason.endswith(("ALERT_HANDSHAKE_FAILURE", "ALERT_PROTOCOL_VERSION")):
        return StreamaggError(
            f"Kafka at {broker} refused the TLS handshake ({reason}). It may want a client "
            "certificate, or a TLS version that ssl.enabled.protocols leaves out"
        )
    if not re.search("ALERT_.*(CERTIFICATE|UNKNOWN_CA)", reason):
        return None  # a broker that is stopping sends alerts too
    if not security.has_certificate:
        return StreamaggError(
            f"Kafka at {broker} requires a client certificate: {_ASKS_FOR_CERTIFICATE}"
        )
    return StreamaggError(
        f"Kafka at {broker} refused the client certificate. Has it expired, or is it signed by an "
        "authority that the broker does not trust?"
    )


def _switch(security: Security, *, tls: bool) -> str:
    if security.login:
        protocol = "SASL_SSL" if tls else "SASL_PLAINTEXT"
    else:
        protocol = "SSL or SASL_SSL" if tls else "PLAINTEXT"
    return f"set security.protocol to {protocol} in the client properties"
