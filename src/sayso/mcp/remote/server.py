"""A remote server, behind the same two pipes as a child process, for a relay that has no event loop."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import suppress

from sayso.core.jsontext import Object
from sayso.mcp import envelope
from sayso.mcp.in_process import InProcessServer
from sayso.mcp.remote.endpoint import Endpoint, Target
from sayso.mcp.remote.failures import Unsent
from sayso.mcp.remote.http import Http
from sayso.mcp.remote.transport import Transport

_QUEUED_MESSAGES = 64
_CLOSING_SECONDS = 3


class RemoteServer(InProcessServer):
    """Nothing is sent before the first message."""

    def __init__(self, target: Target) -> None:
        self._target = target
        # While nobody reads the answers the loop stands still, and then the relay must wait too.
        self._places = threading.Semaphore(_QUEUED_MESSAGES)
        self._sent = self._taken = 0
        self._is_ending = asyncio.Event()
        started: Future[tuple[asyncio.AbstractEventLoop, Transport]] = Future()
        self._thread = threading.Thread(
            target=asyncio.run, args=[self._run(started)], name="sayso-remote", daemon=True
        )
        self._thread.start()
        self._loop, self._transport = started.result()
        super().__init__()

    async def _run(self, started: Future[tuple[asyncio.AbstractEventLoop, Transport]]) -> None:
        http = Http()
        transport = Transport(Endpoint(http, self._target), lambda _, line: self._emit(line))
        started.set_result((asyncio.get_running_loop(), transport))
        await self._is_ending.wait()
        await transport.close()
        await http.aclose()

    def _take(self, message: Object, line: bytes) -> None:
        self._places.acquire()
        self._taken += 1
        with suppress(RuntimeError):  # The loop has ended.
            self._loop.call_soon_threadsafe(self._send, message, line)

    def _send(self, message: Object, line: bytes) -> None:
        self._transport.send(message, line)
        self._sent += 1
        self._places.release()

    def _too_large(self, request_id: envelope.Id) -> Object:
        return Unsent("the request is too large", "Send less.").reply_to(request_id)

    @property
    def _is_busy(self) -> bool:
        return self._sent < self._taken or self._transport.is_busy

    def _close(self) -> None:
        self._loop.call_soon_threadsafe(self._is_ending.set)
        self._thread.join(_CLOSING_SECONDS)
