"""Drives a relay: the threads between it, its server and the service. A subclass brings the client.

One thread reads from the server and writes straight to the client, so a slow reader holds back its writer
as a pipe would. No thread writes while it has the relay, and the server's reader never waits to write
to the server: either could deadlock.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from sayso.core import display, limits
from sayso.core.protocol import Gate
from sayso.entrances.stdio.client_gate import ClientGate
from sayso.entrances.stdio.courier import Courier
from sayso.mcp import pipes
from sayso.mcp.process import ServerEnd
from sayso.relay.machine import Relay

_TICK_SECONDS = 0.25
_REST_SECONDS = 1
_FLUSH_SECONDS = 3


class Driver:
    def __init__(self, server: ServerEnd, connect: Callable[[], Gate], wait: float | None) -> None:
        self._server = server
        self._relay = Relay(f"sayso-{os.urandom(6).hex()}", wait, time.time)
        self._outbox = self._relay.outbox
        self._lock = threading.Lock()
        self._stirred = threading.Event()
        self._is_ending = self._is_resting = False
        self._server_is_silent = threading.Event()
        self._client_left = self._is_urgent = self._has_crashed = False
        self._to_client = pipes.LineWriter(self._write_to_client, self._outbox.client, self._on_client_left)
        self._server_input = server.stdin.fileno()
        self._to_server = pipes.LineWriter(
            partial(pipes.write_all, self._server_input), self._outbox.server, self._end
        )
        self._courier = Courier(
            self._relay,
            lambda: ClientGate(connect(), self._to_client, self._has_client_left, self._is_client_dead),
            self._step,
        )

    def _has_client_left(self) -> bool:
        return self._client_left

    def _is_client_dead(self) -> bool:
        return self._to_client.is_broken

    def _write_to_client(self, lines: bytes) -> None:
        """May block, and raises `OSError` once the client has gone."""
        raise NotImplementedError

    def _note(self, text: str) -> None:
        print(f"sayso: {text}", file=sys.stderr, flush=True)

    def run(self) -> int:
        """Relay until either side ends. Returns the exit code."""
        pipes.widen(self._server.stdout.fileno())
        for job in (
            self._read_server,
            self._to_client.flush_when_nudged,
            self._to_server.flush_when_nudged,
            self._await_server_exit,
            lambda: self._courier.run(self._start),
        ):
            self._start(job)
        self._keep_time()
        return self._shut_down()

    def _keep_time(self) -> None:
        """Ticks, but seldom while nothing is due. Whatever then reaches the relay ends the rest."""
        while not (self._is_ending or self._is_urgent):
            if self._stirred.wait(_REST_SECONDS if self._is_resting else _TICK_SECONDS):
                self._stirred.clear()
            else:
                self._tick()

    def _stir(self) -> None:
        self._is_resting = False
        self._stirred.set()

    def _end(self) -> None:
        self._is_ending = True
        self._stir()

    def _start(self, job: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                job()
            except Exception:  # A relay that has lost a thread must not go on.
                sys.excepthook(*sys.exc_info())
                self._has_crashed = self._is_urgent = True
                self._end()

        threading.Thread(target=guarded, daemon=True).start()

    @contextmanager
    def _step(self) -> Iterator[None]:
        with self._lock:
            if self._is_resting:
                self._stir()
            self._notice_departure()
            yield
        self._dispatch()

    def _notice_departure(self) -> None:
        """After a freeze, any thread can wake before the one that would read the end of the client's input."""
        if self._relay.is_busy and self._has_client_left():
            self._relay.client_closed()

    def _dispatch(self) -> None:
        outbox = self._outbox
        if outbox.client:
            self._to_client.nudge()
        if outbox.server:
            self._to_server.flush_or_nudge(self._server_input)
        if outbox.service:
            self._courier.nudge()
        while outbox.notes:
            with suppress(IndexError, OSError):
                self._note(display.visible_line(outbox.notes.popleft()))

    def _tick(self) -> None:
        self._is_resting = False
        with self._step():
            link, now = self._courier.link, time.monotonic()
            link.check()
            self._relay.tick(now)
            self._is_resting = not link.has_trouble and self._relay.next_due > now + _REST_SECONDS

    def _feed(
        self,
        lines: list[bytes | pipes.Oversized],
        take: Callable[[bytes, float], None],
        take_oversized: Callable[[bytes, bytes], None],
    ) -> None:
        now = time.monotonic()
        with self._lock:
            if self._is_resting:
                self._stir()
            for line in lines:
                if isinstance(line, bytes):
                    take(line, now)
                else:
                    take_oversized(*line)
        lines.clear()  # or a large message would stay in memory while the next is read

    def _read_lines(self) -> Iterator[list[bytes | pipes.Oversized]]:
        return pipes.read_lines(self._server.stdout.fileno())

    def _read_server(self) -> None:
        relay, outbox = self._relay, self._outbox
        for lines in self._read_lines():
            if relay.is_busy and not relay.only_passes_on:
                with self._lock:
                    self._notice_departure()
            self._feed(lines, relay.from_server, relay.oversized_from_server)
            self._to_client.flush()
            if outbox.server or outbox.service or outbox.notes:
                self._dispatch()
        self._server_is_silent.set()
        self._end()

    def _await_server_exit(self) -> None:
        """A child of the server can keep its output open after the server has died."""
        self._server.wait()
        self._end()

    def _on_client_left(self) -> None:
        self._client_left = True
        self._end()

    def _shut_down(self) -> int:
        was_asked = (self._client_left or self._is_urgent) and not self._has_crashed
        if self._client_left:
            with self._step():
                self._relay.client_closed()
            self._finish_work()
        self._to_server.stop()
        code = self._server.end(self._is_urgent)
        self._server_is_silent.wait(1)
        with self._step():
            self._relay.server_closed(
                "The relay was stopped" if was_asked else f"The server exited with code {code}"
            )
        self._courier.close(self._wait_until)
        self._wait_until(lambda: self._to_client.is_idle)
        self._to_client.stop()
        return 0 if was_asked else code if code > 0 else 1

    def _finish_work(self) -> None:
        """A write that is at the server gets time to end, so that its outcome is known."""

        def is_done() -> bool:
            self._tick()
            is_idle = not self._relay.is_busy and self._to_server.is_idle
            return is_idle or self._is_urgent or self._server_is_silent.is_set()

        self._wait_until(is_done, limits.CLOSING_GRACE)

    @staticmethod
    def _wait_until(is_done: Callable[[], bool], seconds: float = _FLUSH_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not is_done() and time.monotonic() < deadline:
            time.sleep(0.005)
