"""The sign-in provider's public keys, on this node. However many tokens come, one thread at most waits for it."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from sayso.config.sign_in import Oidc
from sayso.core import limits
from sayso.core.errors import Unauthenticated, Unavailable
from sayso.core.jsontext import Object
from sayso.web.http.threads import in_thread

if TYPE_CHECKING:
    from sayso.service.people.oidc import Signer

_FRESH_SECONDS = 5 * limits.MINUTE
_USABLE_SECONDS = limits.HOUR  # while the provider does not answer
_PAUSE_SECONDS = 10
_PATIENCE_SECONDS = 10
_NEVER = float("-inf")

_log = logging.getLogger("sayso")


class ProviderKeys:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._known: _Known | None = None

    def _of(self, oidc: Oidc) -> "_Known":
        if self._known is None or self._known.oidc.issuer != oidc.issuer:
            self._known = _Known(oidc, self._clock)
        return self._known

    async def issuer(self, oidc: Oidc) -> str:
        """As the provider spells it, since clients compare that to the letter."""
        return (await self._of(oidc).signer()).issuer

    async def verify(self, oidc: Oidc, token: str) -> tuple[Object, Object]:
        """The header and the claims of a token that the provider has signed and issued."""
        known = self._of(oidc)
        signer = await known.signer()
        signed = await in_thread(signer.signed, token)
        if signed is None and (newer := await known.signer_after(signer)) is not signer:
            signer, signed = newer, await in_thread(newer.signed, token)
        if signed is None or signed[1].get("iss") != signer.issuer:
            raise Unauthenticated(f"This token was not issued and signed by {signer.issuer}. Sign in there.")
        return signed


class _Known:
    def __init__(self, oidc: Oidc, clock: Callable[[], float]) -> None:
        self.oidc, self._clock = oidc, clock
        self._signer: Signer | None = None
        self._fetched_at = self._failed_at = self._doubted_at = _NEVER
        self._problem: str | None = None
        self._fetching: asyncio.Task[None] | None = None

    async def signer(self) -> "Signer":
        age = self._clock() - self._fetched_at
        if age > _FRESH_SECONDS:
            self._start_fetch()
        return self._signer if self._signer and age < _USABLE_SECONDS else await self._fetched()

    async def signer_after(self, tried: "Signer") -> "Signer":
        """The provider may have a new key, or the token may be anyone's forgery."""
        if self._signer is tried and self._clock() - self._doubted_at >= _PAUSE_SECONDS:
            self._doubted_at = self._clock()
            self._start_fetch()
        return await self._fetched()

    def _start_fetch(self) -> None:
        if self._fetching is None and self._clock() - self._failed_at >= _PAUSE_SECONDS:
            self._fetching = asyncio.create_task(self._fetch())

    async def _fetch(self) -> None:
        try:
            self._signer = await in_thread(_signer_of, self.oidc)
            self._fetched_at, self._problem = self._clock(), None
        except Unavailable as error:
            if self._problem != str(error):
                _log.warning("Cannot fetch the keys for access tokens. %s", error)
            self._failed_at, self._problem = self._clock(), str(error)
        finally:
            self._fetching = None

    async def _fetched(self) -> "Signer":
        if self._fetching:
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(self._fetching), _PATIENCE_SECONDS)
        if self._problem or self._signer is None or self._clock() - self._fetched_at >= _USABLE_SECONDS:
            raise Unavailable(
                self._problem or f"The provider at {self.oidc.issuer} is slow to answer. Try again."
            )
        return self._signer


def _signer_of(oidc: Oidc) -> "Signer":
    from sayso.service.people.oidc import signer_of  # It needs an extra, and is slow to import.

    return signer_of(oidc)
