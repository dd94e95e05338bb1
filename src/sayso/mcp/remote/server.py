"""The pipes of a remote server: one JSON-RPC message a line, as with a child process."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from sayso.config.home import Home
from sayso.core import jsontext
from sayso.mcp import envelope, pipes
from sayso.mcp.remote.address import Address, checked_headers
from sayso.mcp.remote.calls import Call, Calls
from sayso.mcp.remote.endpoint import Endpoint
from sayso.mcp.remote.failures import Unsent
from sayso.mcp.remote.login import Login
from sayso.mcp.remote.transport import Transport

_GRACE_SECONDS = 1.5


class RemoteServer:
    """The caller expands any variables in `url` and `headers`. Nothing is sent before the first message."""

    def __init__(
        self,
        url: str,
        headers: dict[str, str],
        home: Home,
        login: Login | None = None,
        relocate: Callable[[], str] | None = None,
    ) -> None:
        """Without `login` it uses the home's stored tokens, and never opens a browser."""
        endpoint = Endpoint(
            Address.of(url), checked_headers(url, headers), login or Login(url, home), relocate
        )
        self._calls = Calls(lambda line: self._emit(endpoint.masked(line)))
        self._transport = Transport(endpoint, self._calls)
        self._input, stdin = os.pipe()
        stdout, output = os.pipe()
        self.stdin: IO[bytes] = os.fdopen(stdin, "wb", buffering=0)
        self.stdout: IO[bytes] = os.fdopen(stdout, "rb", buffering=0)
        self._output = os.fdopen(output, "wb", buffering=0)
        self._writing, self._ending = threading.Lock(), threading.Lock()
        self._ended = threading.Event()
        self._reader = threading.Thread(target=self._read, name="sayso-remote", daemon=True)
        self._reader.start()

    def _read(self) -> None:
        try:
            for lines in pipes.read_lines(self._input):
                while lines:
                    self._take(lines.pop(0))
        finally:
            os.close(self._input)

    def _take(self, line: bytes | pipes.Oversized) -> None:
        if not isinstance(line, bytes):
            edges = envelope.read_edges(*line)
            if "method" in edges and envelope.is_id(edges.get("id")):
                failure = Unsent("the request is too large", "Send less.")
                self._emit(jsontext.dump(failure.reply_to(edges["id"])))
        elif message := envelope.read_server_line(line)[1]:
            self._transport.send(Call(message, line.rstrip()))

    def _emit(self, line: bytes) -> None:
        with self._writing, suppress(OSError, ValueError):  # Nobody reads any more.
            rest = memoryview(line + b"\n")
            while rest:
                rest = rest[self._output.write(rest) :]
        if self._ended.is_set():
            self._close_output()

    def _close_output(self) -> None:
        """If a thread is writing, it closes the pipe afterwards. Waiting for it could block on a slow reader."""
        if self._writing.acquire(blocking=False):
            self._output.close()
            self._writing.release()

    def wait(self) -> int:
        """A server that is down may come back, so only `end` ends this."""
        self._ended.wait()
        return 0

    def end(self, is_urgent: bool) -> int:
        with self._ending:
            if not self._ended.is_set():
                deadline = time.monotonic() + (0 if is_urgent else _GRACE_SECONDS)
                self.stdin.close()
                self._reader.join(_GRACE_SECONDS)
                while self._transport.is_busy and time.monotonic() < deadline:
                    time.sleep(0.005)
                self._transport.close()
                self._ended.set()
                self._close_output()
        return 0
