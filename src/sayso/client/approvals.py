"""Asking people for an approval, with an agent's key."""

import uuid
from collections.abc import Callable
from typing import cast

from sayso.client.agent import AgentKey
from sayso.client.channel import Channel
from sayso.client.retries import persistently
from sayso.config.environment import Environment
from sayso.core.errors import NotFound
from sayso.core.jsontext import Object


class ApprovalsApi:
    """For one thread at a time."""

    def __init__(self, environment: Environment, agent: str) -> None:
        self._channel, self._key = Channel(environment), AgentKey(environment, agent)

    def ask(self, asked: Object) -> Object:
        once = {"Idempotency-Key": uuid.uuid4().hex}
        return self._send(
            lambda key: self._channel.connect().send("POST", "/approvals", asked, key, headers=once)
        )

    def get(self, approval_id: str, wait: float, collect: bool) -> Object:
        if not (approval_id.isascii() and approval_id.isalnum()):
            raise NotFound(f"There is no request {approval_id[:40]!r}. Check the id.")
        return self._send(
            lambda key: self._channel.poll(
                "GET", f"/approvals/{approval_id}", {"wait": wait, "collect": str(collect).lower()}, key
            )
        )

    def _send(self, operation: Callable[[str], object]) -> Object:
        return cast(Object, persistently(lambda: self._key.use(self._channel, operation)))
