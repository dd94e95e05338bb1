"""HTTP+SSE, of 2024-11-05: one stream carries all that the server says, and names the address to post to."""

import threading
from contextlib import suppress

from sayso.core import limits
from sayso.mcp.remote import failures
from sayso.mcp.remote.address import Address
from sayso.mcp.remote.calls import Call, Calls
from sayso.mcp.remote.connections import Job
from sayso.mcp.remote.endpoint import LISTENING, POSTING, Endpoint
from sayso.mcp.remote.events import Stream
from sayso.mcp.remote.failures import Expired, Failure, Lost, Unsent


class EventSession:
    def __init__(self, endpoint: Endpoint, calls: Calls) -> None:
        self._endpoint, self._calls = endpoint, calls
        self._listener = Job(limits.REMOTE_CONNECT)
        self._changed = threading.Condition()
        self._address: Address | None = None
        self._has_ended = False
        self._why_ended = "the server's stream ended before it answered"

    def listen(self) -> None:
        try:
            with suppress(Unsent), self._endpoint.open(self._listener, "GET", LISTENING) as response:
                for kind, data in Stream().events(response.chunks()) if response.is_stream else ():
                    if self._address is None:
                        if kind != b"endpoint" or not self._set_address(data):
                            break
                    elif kind == b"message":
                        self._calls.receive(data)
                    with self._changed:
                        self._changed.notify_all()
        except failures.Oversized as failure:
            self._why_ended = failure.why
        except Failure:
            pass
        finally:
            self.close()

    def _set_address(self, data: bytes) -> bool:
        self._address = self._endpoint.address.follow(data.decode(errors="replace").strip())
        if self._listener.connection:
            self._listener.connection.set_read_timeout(None)
        return self._address is not None

    def has_opened(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._address or self._has_ended, 2 * limits.REMOTE_CONNECT)
        return self._address is not None

    def send(self, call: Call) -> None:
        """Returns once a request has its answer."""
        if self._has_ended:
            raise Expired
        with self._endpoint.open(call, "POST", POSTING, call.body, self._address) as response:
            response.drain()
        if not response.is_success:
            raise Expired if response.status == 404 else failures.of_status(response.status)
        if call.id is None:
            return
        with self._changed:
            self._changed.wait_for(
                lambda: call.reply or call.stopped.is_set() or self._has_ended, call.read_timeout
            )
        if call.reply is None:
            raise Lost(self._why_ended) if self._has_ended else failures.Silent()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def close(self) -> None:
        self._has_ended = True
        self._endpoint.pool.stop(self._listener)
        self.wake()
