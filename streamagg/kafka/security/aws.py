"""Tokens for Amazon MSK's IAM access control, from AWS's own signer."""

import os
import re
from functools import partial

from streamagg.errors import StreamaggError, UnavailableError, UsageError
from streamagg.kafka.security.properties import Properties
from streamagg.kafka.security.tokens import Token, TokenLogin

_IN_HOST = re.compile(r"\.kafka(?:-[a-z]+)?\.([a-z0-9-]+)\.amazonaws\.com\b")


def aws_login(properties: Properties, address: str) -> TokenLogin:
    if properties["protocol"].value.upper() != "SASL_SSL":
        raise UsageError(f"AWS IAM needs TLS, so {properties['protocol']} must be SASL_SSL")
    named = _IN_HOST.search(address.lower())
    region = named[1] if named else os.environ.get("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION")
    if not region:
        raise UsageError("the brokers' names do not give their AWS region; set $AWS_REGION")
    if "awsProfileName" in properties and "awsRoleArn" in properties:
        raise UsageError(
            f"{properties['awsRoleArn']} has both a profile and a role; keep the role, and name "
            "the profile in $AWS_PROFILE"
        )
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as signer
    except ImportError:
        raise UsageError("AWS IAM needs AWS's signer: pip install 'streamagg[aws]'") from None
    from botocore import exceptions

    sign = partial(signer.generate_auth_token, region)
    if profile := properties.get("awsProfileName"):
        sign = partial(signer.generate_auth_token_from_profile, region, profile.value)
    elif role := properties.get("awsRoleArn"):
        session = properties.get("awsRoleSessionName")
        name = session.value if session else "streamagg"
        sign = partial(signer.generate_auth_token_from_role_arn, region, role.value, name)

    def fetch() -> Token:
        try:
            value, milliseconds = sign()
        except AttributeError:  # the signer's way to say that it has none
            cause, passing = "no credentials were found", False
        except (exceptions.BotoCoreError, exceptions.ClientError, ValueError) as error:
            cause = str(error)
            passing = isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)
        else:
            return Token(value, milliseconds / 1000)
        # Credentials that were there come from a service, which may be away.
        kind = UnavailableError if passing or login.has_worked else StreamaggError
        raise kind(f"cannot sign in to AWS for Kafka: {cause}")

    login = TokenLogin(fetch, {})
    return login
