"""An OpenID provider on loopback whose access tokens are signed, and are for the resource that was asked for."""

import secrets
import time

from joserfc import jwt
from joserfc.jwk import ECKey

from tests.support.authorization import AuthorizationServer
from tests.support.authorization import _Handler as AuthorizationHandler

FAY = {"sub": "u-1", "preferred_username": "fay", "email": "fay@example.com", "email_verified": True}


class Provider(AuthorizationServer):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Handler
        self.person = {**FAY, "groups": ["staff"]}
        self.issued, self.key_fetches = [], 0
        self.rotate()

    def rotate(self):
        self.key = ECKey.generate_key("P-256", auto_kid=True)

    def token(self, audience, header=None, key=None, **claims):
        """A claim that is None is left out."""
        key, now = key or self.key, int(time.time())
        usual = {
            "iss": self.origin,
            "aud": audience,
            "exp": now + 600,
            "jti": secrets.token_hex(8),
            "scope": "x",
        }
        claims = {
            name: value for name, value in {**usual, **self.person, **claims}.items() if value is not None
        }
        self.issued.append(jwt.encode({"alg": "ES256", "kid": key.kid, **(header or {})}, claims, key))
        return self.issued[-1]


class _Handler(AuthorizationHandler):
    def do_GET(self):
        server = self.server
        if server.is_down:
            self.answer(503)
        elif self.path == "/.well-known/openid-configuration":
            self.answer(200, {"issuer": server.origin, "jwks_uri": f"{server.origin}/keys"})
        elif self.path == "/keys":
            server.key_fetches += 1
            self.answer(200, {"keys": [server.key.as_dict(private=False)]})
        else:
            super().do_GET()

    def answer(self, status, body=b"", headers=()):
        if isinstance(body, dict) and "access_token" in body:
            grant = self.server.access[body["access_token"]]
            body["access_token"] = self.server.token(
                grant["resource"], {"typ": "at+jwt"}, scope=grant["scope"]
            )
        super().answer(status, body, headers)
