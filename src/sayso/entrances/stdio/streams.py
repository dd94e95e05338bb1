"""A relay whose client is on this process's standard streams."""

import _socket
import _thread
import select
import signal
import sys
import time

from sayso.entrances.stdio.driver import Driver
from sayso.mcp import pipes


def _socket_pair() -> tuple[_socket.socket, _socket.socket]:
    if sys.platform == "win32":
        import socket

        return socket.socketpair()
    return _socket.socketpair()  # `socket` is slow to import.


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
        self._signals, self._signalled = _socket_pair()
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
        # This may have interrupted the main thread inside the very lock that waking it takes.
        _thread.start_new_thread(self._end, ())
