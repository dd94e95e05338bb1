"""The server under test, through a small MCP client. The SDK's import alone would outlast a whole check."""

import itertools
import os
import queue
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from sayso.core import display, jsontext, limits
from sayso.core.jsontext import Object
from sayso.core.version import VERSION
from sayso.mcp import envelope, pipes
from sayso.mcp.process import ServerProcess

Elicit = Callable[[Object], Object]

_MOST_ROUNDS = 8
_INFO = {"name": "sayso-check", "version": VERSION}


class Launch(NamedTuple):
    command: list[str]
    environment: dict[str, str]
    errors: Path
    timeout: float
    directory: str | None = None


class Lost(Exception):
    """The server has stopped, or does not answer."""


def _decline(_: Object) -> Object:
    return {"action": "decline"}


class Peer:
    def __init__(self, launch: Launch, can_elicit: bool = True) -> None:
        self._launch, self._can_elicit = launch, can_elicit
        with launch.errors.open("wb") as errors:
            self._process = ServerProcess(launch.command, launch.environment, errors, launch.directory)
        self._ids = itertools.count(1)
        self._messages: queue.SimpleQueue[Object | None] = queue.SimpleQueue()
        self._meta: Object = {}
        threading.Thread(target=self._read, daemon=True).start()

    def greet(self) -> None:
        capabilities: Object = {"elicitation": {}} if self._can_elicit else {}
        hello = {"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": _INFO}
        if "result" in self._request("initialize", hello):
            self._send({"method": "notifications/initialized"})
        else:
            meta = {envelope.PROTOCOL_VERSION: "2026-07-28", envelope.CLIENT_CAPABILITIES: capabilities}
            self._meta = {"_meta": {**meta, envelope.CLIENT_INFO: _INFO}}

    def tools(self) -> list[Object]:
        tools: list[Object] = []
        cursor: Object = {}
        for _ in range(limits.TOOL_PAGES):
            reply = self._request("tools/list", cursor)
            if error := jsontext.object_at(reply, "error"):
                raise Lost(
                    f"the server would not list its tools: {display.shortened(str(error.get('message')), 300)}"
                )
            page = jsontext.object_at(reply, "result")
            listed = page.get("tools")
            tools += [
                each
                for each in (listed if isinstance(listed, list) else ())
                if isinstance(each, dict) and "name" in each
            ]
            if not page.get("nextCursor"):
                break
            cursor = {"cursor": page["nextCursor"]}
        return tools

    def call(self, name: str, arguments: Object, elicit: Elicit = _decline) -> Object:
        """The reply. `elicit` answers the server's questions, in either era."""
        answers: Object = {}
        for _ in range(_MOST_ROUNDS):
            reply = self._request("tools/call", {"name": name, "arguments": arguments, **answers}, elicit)
            result = jsontext.object_at(reply, "result")
            if result.get("resultType") != "input_required":
                break
            asked = jsontext.object_at(result, "inputRequests").items()
            answers = {
                "inputResponses": {key: self._answer(each, elicit).get("result", {}) for key, each in asked}
            }
            answers |= {"requestState": result["requestState"]} if "requestState" in result else {}
        return reply

    def close(self) -> None:
        self._process.end(is_urgent=True)

    def _request(self, method: str, params: Object, elicit: Elicit = _decline) -> Object:
        request_id, deadline = next(self._ids), time.monotonic() + self._launch.timeout
        self._send({"id": request_id, "method": method, "params": {**params, **self._meta}})
        while True:
            try:
                if (left := deadline - time.monotonic()) <= 0:
                    raise queue.Empty
                message = self._messages.get(timeout=left)
            except queue.Empty:
                raise Lost(f"the server did not answer {method} within {self._launch.timeout:g} s") from None
            if message is None:
                raise Lost(f"the server stopped before it answered {method}{self._last_words()}")
            if "method" in message and "id" in message:
                self._send({"id": message["id"], **self._answer(message, elicit)})
            elif "method" not in message and message.get("id") == request_id:
                return message

    def _answer(self, request: object, elicit: Elicit) -> Object:
        method = request.get("method") if isinstance(request, dict) else None
        if method == "elicitation/create" and self._can_elicit:
            return {"result": elicit(jsontext.object_at(request, "params"))}
        return (
            {"result": {}}
            if method == "ping"
            else {"error": {"code": envelope.METHOD_NOT_FOUND, "message": "Not supported"}}
        )

    def _send(self, message: Object) -> None:
        try:
            os.write(self._process.stdin.fileno(), jsontext.dump({"jsonrpc": "2.0", **message}) + b"\n")
        except OSError:
            raise Lost(f"the server has stopped{self._last_words()}") from None

    def _read(self) -> None:
        for lines in pipes.read_lines(self._process.stdout.fileno()):
            for line in lines:
                if isinstance(line, bytes) and (message := envelope.read_server_line(line)[1]):
                    self._messages.put(message)
        self._messages.put(None)

    def _last_words(self) -> str:
        with self._launch.errors.open("rb") as errors:
            errors.seek(max(0, self._launch.errors.stat().st_size - 2000))
            words = " | ".join(errors.read().decode(errors="replace").strip().splitlines()[-3:])
        return f", saying: {display.shortened(words, 400)}" if words else ""
