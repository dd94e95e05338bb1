"""Carries a relay's operations to the service, in order, and brings the service's news back.

It retries through an outage, which is safe because every operation of `Gate` is idempotent.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from sayso.client.retries import pauses
from sayso.core import limits
from sayso.core.errors import Forbidden, SaysoError, Unauthenticated, Unavailable
from sayso.core.protocol import CloseRelay, Gate, Wait
from sayso.relay.machine import Relay
from sayso.relay.outbox import Ask

_HEAD_START = 0.2
_OUTAGES = (Unavailable, Unauthenticated, Forbidden)


class Link:
    def __init__(
        self, relay: Relay, connect: Callable[[], Gate], step: Callable[[], AbstractContextManager[None]]
    ) -> None:
        """`step` gives this thread the relay for a moment, and then sends what the relay put out."""
        self._relay, self._connect, self._step = relay, connect, step
        self._asks: deque[Ask] = relay.outbox.service
        self._has_work = threading.Event()
        self._is_closed = self._is_over = False
        self._failures: dict[str, tuple[float, SaysoError]] = {}

    def nudge(self) -> None:
        self._has_work.set()

    def run(self, start_thread: Callable[[Callable[[], None]], None]) -> None:
        # Connecting imports an HTTP client, which would hold up the first messages of a quick server.
        self._has_work.wait(_HEAD_START)
        gate = self._connect()
        start_thread(lambda: self._listen(gate))
        waits = pauses()
        while not self._is_over:
            self._has_work.wait()
            self._has_work.clear()
            while self._asks and not self._is_over:
                if self._try(gate, self._asks[0]):
                    waits = pauses()
                else:
                    time.sleep(next(waits))

    def check(self) -> None:
        """Tell the relay whether the service is lost. Must run inside a step."""
        since, error = min(self._failures.values(), key=lambda failure: failure[0], default=(None, None))
        if since is None or error is None:
            self._relay.service_back(time.monotonic())
        elif time.monotonic() - since >= limits.OUTAGE or not isinstance(error, Unavailable):
            self._relay.service_lost(error)

    def close(self, seconds: float) -> None:
        """Give the service what it must still hear, and say goodbye."""
        self._is_closed = True
        with self._step():
            self._relay.outbox.tell(CloseRelay())
        deadline = time.monotonic() + seconds
        while self._asks and time.monotonic() < deadline:
            time.sleep(0.005)
        self._is_over = True
        self.nudge()

    def _try(self, gate: Gate, ask: Ask) -> bool:
        started = time.monotonic()
        answer: Any = None
        refusal = None
        try:
            answer = gate.send(ask.operation)
        except _OUTAGES as error:
            with self._step():
                self._note_failure("operations", started, error)
                self._give_up_if_lost()
            return False
        except SaysoError as error:
            refusal = error
        with self._step():
            self._asks.popleft()
            self._note_success("operations")
            if refusal is None:
                ask.done(answer)
            else:
                ask.failed(refusal)
        return True

    def _give_up_if_lost(self) -> None:
        error = self._relay.outage
        if error is None:
            return
        given_up = [ask for ask in self._asks if not ask.outlasts_outage]
        kept = [ask for ask in self._asks if ask.outlasts_outage]
        self._asks.clear()
        self._asks.extend(kept)
        for ask in given_up:
            ask.failed(error)
        if not self._asks:
            # With nothing left to retry, only the polls can tell whether the service is back.
            del self._failures["operations"]

    def _listen(self, gate: Gate) -> None:
        cursor, waits, has_failed = -1, pauses(), False
        while not self._is_closed:
            with self._step():
                running = self._relay.running
            started = time.monotonic()
            try:
                news = gate.send(Wait(cursor=cursor, running=running))
            except SaysoError as error:
                with self._step():
                    # A poll is rightly silent for a while, so its outage begins only after that.
                    self._note_failure("polls", min(time.monotonic(), started + limits.POLL), error)
                cursor, has_failed = -1, True
                time.sleep(next(waits))
                continue
            cursor, waits = news["cursor"], pauses()
            with self._step():
                self._note_success("polls")
                if has_failed:
                    self._relay.service_reconnected()
                self._relay.from_service(news, time.monotonic())
            has_failed = False

    def _note_failure(self, channel: str, since: float, error: SaysoError) -> None:
        self._failures[channel] = (self._failures.get(channel, (since, error))[0], error)
        self.check()

    def _note_success(self, channel: str) -> None:
        self._failures.pop(channel, None)
        self.check()
