"""An identity provider on loopback. It issues JWTs, publishes its key, and judges AWS's tokens."""

import base64
import hashlib
import hmac
import http.server
import json
import ssl
import threading
import time
from urllib.parse import parse_qsl, quote, urlsplit

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

CLIENT, SECRET = "orders", "hush+/ secret"
AWS_KEY, AWS_SECRET, REGION = "AKIAMADEUPFORTESTS00", "hush-made-up", "eu-west-1"


def _encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Provider:
    def __init__(self, certificate):
        """It serves at `url`, and with the certificate at `https_url`."""
        self._key = rsa.generate_private_key(65537, 2048)
        self._servers = [http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in "ab"]
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        self._servers[1].socket = context.wrap_socket(self._servers[1].socket, server_side=True)
        for server in self._servers:
            server.provider = self
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        self.url = f"http://127.0.0.1:{self._servers[0].server_port}"
        self.https_url = f"https://127.0.0.1:{self._servers[1].server_port}"
        self.reset()

    def reset(self):
        self.seconds, self.audience, self.states_life = 4, "kafka", True
        self.instead, self.delay = None, 0  # a status and a body; seconds
        self.forms, self.issued = [], []

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def keys(self):
        modulus = _encoded(self._key.public_key().public_numbers().n.to_bytes(256))
        return {"keys": [{"kty": "RSA", "kid": "1", "alg": "RS256", "n": modulus, "e": "AQAB"}]}

    def grant(self, authorization, form):
        self.forms.append(form)
        time.sleep(self.delay)
        if self.instead:
            return self.instead
        if authorization != "Basic " + base64.b64encode(f"{CLIENT}:{SECRET}".encode()).decode():
            return 401, {"error": "invalid_client", "error_description": f"not {SECRET}"}
        if form.get("grant_type") != "client_credentials":
            return 400, {"error": "unsupported_grant_type"}
        now = int(time.time())
        claims = {"sub": CLIENT, "aud": self.audience, "iss": "tests", "iat": now}
        parts = {"alg": "RS256", "kid": "1"}, claims | {"exp": now + self.seconds + 1}
        signed = ".".join(_encoded(json.dumps(part).encode()) for part in parts)
        signature = self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        self.issued.append(f"{signed}.{_encoded(signature)}")
        life = {"expires_in": self.seconds} if self.states_life else {}
        return 200, {"access_token": self.issued[-1], "token_type": "Bearer", **life}


def is_signed_for_msk(token):
    """The token is a URL, presigned by AWS's Signature Version 4."""
    url = urlsplit(base64.urlsafe_b64decode(token + "==").decode())
    fields = dict(parse_qsl(url.query))
    given, _ = fields.pop("X-Amz-Signature"), fields.pop("User-Agent")
    scope = [fields["X-Amz-Date"][:8], REGION, "kafka-cluster", "aws4_request"]
    query = "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(fields.items()))
    host, nothing = f"host:kafka.{REGION}.amazonaws.com\n", hashlib.sha256().hexdigest()
    request = "\n".join(["GET", "/", query, host, "host", nothing])
    digest = hashlib.sha256(request.encode()).hexdigest()
    key = f"AWS4{AWS_SECRET}".encode()
    for part in *scope, f"AWS4-HMAC-SHA256\n{fields['X-Amz-Date']}\n{'/'.join(scope)}\n{digest}":
        key = hmac.digest(key, part.encode(), "sha256")
    asked = fields["Action"], fields["X-Amz-Credential"]
    return given == key.hex() and asked == ("kafka-cluster:Connect", "/".join([AWS_KEY, *scope]))


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, token = self.path.partition("?")
        if path == "/keys":
            self._answer(200, self.server.provider.keys())
        else:
            self._answer(200 if path == "/aws" and is_signed_for_msk(token) else 403, {})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self._answer(*self.server.provider.grant(self.headers["Authorization"], form))

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", len(data := json.dumps(body).encode()))
        self.send_header("Location", "/token")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
