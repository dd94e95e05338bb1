"""OAuth through the MCP SDK, which is slow to import. It gets tokens, and never sends a client's request."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import anyio
import anyio.to_thread
import httpx2
from mcp.client import oauth

from sayso.core import limits
from sayso.core.errors import Unauthenticated, Unavailable

Result = TypeVar("Result")

_EXPIRY_MARGIN = 30


class Account:
    """The SDK's store is one private file, in which processes take turns to refresh."""

    def __init__(self, url: str, folder: Path) -> None:
        self._url = url
        self._store = oauth.FileOAuthStore(folder, encryption_key=None)
        self._auth = self._auth_with(oauth.ServerSettings())

    def _auth_with(self, settings: oauth.ServerSettings) -> oauth.UserAuth:
        app = oauth.OAuthApp("Sayso", store=self._store, server_settings={self._url: settings})
        return app.auth(self._url, user_id="local")

    def token(self, rejected: str | None) -> tuple[str, float] | None:
        """An access token and the time until which it is good. None if nobody has logged in."""

        async def get() -> tuple[str, float] | None:
            if (await self._auth.status()).state == "not_authorized":
                return None
            token = await self._auth.get_access_token(rejected_token=rejected)
            stored = await self._auth.get_tokens()
            return token, ((stored and stored.expires_at) or float("inf")) - _EXPIRY_MARGIN

        return _run(get)

    def log_in(
        self, show: Callable[[str], bool], challenge: str | None = None, scopes: tuple[str, ...] = ()
    ) -> None:
        """`challenge` is the WWW-Authenticate header with which the server asked for it."""

        async def open_url(start_url: str) -> None:
            # The SDK gives a loopback address that leads on. A browser on another machine needs the real one.
            async with httpx2.AsyncClient(trust_env=False) as client:
                page = (await client.get(start_url)).headers["location"]
            if not await anyio.to_thread.run_sync(show, page, abandon_on_cancel=True):
                raise oauth.OAuthError("the browser did not open")

        refusal = httpx2.Response(401, headers={b"www-authenticate": (challenge or "").encode("latin-1")})
        asked = oauth.Challenge.from_response(refusal, self._url) if challenge is not None else None
        auth = self._auth_with(oauth.ServerSettings(scopes=scopes or None))
        _run(lambda: oauth.authorize_in_browser(auth, asked, open_url=open_url, timeout=limits.LOGIN_TIME))

    def log_out(self) -> bool:
        """Whether the authorisation server has revoked the tokens too."""
        return _run(self._auth.delete_tokens)


def _run(work: Callable[[], Awaitable[Result]]) -> Result:
    try:
        return anyio.run(work)
    except oauth.PreRegistrationRequiredError:
        raise Unauthenticated(
            "This server takes only clients that were registered by hand. Give Sayso a token in a header instead."
        ) from None
    except oauth.OAuthUnavailableError as error:
        raise Unavailable(f"Cannot log in now: {error}. Try again later.") from None
    except oauth.OAuthError as error:
        raise Unauthenticated(f"Not logged in: {error}.") from None
