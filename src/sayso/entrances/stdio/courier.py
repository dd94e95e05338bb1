"""Two threads: one carries a relay's operations to the service, in order, and one brings the service's news."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from sayso.client.polling import poll
from sayso.client.retries import pauses
from sayso.core.errors import SaysoError
from sayso.core.protocol import CloseRelay, Gate
from sayso.entrances.link import Link
from sayso.relay.machine import Relay

_HEAD_START = 0.2


class Courier:
    def __init__(
        self, relay: Relay, connect: Callable[[], Gate], step: Callable[[], AbstractContextManager[None]]
    ) -> None:
        """`step` gives this thread the relay for a moment, and then sends what the relay put out."""
        self._relay, self._connect, self._step = relay, connect, step
        self.link = Link(relay)
        self._asks = relay.outbox.service
        self._has_work = threading.Event()
        self._is_closed = self._is_over = False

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
                if self._try(gate):
                    waits = pauses()
                else:
                    time.sleep(next(waits))

    def close(self, wait_until: Callable[[Callable[[], bool]], None]) -> None:
        """Send what is still queued, and close the relay."""
        self._is_closed = True
        with self._step():
            self._relay.outbox.tell(CloseRelay())
        wait_until(lambda: not self._asks)
        self._is_over = True
        self.nudge()

    def _try(self, gate: Gate) -> bool:
        """False if it is to be tried again."""
        started = time.monotonic()
        try:
            answer = gate.send(self._asks[0].operation)
        except SaysoError as error:
            with self._step():
                return self.link.on_error(error, started)
        with self._step():
            self.link.on_answer(answer)
        return True

    def _listen(self, gate: Gate) -> None:
        for heard in poll(gate, self._running, lambda: self._is_closed):
            with self._step():
                self.link.on_poll(heard)

    def _running(self) -> list[str]:
        with self._step():
            return self._relay.running
