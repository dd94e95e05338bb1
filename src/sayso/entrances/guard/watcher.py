"""Waiting for news of one request."""

import time

from sayso.client.retries import persistently
from sayso.core import limits
from sayso.core.errors import NotFound, Unavailable
from sayso.core.protocol import Gate, News, RequestState, Wait


class Watch:
    def __init__(self, gate: Gate, seconds: float | None, poll: float = limits.POLL) -> None:
        self._gate, self._poll, self._cursor = gate, poll, -1
        self._has_failed = False
        self._deadline = time.monotonic() + (float("inf") if seconds is None else seconds)

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self._deadline

    def next(self, state: RequestState) -> RequestState:
        """The request after one poll, changed or not."""
        seconds = max(0, min(self._deadline - time.monotonic(), self._poll))
        self._has_failed = False
        news = persistently(lambda: self._wait(seconds))
        self._cursor = news["cursor"]
        latest = next((each for each in news["requests"] if each["id"] == state["id"]), None)
        if latest is None and self._has_failed:
            raise NotFound("Sayso's store was deleted or replaced, and its request with it.")
        return latest or state

    def _wait(self, seconds: float) -> News:
        try:
            return self._gate.send(Wait(cursor=self._cursor, running=[], seconds=seconds))
        except Unavailable:  # The next service may have another store, so ask it for everything.
            self._cursor, self._has_failed = -1, True
            raise
