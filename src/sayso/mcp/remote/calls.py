"""The requests that await an answer. Each gets one: the server's, or an error that says whether it may have run."""

import threading
from collections.abc import Callable
from contextlib import suppress

from sayso.core import jsontext, limits
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.mcp import envelope
from sayso.mcp.remote.connections import Job
from sayso.mcp.remote.failures import Failure, Refused

_OPEN_ENDED = ("subscriptions/listen", "tasks/result")


class Call(Job):
    """Any message on its way to the server."""

    def __init__(self, message: Object, body: bytes, is_internal: bool = False) -> None:
        self.message, self.body, self.is_internal = message, body, is_internal
        self.method: str | None = message.get("method")
        self.id: envelope.Id | None = message.get("id") if self.method else None
        self.reply: Object | None = None
        # A tool call never waits for a login: its target could change after the check that followed approval.
        self.may_wait_for_login = self.id is not None and self.method != "tools/call" and not is_internal
        timeout = limits.REMOTE_CONNECT if self.id is None else limits.REMOTE_SILENCE
        super().__init__(None if self.method in _OPEN_ENDED else timeout)


class Calls:
    def __init__(self, emit: Callable[[bytes], None]) -> None:
        self._emit = emit
        self._lock = threading.Lock()
        self._open: dict[envelope.Id, Call] = {}
        self.definitions: dict[str, Object] = {}
        """The tools that want arguments mirrored in headers."""
        self.on_reply: Callable[[Call], None] = lambda _: None

    def add(self, call: Call) -> None:
        if call.id is not None:
            with self._lock:
                self._open[call.id] = call

    def take(self, request_id: object) -> Call | None:
        with self._lock:
            return self._open.pop(request_id, None) if envelope.is_id(request_id) else None

    def take_all(self) -> list[Call]:
        with self._lock:
            calls, self._open = list(self._open.values()), {}
        return calls

    def fail(self, call: Call, failure: Failure) -> None:
        with self._lock:
            if call.id is None or self._open.get(call.id) is not call:
                return
            del self._open[call.id]
        if not call.is_internal:
            # This is how a client learns that the server speaks a version before 2026-07-28.
            is_unknown = call.method == "server/discover" and is_mismatch(failure)
            code = envelope.METHOD_NOT_FOUND if is_unknown else envelope.INTERNAL_ERROR
            self._emit(jsontext.dump(failure.reply_to(call.id, code)))

    def receive(self, text: bytes) -> None:
        """Pass on a body or an event's data, if it is JSON-RPC."""
        for message, line in messages_in(text):
            if "method" in message:
                self._emit(line)
            elif call := self.take(message.get("id")):
                call.reply = message
                if call.method == "tools/list":
                    self._remember_tools(
                        jsontext.object_at(message, "result").get("tools"), b"x-mcp-header" in line
                    )
                self.on_reply(call)
                if not call.is_internal:
                    self._emit(line)

    def _remember_tools(self, tools: object, may_mirror: bool) -> None:
        for tool in tools if isinstance(tools, list) else ():
            if isinstance(tool, dict) and isinstance(name := tool.get("name"), str):
                self.definitions.pop(name, None)
                if may_mirror and len(self.definitions) < limits.TOOLS_PER_SERVER:
                    self.definitions[name] = {"inputSchema": tool.get("inputSchema")}


def is_mismatch(failure: Failure) -> bool:
    """Whether a server might refuse a request so because it speaks an older protocol."""
    return isinstance(failure, Refused) and failure.status in (400, 404, 405)


def messages_in(text: bytes) -> list[tuple[Object, bytes]]:
    """Each with its own bytes, on one line. JSON has line breaks only between its tokens."""
    lines = [text.strip()]
    if lines[0].startswith(b"["):  # 2025-03-26 let a server batch.
        with suppress(InvalidInput):
            lines = [jsontext.dump(each) for each in jsontext.parse_foreign(text)]
    read = (envelope.read_server_line(line) for line in lines if line.startswith(b"{"))
    return [(message, line.replace(b"\n", b" ").replace(b"\r", b" ")) for _, message, line in read if message]
