"""Asking people for an approval, with an agent's key. Sayso runs nothing here, so there is no claim or report."""

import time
import uuid
from collections.abc import Callable
from typing import cast

from sayso.client.agent import AgentKey
from sayso.client.channel import Channel
from sayso.client.retries import persistently
from sayso.config.environment import Environment
from sayso.core import limits
from sayso.core.errors import NotFound
from sayso.core.jsontext import Object


class ApprovalsApi:
    """For one thread at a time."""

    def __init__(self, environment: Environment, agent: str) -> None:
        self._channel, self._key = Channel(environment), AgentKey(environment, agent)

    def wait(
        self,
        asked: Object | str,
        seconds: float,
        on_pending: Callable[[str], None],
        check: Callable[[], None],
    ) -> Object:
        """Ask, or with an id go on waiting. `check` raises if the caller has left: its retry needs the outcome."""
        deadline = time.monotonic() + seconds
        approval = self._get(asked, 0, collect=True) if isinstance(asked, str) else self._ask(asked)
        while approval["status"] == "pending" and (left := deadline - time.monotonic()) > 0:
            on_pending(approval["id"])
            approval = self._get(approval["id"], min(left, limits.PROGRESS_INTERVAL), collect=False)
            check()
            if approval["status"] != "pending":
                approval = self._get(approval["id"], 0, collect=True)
        return approval

    def _ask(self, asked: Object) -> Object:
        once = {"Idempotency-Key": uuid.uuid4().hex}
        return self._send(
            lambda key: self._channel.connect().send("POST", "/approvals", asked, key, headers=once)
        )

    def _get(self, approval_id: str, wait: float, collect: bool) -> Object:
        if not (approval_id.isascii() and approval_id.isalnum()):
            raise NotFound(f"There is no request {approval_id[:40]!r}. Check the id.")
        return self._send(
            lambda key: self._channel.poll(
                "GET", f"/approvals/{approval_id}", {"wait": wait, "collect": str(collect).lower()}, key
            )
        )

    def _send(self, operation: Callable[[str], object]) -> Object:
        return cast(Object, persistently(lambda: self._key.use(self._channel, operation)))
