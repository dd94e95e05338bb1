"""The pipes of a server that is no child process: one JSON-RPC message a line, all the same."""

import os
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import IO

from sayso.core import jsontext, limits
from sayso.core.jsontext import Object
from sayso.mcp import envelope, pipes


class InProcessServer(ABC):
    def __init__(self) -> None:
        self._input, stdin = os.pipe()
        stdout, output = os.pipe()
        self.stdin: IO[bytes] = os.fdopen(stdin, "wb", buffering=0)
        self.stdout: IO[bytes] = os.fdopen(stdout, "rb", buffering=0)
        self._output = os.fdopen(output, "wb", buffering=0)
        self._writing, self._ending = threading.Lock(), threading.Lock()
        self._ended = threading.Event()
        self._reader = threading.Thread(target=self._read, name="sayso-server", daemon=True)
        self._reader.start()

    @abstractmethod
    def _take(self, message: Object, line: bytes) -> None:
        """Must not block."""

    @property
    @abstractmethod
    def _is_busy(self) -> bool: ...

    @abstractmethod
    def _close(self) -> None: ...

    def _read(self) -> None:
        try:
            for lines in pipes.read_lines(self._input):
                while lines:
                    self._take_line(lines.pop(0))
        finally:
            os.close(self._input)

    def _take_line(self, line: bytes | pipes.Oversized) -> None:
        if not isinstance(line, bytes):
            edges = envelope.read_edges(*line)
            if "method" in edges and envelope.is_id(edges.get("id")):
                self._emit(jsontext.dump(self._too_large(edges["id"])))
        elif message := envelope.read_server_line(line)[1]:
            self._take(message, line.rstrip())

    def _too_large(self, request_id: envelope.Id) -> Object:
        return envelope.error(request_id, envelope.INVALID_REQUEST, "the request is too large. Send less.")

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
                deadline = time.monotonic() + (0 if is_urgent else limits.SERVER_GRACE)
                self.stdin.close()
                self._reader.join(limits.SERVER_GRACE)
                while self._is_busy and time.monotonic() < deadline:
                    time.sleep(0.005)
                self._close()
                self._ended.set()
                self._close_output()
        return 0
