"""A relay whose client is on this process's standard streams."""

import select
import signal
import socket
import sys
import time

from sayso.entrances.stdio.driver import Driver
from sayso.mcp import pipes


class StdioRelay(Driver):
    def _write_to_client(self, lines: bytes) -> None:
        pipes.write_all(1, lines)

    def _has_client_left(self) -> bool:
        is_signalled = select.select([self._signals], [], [], 0)[0]
        return self._client_left or bool(is_signalled) or pipes.is_hung_up(0) or self._is_client_dead()

    def _is_client_dead(self) -> bool:
        return pipes.is_hung_up(1)

    def run(self) -> int:
        # After a freeze, any thread can wake before the handler has run. This shows a signal at once.
        self._signals, self._signalled = socket.socketpair()
        self._signalled.setblocking(False)
        signal.set_wakeup_fd(self._signalled.fileno())
        for name in ("SIGTERM", "SIGINT", "SIGHUP"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), self._on_signal)
        pipes.widen(sys.stdout.fileno())
        self._start(self._read_client)
        return super().run()

    def _read_client(self) -> None:
        relay, outbox = self._relay, self._outbox
        for lines in pipes.read_lines(sys.stdin.fileno()):
            self._feed(lines, relay.from_client, relay.oversized_from_client)
            self._to_server.flush()
            if outbox.client:
                self._to_client.flush()
            if outbox.service or outbox.notes:
                self._dispatch()
            while relay.is_congested:
                time.sleep(0.005)
        self._on_client_left()

    def _on_signal(self, _number: int, _frame: object) -> None:
        self._is_urgent = True
