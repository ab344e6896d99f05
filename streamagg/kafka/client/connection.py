"""A connection to one broker: logging in on it, and keeping to its quota.

Left to itself, aiokafka logs why a connection failed and raises only that it did, lets a login
expire, writes the password to its debug log, and times out on a broker that is throttling it.
"""

import asyncio
import math
import time
from collections.abc import Awaitable
from typing import Any

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection, SaslPlainAuthenticator, ScramAuthenticator
from aiokafka.protocol.admin import SaslAuthenticateRequest, SaslHandShakeRequest

from streamagg.errors import StreamaggError
from streamagg.kafka.security import refusals
from streamagg.kafka.security.refusals import ExplainedError
from streamagg.kafka.security.security import Login, Security
from streamagg.kafka.security.tokens import TokenLogin

REQUEST_SECONDS = 15
_SHORTEST_SESSION = 1.0  # seconds; a broker refuses to renew one sooner
FAILURES = (errors.KafkaError, OSError)


class _Token(bytes):
    def __repr__(self) -> str:
        return "<hidden>"

    __str__ = __repr__


class Connection(AIOKafkaConnection):  # type: ignore[misc]
    def __init__(
        self, host: str, port: int, security: Security, timeout: float, **options: Any
    ) -> None:
        super().__init__(
            host,
            port,
            client_id="streamagg",
            request_timeout_ms=timeout * 1000,
            security_protocol="SSL" if security.tls else "PLAINTEXT",
            ssl_context=security.tls,
            **options,
        )
        self.address, self._security = f"{host}:{port}", security
        self._renew_at, self._renewing = math.inf, asyncio.Lock()
        self._throttled_until = 0.0

    async def open(self) -> None:
        try:
            await self.connect()
        except FAILURES as error:
            if cause := refusals.of_connecting(error, self.address, self._security):
                raise ExplainedError(cause) from None
            raise
        self._security.verified.add(self.address)
        await self._log_in()

    async def ask(self, request: Any) -> Any:
        """A broker that throttles a connection does not read from it meanwhile, so wait first."""
        if (throttled := self._throttled_until - time.monotonic()) > 0:
            await asyncio.sleep(throttled)
        try:
            response = await self.send(request)
        except TimeoutError:
            self.close()
            raise
        except NotImplementedError as error:  # no version is known to both sides
            raise errors.IncompatibleBrokerVersion(str(error)) from None
        if throttle := getattr(response, "throttle_time_ms", 0):
            self._throttled_until = time.monotonic() + throttle / 1000
        return response

    def send(self, request: Any, expect_response: bool = True) -> Awaitable[Any]:
        send = self._send_now if self._renew_at == math.inf else self._send_in_session
        return send(request, expect_response)

    def _send_now(self, request: Any, expect_response: bool = True) -> Awaitable[Any]:
        """On uvloop, a write to a socket that has just closed raises what no task expects."""
        if self._writer and self._writer.transport.is_closing():
            self.close()
        response: Awaitable[Any] = super().send(request, expect_response)
        return response

    async def _send_in_session(self, request: Any, expect_response: bool) -> Any:
        """A broker hangs up on a request in an expired session, or in the middle of a login."""
        async with self._renewing:
            if time.monotonic() >= self._renew_at:
                await self._log_in()
            response = self._send_now(request, expect_response)
        return await response

    async def _log_in(self) -> None:
        if not (login := self._security.login):
            return
        try:
            if isinstance(login, TokenLogin):
                response = await self._show_token(login)
            else:
                response = await self._show_password(login)
        except BaseException:
            self.close()
            raise
        seconds = getattr(response, "session_lifetime_ms", 0) / 1000 or math.inf
        self._renew_at = time.monotonic() + max(seconds / 2, _SHORTEST_SESSION)

    async def _show_password(self, login: Login) -> Any:
        response = await self._login_step(login, SaslHandShakeRequest(login.mechanism))
        steps, challenge = _authenticator(login), None
        while token := await self._answer(steps, challenge):
            response = await self._login_step(login, SaslAuthenticateRequest(token))
            challenge = response.sasl_auth_bytes
        return response

    async def _show_token(self, login: TokenLogin) -> Any:
        try:
            token = await login.token()
        except StreamaggError as error:
            raise ExplainedError(type(error)(str(error))) from None  # others have the same one
        await self._login_step(login, SaslHandShakeRequest(login.mechanism))
        try:
            greeting = SaslAuthenticateRequest(_Token(login.greeting(token)))
            response = await self._login_step(login, greeting)
            if response.sasl_auth_bytes:  # a refusal, which the broker wants acknowledged
                response = await self._login_step(login, SaslAuthenticateRequest(b"\1"))
        except ExplainedError:
            login.discard(token)
            raise
        login.has_worked = True
        return response

    async def _login_step(self, login: Login | TokenLogin, request: Any) -> Any:
        response = await self._send_now(request)
        if response.error_code:
            raise ExplainedError(refusals.of_login(response, self.address, self._security, login))
        return response

    async def _answer(self, steps: Any, challenge: bytes | None) -> _Token | None:
        try:
            step = await steps.step(challenge)
        except (ValueError, KeyError, AssertionError):
            message = f"{self.address} could not prove that it knows the login. Is it the broker?"
            raise ExplainedError(StreamaggError(message)) from None
        return _Token(step[0]) if step else None

    def close(self, reason: int | None = None, exc: BaseException | None = None) -> Any:
        """TLS would wait half a minute for a stalled broker to say goodbye."""
        transport = self._writer and self._writer.transport
        lingers = self._security.tls and transport and not transport.is_closing()
        closed = super().close(reason, exc)
        if lingers:
            transport.abort()
        return closed


def _authenticator(login: Login) -> Any:
    given = {
        "loop": asyncio.get_running_loop(),
        "sasl_plain_username": login.username,
        "sasl_plain_password": login.password,
    }
    if login.mechanism == "PLAIN":
        return SaslPlainAuthenticator(**given)
    return ScramAuthenticator(**given, sasl_mechanism=login.mechanism)
