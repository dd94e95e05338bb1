"""Picks the HTTP transport for each message by its protocol version, and renews an expired session."""

import os
import sys
import threading
from contextlib import suppress

from sayso.core import jsontext, limits
from sayso.core.jsontext import Object
from sayso.mcp import headers
from sayso.mcp.remote.calls import Call, Calls, is_mismatch
from sayso.mcp.remote.endpoint import Endpoint
from sayso.mcp.remote.failures import Expired, Failure, Lost, Refused, Unsent
from sayso.mcp.remote.http_sse import EventSession
from sayso.mcp.remote.streamable import Streamable
from sayso.mcp.remote.workers import Workers

_INITIALIZED: Object = {"jsonrpc": "2.0", "method": "notifications/initialized"}
_LISTENER_SECONDS = 0.25  # Some servers send no headers before their first event.
_CLOSING_SECONDS = 1.5

Session = Streamable | EventSession


class Transport:
    def __init__(self, endpoint: Endpoint, calls: Calls) -> None:
        self._endpoint, self._calls = endpoint, calls
        calls.on_reply = self._on_reply
        self._stateless = Streamable(endpoint, calls)
        self._session: Session = self._stateless
        self._opening: Session | None = None
        self._initialize: Object | None = None
        self._renewing = threading.Lock()
        self._handshake_done = threading.Event()
        self._handshake_done.set()
        # Separate pools, so that a reply to the server's request never queues behind the calls that wait for it.
        self._requests, self._others = Workers(limits.REMOTE_REQUESTS), Workers(limits.REMOTE_REQUESTS)
        self._subscriptions, self._listeners = (
            Workers(limits.REMOTE_REQUESTS),
            Workers(limits.REMOTE_REQUESTS),
        )

    @property
    def is_busy(self) -> bool:
        return bool(self._requests.unfinished or self._others.unfinished)

    def send(self, call: Call) -> None:
        """Never blocks. Messages go out concurrently, but each waits for any earlier step of the handshake."""
        if call.method == "notifications/cancelled" and not self._cancel(call.message):
            return
        self._calls.add(call)
        workers = (
            self._others if call.id is None else self._requests if call.read_timeout else self._subscriptions
        )
        if workers.unfinished >= limits.BACKLOG_CALLS and call.id is not None:
            self._calls.fail(call, Unsent("too many requests are waiting for the server"))
            return
        turn, done = self._handshake_done, None
        if call.method in ("initialize", _INITIALIZED["method"]):
            self._handshake_done = done = threading.Event()

        def deliver() -> None:
            try:
                if call.method:
                    turn.wait()
                self._deliver(call)
            except Failure as failure:
                self._calls.fail(call, failure)
            except Exception:  # A request must not be left with no answer.
                sys.excepthook(*sys.exc_info())
                self._calls.fail(call, Lost("Sayso failed while it talked to the server"))
            finally:
                if done:
                    done.set()

        workers.start(deliver)

    def _cancel(self, message: Object) -> bool:
        """Whether the server must be told too. From 2026-07-28 on, closing the stream tells it."""
        if call := self._calls.take(jsontext.object_at(message, "params").get("requestId")):
            self._endpoint.pool.stop(call)
            if isinstance(self._session, EventSession):
                self._session.wake()
        return self._session is not self._stateless and not (call and headers.version_of(call.message))

    def _deliver(self, call: Call) -> None:
        if call.method and headers.version_of(call.message) is not None:
            name = jsontext.object_at(call.message, "params").get("name")
            definition = self._calls.definitions.get(name) if isinstance(name, str) else None
            mirrored = headers.mirrored(call.message, definition)
            self._stateless.send(call, {name: headers.encoded(value) for name, value in mirrored.items()})
        elif call.method == "initialize":
            with self._renewing:
                self._initialize = call.message
                self._adopt(self._open(call), call)
        elif call.method == _INITIALIZED["method"]:
            self._finish_handshake(self._session, call)
        elif call.id is None:
            # During a handshake, only the new session can have asked something.
            ((call.method is None and self._opening) or self._session).send(call)
        else:
            session = self._session
            try:
                session.send(call)
            except Expired:
                self._renew(session).send(call)

    def _on_reply(self, call: Call) -> None:
        if call.method == "initialize" and isinstance(self._opening, Streamable):
            version = jsontext.object_at(call.reply, "result").get("protocolVersion")
            self._opening.set_header(headers.VERSION, version)

    def _open(self, initialize: Call) -> Session:
        session: Session
        try:
            self._opening = session = Streamable(self._endpoint, self._calls)
            try:
                session.send(initialize)
            except Refused as refusal:
                if not is_mismatch(refusal):
                    raise
                self._opening = session = EventSession(self._endpoint, self._calls)
                self._listeners.start(session.listen)
                if not session.has_opened():
                    raise
                session.send(initialize)
        except Failure:
            session.close()
            self._opening = None
            raise
        return session

    def _adopt(self, session: Session, initialize: Call) -> None:
        if "result" in (initialize.reply or {}):
            self._session, session = session, self._session
        self._opening = None
        session.close()

    def _finish_handshake(self, session: Session, initialized: Call) -> None:
        session.send(initialized)
        if isinstance(session, Streamable) and session is not self._stateless:
            self._listeners.start(session.listen)
            session.is_listening.wait(_LISTENER_SECONDS)

    def _renew(self, expired: Session) -> Session:
        """Repeats the client's handshake. The client cannot know that its session expired while a call was held."""
        with self._renewing:
            if self._session is expired:
                message = {**(self._initialize or {}), "id": f"sayso-{os.urandom(6).hex()}"}
                call = Call(message, jsontext.dump(message), is_internal=True)
                self._calls.add(call)
                with suppress(Lost):  # Only the handshake was lost. The request that waits for it is unsent.
                    try:
                        self._initialize_again(call)
                    finally:
                        self._calls.take(call.id)
            if self._session is expired:
                raise Unsent("the server has ended the session and did not begin another")
            return self._session

    def _initialize_again(self, initialize: Call) -> None:
        session = self._open(initialize)
        try:
            if "result" in (initialize.reply or {}):
                self._finish_handshake(session, Call(_INITIALIZED, jsontext.dump(_INITIALIZED)))
        except Failure:
            initialize.reply = None
            raise
        finally:
            self._adopt(session, initialize)

    def close(self) -> None:
        self._endpoint.pool.close()
        for call in self._calls.take_all():
            self._endpoint.pool.stop(call)
        for session in filter(None, (self._opening, self._session)):
            session.close()
        for workers in (self._requests, self._others, self._subscriptions):
            workers.close(_CLOSING_SECONDS)
        self._session.close()  # A handshake may have ended meanwhile.
        self._listeners.close(_CLOSING_SECONDS)
        if isinstance(self._session, Streamable) and headers.SESSION in self._session.headers:
            self._endpoint.end_session(self._session.headers, _CLOSING_SECONDS)
