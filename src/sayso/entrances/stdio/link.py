"""Carries a relay's operations to the service, in order, and brings the service's news back.

It retries through an outage, which is safe because every operation is idempotent. An error that is about one
operation fails only that one.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from sayso.client.polling import Outage, poll
from sayso.client.retries import pauses
from sayso.core.errors import Forbidden, SaysoError, Unauthenticated, Unavailable
from sayso.core.protocol import CloseRelay, Gate
from sayso.relay.machine import Relay
from sayso.relay.outbox import Ask

_HEAD_START = 0.2
_QUICK_SECONDS = 1


class Link:
    def __init__(
        self, relay: Relay, connect: Callable[[], Gate], step: Callable[[], AbstractContextManager[None]]
    ) -> None:
        """`step` gives this thread the relay for a moment, and then sends what the relay put out."""
        self._relay, self._connect, self._step = relay, connect, step
        self._asks: deque[Ask] = relay.outbox.service
        self._has_work = threading.Event()
        self._is_closed = self._is_over = False
        self._of_polls: Outage | None = None
        self._of_operations: Outage | None = None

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
        outages = [each for each in (self._of_polls, self._of_operations) if each]
        if not outages:
            self._relay.service_back(time.monotonic())
        elif lasting := next((each for each in outages if each.is_lasting), None):
            self._relay.service_lost(lasting.error)

    def close(self, wait_until: Callable[[Callable[[], bool]], None]) -> None:
        """Send what is still queued, and close the relay."""
        self._is_closed = True
        with self._step():
            self._relay.outbox.tell(CloseRelay())
        wait_until(lambda: not self._asks)
        self._is_over = True
        self.nudge()

    def _try(self, gate: Gate, ask: Ask) -> bool:
        """False if it is to be tried again."""
        started = time.monotonic()
        try:
            finish = partial(ask.done, gate.send(ask.operation))
        except SaysoError as error:
            if self._is_outage(error):
                with self._step():
                    return self._on_outage(ask, error, started)
            finish = partial(ask.failed, error)
        with self._step():
            self._asks.popleft()
            self._of_operations = None
            self.check()
            finish()
        return True

    def _is_outage(self, error: SaysoError) -> bool:
        if isinstance(error, Forbidden):  # It is about the whole relay only if the polls get it too.
            polls = self._of_polls
            return polls is not None and isinstance(polls.error, Forbidden)
        return isinstance(error, Unavailable | Unauthenticated)

    def _on_outage(self, ask: Ask, error: SaysoError, started: float) -> bool:
        self._of_operations = Outage(error, self._of_operations.since if self._of_operations else started)
        self.check()
        if self._relay.outage is None:
            return False
        # A service that answers promptly may be failing on this operation alone, so each gets its own try.
        is_answering = self._of_polls is None and time.monotonic() - started < _QUICK_SECONDS
        failing = [ask] if is_answering and not ask.outlasts_outage else self._asks
        for each in [each for each in failing if not each.outlasts_outage]:
            self._asks.remove(each)
            each.failed(self._relay.outage)
        if not self._asks:  # With nothing left to retry, only the polls can tell whether the service is back.
            self._of_operations = None
        return not ask.outlasts_outage

    def _listen(self, gate: Gate) -> None:
        for heard in poll(gate, self._running, lambda: self._is_closed):
            with self._step():
                had_failed = self._of_polls is not None
                self._of_polls = heard if isinstance(heard, Outage) else None
                self.check()
                if not isinstance(heard, Outage):
                    if had_failed:
                        self._relay.service_reconnected()
                    self._relay.from_service(heard, time.monotonic())

    def _running(self) -> list[str]:
        with self._step():
            return self._relay.running
