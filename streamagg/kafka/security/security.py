"""How connections to a cluster are secured."""

import ssl
from dataclasses import dataclass, field
from typing import Self

from streamagg.errors import UsageError
from streamagg.kafka.security.properties import PREFIX, Properties
from streamagg.kafka.security.tokens import TokenLogin

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM")
_OF_SASL = ("username", "password", "client_secret", "mechanism")
_OF_TLS = ("trust", "certificate", "key", "trust_password", "key_password", "store_password")


@dataclass(frozen=True)
class Login:
    mechanism: str
    username: str = field(repr=False)
    password: str = field(repr=False)


@dataclass(frozen=True)
class Security:
    protocol: str = "PLAINTEXT"
    tls: ssl.SSLContext | None = None
    has_certificate: bool = False
    login: Login | TokenLogin | None = None
    verified: set[str] = field(default_factory=set, compare=False)  # brokers, so far

    @classmethod
    def of(cls, properties: Properties, address: str) -> Self:
        if "protocol" not in properties:
            return cls()
        protocol = properties["protocol"].choice(*PROTOCOLS)
        for layer, roles in ("SASL", _OF_SASL), ("SSL", _OF_TLS):
            unused = [properties[role] for role in roles if role in properties]
            if unused and layer not in protocol:
                wanted = "SASL_SSL" if "SASL" in layer + protocol else "SSL"
                raise UsageError(
                    f"{unused[0]} would not be used, because {properties['protocol']} is "
                    f"{protocol}. Remove it, or make that {wanted}"
                )
        login = _login(properties, address) if "SASL" in protocol else None
        if "SSL" not in protocol:
            return cls(protocol, login=login)
        from streamagg.kafka.security.tls import tls_context

        return cls(protocol, tls_context(properties), "key" in properties, login)


def _login(properties: Properties, address: str) -> Login | TokenLogin:
    if "mechanism" not in properties:
        raise UsageError(f"SASL needs sasl.mechanism, which is one of {', '.join(_MECHANISMS)}")
    mechanism = properties["mechanism"].choice(*_MECHANISMS)
    handler = properties["handler"].value if "handler" in properties else ""
    if mechanism == "AWS_MSK_IAM" or (
        mechanism == "OAUTHBEARER" and handler.endswith(".IAMOAuthBearerLoginCallbackHandler")
    ):
        from streamagg.kafka.security.aws import aws_login

        return aws_login(properties, address)
    if (module := properties.get("module")) and module.value == "IAMLoginModule":
        raise UsageError(f"{module} is for AWS IAM, so sasl.mechanism must be AWS_MSK_IAM")
    if mechanism == "OAUTHBEARER":
        from streamagg.kafka.security.oauth import oauth_login

        return oauth_login(properties)
    for role in "username", "password":
        if role not in properties:
            raise UsageError(
                f"SASL needs a {role}: set sasl.{role}, sasl.jaas.config or "
                f"${PREFIX}SASL_{role.upper()}"
            )
        if not properties[role].value.isprintable():
            raise UsageError(
                f"the {role} of {properties[role]} has a character that cannot be printed. "
                "Is a backslash not escaped?"
            )
    return Login(mechanism, properties["username"].value, properties["password"].value)
