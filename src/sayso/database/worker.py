"""A process for the large calls of a server that runs inside the service, where they would hold up every agent."""

import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress

from sayso.core import jsontext, limits
from sayso.core.errors import SaysoError
from sayso.database.address import Address
from sayso.database.calls import lost
from sayso.mcp import envelope, pipes
from sayso.mcp.process import ServerProcess

_ENDED = "The process that ran this call has ended. The service's log may say why."


class Worker:
    """No method blocks. The process ends when it has been idle for a while, and then takes no more calls."""

    def __init__(
        self, address: Address, emit: Callable[[bytes], None], call_id: envelope.Id, line: bytes
    ) -> None:
        """It starts with one call."""
        self._emit = emit
        self._lines = deque([jsontext.dump(address) + b"\n", line + b"\n"])  # `ps` sees no password.
        self._open = {call_id}
        self._has_ended = False
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="sayso-db-worker", daemon=True).start()

    @property
    def is_busy(self) -> bool:
        return bool(self._open)

    def take(self, call_id: envelope.Id, line: bytes) -> bool:
        with self._changed:
            if not self._has_ended:
                self._open.add(call_id)
                self.pass_on(call_id, line)
            return not self._has_ended

    def pass_on(self, call_id: envelope.Id, line: bytes) -> None:
        """A message about a call, if it is one of its own."""
        with self._changed:
            if call_id in self._open:
                self._lines.append(line + b"\n")
                self._changed.notify()

    def end(self) -> None:
        with self._changed:
            self._has_ended = True
            self._changed.notify()

    def _run(self) -> None:
        with suppress(SaysoError, OSError):
            process = ServerProcess([sys.executable, "-P", "-m", "sayso.database"])
            threading.Thread(target=self._write, args=(process,), name="sayso-db-worker", daemon=True).start()
            with closing(process.stdout):
                for lines in pipes.read_lines(process.stdout.fileno()):
                    while lines:
                        self._hand_back(lines.pop(0))
        self.end()
        for call_id in list(self._open):
            self._emit(jsontext.dump({"jsonrpc": "2.0", "id": call_id, **lost(_ENDED)}))
            self._open.discard(call_id)

    def _hand_back(self, line: bytes | pipes.Oversized) -> None:
        if not isinstance(line, bytes):
            self.end()
        elif message := envelope.read_server_line(line)[1]:
            if "method" not in message:
                with self._changed:
                    self._open.discard(message["id"])
                    self._changed.notify()
            self._emit(line.rstrip())

    def _write(self, process: ServerProcess) -> None:
        with suppress(OSError):
            for line in iter(self._next_line, None):
                pipes.write_all(process.stdin.fileno(), line)
        self.end()
        process.end(is_urgent=False)

    def _next_line(self) -> bytes | None:
        with self._changed:
            while not (self._lines or self._has_ended):
                if not (self._changed.wait(limits.DATABASE_WORKER_IDLE) or self._open):
                    self._has_ended = True
            return None if self._has_ended else self._lines.popleft()
