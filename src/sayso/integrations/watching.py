"""Waiting for news of one request."""

import time

from sayso.client.patience import persistently
from sayso.core import limits
from sayso.core.gate import Gate, RequestState


class Watch:
    def __init__(self, gate: Gate, seconds: float | None, poll: float = limits.POLL) -> None:
        self._gate, self._poll, self._cursor = gate, poll, -1
        self._deadline = time.monotonic() + (float("inf") if seconds is None else seconds)

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self._deadline

    def next(self, state: RequestState) -> RequestState:
        """The request after one poll, changed or not."""
        seconds = max(0, min(self._deadline - time.monotonic(), self._poll))
        news = persistently(lambda: self._gate.wait(self._cursor, [], seconds))
        self._cursor = news["cursor"]
        return next((each for each in news["requests"] if each["id"] == state["id"]), state)
