"""One key's relay to one server of config.yaml, with a process or a session of its own."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from sayso.config.servers import Served
from sayso.core import jsontext, limits
from sayso.core.errors import InvalidInput, Revoked
from sayso.core.jsontext import Object
from sayso.core.roles import Actor
from sayso.entrances.stdio.driver import Driver
from sayso.gateway import upstreams
from sayso.gateway.gate import LocalGate
from sayso.gateway.streams import Stream, Streams
from sayso.mcp import credentials, envelope, pipes
from sayso.mcp.envelope import EDGE_BYTES, Id
from sayso.service.context import Service

_SHORT_BYTES = 4096

_log = logging.getLogger("sayso")


class Connection(Driver):
    def __init__(
        self,
        service: Service,
        agent: Actor,
        name: str,
        served: Served,
        is_pooled: bool,
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        gate = LocalGate(service, agent, upstreams.identify(name, served), is_pooled)
        super().__init__(upstreams.start(served, service.home), lambda: gate, served.wait)
        self.agent, self.name, self.served = agent, name, served
        self.streams = Streams(is_pooled)
        self.used_at = time.monotonic()
        self._secrets = credentials.among(served.given())
        self._loop = loop

    def start(self, on_end: Callable[[], None]) -> None:
        def live() -> None:
            try:
                self.run()
            finally:
                if self._server_is_silent.is_set():
                    self._server.stdout.close()
                self._on_loop(self.streams.end_all)
                self._on_loop(on_end)

        threading.Thread(target=live, daemon=True).start()

    def close(self) -> None:
        self._on_client_left()

    @property
    def is_ending(self) -> bool:
        return self._ending.is_set()

    @property
    def is_locked_out(self) -> bool:
        return isinstance(self._relay.outage, Revoked)

    @property
    def is_working(self) -> bool:
        return self.streams.awaits_an_answer or self._relay.is_busy or self.is_writing

    @property
    def is_writing(self) -> bool:
        return bool(self._relay.running)

    def definition_of(self, tool: str) -> Object | None:
        return self._relay.definition_of(tool)

    async def send(self, message: Object, size: int, stream: Stream | None = None) -> None:
        """`message` has been through `envelope.read_client_message`."""
        while (
            self._relay.is_congested or len(self._outbox.server) > limits.BACKLOG_CALLS
        ) and not self.is_ending:
            await asyncio.sleep(0.005)
        self.post(self.streams.add(stream) if stream else message, size)

    def post(self, message: Object, size: int = 0) -> None:
        self.used_at = time.monotonic()
        with self._lock:
            is_clear = self._to_server.is_idle
            self._relay.take(message, size, time.monotonic())
        # A remote server's pipe is always being read, so the loop can write to it and save a change of threads.
        if self.served.command is None and is_clear and size < _SHORT_BYTES:
            self._to_server.flush()
        self._dispatch()

    def tell_of_refusal(self, body: bytes, why: str) -> None:
        with self._step():
            self._relay.fail_server_request(body[:EDGE_BYTES], body[-EDGE_BYTES:], why)

    def abandon(self, request_id: Id, is_cancellation: bool) -> None:
        if is_cancellation:
            self.post(envelope.notification("cancelled", requestId=request_id))
        else:
            with self._step():
                self._relay.abandon(request_id, time.monotonic())

    def _read_lines(self) -> Iterator[list[bytes | pipes.Oversized]]:
        for lines in super()._read_lines():
            yield [
                credentials.masked(line, self._secrets) if isinstance(line, bytes) else line for line in lines
            ]

    def _write_to_client(self, lines: bytes) -> None:
        for line in lines.split(b"\n")[:-1]:
            with suppress(InvalidInput):
                # In an event stream a carriage return ends a line, and in JSON it can only be white space.
                self._on_loop(self.streams.route, jsontext.parse_foreign(line), line.replace(b"\r", b""))
        self.used_at = time.monotonic()

    def _on_loop(self, action: Callable[..., object], *arguments: object) -> None:
        with suppress(RuntimeError):  # The service has stopped.
            self._loop.call_soon_threadsafe(action, *arguments)

    def _note(self, text: str) -> None:
        _log.warning("%s, for %s: %s", self.name, self.agent.name, text)
