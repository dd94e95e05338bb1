"""Agents' keys that were just checked, so that a read that passes needs no turn at the database."""

import time
from contextlib import ExitStack

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from sayso.config.settings import Settings
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.people import credentials
from sayso.service.wakeups import KEYS
from sayso.web.http import exchange

# A revocation is heard at once. This bounds an expiry, and a revocation whose wake-up was lost.
_TRUSTED_SECONDS = 1


class Keys:
    """A claim checks its key once more in its own transaction, so no write rests on this."""

    def __init__(self, service: Service) -> None:
        self._checked: dict[str, tuple[Actor, float]] = {}
        self._listening = ExitStack()
        self._listening.enter_context(service.wakeups.listening([KEYS], self._forget))

    def _forget(self) -> None:
        # A new table, so that a check that began before the revocation is noted in the old one.
        self._checked = {}

    async def admit(self, request: Request, settings: Settings) -> Actor:
        checked, now, key = self._checked, time.monotonic(), exchange.bearer_of(request)
        if key is None:
            return await run_in_threadpool(exchange.admit, request, Permission.CALL)
        agent, checked_at = checked.get(digest := credentials.hashed(key), (None, 0))
        if agent and now - checked_at < _TRUSTED_SECONDS:
            exchange.count(request, agent, key, settings)
        else:
            agent = await run_in_threadpool(exchange.admit, request, Permission.CALL)
            checked[digest] = agent, now
        return agent
