"""A session of Composio's tool router. No error repeats what Composio answered, since that may hold the key."""

import asyncio
import uuid
from contextlib import aclosing
from typing import NamedTuple

from filelock import FileLock

from sayso.config.home import Home
from sayso.core import jsontext, limits
from sayso.core.call import Server, digest_of
from sayso.core.errors import InvalidInput, SaysoError, Unauthenticated, Unavailable
from sayso.mcp.remote.address import Address
from sayso.mcp.remote.endpoint import Endpoint, Target
from sayso.mcp.remote.failures import Failure, Unsent
from sayso.mcp.remote.http import Http

BASE_URL = "https://backend.composio.dev"
_SESSIONS = "/api/v3.1/tool_router/session"


class Account(NamedTuple):
    base_url: str
    key: str
    user_id: str

    def identity(self, name: str) -> Server:
        """Leaves out the session, so that requests outlive it. Includes the key, which selects the accounts."""
        label = f"Composio at {Address.of(self.base_url).origin}, as the user {self.user_id}"
        return Server(name, digest_of(["composio", *self]), label)

    def target(self) -> Target:
        """Makes a session, and blocks until Composio has answered."""

        async def first_session() -> str:
            async with aclosing(Http()) as http:
                return await self._new_session(http)

        return Target(asyncio.run(first_session()), {"x-api-key": self.key}, None, self._next_session)

    async def _next_session(self, http: Http) -> str:
        try:
            return await self._new_session(http)
        except SaysoError as error:
            raise Unsent("Composio's session has ended", str(error)) from None

    async def _new_session(self, http: Http) -> str:
        endpoint = Endpoint(
            http, Target(self.base_url.rstrip("/") + _SESSIONS, {"x-api-key": self.key}, None)
        )
        address = endpoint.address
        body = jsontext.dump({"user_id": self.user_id, "workbench": {"enable": False}})
        sent = {"content-type": "application/json", "accept": "application/json"}
        try:
            with await endpoint.open("POST", sent, limits.LISTING_TIMEOUT, body) as response:
                answer = await response.body()
        except Failure:
            raise Unavailable(
                f"Composio cannot be reached at {address.origin}. Check the address, and try again."
            ) from None
        if response.status in (401, 403):
            raise Unauthenticated(
                "Composio refuses the key. Check COMPOSIO_API_KEY, and that it may make sessions."
            )
        if not response.is_success:
            raise Unavailable(
                f"Composio made no session: it answered HTTP {response.status}. Try again later."
            )
        try:
            server = Address.of(str(jsontext.object_at(jsontext.parse(answer), "mcp").get("url")))
        except InvalidInput:
            raise Unavailable(
                f"The answer from {address.origin} names no MCP server. Check the address."
            ) from None
        if server.scheme != "https" and server.origin != address.origin:
            raise Unavailable(
                "Composio named an MCP server elsewhere and without HTTPS, so it was not sent the key."
            )
        return server.url


def user_id_in(home: Home) -> str:
    """The home's user id. It is made once, under a lock, because the connected accounts belong to it."""
    file = home.path / "composio-user"
    home.prepare()
    with home.writing(), FileLock(file.with_suffix(".lock")):
        if not file.exists():
            home.write(file, f"{uuid.uuid4()}\n")
        user_id = file.read_text(encoding="utf-8", errors="replace").strip()
    if not (0 < len(user_id) <= limits.TOOL_NAME_CHARS and user_id.isprintable()):
        raise InvalidInput(
            f"{file} holds no user id. Put yours back, or delete it and connect your accounts again."
        )
    return user_id
