"""Streamable HTTP: each message is a POST. Before 2026-07-28 there is a session, and streams can be resumed."""

import re
import threading
import time
from contextlib import suppress

from sayso.core import jsontext, limits
from sayso.mcp import envelope
from sayso.mcp import headers as names
from sayso.mcp.remote import failures
from sayso.mcp.remote.calls import Call, Calls, messages_in
from sayso.mcp.remote.connections import Job
from sayso.mcp.remote.endpoint import LISTENING, POSTING, Endpoint, Response
from sayso.mcp.remote.events import Stream
from sayso.mcp.remote.failures import Broken, Expired, Failure, Lost, Unsent

_RESUME_ATTEMPTS = 3
_LONGEST_PAUSE = 30
_HEADER_VALUE = re.compile(r"[!-~]+")
_NEWER_ERRORS = (-32020, -32021, -32022)  # They say how to correct the request, and may come with no id.


class Streamable:
    def __init__(self, endpoint: Endpoint, calls: Calls) -> None:
        self._endpoint, self._calls = endpoint, calls
        self._listener = Job(None)
        self.is_listening = threading.Event()
        self.headers: dict[str, str] = {}
        """The session id and the protocol version, from the reply to `initialize`."""

    def set_header(self, name: str, value: object) -> None:
        if isinstance(value, str) and _HEADER_VALUE.fullmatch(value):
            self.headers = {**self.headers, name: value}

    def send(self, call: Call, mirrored: dict[str, str] | None = None) -> None:
        """Returns once a request has its answer. `mirrored` are the headers that 2026-07-28 requires."""
        stream = Stream()
        headers = {**POSTING, **(mirrored or self.headers)}
        with self._endpoint.open(call, "POST", headers, call.body) as response:
            if not response.is_success:
                self._on_error_status(call, response)
                return
            if call.method == "initialize" and not mirrored:
                self.set_header(names.SESSION, response.headers.get(names.SESSION))
            if call.id is None:
                response.drain()
            elif response.is_stream:
                self._read(call, response, stream)
            else:
                self._calls.receive(response.body())
                if call.reply is None:
                    raise Lost("the server answered with something other than MCP, such as a web page")
        if call.id is not None and call.reply is None and (mirrored or not self._resume(call, stream)):
            raise Lost("the server's stream ended before it answered")

    def _on_error_status(self, call: Call, response: Response) -> None:
        body, failure = response.drain(), failures.of_status(response.status)
        if response.status not in (400, 404, 422):
            raise failure
        reply = next((message for message, _ in messages_in(body)), {})
        error = jsontext.object_at(reply, "error")
        is_answer = call.id is not None and bool(error) and reply.get("id") == call.id
        # Many servers say 400 where the specification has 404.
        is_about_session = response.status == 404 or (not is_answer and b"session" in body.lower())
        is_about_method = is_answer and error.get("code") == envelope.METHOD_NOT_FOUND
        if names.SESSION in self.headers and is_about_session and not is_about_method:
            raise Expired
        if not (is_answer or (call.id is not None and error.get("code") in _NEWER_ERRORS)):
            raise failure
        self._calls.receive(jsontext.dump({"jsonrpc": "2.0", "id": call.id, "error": error}))

    def _read(self, call: Call | None, response: Response, stream: Stream) -> None:
        with suppress(Broken):
            for kind, data in stream.events(response.chunks()):
                if kind == b"message":
                    self._calls.receive(data)
                if call and call.reply is not None:
                    response.drain()
                    return

    def _get(self, job: Job, stream: Stream) -> Response:
        place = {"last-event-id": stream.last_id} if stream.last_id else {}
        return self._endpoint.open(job, "GET", {**LISTENING, **self.headers, **place})

    def _resume(self, call: Call, stream: Stream) -> bool:
        """Ask for the rest of the stream. The request itself is not sent again."""
        failed, last_event_at = 0, time.monotonic()
        while stream.last_id and failed < _RESUME_ATTEMPTS and not call.stopped.wait(stream.pause):
            last_id = stream.last_id
            failed += 1
            with suppress(Unsent, Broken), self._get(call, stream) as response:
                if response.is_stream:
                    failed = 0
                    self._read(call, response, stream)
                elif response.status < 500:
                    break
            if call.reply is not None:
                break
            if stream.last_id != last_id:
                last_event_at = time.monotonic()
            elif call.read_timeout and time.monotonic() > last_event_at + limits.REMOTE_SILENCE:
                raise failures.Silent
        return call.reply is not None

    def listen(self) -> None:
        """Reads the server's own requests and notifications, and reconnects for as long as it offers that stream."""
        stream, failed = Stream(), 0
        while True:
            failed += 1
            try:
                with self._get(self._listener, stream) as response:
                    self.is_listening.set()
                    if response.is_stream:
                        failed = 0
                        self._read(None, response, stream)
                    elif response.status < 500 and response.status not in (409, 429):
                        response.drain()
                        return
            except failures.Oversized:
                stream.last_id = None  # or the server would send it again
            except Failure:
                self.is_listening.set()
            if self._listener.stopped.wait(max(stream.pause, min(2**failed - 1, _LONGEST_PAUSE))):
                return

    def close(self) -> None:
        self._endpoint.pool.stop(self._listener)
