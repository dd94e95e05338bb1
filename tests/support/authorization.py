"""An OAuth authorisation server on loopback. Whoever opens its page consents, and refresh tokens work once."""

import json
import secrets
import threading
from base64 import urlsafe_b64encode
from hashlib import sha256
from urllib.parse import parse_qsl, urlencode

from tests.support.http_server import Handler, Loopback


class AuthorizationServer(Loopback):
    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.grants = []
        self.lifetime, self.needed_scope = 3600, "read"
        self.is_down = self.declines = False
        self.lock = threading.Lock()
        super().__init__(_Handler)

    def guard(self, handler):
        """For an `HttpServer`, which then wants one of these tokens."""
        resource = handler.server
        if handler.path.startswith("/.well-known/oauth-protected-resource"):
            about = {"resource": resource.url, "authorization_servers": [self.origin]}
            handler.answer(200, {**about, "scopes_supported": ["read"]})
            return True
        grant = self.access.get(handler.headers.get("authorization", "").removeprefix("Bearer "))
        challenge = f'Bearer resource_metadata="{resource.origin}/.well-known/oauth-protected-resource"'
        if grant is None or grant["resource"] != resource.url:
            handler.answer(401, headers={"WWW-Authenticate": challenge})
        elif self.needed_scope not in grant["scope"].split():
            challenge += f', error="insufficient_scope", scope="{self.needed_scope}"'
            handler.answer(403, headers={"WWW-Authenticate": challenge})
        else:
            return False
        return True


class _Handler(Handler):
    def do_GET(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        if path == "/.well-known/oauth-authorization-server":
            paths = ("authorization", "token", "registration", "revocation")
            about = {f"{name}_endpoint": f"{server.origin}/{name}" for name in paths}
            methods = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            return self.answer(200, {"issuer": server.origin, **about, **methods})
        asked = dict(parse_qsl(query))
        if asked.get("redirect_uri") not in server.clients.get(asked.get("client_id"), ()):
            return self.answer(404)
        server.codes[code := secrets.token_hex()] = asked
        outcome = {"error": "access_denied"} if server.declines else {"code": code}
        back = f"{asked['redirect_uri']}?{urlencode({**outcome, 'state': asked['state']})}"
        return self.answer(302, headers={"Location": back})

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["content-length"])).decode()
        form = dict(parse_qsl(body))
        if server.is_down:
            self.answer(503)
        elif self.path == "/registration":
            client = {
                **json.loads(body),
                "client_id": secrets.token_hex(),
                "token_endpoint_auth_method": "none",
            }
            server.clients[client["client_id"]] = client["redirect_uris"]
            self.answer(201, client)
        elif self.path == "/revocation":
            server.refresh.pop(form["token"], None)
            server.access.pop(form["token"], None)
            self.answer(200)
        else:
            with server.lock:
                self.issue(form)

    def issue(self, form):
        server = self.server
        server.grants.append(form["grant_type"])
        if form["grant_type"] == "refresh_token":
            grant = server.refresh.pop(form["refresh_token"], None)
        else:
            grant = server.codes.pop(form["code"], None)
            proof = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).rstrip(b"=").decode()
            grant = grant if grant and grant["code_challenge"] == proof else None
        if not grant or grant["client_id"] != form["client_id"]:
            return self.answer(400, {"error": "invalid_grant"})
        access, refresh = (f"secret-{secrets.token_hex()}" for _ in range(2))
        server.access[access] = server.refresh[refresh] = grant
        tokens = {"access_token": access, "refresh_token": refresh, "token_type": "Bearer"}
        return self.answer(200, {**tokens, "expires_in": server.lifetime, "scope": grant["scope"]})
